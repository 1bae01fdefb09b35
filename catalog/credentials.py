"""Recognise API keys, tokens and private keys in plain text, such as a call's arguments."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from remit.catalog.masking.shapes import SHAPES, trigger_of
from remit.catalog.masking.spelling import expanded

MASK = "[redacted]"

_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=[^-]{0,200}?[A-Za-z0-9+/]{32}|\s{0,9}(?:\\n)?Proc-Type)"
    r"(?:[\w\s+/=\\:,.]++|-(?!----)|(?!))*+(?:-----END [A-Z ]{0,40}-----)?"
)
_URL_PASSWORD = r"(?<=://)[^\s/:@]{0,100}+:(?![$<{*%])[^\s/@]{8,200}+(?=@)"
_SHORTEST, _SHORT = 14, 256
# Any encoded picture has these shapes by chance.
_SHAPES = [shape for shape in SHAPES if shape[0] != "meta"]
# An escaped line break, as in JSON inside a string, also ends a word.
_TOKEN_START = r"(?=[\w$/])(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?=/))(?=\S{16})(?!(?<=[_-])eyJ)"
_LONG_WORD = re.compile(r"[\w$+=%-]{16}", re.ASCII)
# A short text without one of these matches none of the patterns.
_ANY_SIGN = re.compile(f"PRIVATE KEY|@|{_LONG_WORD.pattern}", re.ASCII)


@cache
def _patterns() -> tuple[tuple[str, re.Pattern[str]], ...]:
    """Each with a literal that it needs."""
    shapes = (
        re.escape(prefix) + rest.replace("?P<secret>", "?:")
        for _, prefixes, rest in _SHAPES
        for prefix in prefixes.split()
    )
    tokens = expanded(f"{_TOKEN_START}(?:{'|'.join(shapes)})(?![A-Za-z0-9])").decode()
    sources = (("PRIVATE KEY", _PRIVATE_KEY), ("", tokens), ("@", "://" + _URL_PASSWORD))
    return tuple((literal, re.compile(source, re.ASCII)) for literal, source in sources)


@cache
def _triggers() -> Any:
    return re2.compile("|".join(trigger_of(*shape[1:]) for shape in _SHAPES).encode())


def _is_found(literal: str, pattern: re.Pattern[str], text: str) -> bool:
    if literal:
        return literal in text and bool(pattern.search(text))
    if len(text) <= _SHORT:
        return bool(_LONG_WORD.search(text) and pattern.search(text))
    # RE2 is far quicker over a long text, and slower to call.
    data, at = text.encode("ascii", "replace"), -1
    for _ in range(len(text) // _SHORT):
        if not (hit := _triggers().search(data, at + 1)):
            return False
        if pattern.match(text, at := hit.start()):
            return True
    return bool(pattern.search(text, at))


def mask_text(text: str) -> str:
    if len(text) < _SHORTEST or (len(text) <= _SHORT and not _ANY_SIGN.search(text)):
        return text
    for literal, pattern in _patterns():
        if _is_found(literal, pattern, text):
            text = pattern.sub("://" + MASK if literal == "@" else MASK, text)
    return text


def holds_credential(value: object) -> bool:
    """Whether any string in a JSON value, keys included, holds a credential."""
    text = "\0 ".join(_strings(value))
    return bool(text) and any(_is_found(*each, text) for each in _patterns())


def _strings(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            if len(item) >= _SHORTEST:
                yield item
        elif isinstance(item, dict):
            pending += item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
