"""The simple commands of a line, for a client whose own rules must still see them once wrapped."""

import shlex
from collections.abc import Iterator

from msgspec import Struct

from remit.catalog.shell.limits import MAX_LENGTH, Budget, TooLarge
from remit.catalog.shell.parser import parse
from remit.catalog.shell.syntax import Chain, RawWord, Simple, Text

MAX_COMMANDS = 200
MOVERS = ("cd", "pushd", "popd")
# Stands for a word that is known only at run time. No client's rule allows it.
UNKNOWN = '"$_"'


class Outline(Struct, frozen=True):
    # The words of each command, quoted for a shell, and how many of them are assignments.
    commands: list[tuple[int, list[str]]]
    # Whether it may end in another folder, and the word that says which, if one surely does.
    moves: bool = True
    moves_to: str = ""


def outline(line: str) -> Outline:
    unread = Outline([(0, ["eval", UNKNOWN])])
    try:
        block, complete = parse(line, Budget()) if len(line) <= MAX_LENGTH else (None, False)
    except TooLarge:
        return unread
    found = [node for node in _simple_commands(block) if node.words]
    commands = [_words(node) for node in found[:MAX_COMMANDS]]
    if not (block and complete) or len(found) > MAX_COMMANDS:
        return Outline(commands + unread.commands)
    movers = [node for node in found if _literal(node.words[0]) in MOVERS]
    first = block.statements[0] if block.statements else None
    first = first.first if isinstance(first, Chain) else first
    if len(movers) == 1 and movers[0] is first and len(first.words) == 2:
        return Outline(commands, True, _literal(first.words[1]) or "")
    return Outline(commands, bool(movers))


def _simple_commands(node: object) -> Iterator[Simple]:
    if isinstance(node, Simple):
        yield node
    if isinstance(node, Struct):
        node = [getattr(node, name) for name in node.__struct_fields__]
    if isinstance(node, list | tuple):
        for part in node:
            yield from _simple_commands(part)


def _words(node: Simple) -> tuple[int, list[str]]:
    assigned = [f"{a.name}={_quoted(a.values[0]) if a.values else ''}" for a in node.assignments]
    return len(assigned), [*assigned, *map(_quoted, node.words)]


def _quoted(word: RawWord) -> str:
    return UNKNOWN if (text := _literal(word)) is None else shlex.quote(text)


def _literal(word: RawWord) -> str | None:
    if isinstance(word, str):
        return word
    texts = [part.text for part in word if isinstance(part, Text)]
    return "".join(texts) if len(texts) == len(word) else None
