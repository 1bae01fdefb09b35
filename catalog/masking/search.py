"""One pass over a text for many patterns, at over a gigabyte a second."""

import threading
from collections.abc import Sequence
from typing import Any

import hyperscan

# Which pattern, and where it ends. Tracking where it starts would take seven times as long.
Hit = tuple[int, int]


def _collect(pattern: int, _start: int, end: int, _flags: int, hits: Any) -> None:
    hits.append((pattern, end))


class Search:
    def __init__(self, patterns: Sequence[bytes], *, once: bool = False) -> None:
        """With `once`, only each pattern's first hit is found."""
        self._database = hyperscan.Database()
        self._database.compile(list(patterns), flags=hyperscan.HS_FLAG_SINGLEMATCH * once)
        self._thread = threading.local()

    def hits(self, data: bytes) -> list[Hit]:
        try:
            scratch = self._thread.scratch
        except AttributeError:
            scratch = self._thread.scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        self._database.scan(data, _collect, 0, hits, scratch)
        return hits
