"""Each session's allowance of the event loop's time, for work whose length input decides."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic, thread_time
from typing import TypeVar

from remit.catalog.pacing import Overrun, current
from remit.host.fairness import FairSemaphore
from remit.host.rests import arrivals, rests

T = TypeVar("T")
# Work this short is never counted or stopped.
FREE_SECONDS = 0.0005
BURST_SECONDS = 0.005
# The part of the loop's time at which the allowance fills again.
RATE = 0.2
LONG_SECONDS = 0.002
MAX_REMEMBERED = 4096


class Allowances:
    def __init__(self) -> None:
        # When each session's allowance will be whole again.
        self._whole_at: dict[str, float] = {}
        self._session = ""
        self._began = self._until = 0.0
        self._stopped = False
        self._checker = self._check

    def run(self, session: str, function: Callable[..., T], *arguments: object) -> T:
        """Raises Overrun if the work belongs elsewhere. An ordinary call reads no clock."""
        self._session, current.check = session, self._checker
        try:
            return function(*arguments)
        finally:
            current.check = None
            if self._began:
                self._settle()

    def _check(self, ahead: float) -> None:
        now = thread_time()
        if not self._began:
            owed = max(0, self._whole_at.get(self._session, 0) - monotonic()) * RATE
            self._began, self._until = now, now + FREE_SECONDS + max(0, BURST_SECONDS - owed)
        if now + ahead > self._until:
            self._stopped = True
            raise Overrun

    def _settle(self) -> None:
        spent, stopped = thread_time() - self._began - FREE_SECONDS, self._stopped
        self._began, self._stopped = 0, False
        if spent > 0:
            if len(self._whole_at) >= MAX_REMEMBERED:
                self._whole_at.clear()
            whole_at = max(self._whole_at.get(self._session, 0), monotonic())
            self._whole_at[self._session] = whole_at + spent / RATE
        # An engine in another language may have made an error of it, and answered with that.
        if stopped:
            raise Overrun from None


allowances = Allowances()


class LargeCalls:
    """A session's large calls are decided one at a time, with a rest after each."""

    def __init__(self) -> None:
        self._turns = FairSemaphore(limit=32, share=1)

    @asynccontextmanager
    async def turn(self, session: str) -> AsyncIterator[Callable[[float], None]]:
        """Gives the function to tell of the loop's time that was taken."""
        await self._turns.take(session)
        taken: list[float] = []
        try:
            yield taken.append
        finally:
            if (rest := sum(taken)) > LONG_SECONDS and arrivals.has_neighbours(session):
                rest = rests.after(rest)
            asyncio.get_running_loop().call_later(rest, self._turns.give_back, session)
