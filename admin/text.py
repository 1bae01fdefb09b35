"""Showing text from agents and upstreams so that what a person sees is all that is there."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator

from markupsafe import Markup, escape

from remit.catalog.pacing import pace

# Anything but printable ASCII, tabs and line feeds needs a closer look.
_UNUSUAL = re.compile(r"[^\t\n -~]")
# Letters, marks and symbols that are drawn as nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U0001d159\U000e0100-\U000e01ef]"
)
DIFF_CONTEXT = 3
# Comparing can take quadratic time. Past this, both sides are shown whole.
MAX_DIFF_WORK = 2000**2


def _code_point(character: str) -> str | None:
    hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
    return f"U+{ord(character):04X}" if hidden else None


def visible(text: object) -> Markup:
    """Escaped for HTML, with each invisible or direction-changing character as its code point."""

    def mark(found: re.Match[str]) -> str:
        pace()
        name = _code_point(found[0])
        return f"<mark>{name}</mark>" if name else found[0]

    pace()
    return Markup(_UNUSUAL.sub(mark, str(escape(str(text)))))


def visible_plain(text: str) -> str:
    """The same for places that have no markup, such as a terminal or a notification."""

    def mark(found: re.Match[str]) -> str:
        name = _code_point(found[0])
        return f"[{name}]" if name else found[0]

    return _UNUSUAL.sub(mark, " ".join(text.split("\n")))


def prose(text: str) -> Markup:
    """One of Remit's own sentences, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(visible(text))))


def as_text(value: object) -> str:
    """A string as it is, and any other JSON value as JSON."""
    if isinstance(value, str) and value:
        return value
    pieces = []
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        pace()
        pieces.append(piece)
    return "".join(pieces)


def outline(value: object, indent: str = "") -> Iterator[str]:
    """A JSON value as indented lines, so that long texts can be read and compared by line."""
    pace()
    if isinstance(value, dict) and value:
        entries = [(f"{key}:", item) for key, item in sorted(value.items())]
    elif isinstance(value, list | tuple) and value:
        entries = [("-", item) for item in value]
    else:
        yield from (indent + line for line in as_text(value).split("\n"))
        return
    for head, item in entries:
        lines = list(outline(item, indent + "  "))
        if len(lines) == 1 and not (isinstance(item, dict) and item):
            yield f"{indent}{head} {lines[0].removeprefix(indent + '  ')}"
        else:
            yield indent + head
            yield from lines


def diff(before: object, after: object) -> list[tuple[str, str]]:
    """The changed lines of two JSON values, each with "+", "-" or " ". None stands for absence."""
    old, new = ([] if value is None else list(outline(value)) for value in (before, after))
    if len(old) * len(new) > MAX_DIFF_WORK:
        return [("-", line) for line in old] + [("+", line) for line in new]
    lines = list(difflib.unified_diff(old, new, n=DIFF_CONTEXT, lineterm=""))[2:]
    marked = [(" ", "…") if line.startswith("@@") else (line[0], line[1:]) for line in lines]
    return marked[1:]
