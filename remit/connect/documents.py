"""What is asked of a configuration file's text, whatever its format."""

import re
from abc import ABC, abstractmethod
from typing import Any

BOM = "\ufeff"
# The keys and positions that lead to a value.
Place = tuple[str | int, ...]


class Unusable(Exception):
    """The file cannot be changed safely. The message names the cause."""


class Document(ABC):
    """Every change leaves the rest of `text` as it is."""

    def __init__(self, text: str) -> None:
        if "\0" in text:
            raise Unusable(f"line {line_at(text, text.index(chr(0)))}: save this file as UTF-8.")
        self.text = text
        self.newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"

    @abstractmethod
    def get(self, place: Place) -> Any:
        """None if nothing is there."""

    @abstractmethod
    def put(self, place: Place, value: Any) -> None:
        """Set an object's member, adding the objects that lead to it."""

    @abstractmethod
    def remove(self, place: Place) -> None: ...

    @abstractmethod
    def copy_from(self, other: "Document", place: Place) -> None:
        """Add a member as it is written in another version of the file, comments included."""

    def members(self, place: Place) -> dict[str, Any]:
        found = self.get(place)
        if not isinstance(found, dict | None):
            raise Unusable(f"`{spelled(place)}` must hold named entries.")
        return found or {}


def spelled(place: Place) -> str:
    return ".".join(map(str, place))


def line_at(text: str, position: int) -> int:
    return 1 + len(re.findall(r"\r\n|\r|\n", text[:position]))
