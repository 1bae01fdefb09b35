"""A call's arguments laid out for reading: edits as diffs, and what is long folded, not cut."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

from msgspec import Struct

from remit.admin.text import as_text
from remit.catalog.pacing import pace

# What servers and coding clients call the two sides of an edit.
_SIDES = (("old_string", "new_string"), ("oldText", "newText"), ("old_str", "new_str"))
_WRITES_WHOLE = re.compile(r".*__(Write|write_file|create_or_update_file)")
_PATCH = ("*** Begin Patch", "diff --git ")
_REPLACES = "This replaces all that the file holds now, if it exists."
FOLD_LINES = 12
FOLD_CHARACTERS = 600
# Comparing can take cubic time. Past this many pairs of lines, both sides are shown whole.
MAX_PAIRS = 200**2

# With "+", "-" or " " in a diff, and with "" in plain text.
Line = tuple[str, str]


class Part(Struct):
    name: str
    shown: list[Line]
    folded: list[Line]
    note: str = ""

    @property
    def folded_size(self) -> int:
        return sum(len(text) + 1 for _, text in self.folded) - 1


def laid_out(arguments: Mapping[str, Any], tool: str = "") -> list[Part]:
    replaces = bool(_WRITES_WHOLE.fullmatch(tool)) and not (
        arguments.get("append") or arguments.get("mode") == "append"
    )
    return list(_parts(arguments, "", replaces))


def _parts(arguments: Mapping[str, Any], under: str, replaces: bool) -> Iterator[Part]:
    old, new = _sides(arguments) or (None, None)
    for name, value in arguments.items():
        pace()
        if name == new:
            continue
        if name == old and new:
            lines = list(_compared(value, arguments[new]))
            yield _part(f"{under}{old} → {new}", lines, "Lines with - give way to those with +.")
        elif not under and isinstance(value, list) and value and all(map(_sides, value)):
            for index, edit in enumerate(value):
                yield from _parts(edit, f"{name}[{index}].", False)
        elif replaces and name in ("content", "contents") and isinstance(value, str):
            written = value.removesuffix("\n").split("\n")
            yield _part(name, [("+", line) for line in written], _REPLACES)
        elif isinstance(value, str) and value.startswith(_PATCH):
            yield _part(under + name, list(map(_patch_line, value.split("\n"))))
        else:
            yield _part(under + name, [("", line) for line in as_text(value).split("\n")])


def _sides(edit: object) -> tuple[str, str] | None:
    if not isinstance(edit, Mapping):
        return None
    return next((s for s in _SIDES if all(isinstance(edit.get(name), str) for name in s)), None)


def _compared(before: str, after: str) -> Iterator[Line]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    whole = [("replace", 0, len(old), 0, len(new))]
    small = len(old) * len(new) <= MAX_PAIRS
    for step, start, end, low, high in (
        SequenceMatcher(None, old, new).get_opcodes() if small else whole
    ):
        yield from ((" " if step == "equal" else "-", line) for line in old[start:end])
        yield from (("+", line) for line in new[low:high] if step != "equal")


def _patch_line(line: str) -> Line:
    return (line[0], line[1:]) if line.startswith(("+", "-", " ")) else (" ", line)


def _part(name: str, lines: list[Line], note: str = "") -> Part:
    room = FOLD_CHARACTERS
    for index, (sign, text) in enumerate(lines[:FOLD_LINES]):
        if len(text) > room:
            shown = [*lines[:index], (sign, text[:room])]
            return Part(name, shown, [(sign, text[room:]), *lines[index + 1 :]], note)
        room -= len(text)
    return Part(name, lines[:FOLD_LINES], lines[FOLD_LINES:], note)
