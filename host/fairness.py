"""A limited number of turns, shared fairly among sessions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar

# The session that the current task works for.
SERVED = ContextVar("served", default="")


class FairSemaphore:
    """One session gets `share`, or else three quarters. A free turn goes to who has the fewest."""

    def __init__(self, limit: int, share: int = 0) -> None:
        self._free = limit
        self._share = share or limit - limit // 4
        self._running: dict[str, int] = {}
        # Each session's line, oldest first. The session that was served longest ago comes first.
        self._lines: dict[str, dict[asyncio.Future[None], None]] = {}

    def has_turn(self, session: str) -> bool:
        return bool(self._free) and self._running.get(session, 0) < self._share

    async def take(self, session: str) -> None:
        running = self._running.get(session, 0)
        if self._free and running < self._share:
            self._free -= 1
            self._running[session] = running + 1
            return
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(session, {})[granted] = None
        try:
            await granted
        except asyncio.CancelledError:
            if granted.cancelled():
                self._leave_line(session, granted)
            else:
                self.give_back(session)
            raise

    @asynccontextmanager
    async def turn(self, session: str, seconds: float) -> AsyncIterator[None]:
        """After `seconds`, the work goes on without its turn."""
        await self.take(session)
        with ExitStack() as held:
            held.callback(self.give_back, session)
            held.callback(asyncio.get_running_loop().call_later(seconds, held.close).cancel)
            yield

    def give_back(self, session: str) -> None:
        self._free += 1
        if left := self._running.pop(session) - 1:
            self._running[session] = left
        while self._free and self._lines:
            neediest = min(self._lines, key=lambda waiting: self._running.get(waiting, 0))
            running = self._running.get(neediest, 0)
            if running >= self._share:
                return
            granted = next(iter(self._lines[neediest]))
            self._lines[neediest] = self._lines.pop(neediest)
            self._leave_line(neediest, granted)
            if not granted.cancelled():
                self._free -= 1
                self._running[neediest] = running + 1
                granted.set_result(None)

    def _leave_line(self, session: str, granted: asyncio.Future[None]) -> None:
        line = self._lines.get(session, {})
        line.pop(granted, None)
        if not line:
            self._lines.pop(session, None)
