"""Edits TOML in place, statement by statement.

tomlkit writes the new text. Given the whole file it would reorder scattered tables, and drop the
comments that follow a table along with it.
"""

import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit

from remit.connect.documents import BOM, Document, Place, Unusable

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*+"|\'[^\']*+\'|#[^\n]*+|[][{}=\n]',
    re.DOTALL,
)


class Statement(NamedTuple):
    """A table's header, or a key with its value. It takes whole lines."""

    table: Place
    # The key, or nothing for a header.
    key: Place
    start: int
    end: int

    @property
    def place(self) -> Place:
        return self.table + self.key


class Toml(Document):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._become(text)

    def get(self, place: Place) -> Any:
        found: Any = self._value
        for key in place:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def put(self, place: Place, value: Any) -> None:
        if place[-1] in self.members(place[:-1]):
            self.remove(place)
        if not self._edit_inline(place, value):
            for key in reversed(place):
                value = {key: value}
            self._append(tomlkit.dumps(value).replace("\n", self.newline))

    def remove(self, place: Place) -> None:
        if self._edit_inline(place, None):
            return
        text = self.text
        for start, end in reversed(self._spans(place)):
            if not text[end:].removeprefix(self.newline).strip() or text.startswith(
                self.newline, end
            ):
                # The blank line that set it apart goes with it.
                start -= len(self.newline) * text.endswith(2 * self.newline, 0, start)
            text = text[:start] + text[end:]
        if not self.text.endswith("\n"):
            text = text.removesuffix(self.newline)
        self._become(text)

    def copy_from(self, other: Document, place: Place) -> None:
        assert isinstance(other, Toml)
        own = [s for s in other._statements() if s.place[: len(place)] == place]
        if own and all(s.table[: len(place)] == place for s in own) and not self._inline(place):
            self._append("".join(other.text[start:end] for start, end in other._spans(place)))
        else:
            self.put(place, other.get(place))

    def _append(self, block: str) -> None:
        text, newline = self.text, self.newline
        unended = bool(text.removeprefix(BOM)) and not text.endswith("\n")
        text += newline * (unended + bool(text.removeprefix(BOM).strip()))
        self._become(text + block.rstrip("\r\n") + newline * (not unended))

    def _spans(self, place: Place) -> list[tuple[int, int]]:
        """The comments between a table's statements are its own, and those after them are not."""
        spans: list[tuple[int, int]] = []
        follows = False
        for statement in self._statements():
            inside = statement.place[: len(place)] == place
            if inside:
                spans.append((spans.pop()[0] if follows else statement.start, statement.end))
            follows = inside
        return spans

    def _inline(self, place: Place) -> Statement | None:
        """The statement whose value holds the place, between braces."""
        return next(
            (s for s in self._statements() if s.key and s.place == place[: len(s.place)] != place),
            None,
        )

    def _edit_inline(self, place: Place, value: Any) -> bool:
        if not (statement := self._inline(place)):
            return False
        fragment = tomlkit.parse(self.text[statement.start : statement.end])
        holder: Any = fragment
        for key in place[len(statement.table) : -1]:
            holder = holder[key]
        if value is None:
            del holder[place[-1]]
        else:
            entry = tomlkit.inline_table()
            entry.update(value)
            holder[place[-1]] = entry
        self._become(
            self.text[: statement.start] + fragment.as_string() + self.text[statement.end :]
        )
        return True

    def _statements(self) -> Iterator[Statement]:
        text = self.text + "\n"
        table: Place = ()
        start, depth, equals = int(text.startswith(BOM)), 0, 0
        for token in _TOKEN.finditer(text):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if token[0] == "=" and not equals:
                equals = token.end()
            elif token[0] == "\n" and not depth:
                end = min(token.end(), len(self.text))
                if equals:
                    yield Statement(table, _keys(f"{text[start:equals]}0"), start, end)
                elif text[start:end].lstrip().startswith("["):
                    table = _keys(text[start:end])
                    yield Statement(table, (), start, end)
                start, equals = end, 0

    def _become(self, text: str) -> None:
        try:
            self._value = tomllib.loads(text.removeprefix(BOM))
        except RecursionError:
            raise Unusable("this is nested too deeply.") from None
        except ValueError as error:
            last = f"line {len(text.splitlines())}"
            raise Unusable(f"{error}.".replace("end of document", last)) from None
        self.text = text


def _keys(statement: str) -> Place:
    keys: list[str] = []
    found: Any = tomllib.loads(statement)
    while isinstance(found, dict) and found:
        [(key, found)] = found.items()
        keys.append(key)
    return tuple(keys)
