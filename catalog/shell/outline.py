"""The simple commands of a line, for a client whose own rules must still see them once wrapped."""

import posixpath
import shlex
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from remit.catalog.shell.limits import MAX_LENGTH, Budget, TooLarge
from remit.catalog.shell.parser import parse
from remit.catalog.shell.syntax import (
    Chain,
    Node,
    Pipeline,
    RawWord,
    Simple,
    Subshell,
    Substitution,
    Text,
)

MAX_COMMANDS = 200
MOVERS = ("cd", "pushd", "popd")
# They run in shells of their own.
APART = (Pipeline, Subshell, Substitution)
# Stands for a word that is known only at run time. No client's rule allows it.
UNKNOWN = '"$_"'


class Outline(Struct, frozen=True):
    # The words of each command, quoted for a shell, and how many of them are assignments.
    commands: list[tuple[int, list[str]]]
    # Whether it may end in another folder, and which, if the text tells.
    moves: bool = True
    moves_to: str = ""
    # The line fails unless it gets there. Otherwise it stays behind if the folder is missing.
    or_fails: bool = False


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
    movers = [node for node in _simple_commands(block, APART) if _name(node) in MOVERS]
    # A `cd` that surely ran, or else made the line fail.
    certain: list[Node] = []
    for statement in block.statements:
        rest = statement.rest if isinstance(statement, Chain) else []
        certain.append(statement.first if isinstance(statement, Chain) else statement)
        needed = statement is block.statements[-1] and all(joint == "&&" for joint, _ in rest)
        certain += (node for _, node in rest if needed)
    steps = [_folder(node) if any(node is each for each in certain) else "" for node in movers]
    if not steps or not all(steps):
        return Outline(commands, bool(movers))
    or_fails = len(block.statements) == 1 and needed
    return Outline(commands, True, posixpath.normpath(posixpath.join(*steps)), or_fails)


def commands_by_start(line: str) -> list[tuple[int, list[str]]]:
    """Where each starts in the line, and its plain words."""
    try:
        block = parse(line, Budget())[0] if len(line) <= MAX_LENGTH else None
    except TooLarge:
        return []
    found = islice((node for node in _simple_commands(block) if node.words), MAX_COMMANDS)
    return [(node.at, [_literal(word) or "" for word in node.words]) for node in found]


def _simple_commands(node: object, skipped: tuple[type, ...] = ()) -> Iterator[Simple]:
    if isinstance(node, Simple):
        yield node
    if isinstance(node, Struct) and not isinstance(node, skipped):
        node = [getattr(node, name) for name in node.__struct_fields__]
    if isinstance(node, list | tuple):
        for part in node:
            yield from _simple_commands(part, skipped)


def _name(node: Simple) -> str | None:
    return _literal(node.words[0]) if node.words else None


def _folder(node: Simple) -> str:
    word = _literal(node.words[1]) if len(node.words) == 2 and _name(node) == "cd" else ""
    return word if word and word[0] not in "-~" and not set(word) & set("*?[{") else ""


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
