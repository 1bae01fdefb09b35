"""Reading the heads of a thousand requests takes long, so in a burst they wait in lines."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from time import perf_counter

from remit.host.rests import arrivals, rests
from remit.host.slices import SLICE_SECONDS

# More reads than this in a window are a burst. A session that is alone may make more.
WINDOW_SECONDS = 0.02
MAX_READS, MAX_LONE_READS = 40, 320
_TOKEN = re.compile(rb"\nauthorization:([^\r]*)", re.IGNORECASE)
_SEARCHED_BYTES = 2**13


class Bursts:
    """A line for each token. Tokens are not checked yet, so a false one only joins a line."""

    def __init__(self) -> None:
        self.reads, self.window_ends = 0, 0.0
        self.lines: dict[bytes, deque[Callable[[], None]]] = {}

    def defer(self, head: bytes, read: Callable[[], None]) -> bool:
        """False if it need not wait."""
        is_burst = self.reads > (MAX_READS if arrivals.are_several() else MAX_LONE_READS)
        if not (is_burst or self.lines):
            return False
        found = _TOKEN.search(head, endpos=_SEARCHED_BYTES)
        token = found[1] if found else b""
        if not (is_burst or token in self.lines):
            return False
        if not self.lines:
            asyncio.get_running_loop().call_soon(self._read_some)
        self.lines.setdefault(token, deque()).append(read)
        return True

    def _read_some(self) -> None:
        began = perf_counter()
        try:
            while self.lines and perf_counter() - began < SLICE_SECONDS:
                line = self.lines.pop(token := next(iter(self.lines)))
                read = line.popleft()
                if line:
                    self.lines[token] = line
                read()
        finally:
            if self.lines:
                # The tasks that these began take as long again to start.
                rest = rests.after(2 * (perf_counter() - began)) if arrivals.are_several() else 0
                asyncio.get_running_loop().call_later(rest, self._read_some)
