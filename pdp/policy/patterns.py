"""Text patterns over identities. Matching is by plain search, so no input makes it slow."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from remit.pdp.policy.engine import Pattern


def positions(pattern: Pattern, text: str) -> list[int] | None:
    """Where each piece lies in the text, if the pattern matches it."""
    if len(pattern) == 1:
        return [0] if text == pattern[0] else None
    after, end = len(pattern[0]), len(text) - len(pattern[-1])
    if after > end or not text.startswith(pattern[0]) or not text.endswith(pattern[-1]):
        return None
    found = [0]
    for piece in pattern[1:-1]:
        found.append(text.find(piece, after, end))
        if found[-1] < 0:
            return None
        after = found[-1] + len(piece)
    return [*found, end]


def matches(pattern: Pattern, text: str) -> bool:
    return positions(pattern, text) is not None


def _any_of(pieces: Iterable[str]) -> re.Pattern[str]:
    """Grouped by their first characters, or each would be tried at every slash."""
    groups = (
        f"{re.escape(start)}(?:{'|'.join(re.escape(piece[2:]) for piece in alike)})"
        for start, alike in groupby(sorted(pieces), lambda piece: piece[:2])
    )
    return re.compile("|".join(groups))


class PatternIndex:
    """Patterns that start in some other folder cost nothing."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._by_folder: dict[str, list[tuple[str, Pattern]]] = {}
        for pattern in set(patterns):
            folder = pattern[0][: pattern[0].rfind("/") + 1]
            self._by_folder.setdefault(folder, []).append((max(pattern, key=len), pattern))
        self._lengths = sorted({len(folder) for folder in self._by_folder})
        # Patterns that start anywhere are tried on every text, so one search rules them all out.
        self._anywhere = self._by_folder.pop("", [])
        self._any_piece = _any_of(piece for piece, _ in self._anywhere).search
        self._starting_above = lru_cache(1024)(self._find_starting_above)

    def matching(self, text: str) -> list[Pattern]:
        candidates = self._starting_above(text[: text.rfind("/") + 1])
        if self._any_piece(text):
            candidates = self._anywhere + candidates
        found = []
        for longest, pattern in candidates:
            if longest in text and matches(pattern, text):
                found.append(pattern)
        return found

    def _find_starting_above(self, folder: str) -> list[tuple[str, Pattern]]:
        heads = (folder[:length] for length in self._lengths if length <= len(folder))
        return [each for head in heads for each in self._by_folder.get(head, ())]
