"""One connection, and the response that is being read from it."""

import asyncio
import zlib
from collections.abc import Callable
from typing import Self, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

# Past this, the server must wait until the response has been read. It bounds the head too.
MAX_UNREAD_BYTES = 2**18
_GZIP = 16 + zlib.MAX_WBITS


class NotHttp(ConnectionError):
    pass


class Connection(asyncio.Protocol):
    transport: asyncio.Transport
    # What a proxy's tunnel would be closed without.
    tunnel: object = None

    def __init__(self, on_idle: Callable[["Connection"], None]) -> None:
        self.on_idle = on_idle
        self.idle_since = 0.0
        self._has_ended = False
        self.response: Response | None = None

    @property
    def is_open(self) -> bool:
        return not (self._has_ended or self.transport.is_closing())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.response:
            self.response.feed(data)
        else:
            self.transport.abort()

    def eof_received(self) -> None:
        self._has_ended = True

    def connection_lost(self, _error: Exception | None) -> None:
        self._has_ended = True
        if self.response:
            self.response.feed_end()


class Response:
    """Read it to its end, or else close it. That hangs up, which is how modern MCP cancels."""

    # Zero until the head has come.
    status = 0
    is_complete = False
    _error: OSError | None = None
    _news: asyncio.Future[None] | None = None
    _unread = 0
    _gzip: "zlib._Decompress | None" = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = HttpResponseParser(self)
        connection.response = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def header(self, name: bytes) -> str:
        """`name` is in lower case."""
        return self._headers.get(name, b"").decode(errors="replace").rstrip()

    def news(self) -> asyncio.Future[None]:
        """Done when more has arrived. Raises OSError if no more can."""
        if self._error:
            raise self._error
        self._news = asyncio.get_running_loop().create_future()
        return self._news

    async def read(self) -> bytes:
        """The next part of the body, or nothing at its end. Raises OSError."""
        while True:
            if self._gzip and self._gzip.unconsumed_tail:
                await asyncio.sleep(0)
                data = self._gzip.unconsumed_tail
            elif self._chunks:
                data = b"".join(self._chunks)
                self._chunks.clear()
                self._resume()
            elif self.is_complete:
                return b""
            else:
                await self.news()
                continue
            if data := _inflated(self._gzip, data) if self._gzip else data:
                return data

    def close(self) -> None:
        if self._connection.response is self:
            self._end(ConnectionError("the connection was closed"))

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._end(NotHttp("what it sent is not HTTP"))
            return
        if self.is_complete:
            self._end(None)
            return
        self._unread += len(data)
        if self._unread > MAX_UNREAD_BYTES:
            if not self._chunks:
                self._end(NotHttp("its headers do not end"))
                return
            self._connection.transport.pause_reading()
        self._wake()

    def feed_end(self) -> None:
        """A body that has neither a length nor chunks ends with its connection."""
        framing = self._headers.keys() & {b"content-length", b"transfer-encoding"}
        self.is_complete = bool(self.status and not framing)
        self.close()

    def _resume(self) -> None:
        if self._unread > MAX_UNREAD_BYTES and self._connection.is_open:
            self._connection.transport.resume_reading()
        self._unread = 0

    def _end(self, error: OSError | None) -> None:
        connection, self._error = self._connection, error
        connection.response = None
        if error or not self._keeps_alive or connection.transport.get_write_buffer_size():
            connection.transport.abort()
        else:
            self._resume()
            connection.on_idle(connection)
        del self._parser
        self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    # The parser calls these, and `on_body`.

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise NotHttp("it answered twice")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:
            self._headers.clear()
            return
        self.status, self._keeps_alive = status, self._parser.should_keep_alive()
        if self._headers.get(b"content-encoding", b"").lower().startswith(b"gzip"):
            self._gzip = zlib.decompressobj(_GZIP)

    def on_message_complete(self) -> None:
        self.is_complete = self.status > 0


def _inflated(gzip: "zlib._Decompress", data: bytes) -> bytes:
    if gzip.eof:
        raise NotHttp("its compressed body goes on past its end")
    try:
        return gzip.decompress(data, MAX_UNREAD_BYTES)
    except zlib.error:
        raise NotHttp("its compressed body is damaged") from None
