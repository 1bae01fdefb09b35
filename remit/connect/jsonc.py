"""Edits JSON in place. It may have comments and trailing commas, as editors allow."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from remit.connect.documents import BOM, Document, Place, Unusable, line_at, spelled

MAX_DEPTH = 100

_GAP = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/|(?!))*+", re.DOTALL)
_INDENT = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n|\r|\n)")
_decode = json.JSONDecoder().raw_decode


class Item(NamedTuple):
    """An object's member or an array's element."""

    key: str | int
    value: Any
    start: int
    value_start: int
    end: int
    # Where the comma after it is, or 0.
    comma: int


class Container(NamedTuple):
    opening: int
    closing: int
    items: list[Item]


class Jsonc(Document):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._containers: dict[int, Container] = {}
        start = self._root()
        if start < len(text):
            if text[start] != "{":
                raise self._fault(start, "the file must hold one JSON object")
            if (end := self._skip(self._container(start).closing + 1)) < len(text):
                raise self._fault(end, "there is more text after the closing brace")
        indent = re.search(r'[\r\n]([ \t]+)"', text)
        self._unit = indent[1] if indent else "  "

    def get(self, place: Place) -> Any:
        if not place and self._root() < len(self.text):
            return self._value(self._root(), 0)[0]
        item = self._find(place)
        return item.value if item else None

    def has(self, place: Place) -> bool:
        return self._find(place) is not None

    def put(self, place: Place, value: Any) -> None:
        if item := self._find(place):
            one_line = not re.search(r"[\r\n]", self.text.strip())
            written = self._written(value, None if one_line else self._indent_at(item.start))
            self._splice(item.value_start, item.end, written)
        elif len(place) > 1 and self.get(place[:-1]) is None:
            self.put(place[:-1], {place[-1]: value})
        else:
            self._add(place[:-1], "{", f"{json.dumps(place[-1], ensure_ascii=False)}: ", value)

    def append(self, place: Place, value: Any) -> None:
        if self.get(place) is None:
            self.put(place, [value])
        else:
            self._add(place, "[", "", value)

    def copy_from(self, other: Document, place: Place) -> None:
        assert isinstance(other, Jsonc)
        item = other._find(place)
        assert item
        if self.get(place[:-1]) is None:
            self.put(place[:-1], {})
        self._add(place[:-1], "{", "", _Verbatim(other.text[item.start : item.end]))

    def remove(self, place: Place) -> None:
        item = self._find(place)
        assert item
        holder = self._container(self._start_of(place[:-1]))
        text, start, end = self.text, item.start, item.end
        if item.comma:
            text = text[: item.comma] + text[item.comma + 1 :]
        lead = len(text[:start].rstrip(" \t"))
        if text[lead - 1] in "\r\n" and (rest := _REST_OF_LINE.match(text, end)):
            start, end = lead, rest.end()
        elif item.comma:
            end = _end(_INDENT, text, end)
        else:
            start = lead
        text = text[:start] + text[end:]
        if not item.comma and len(holder.items) > 1:
            text = text[: holder.items[-2].comma] + text[holder.items[-2].comma + 1 :]
        closing = holder.closing - (len(self.text) - len(text))
        if text[holder.opening + 1 : closing].isspace():
            text = text[: holder.opening + 1] + text[closing:]
        self._splice(0, len(self.text), text)

    def _add(self, place: Place, bracket: str, label: str, value: Any) -> None:
        if self._root() == len(self.text):
            unended = self.text.removeprefix(BOM)[-1:] not in ("", "\r", "\n")
            self._splice(
                len(self.text), len(self.text), f"{self.newline * unended}{{}}{self.newline}"
            )
        if self.text[opening := self._start_of(place)] != bracket:
            kind = "an object" if bracket == "{" else "a list"
            raise self._fault(opening, f"`{spelled(place)}` must be {kind}")
        holder, text = self._container(opening), self.text
        last = holder.items[-1] if holder.items else None
        if last and not re.search(r"[\r\n]", text[opening : holder.closing]):
            self._splice(last.end, last.end, f", {label}{self._written(value, None)}")
            return
        outer = self._indent_at(opening)
        own_line = last and text[: last.start].rstrip(" \t").endswith(("\r", "\n"))
        indent = self._indent_at(last.start) if last and own_line else outer + self._unit
        line = self.newline + indent + label + self._written(value, indent)
        line += "," if last and last.comma else ""
        # After any comment that follows the last item.
        position = len(text[: holder.closing].rstrip(" \t\r\n"))
        if rest := _REST_OF_LINE.match(text, position):
            position += len(rest[0].rstrip("\r\n"))
        elif not last:
            line += self.newline + outer
        self._splice(position, position, line)
        if last and not last.comma:
            self._splice(last.end, last.end, ",")

    def _written(self, value: Any, indent: str | None) -> str:
        if isinstance(value, _Verbatim):
            return value
        if indent is None:
            return json.dumps(value, ensure_ascii=False)
        text = json.dumps(value, indent=self._unit, ensure_ascii=False)
        return text.replace("\n", self.newline + indent)

    def _indent_at(self, position: int) -> str:
        start = max(self.text.rfind(end, 0, position) for end in "\r\n") + 1
        return self.text[start : _end(_INDENT, self.text, start)]

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]
        self._containers.clear()

    def _root(self) -> int:
        return self._skip(int(self.text.startswith(BOM)))

    def _start_of(self, place: Place) -> int:
        item = self._find(place)
        return item.value_start if item else self._root()

    def _find(self, place: Place) -> Item | None:
        item, position = None, self._root()
        for depth, key in enumerate(place):
            if position == len(self.text) or (item and item.value is None):
                return None
            if self.text[position] != ("{" if isinstance(key, str) else "["):
                raise self._fault(position, f"`{spelled(place[:depth])}` must be an object")
            found = [item for item in self._container(position).items if item.key == key]
            if len(found) > 1:
                raise self._fault(found[1].start, f"{key!r} appears twice; keep one of them")
            if not found:
                return None
            item, position = found[0], found[0].value_start
        return item

    def _container(self, opening: int, depth: int = 0) -> Container:
        if opening in self._containers:
            return self._containers[opening]
        text, items = self.text, list[Item]()
        closer = "}" if text[opening] == "{" else "]"
        position = self._skip(opening + 1)
        while not text.startswith(closer, position):
            if items and not items[-1].comma:
                raise self._fault(position, f"a comma or {closer} is missing")
            start, key = position, len(items)
            if closer == "}":
                if not text.startswith('"', start):
                    raise self._fault(start, "a name in double quotes, or }, is missing")
                key, position = self._value(start, depth)
                if not text.startswith(":", position := self._skip(position)):
                    raise self._fault(position, "a colon is missing")
                position = self._skip(position + 1)
            value, end = self._value(position, depth)
            comma = after if text.startswith(",", after := self._skip(end)) else 0
            items.append(Item(key, value, start, position, end, comma))
            position = self._skip(comma + 1) if comma else after
        self._containers[opening] = Container(opening, position, items)
        return self._containers[opening]

    def _value(self, start: int, depth: int) -> tuple[Any, int]:
        if not self.text.startswith(("{", "["), start):
            try:
                return _decode(self.text, start)
            except ValueError as error:
                cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
                raise self._fault(start, cause.lower().removesuffix(" starting")) from None
        # Most of a file is plain JSON, and some files have megabytes of it.
        with suppress(ValueError, RecursionError):
            return _decode(self.text, start)
        if depth >= MAX_DEPTH:
            raise self._fault(start, "this is nested too deeply")
        _, closing, items = self._container(start, depth + 1)
        is_object = self.text[start] == "{"
        return {i.key: i.value for i in items} if is_object else [
            i.value for i in items
        ], closing + 1

    def _skip(self, position: int) -> int:
        return _end(_GAP, self.text, position)

    def _fault(self, position: int, cause: str) -> Unusable:
        return Unusable(f"line {line_at(self.text, position)}: {cause}.")


class _Verbatim(str):
    """Text that is JSON already."""


def _end(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
