"""The response to one HTTP request: plain JSON, unless something must precede the answer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from starlette.types import Receive, Send

from remit.errors import Unavailable
from remit.gateway.load import LARGE_RESULT_BYTES, SHARE
from remit.gateway.upstreams.tasks import wait_for
from remit.wire.huge import PIECE_BYTES

# Most calls end sooner than this, and so never pay for the tasks that serve a slow one.
QUICK_SECONDS = 0.05
KEEP_ALIVE_SECONDS = 15
MAX_BACKLOG_BYTES = 16 * 2**20
# Writing this much takes under a millisecond. Each further turn of the loop would add a tenth.
TURN_BYTES = 5 * PIECE_BYTES
STALL_CHECK_SECONDS = 0.5
MAX_STALL_SECONDS = 30
JSON = (b"content-type", b"application/json")
RETRY_AFTER = (b"retry-after", b"1")
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
HeaderLines = Sequence[tuple[bytes, bytes]]
# Awaited before the client sees a message.
Screen = Callable[[bytes], Awaitable[object]]


async def send_json(send: Send, status: int, body: bytes, extra: HeaderLines = ()) -> None:
    length = (b"content-length", b"%d" % len(body))
    headers = [JSON, length, *extra] if body else [length, *extra]
    if status in (429, 503):
        headers.append(RETRY_AFTER)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if len(body) <= LARGE_RESULT_BYTES:
        await send({"type": "http.response.body", "body": body})
    else:
        await _send_large(send, body, more=False)


async def _send_large(send: Send, body: bytes, *, more: bool) -> bool:
    """In pieces, since the server would keep all that a client does not read, and count none.

    False if the client has stopped reading, or its delegation has ended. The server then hangs up.
    """
    share, stalled, sent = SHARE.get(), 0.0, 0
    while sent < len(body):
        until = min(len(body), sent + TURN_BYTES)
        try:
            async with asyncio.timeout(STALL_CHECK_SECONDS):
                while sent < until:
                    piece = memoryview(body)[sent : sent + PIECE_BYTES]
                    goes_on = more or sent + len(piece) < len(body)
                    await send({"type": "http.response.body", "body": piece, "more_body": goes_on})
                    stalled, sent = 0, sent + len(piece)
        except TimeoutError:
            stalled += STALL_CHECK_SECONDS
            if stalled >= MAX_STALL_SECONDS or (share and await share.has_ended()):
                return False
        if more or sent < len(body):
            await asyncio.sleep(0)
    return True


class Reply:
    # These defaults are all that a quick call ever has.
    gone = False
    finished = False
    extra_headers: HeaderLines = ()
    _backlog_bytes = 0
    _watcher: asyncio.Task[None] | None = None
    _writer: asyncio.Task[None] | None = None

    def __init__(self, receive: Receive, send: Send, accept: bytes) -> None:
        self._receive = receive
        self._send = send
        self._accept = accept
        self._share = SHARE.get()
        self.on_gone: list[Callable[[], None]] = []
        self._timer = asyncio.get_running_loop().call_later(QUICK_SECONDS, self.watch)

    @property
    def can_stream(self) -> bool:
        return b"text/event-stream" in self._accept.lower() or b"*/*" in self._accept

    def watch(self) -> None:
        """From now on, notice if the client leaves, and keep its connection alive."""
        if self._watcher is None and not self.finished:
            self._watcher = asyncio.create_task(self._notice_leaving())
            self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self.push, b"")

    def push(self, message: bytes, screen: Screen | None = None) -> bool:
        """Send a message ahead of the answer, or only begin the stream. False if it cannot be."""
        self.watch()
        if self.finished or self.gone or not self.can_stream:
            return False
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            return False
        if self._share and not self._share.weigh(len(message)):
            return False
        if not self._writer:
            self._timer.cancel()
            self._backlog: deque[tuple[bytes, Screen | None]] = deque()
            self._news = asyncio.Event()
            self._writer = asyncio.create_task(self._write())
        self._backlog.append((message, screen))
        self._backlog_bytes += len(message)
        self._news.set()
        return True

    async def finish(self, body: bytes, status: int = 200) -> None:
        if self._writer:
            self._backlog.append((body, None))
            self.finished = True
            self._news.set()
            await self._writer
        else:
            self.close()
            await send_json(self._send, status, body, self.extra_headers)

    def end(self) -> None:
        """The client has left, or is to be treated as if it had."""
        self.gone = True
        for callback in self.on_gone:
            callback()

    def close(self) -> None:
        self.finished = True
        self.on_gone.clear()
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()
            if self._writer:
                self._writer.cancel()
            # A cancelled task keeps its frames, which keep this.
            self._watcher = self._writer = None

    async def _notice_leaving(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.end()

    async def _write(self) -> None:
        headers = [*STREAM_HEADERS, *self.extra_headers]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            event = await self._next_event()
            more = bool(self._backlog) or not self.finished
            if not await _send_large(self._send, event, more=more):
                self.end()
                return
            if not more:
                return
            await self._wait_for_news()

    async def _wait_for_news(self) -> None:
        if not self._backlog:
            self._news.clear()
            await wait_for(self._news, KEEP_ALIVE_SECONDS)

    async def _next_event(self) -> bytes:
        message, screen = self._backlog.popleft() if self._backlog else (b"", None)
        self._backlog_bytes -= len(message)
        # The answer, which comes last, was not weighed.
        if self._share and (self._backlog or not self.finished):
            self._share.weigh(-len(message))
        try:
            if screen:
                await screen(message)
        except Unavailable:
            message = b""
        if not message:
            return b":\n\n"
        # In JSON a line break is only ever white space, but here it would end the event.
        return b"event: message\ndata: %b\n\n" % message.replace(b"\n", b" ").replace(b"\r", b" ")
