"""HTTP/1.1 to one gateway, blocking or in asyncio, over connections that are kept open.

Every HTTP library takes longer to import than a whole hook may take to run.
"""

from __future__ import annotations

import _socket
import os
import time
from functools import cached_property

from .errors import RemitError, Unreachable
from .light import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    import ssl

CONNECT_SECONDS = 3
# A server may close an idle connection just as it is used, and a request is never sent twice.
IDLE_SECONDS = 2
# An answer may hold all the output that was shown, masked.
MAX_ANSWER_BYTES = 2**24

_IN_NAME = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_.-")
_IN_BRACKETS = frozenset("abcdef0123456789:.")


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Transport:
    """Safe to share between threads, event loops and forked processes."""

    def __init__(self, url: str) -> None:
        scheme, self._authority, self._host, self._port = _address(url)
        self._secure, self.origin = scheme == "https", f"{scheme}://{self._authority}"
        self._sockets: list[tuple[_socket.socket, int, float]] = []
        self._streams: list[tuple[asyncio.StreamReader, asyncio.StreamWriter, object, float]] = []

    def post(self, path: str, headers: dict[str, str], body: bytes, seconds: float) -> Response:
        deadline, connection = time.monotonic() + seconds, None
        try:
            connection = self._idle_socket() or self._connect(min(seconds, CONNECT_SECONDS))
            connection.settimeout(seconds)
            connection.sendall(self._request(path, headers, body))
            received, response = b"", None
            while response is None:
                connection.settimeout(max(deadline - time.monotonic(), 0.001))
                more = connection.recv(2**18)
                response = _parse(received := received + more, ended=not more)
            if "close" not in response.headers.get("connection", ""):
                self._sockets.append((connection, os.getpid(), time.monotonic()))
                connection = None
            return response
        except (OSError, ValueError) as error:
            raise self._failure(error) from None
        finally:
            if connection:
                connection.close()

    async def apost(
        self, path: str, headers: dict[str, str], body: bytes, seconds: float
    ) -> Response:
        import asyncio

        loop, writer = asyncio.get_running_loop(), None
        try:
            async with asyncio.timeout(seconds):
                reader, writer = self._idle_stream(loop) or await asyncio.wait_for(
                    asyncio.open_connection(self._host, self._port, ssl=self._tls), CONNECT_SECONDS
                )
                writer.write(self._request(path, headers, body))
                received, response = b"", None
                while response is None:
                    more = await reader.read(65536)
                    response = _parse(received := received + more, ended=not more)
            if "close" not in response.headers.get("connection", ""):
                self._streams.append((reader, writer, loop, time.monotonic()))
                writer = None
            return response
        except (OSError, ValueError) as error:
            raise self._failure(error) from None
        finally:
            if writer:
                _drop(writer)

    def close(self) -> None:
        while self._sockets:
            self._sockets.pop()[0].close()
        while self._streams:
            _drop(self._streams.pop()[1])

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        if not self._secure:
            return None
        import ssl

        return ssl.create_default_context()

    def _connect(self, seconds: float) -> _socket.socket:
        # As bytes, the name needs no IDNA codec, which is slow to load.
        address = (self._host.encode(), self._port)
        if self.origin.startswith("http://127.0.0.1:"):
            # A hook's usual gateway, for which `socket` need not be loaded either.
            local = _socket.socket()
            try:
                local.settimeout(seconds)
                local.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
                local.connect(address)
            except OSError:
                local.close()
                raise
            return local
        import socket

        connection = socket.create_connection(address, seconds)  # type: ignore[arg-type]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls = self._tls
        return tls.wrap_socket(connection, server_hostname=self._host) if tls else connection

    def _idle_socket(self) -> _socket.socket | None:
        while True:
            try:
                connection, owner, since = self._sockets.pop()
            except IndexError:
                return None
            if owner == os.getpid() and time.monotonic() - since < IDLE_SECONDS:
                return connection
            connection.close()

    def _idle_stream(
        self, loop: object
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        while True:
            try:
                reader, writer, owner, since = self._streams.pop()
            except IndexError:
                return None
            if owner is loop and time.monotonic() - since < IDLE_SECONDS and not reader.at_eof():
                return reader, writer
            _drop(writer)

    def _request(self, path: str, headers: dict[str, str], body: bytes) -> bytes:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return (
            f"POST {path} HTTP/1.1\r\nHost: {self._authority}\r\n{lines}"
            f"Content-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    def _failure(self, error: Exception) -> RemitError:
        # A certificate that is not trusted is a ValueError too, and is no outage.
        if isinstance(error, ValueError):
            return RemitError(f"What answers at {self.origin} cannot be used: {error}.")
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error)
        return Unreachable(f"The gateway at {self.origin} cannot be reached ({cause}).")


def _address(url: str) -> tuple[str, str, str, int]:
    """Its scheme, authority, host and port."""
    scheme, _, rest = url.strip().partition("://")
    authority, _, path = rest.partition("/")
    host, colon, port = authority.rpartition(":")
    if not colon or authority.endswith("]"):
        host, port = authority, "443" if scheme.lower() == "https" else "80"
    bracketed = host.startswith("[") and host.endswith("]")
    host = host[1:-1] if bracketed else host
    if not (
        url.strip().isascii()
        and scheme.lower() in ("http", "https")
        and host
        and set(host.lower()) <= (_IN_BRACKETS if bracketed else _IN_NAME)
        and port.isdecimal()
        and len(port) <= 5
        and int(port) <= 65535
        and path.lower() in ("", "mcp", "mcp/")
    ):
        raise RemitError(f"{url!r} is not a gateway's address, such as http://127.0.0.1:8470.")
    return scheme.lower(), authority, host, int(port)


def _drop(writer: asyncio.StreamWriter) -> None:
    try:
        writer.transport.abort()
    except RuntimeError:
        return  # Its loop has closed.


def _parse(received: bytes, *, ended: bool) -> Response | None:
    """None until the whole response is there."""
    if len(received) > MAX_ANSWER_BYTES or not b"HTTP/1.".startswith(received[:7]):
        raise ValueError("its answer is too long or is not HTTP")
    head, blank, rest = received.partition(b"\r\n\r\n")
    if blank:
        status, *lines = head.decode("latin-1").split("\r\n")
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        if "chunked" in headers.get("transfer-encoding", ""):
            body = _unchunked(rest)
        elif "content-length" in headers:
            body = rest if len(rest) >= int(headers["content-length"]) else None
        else:
            body, headers["connection"] = rest if ended else None, "close"
        if body is not None:
            return Response(int(status[9:12]), headers, body)
    if ended:
        raise ConnectionError("it closed the connection")
    return None


def _unchunked(rest: bytes) -> bytes | None:
    body = b""
    while True:
        line, found, rest = rest.partition(b"\r\n")
        size = int(line.partition(b";")[0], 16) if found else 0
        if len(rest) < size + 2:
            return None
        if size <= 0:
            return body
        body, rest = body + rest[:size], rest[size + 2 :]
