"""Recognise API keys, tokens and private keys by their published shapes."""

import re
from collections.abc import Iterator
from typing import Any

MASK = "[redacted]"

# Each pattern starts with a literal, which the regex engine finds quickly, and never backtracks
# far. `~` marks where to check that the literal starts a word.
_SHAPES = (
    r"A[KS]IA~[A-Z2-7]{16}(?![A-Za-z0-9])",
    r"AIza~[\w-]{35}",
    r"ya29\.~[\w-]{30,}+",
    r"gh[pousr]_~[A-Za-z0-9]{36,}+",
    r"github_pat_~\w{40,}+",
    r"glpat-~[\w-]{20,}+",
    r"xox[abeprs]-~[0-9][A-Za-z0-9-]{10,}+",
    r"xapp-~[0-9][A-Za-z0-9-]{10,}+",
    r"hooks\.slack\.com/services/~\w++/\w++/\w{20,}+",
    r"sk-~(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}+|[A-Za-z0-9]{32,}+)",
    r"sk_~(?:live|test)_[A-Za-z0-9]{20,}+",
    r"rk_live_~[A-Za-z0-9]{20,}+",
    r"whsec_~[A-Za-z0-9]{24,}+",
    r"npm_~[A-Za-z0-9]{36,}+",
    r"pypi-AgE~[\w-]{50,}+",
    r"hf_~[A-Za-z0-9]{34,}+",
    r"hvs\.~[\w-]{24,}+",
    r"dop_v1_~[0-9a-f]{64}",
    r"SG\.~[\w-]{22}\.[\w-]{43}",
    r"AGE-SECRET-KEY-1~[A-Z0-9]{58}",
    r"eyJ~[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=[^-]{0,200}?[A-Za-z0-9+/]{32}|\s{0,9}(?:\\n)?Proc-Type)"
    r"(?:[\w\s+/=\\:,.]++|-(?!----))*+(?:-----END [A-Z ]{0,40}-----)?"
)
_URL_PASSWORD = r"(?<=://)[^\s/:@]{0,100}+:(?![$<{*%])[^\s/@]{8,200}+(?=@)"


def _compile(shape: str) -> tuple[str, re.Pattern[str]]:
    start, _, rest = shape.partition("~")
    literal = max(re.split(r"\[.*?\]", start), key=len).replace("\\", "")
    # An escaped line break, as in JSON inside a string, also ends a word.
    boundary = rf"(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrt]{start}))"
    if start == "eyJ":
        boundary += "(?<![_-]eyJ)"
    return literal, re.compile(start + boundary + rest, re.ASCII)


_PATTERNS = (
    ("PRIVATE KEY", re.compile(_PRIVATE_KEY, re.ASCII)),
    *map(_compile, _SHAPES),
    ("@", re.compile("://" + _URL_PASSWORD)),
)
_SHORTEST = 14
# One search for all the literals is quicker on a short text, and slower on a long one.
_SHORT = 256
_ANY_LITERAL = re.compile("|".join(re.escape(literal) for literal, _ in _PATTERNS))


def mask_text(text: str) -> str:
    if len(text) >= _SHORTEST and (len(text) > _SHORT or _ANY_LITERAL.search(text)):
        for literal, pattern in _PATTERNS:
            if literal in text:
                text = pattern.sub("://" + MASK if literal == "@" else MASK, text)
    return text


def holds_credential(value: object) -> bool:
    """Whether any string in a JSON value, keys included, holds a credential."""
    text = "\0 ".join(_strings(value))
    return any(literal in text and pattern.search(text) for literal, pattern in _PATTERNS)


def mask_credentials(value: Any) -> Any:
    """A JSON value with each credential masked. The value itself, if it holds none."""
    if not holds_credential(value):
        return value
    root = [value]
    pending: list[Any] = [root]
    while pending:
        container = pending.pop()
        for key in container if isinstance(container, dict) else range(len(container)):
            item = container[key]
            if isinstance(item, str):
                container[key] = mask_text(item)
            elif isinstance(item, dict | list):
                container[key] = copy = _masked_keys(item) if isinstance(item, dict) else item[:]
                pending.append(copy)
    return root[0]


def _masked_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    copy = {}
    for position, (key, item) in enumerate(mapping.items()):
        masked = mask_text(key)
        copy[key if masked == key else f"{masked} {position}"] = item
    return copy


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
