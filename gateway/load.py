"""What one process takes on at once, and how much of that one session may have."""

from starlette.types import Message, Receive

from remit.host.fairness import SERVED
from remit.wire.jsonrpc import INTERNAL_ERROR, RpcError

# A request weighs this much, plus its body if that may be larger. So one sum bounds both.
REQUEST_BYTES = 2**15
MAX_SESSION_BYTES = 2**27
MAX_TOTAL_BYTES = 2**29


def too_much(cause: str) -> RpcError:
    message = f"{cause}, so nothing was done. Try again in a second."
    return RpcError(INTERNAL_ERROR, message, status=429)


class Load:
    def __init__(self) -> None:
        self.total = 0
        self.by_session: dict[str, int] = {}


class Share:
    """One authenticated request's part of the load. Entering gives the `receive` to read with."""

    __slots__ = ("_headers", "_load", "_receive", "_session", "_weight")

    def __init__(
        self, load: Load, session: str, headers: dict[bytes, bytes], receive: Receive
    ) -> None:
        self._load = load
        self._session = session
        self._headers = headers
        self._receive = receive
        self._weight = 0

    def __enter__(self) -> Receive:
        self._add(REQUEST_BYTES)
        SERVED.set(self._session)
        length = self._headers.get(b"content-length")
        return self._receive if length and int(length) <= REQUEST_BYTES else self._weighing

    def __exit__(self, *_: object) -> None:
        load = self._load
        load.total -= self._weight
        if left := load.by_session.pop(self._session) - self._weight:
            load.by_session[self._session] = left

    async def _weighing(self) -> Message:
        event = await self._receive()
        if body := event.get("body"):
            self._add(len(body))
        return event

    def _add(self, weight: int) -> None:
        load = self._load
        own = load.by_session.get(self._session, 0) + weight
        if own > MAX_SESSION_BYTES:
            raise too_much("This session has too many requests open")
        if load.total + weight > MAX_TOTAL_BYTES:
            raise too_much("Remit has too many requests open")
        load.by_session[self._session] = own
        load.total += weight
        self._weight += weight
