"""Requests that may need much of the event loop run in slices, and leave it to others between.

Whatever such a request does is timed, one step from `await` to `await` at a time.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from itertools import count, cycle, islice
from time import monotonic, perf_counter
from types import coroutine
from typing import Any, TypeVar

from remit.host.rests import MAX_STEP_SECONDS, rests

T = TypeVar("T")
SLICE_SECONDS = 0.001
MAX_DEBT_SECONDS = 1
# After a long step, this part of it is left for requests that came meanwhile to be noticed.
NOTICING = 0.15
MAX_REMEMBERED = 4096
WOKEN_AT_ONCE = 8


class Credit:
    """A party is modest while it takes no more than `seconds` at once, and `rate` of the time."""

    def __init__(self, seconds: float, rate: float) -> None:
        self._seconds, self._rate = seconds, rate
        # When each party's work so far will have been paid for.
        self._paid_at: dict[str, float] = {}

    def is_modest(self, party: str) -> bool:
        return self._paid_at.get(party, 0) - monotonic() < self._seconds / self._rate

    def charge(self, party: str, seconds: float) -> None:
        if len(self._paid_at) >= MAX_REMEMBERED:
            self._paid_at.clear()
        now = monotonic()
        paid_at = max(self._paid_at.get(party, 0), now) + seconds / self._rate
        self._paid_at[party] = min(paid_at, now + MAX_DEBT_SECONDS)


class _Request:
    def __init__(self, payer: str) -> None:
        self.payer = payer
        self.task = asyncio.current_task()
        self.holding = 0


_request: ContextVar[_Request | None] = ContextVar("sliced", default=None)


def _current() -> _Request | None:
    request = _request.get()
    return request if request and request.task is asyncio.current_task() else None


@asynccontextmanager
async def undelayed() -> AsyncIterator[None]:
    """Around the use of what others wait for, such as a lock or a pooled connection."""
    if not (request := _current()):
        yield
        return
    request.holding += 1
    try:
        yield
    finally:
        request.holding -= 1
    # What follows is a step of its own, and waits its turn.
    await asyncio.sleep(0)


class Slices:
    def __init__(self, has_neighbours: Callable[[str], bool]) -> None:
        """A party without neighbours only lets the loop go round between its slices."""
        self._has_neighbours = has_neighbours
        self._lines: dict[str, deque[asyncio.Future[None]]] = {}
        # A modest party never waits.
        self._credit = Credit(seconds=0.005, rate=0.05)
        self._last_steps: dict[str, int] = {}
        self._numbers = count(1)
        # Since the last rest, or else in this round of the loop.
        self._spent = 0.0
        self._is_due = False

    async def run(self, party: str, work: Coroutine[Any, Any, T], payer: str = "") -> T:
        """Parties that have one `payer` take turns apart, but are modest only together."""
        if _current():
            return await work
        _request.set(request := _Request(payer or party))
        try:
            return await self._steps(party, work, request)
        finally:
            _request.set(None)

    @coroutine
    def _steps(
        self, party: str, work: Coroutine[Any, Any, T], request: _Request
    ) -> Generator[Any, None, T]:
        thrown: BaseException | None = None
        has_begun = False
        while True:
            try:
                if not (thrown or request.holding):
                    yield from self._turn(party, request.payer, has_begun)
            except BaseException as error:
                thrown = error
            has_begun, began = True, perf_counter()
            try:
                awaited = work.throw(thrown) if thrown else work.send(None)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                thrown = None
                self._charge(party, request.payer, perf_counter() - began)
            try:
                yield awaited
            except BaseException as error:
                thrown = error

    def _turn(self, party: str, payer: str, goes_first: bool) -> Generator[Any, None, None]:
        """A request that has begun goes before those that have not, so that few are under way."""
        if self._credit.is_modest(payer):
            return
        is_woken = party not in self._lines
        while self._spent > SLICE_SECONDS or not is_woken:
            woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            line = self._lines.setdefault(party, deque())
            (line.appendleft if goes_first else line.append)(woken)
            yield from woken.__await__()
            is_woken = goes_first = True

    def _charge(self, party: str, payer: str, seconds: float) -> None:
        if len(self._last_steps) >= MAX_REMEMBERED:
            self._last_steps.clear()
        self._last_steps[party] = next(self._numbers)
        self._credit.charge(payer, seconds)
        self._spent += seconds
        self._end_round_soon(party)

    def _end_round_soon(self, party: str) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._end_round, party)

    def _end_round(self, party: str) -> None:
        if self._spent > SLICE_SECONDS:
            noticing = NOTICING * min(self._spent, MAX_STEP_SECONDS)
            asyncio.get_running_loop().call_later(noticing, self._rest, party)
        else:
            self._begin_round(party)

    def _rest(self, party: str) -> None:
        if self._has_neighbours(party):
            rest = rests.after(self._spent)
            asyncio.get_running_loop().call_later(rest, self._begin_round, party)
        else:
            self._begin_round(party)

    def _begin_round(self, last: str) -> None:
        self._spent, self._is_due = 0, False
        if not self._lines:
            return
        parties = sorted(self._lines, key=lambda party: self._last_steps.get(party, 0))
        for party in islice(cycle(parties), WOKEN_AT_ONCE):
            if line := self._lines.get(party):
                if not (woken := line.popleft()).done():
                    woken.set_result(None)
                if not line:
                    del self._lines[party]
        self._end_round_soon(last)
