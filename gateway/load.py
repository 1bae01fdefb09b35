"""What one process takes on at once, and how much of that one session may have."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from starlette.types import Message, Receive

from remit.host.fairness import SERVED
from remit.host.rests import after_copying, arrivals
from remit.host.slices import Slices
from remit.wire.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST, Failure, RpcError

T = TypeVar("T")
# A request weighs this much, plus its body if that may be larger. So one sum bounds both.
REQUEST_BYTES = 2**15
MAX_SESSION_BYTES = 2**27
MAX_TOTAL_BYTES = 2**29
# Past this, a session's further requests run in slices.
BUSY_BYTES = 40 * REQUEST_BYTES
# While a session's large requests take this much memory, no more of them are read.
SESSION_PARSED_BYTES = 2**25
INTAKE_SECONDS = 120
# A result is counted once it is this large.
LARGE_RESULT_BYTES = 2**16
# Past either, a session's large results are read from their upstreams one at a time.
SESSION_RESULT_BYTES = 2**24
RESULT_BYTES = 2**27
# From a connection that cannot be made to wait, a result past this is dropped.
MAX_SESSION_RESULT_BYTES = 96 * 2**20
ROOM_SECONDS = 0.01
# Copying more than this at once would hold the event loop for long.
HUGE_RESULT_BYTES = 2**22

# Takes a session and a delegation.
HasEnded = Callable[[str, str], Awaitable[bool]]


def too_much(cause: str) -> RpcError:
    message = f"{cause}, so nothing was done. Try again in a second."
    return RpcError(INTERNAL_ERROR, message, status=429)


class _Intake:
    """One session's large requests, which are read one at a time."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.memory = 0
        self.freed = asyncio.Event()


class Load:
    def __init__(self, has_ended: HasEnded) -> None:
        self.total = 0
        self.by_session: dict[str, int] = {}
        self.has_ended = has_ended
        # For each session, the bytes of large results that each request holds, oldest first.
        self.results: dict[str, dict[Share, int]] = {}
        self.result_bytes = 0
        self.intakes: WeakValueDictionary[str, _Intake] = WeakValueDictionary()
        self.slices = Slices(arrivals.has_neighbours)


class Share:
    """One authenticated request's part of the load. Entering gives the `receive` to read with."""

    # It is large, or one of many, so that it should run in slices.
    is_heavy = False
    # Its JSON is too much for one call into C, during which no other thread runs.
    is_huge = False
    _kept: tuple[_Intake, int] | None = None

    def __init__(
        self,
        load: Load,
        session: str,
        delegation: str,
        headers: dict[bytes, bytes],
        receive: Receive,
    ) -> None:
        self._load = load
        self._session, self._delegation = session, delegation
        self._headers = headers
        self._receive = receive
        self._weight = 0

    def __enter__(self) -> Receive:
        if arrivals.crowds_others(self._session) | (self._add(REQUEST_BYTES) > BUSY_BYTES):
            self.is_heavy = True
        SERVED.set(self._session)
        SHARE.set(self)
        length = self._headers.get(b"content-length")
        if not length or int(length) > REQUEST_BYTES:
            self.is_heavy = True
            return self._weighing
        return self._receive

    def __exit__(self, *_: object) -> None:
        load = self._load
        load.total -= self._weight
        if left := load.by_session.pop(self._session) - self._weight:
            load.by_session[self._session] = left
        self._weight = 0
        if self._kept:
            (intake, memory), self._kept = self._kept, None
            intake.memory -= memory
            intake.freed.set()
        if load.results and (holders := load.results.get(self._session)):
            load.result_bytes -= holders.pop(self, 0)
            if not holders:
                del load.results[self._session]

    def run(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return self._load.slices.run(self._session, work) if self.is_heavy else work

    async def has_ended(self) -> bool:
        return await self._load.has_ended(self._session, self._delegation)

    @asynccontextmanager
    async def taking_in(self) -> AsyncIterator[Callable[[int], None]]:
        """A turn to read a large body. Gives the function to tell of the memory that it takes."""
        intake = self._load.intakes.setdefault(self._session, _Intake())

        def keep(memory: int) -> None:
            intake.memory += memory
            self._kept = intake, memory

        must_wait = intake.turn.locked()
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(INTAKE_SECONDS):
                    await turn.enter_async_context(intake.turn)
                    while intake.memory >= SESSION_PARSED_BYTES:
                        intake.freed.clear()
                        await intake.freed.wait()
            except TimeoutError:
                raise too_much("This session has too many large requests open") from None
            if must_wait and await self.has_ended():
                raise RpcError(INVALID_REQUEST, "The delegation has ended.", status=403)
            yield keep

    def weigh(self, size: int) -> bool:
        """Count messages that wait for the client, or have gone. False if there is no room."""
        try:
            # A task that the request started may outlive it.
            if self._weight:
                self._add(size)
        except RpcError:
            return False
        return True

    def hold(self, size: int) -> None:
        """Count bytes of a result, until the client has been sent it."""
        if self._weight:
            holders = self._load.results.setdefault(self._session, {})
            holders[self] = holders.get(self, 0) + size
            self._load.result_bytes += size

    @property
    def held_by_session(self) -> int:
        return sum(self._load.results.get(self._session, {}).values())

    @property
    def is_crowded(self) -> bool:
        """Whether no more of the session's large results should be read for now."""
        held = self.held_by_session
        return held > SESSION_RESULT_BYTES or bool(held and self._load.result_bytes > RESULT_BYTES)

    async def make_room(self, size: int) -> None:
        """Hold more of a result. The session's oldest goes on regardless, so that one finishes."""
        self.hold(size)
        if self.held_by_session > HUGE_RESULT_BYTES:
            await after_copying(size)
        results = self._load.results
        while self._weight and self.is_crowded and next(iter(results[self._session])) is not self:
            # Those further back look less often.
            await asyncio.sleep(ROOM_SECONDS * min(list(results[self._session]).index(self), 25))
            if await self.has_ended():
                raise Failure("answered, but the delegation ended before the answer was read")

    @property
    def held(self) -> int:
        return self._load.results.get(self._session, {}).get(self, 0)

    async def _weighing(self) -> Message:
        event = await self._receive()
        if body := event.get("body"):
            self._add(len(body))
        return event

    def _add(self, weight: int) -> int:
        """Returns the session's sum."""
        load = self._load
        own = load.by_session.get(self._session, 0) + weight
        if own > MAX_SESSION_BYTES:
            raise too_much("This session has too many requests open")
        if load.total + weight > MAX_TOTAL_BYTES:
            raise too_much("Remit has too many requests open")
        load.by_session[self._session] = own
        load.total += weight
        self._weight += weight
        return own


# Of the request that the current task serves.
SHARE: ContextVar[Share | None] = ContextVar("share", default=None)


def holds_huge_result() -> bool:
    share = SHARE.get()
    return bool(share and share.held > HUGE_RESULT_BYTES)
