"""The commands that change the shell itself: its folder, its variables, what it runs."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.findings import Findings
from remit.catalog.programs.arguments import HOLE, UNKNOWN, Stream, Word, joined
from remit.catalog.programs.execution import hides_code, run_script
from remit.catalog.programs.guesses import guess
from remit.catalog.programs.site import Site
from remit.catalog.secrets import is_secret_variable
from remit.catalog.shell.expansion import Expander
from remit.catalog.shell.scope import Outcome, Scope
from remit.catalog.shell.syntax import DECLARERS
from remit.catalog.tiers import ActionTier

_DECLARATION = re.compile(r"([A-Za-z_]\w*)(\[.*\])?(\+?=)?", re.S)
_NAME = re.compile(r"[A-Za-z_]\w*")
# With these, bash parses, expands or resolves folders in ways that are not followed here.
_UNFOLLOWED_OPTIONS = frozenset({"keyword", "histexpand", "cdable_vars", "autocd"})


class Shell(Protocol):
    """What a builtin may use of the walker that runs it."""

    findings: Findings
    calls: list[str]
    aliases: set[str]
    untracked: set[str]
    jumps: list[Scope]
    deferred: list[Word]
    shares_functions: bool

    def run_program(self, words: Sequence[Word], site: Site) -> Stream: ...
    def evaluate(self, code: Word, source: str, scope: Scope, stdin: Stream | None) -> Outcome: ...
    def expander(self, scope: Scope, stdin: Stream | None) -> Expander: ...
    def assign(self, name: str, value: Word, scope: Scope, site: Site, is_plain: bool) -> Scope: ...


class Call(Struct):
    walker: Shell
    name: str
    arguments: list[Word]
    scope: Scope
    site: Site

    def operands(self) -> list[Word]:
        return [word for word in self.arguments if not re.fullmatch(r"[-+][A-Za-z-]+", word.text)]

    def letters(self) -> str:
        return "".join(w.text[1:] for w in self.arguments if re.fullmatch(r"-[A-Za-z]+", w.text))

    def opaque(self) -> None:
        self.walker.findings.opaque("computed_command", self.name)


def _settled(scope: Scope) -> Outcome:
    return Outcome(scope, scope)


def _cd(call: Call) -> Outcome:
    scope = call.scope
    target = [*call.operands(), scope.variables.get("HOME", UNKNOWN)][0]
    if target.text == "-":
        folders = scope.previous if "OLDPWD" not in scope.variables else (HOLE,)
    else:
        folders = call.site.enter(target, call.name)
        if "CDPATH" in scope.variables and not target.text.startswith(("/", "./", "../")):
            folders = (*folders, HOLE)
    return Outcome(replace(scope, folders=folders, previous=scope.folders), scope)


def _pushd(call: Call) -> Outcome:
    if len(call.arguments) != 1 or call.arguments[0].text.startswith(("+", "-")):
        return _lost(call.scope)
    moved = _cd(call).succeeded
    return Outcome(replace(moved, stack=(*moved.stack, call.scope.folders)), call.scope)


def _popd(call: Call) -> Outcome:
    scope = call.scope
    if call.arguments or not scope.stack:
        return _lost(scope)
    back = replace(scope, folders=scope.stack[-1], stack=scope.stack[:-1], previous=scope.folders)
    return Outcome(back, scope)


def _dirs(call: Call) -> Outcome:
    return _settled(replace(call.scope, stack=()) if "c" in call.letters() else call.scope)


def _lost(scope: Scope) -> Outcome:
    return _settled(scope.merge(replace(scope, folders=(HOLE,), stack=(), previous=(HOLE,))))


def _pwd(call: Call) -> Outcome:
    folders = call.scope.folders
    folder = folders[0] if len(folders) == 1 else None
    return Outcome(call.scope, call.scope, Stream(Word(folder or HOLE)))


def _show(call: Call, names: list[Word] | None) -> None:
    """With no operand, `export`, `declare` and `set` print every variable."""
    if not call.operands():
        call.site.shell.findings.mention(Resource("env:", "read", "unknown"))
    for name in names or ():
        if is_secret_variable(name.text):
            call.site.shell.findings.mention(Resource(f"env:{name.text[:200]}", "read"))


def _declare(call: Call) -> Outcome:
    scope, letters = call.scope, call.letters()
    if call.name != "local" and not letters.strip("px"):
        _show(call, call.operands() if "p" in letters else None)
    call.walker.shares_functions |= "f" in letters
    if "n" in letters and call.name != "export":
        call.opaque()
    for word in call.operands():
        found = _DECLARATION.match(word.text)
        if call.name == "export" and word.text == HOLE:
            # `export $(cat .env)` can do what `source .env` can.
            call.walker.findings.note(ActionTier.INTERNAL_MODIFY, "changes_programs", "export")
            scope = scope.forgetting_variables()
            continue
        # An array's value is expanded once more, even from inside quotes.
        if not found or hides_code(word) or re.search(r"=\(.*(?:\$\(|`|[<>]\()", word.text, re.S):
            call.opaque()
            scope = scope.forgetting_variables()
            continue
        name, is_plain = found[1], found[3] == "=" and not found[2] and not letters.strip("xrg")
        if found[3] or call.name == "local" or letters.strip("xrgp"):
            value = word.after(found.end())
            scope = call.walker.assign(name, value, scope, call.site, is_plain)
        if call.name == "readonly" or letters.strip("xgp"):
            call.walker.untracked.add(name)
    # `local` fails outside a function, and then assigns nothing.
    return _settled(
        scope.merge(call.scope) if call.name == "local" and not call.walker.calls else scope
    )


def _read(call: Call) -> Outcome:
    """Builtins that give the named variables values that the text does not show."""
    scope, stdin, operands = call.scope, call.site.stdin, call.operands()
    if call.name in ("mapfile", "readarray") and "C" in call.letters():
        call.opaque()
    names = [word.text for word in operands if _NAME.fullmatch(word.text)]
    value = UNKNOWN
    is_line = call.name == "read" and len(names) == 1 and not call.letters().strip("rd")
    if is_line and stdin and stdin.lines and len(stdin.lines) == 1:
        value = stdin.lines[0] if all(w.text in ("", names[0]) for w in operands) else UNKNOWN
    for word in operands:
        if hides_code(word):
            call.opaque()
        if not word.known or "[" in word.text:
            scope = scope.forgetting_variables()
    for name in names:
        if call.name == "unset":
            scope = replace(scope.assign(name, UNKNOWN), functions=scope.functions - {name})
        else:
            scope = call.walker.assign(name, value, scope, call.site, True)
    return _settled(scope)


def _printf(call: Call) -> Outcome:
    first = call.arguments[0].text if call.arguments else ""
    if first.startswith("-v"):
        named = [call.arguments[0].after(2), *call.arguments[1:2]]
        if any(hides_code(word) for word in call.arguments):
            call.opaque()
        return _read(replace(call, arguments=named))
    output = call.walker.run_program([Word("printf"), *call.arguments], call.site)
    return Outcome(call.scope, call.scope, output)


def _let(call: Call) -> Outcome:
    expander = call.walker.expander(call.scope, None)
    expander.forget_assigned(joined(call.arguments))
    return _settled(expander.scope)


def _set(call: Call) -> Outcome:
    texts = [word.text for word in call.arguments]
    if call.name == "set" and not texts:
        _show(call, None)
    options = texts[: texts.index("--")] if "--" in texts else texts
    if not _UNFOLLOWED_OPTIONS.isdisjoint(options) or any(HOLE in text for text in options):
        call.opaque()
    call.walker.shares_functions |= "a" in call.letters() or "allexport" in options
    if call.name == "set" and "k" in call.letters():
        call.opaque()
    if call.name == "shopt" or all(re.fullmatch(r"[-+]\w+|pipefail|errexit", t) for t in texts):
        return _settled(call.scope)
    if texts[0] == "--":
        return _settled(
            replace(call.scope, arrays=call.scope.arrays | {"@": tuple(call.arguments[1:])})
        )
    return _shift(call)


def _shift(call: Call) -> Outcome:
    arrays = {name: words for name, words in call.scope.arrays.items() if name != "@"}
    return _settled(replace(call.scope, arrays=arrays))


def _eval(call: Call) -> Outcome:
    arguments = call.arguments[1:] if joined(call.arguments[:1]).text == "--" else call.arguments
    if any(word.pattern for word in arguments):
        call.opaque()
    return call.walker.evaluate(joined(arguments), call.name, call.scope, call.site.stdin)


def _source(call: Call) -> Outcome:
    operands = call.operands()
    if operands:
        run_script(operands[0], "source", call.site)
    for word in operands[1:]:
        guess(word, "source", call.site)
    return _settled(call.scope.forgetting_variables())


def _trap(call: Call) -> Outcome:
    operands = call.operands()
    if len(operands) < 2 or operands[0].text == "-":
        return _settled(call.scope)
    call.walker.deferred.append(operands[0])
    after = call.walker.evaluate(operands[0], "trap", call.scope, None).scope
    return _settled(call.scope.merge(after))


def _alias(call: Call) -> Outcome:
    """An alias can turn any later word into any command."""
    for word in call.operands():
        if "=" in word.text or not word.known:
            call.walker.aliases.add(word.text.partition("=")[0])
            call.walker.evaluate(word.after(word.text.find("=") + 1), "alias", call.scope, None)
    return _settled(call.scope)


def _exit(call: Call) -> Outcome:
    return _settled(replace(call.scope, ended=True) if len(call.arguments) < 2 else call.scope)


def _jump(call: Call) -> Outcome:
    call.walker.jumps.append(call.scope)
    return _settled(call.scope)


BUILTINS: dict[str, Callable[[Call], Outcome]] = {
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "dirs": _dirs,
    "pwd": _pwd,
    "printf": _printf,
    "let": _let,
    "shift": _shift,
    "eval": _eval,
    "trap": _trap,
    "alias": _alias,
    "exit": _exit,
    **dict.fromkeys(("set", "shopt"), _set),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("break", "continue", "return"), _jump),
    **dict.fromkeys(DECLARERS, _declare),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts", "unset", "wait"), _read),
}
