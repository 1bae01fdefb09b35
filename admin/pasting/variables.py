"""The variables that a client fills in before it starts a server, and files of variables."""

import re
from collections.abc import Callable, Container

# Gives None for a variable that it does not know.
Lookup = Callable[[str], str | None]
FOLDER = "workspaceFolder"
# Followed by a path, it names the text of that file.
FILE = "file:"

VARIABLE = re.compile(
    r"\$\{(\{ ?)?(?:env:|env\.|process\.env\.)?(?P<name>(?:(?!:-)[^{}\s]|(?!))++)"
    r"(?::-(?P<default>[^{}]*+))?(?(1) ?\})\}"
    r"|\{env:(?P<opencode>\w+)\}"
    r"|(?:^|(?<=[ =:])(?=\$[A-Z_]{3}))\$(?P<bare>[A-Z_][A-Z0-9_]*|(?<=Bearer \$)\w+)(?=/|$)"
)
_SYNONYMS = {"userHome": "HOME", "workspaceRoot": FOLDER, "CLAUDE_PROJECT_DIR": FOLDER}
_ASSIGNMENT = re.compile(
    r"""[ \t]*(?:export[ \t]+)?(?P<name>[^\s=#]+)[ \t]*=[ \t]*
    (?: (?: "(?P<double>(?:[^"\\]|\\.)*+)" | '(?P<single>[^']*+)' ) [ \t]*;?[ \t]*(?:\#[^\n]*)?
      | (?P<plain>[^\n]*) ) (?:\n|\Z)
    | [ \t]*(?:\#[^\n]*)?(?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)


class Variables:
    """Fills in one server's, and notes those that have no value."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        # Each with whether the server can do without it.
        self.missing: dict[str, bool] = {}

    def value(self, name: str, optional: bool = False) -> str:
        found = self._lookup(name)
        if found is None or not (found or optional):
            self.missing[name] = optional and self.missing.get(name, True)
        return found or ""

    def filled(self, text: str, kept: Container[str] = ()) -> str:
        def fill(found: re.Match[str]) -> str:
            name = found["name"] or found["opencode"] or found["bare"]
            if name in ("/", "pathSeparator"):
                return "/"
            if name in kept:
                return f"${{{name}}}"
            name = _SYNONYMS.get(name, name)
            if found["default"]:
                return self._lookup(name) or found["default"]
            return self.value(name, optional=found["default"] is not None)

        return VARIABLE.sub(fill, text)


def read_assignments(text: str) -> dict[str, str]:
    """`NAME=value` lines, also as a shell or a `.env` file has them. Raises ValueError."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    values: dict[str, str] = {}
    position, line = 0, 1
    while position < len(text):
        if not (found := _ASSIGNMENT.match(text, position)):
            raise ValueError(f"Line {line} needs a name, “=” and a value.")
        if found["name"] in values:
            raise ValueError(f"Line {line} names {found['name']} a second time.")
        if (
            found["plain"]
            and found["plain"][0] in "\"'"
            and found["plain"][0] not in found["plain"][1:]
        ):
            raise ValueError(f"Line {line} opens a quotation that is never closed.")
        if found["double"] is not None:
            values[found["name"]] = re.sub(r'\\(["\\$`n])', _unescaped, found["double"])
        elif found["name"]:
            plain = (found["plain"] or "").partition(" #")[0].strip()
            values[found["name"]] = found["single"] or plain
        position, line = found.end(), line + found[0].count("\n")
    return values


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]
