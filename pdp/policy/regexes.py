"""Regular expressions in policies. RE2 runs them, in time linear in the text."""

import itertools
import re
import string
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

from remit.catalog.pacing import pace
from remit.pdp.policy.engine import Pattern

MAX_LENGTH = 10_000
# The size of the compiled expression times the length of the text, which bounds the worst case.
MAX_WORK = 200_000_000
MAX_OUTLINES = 512
MAX_GROUPS = 100
_SECONDS_PER_WORK = 1e-8

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True

_TOKEN = re.compile(
    r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\Q.*?(?:\\E|\Z)|\\."
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|\(\?[a-zA-Z-]*[:)]|\(\?P?<\w+>|(?:[*+?]|\{\d+(?:,\d*)?\})\??|.",
    re.S,
)
_REPEAT = re.compile(r"(?:([*+?])|\{(\d+)(?:,\d*)?\})\??")
_GAP, _START, _END = "\0", "\1", "\2"
_ASSERTIONS = {"^": _START, r"\A": _START, "$": _END, r"\z": _END, r"\b": "", r"\B": ""}


@lru_cache(maxsize=1024)
def compiled(pattern: str, translate: Callable[[str], str] = str) -> Any:
    """Raises ValueError. `translate` turns another dialect into RE2's."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a regular expression is longer than {MAX_LENGTH} characters")
    try:
        return re2.compile(translate(pattern).encode(), _OPTIONS)
    except re2.error as error:
        # What follows the colon quotes the pattern, which may come from a call's arguments.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(f"not a valid regular expression ({cause})") from None


def matches(pattern: str, text: str, translate: Callable[[str], str] = str) -> bool:
    """Whether the pattern matches anywhere in the text."""
    expression = compiled(pattern, translate)
    if (work := expression.programsize * len(text)) > MAX_WORK:
        raise OverflowError("the text is too long for this regular expression")
    pace(work * _SECONDS_PER_WORK)
    return expression.search(text.encode(errors="replace")) is not None


def _joined(heads: list[str], tails: list[str]) -> list[str]:
    if len(heads) * len(tails) > MAX_OUTLINES:
        raise ValueError(
            f"a pattern for the resource's id has over {MAX_OUTLINES} alternatives: split it up"
        )
    return list(dict.fromkeys(map("".join, itertools.product(heads, tails))))


def _atom(token: str, rest: list[str], loose: bool) -> list[str]:
    if token in _ASSERTIONS:
        return [_ASSERTIONS[token]]
    if token.startswith("("):
        return [""] if token.endswith(")") else _alternatives(rest, loose)
    if token.startswith(r"\Q"):
        return [token[2:].removesuffix(r"\E")]
    if token != "." and re.fullmatch(r"\\\W|.", token, re.S):
        return [token[-1]]
    if loose:
        return [_GAP]
    return next(([c] for c in f"x{string.printable}{token}" if matches(token, c)), [""])


def _alternatives(rest: list[str], loose: bool) -> list[str]:
    """Consume tokens from the end of `rest`, up to the parenthesis that closes this group."""
    finished: list[str] = []
    current = [""]
    while rest and (token := rest.pop()) != ")":
        if token == "|":
            finished, current = [*finished, *current], [""]
            continue
        options = _atom(token, rest, loose)
        if rest and (repeat := _REPEAT.fullmatch(rest[-1])):
            rest.pop()
            least = int(repeat[2] or repeat[1] == "+")
            if token in (".", "[^/]") and repeat[1] in ("*", "+"):
                options = [_GAP if loose else "x" * least + _GAP]
            else:
                options = [option * least for option in options] if least else ["", *options]
        current = _joined(current, options)
    return _joined([*finished, *current], [""])


def outlines(pattern: str) -> set[Pattern]:
    """Text patterns for the alternatives of a valid expression.

    Each comes twice: with a sample for each character class, which gives a text that matches,
    and with a gap, which finds the texts that match in another letter case.
    """
    found = set()
    tokens = _TOKEN.findall(pattern)[::-1]
    if tokens.count(")") > MAX_GROUPS:
        raise ValueError(f"a pattern for the resource's id has over {MAX_GROUPS} groups")
    for text in (*_alternatives(list(tokens), False), *_alternatives(tokens, True)):
        text = f"{_GAP}{text}{_GAP}".rpartition(_START)[2].partition(_END)[0]
        found.add(tuple(re.split(f"{_GAP}+", text)))
    return found
