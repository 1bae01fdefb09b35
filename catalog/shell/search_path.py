"""Adding the usual folders of installed programs to PATH lets in no code that an agent wrote."""

import re

from msgspec.structs import replace

from remit.catalog.programs.arguments import HOLE, UNKNOWN
from remit.catalog.setting import Setting
from remit.catalog.shell.scope import Scope
from remit.catalog.shell.syntax import Parameter, RawWord, Simple, Text

_BELOW = r"(?:/\w[\w.@+-]*)*"
_INSTALLED = re.compile(rf"/(?:usr|opt|bin|sbin|snap|nix|home/linuxbrew/\.linuxbrew){_BELOW}/?")
# Confined code writes in a cache, and the clients' folders hold plans and worktrees.
_IN_HOME = re.compile(rf"/(?:go|\.(?!cache|claude|codex|cursor|gemini)\w[\w.-]*){_BELOW}/bin/?")
# Stands for the PATH that the shell began with. No command can spell it.
_INHERITED = "\0PATH"


def without_usual_path(command: Simple, scope: Scope, setting: Setting) -> Simple:
    """Without its `PATH=…`, if that names only such folders. Otherwise the command itself."""
    if "PATH" in scope.variables or "PATH=" not in command.text:
        return command
    words, assignments = command.words, command.assignments
    if not assignments and len(words) == 2 and words[0] == "export":
        name, _, value = _spelled(words[1], scope).partition("=")
        if name == "PATH" and _is_usual(value, setting):
            return replace(command, words=["export", "PATH"])
    elif len(assignments) == 1 and (only := assignments[0]).name == "PATH":
        value = ":".join(_spelled(each, scope) for each in only.values)
        if not (only.is_array or only.is_partial) and _is_usual(value, setting):
            return replace(command, assignments=[])
    return command


def _spelled(word: RawWord, scope: Scope) -> str:
    """What cannot be told becomes `?`, which is in no usual folder."""
    home = scope.variables.get("HOME", UNKNOWN).text.replace(HOLE, "?")
    text = ""
    for part in (Text(word, quoted=True),) if isinstance(word, str) else word:
        if isinstance(part, Text):
            text += part.text if part.quoted else part.text.replace("~/", f"{home}/")
        elif isinstance(part, Parameter) and not (part.operator or part.subscript):
            known = {"PATH": _INHERITED, "HOME": home}
            text += known.get(part.name, "?")
        else:
            text += "?"
    return text


def _is_usual(value: str, setting: Setting) -> bool:
    home = setting.home or "?"

    def is_usual(folder: str) -> bool:
        in_home = folder.startswith(home) and _IN_HOME.fullmatch(folder, len(home))
        return bool(in_home or _INSTALLED.fullmatch(folder)) and not setting.workspace.contains(
            folder
        )

    return all(each == _INHERITED or is_usual(each) for each in value.split(":"))
