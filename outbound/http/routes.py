"""The way to one origin, directly or through the proxy, and its connections that are idle."""

import asyncio
import os
import socket
import ssl
from functools import partial
from time import monotonic
from typing import Any

import aiohappyeyeballs
from yarl import URL

from remit.host import threads
from remit.outbound import network
from remit.outbound.http.connection import Connection

CONNECT_SECONDS = 10
# Before the next of a name's addresses is tried too.
HEAD_START_SECONDS = 0.25
# Below the 5 s after which Node and uvicorn close an idle connection. A call written to a
# connection that is being closed is lost, and cannot be repeated because it may have arrived.
KEEP_ALIVE_SECONDS = 4
# A stream that is silent this long is probed, or a dead server would never be noticed.
PROBE_SECONDS = 30
_PROBE_AFTER = getattr(socket, "TCP_KEEPIDLE", 0) or vars(socket)["TCP_KEEPALIVE"]


class NotConnected(OSError):
    """So nothing was sent. The message is the cause alone."""


class Route:
    def __init__(self, origin: URL) -> None:
        self._origin = origin
        through = network.proxy_for(str(origin))
        self.proxy = URL(through) if through else None
        # Proxies commonly tunnel only to port 443, and take plain requests themselves.
        self.is_forwarded = origin.scheme == "http" and (through or "").startswith("http")
        # The longest idle comes first.
        self._idle: list[Connection] = []
        self._sweep: asyncio.TimerHandle | None = None
        self._lookup: asyncio.Future[Any] | None = None

    def idle(self) -> Connection | None:
        fresh = monotonic() - KEEP_ALIVE_SECONDS
        while self._idle and self._idle[-1].idle_since > fresh:
            if (connection := self._idle.pop()).is_open:
                return connection
        return None

    async def connect(self) -> Connection:
        connection = Connection(self._keep)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if self.proxy and not self.is_forwarded:
                    await self._tunnel(connection, self.proxy)
                else:
                    await self._open(connection, self.proxy or self._origin)
            if not connection.is_open:
                raise ConnectionError
            own = connection.transport.get_extra_info("socket")
            own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            own.setsockopt(socket.IPPROTO_TCP, _PROBE_AFTER, PROBE_SECONDS)
        except (OSError, ValueError) as error:
            raise NotConnected(_cause(error)) from None
        return connection

    def close_idle(self, seconds: float = 0) -> None:
        """Those that have been idle this long."""
        stale = monotonic() - seconds
        while self._idle and self._idle[0].idle_since <= stale:
            self._idle.pop(0).transport.abort()

    def _keep(self, connection: Connection) -> None:
        connection.idle_since = monotonic()
        self._idle.append(connection)
        if not self._sweep:
            self._sweep_later()

    def _sweep_later(self) -> None:
        self.close_idle(KEEP_ALIVE_SECONDS)
        later = asyncio.get_running_loop().call_later
        self._sweep = later(KEEP_ALIVE_SECONDS, self._sweep_later) if self._idle else None

    async def _open(self, connection: Connection, to: URL) -> None:
        # The loop's own lookups share a few threads, so one name that hangs would stop all.
        if not self._lookup or self._lookup.done():
            look_up = partial(socket.getaddrinfo, to.raw_host, to.port, type=socket.SOCK_STREAM)
            self._lookup = asyncio.wrap_future(threads.start(look_up))
        addresses, tls = await asyncio.shield(self._lookup), await _tls_for(to)
        own = await aiohappyeyeballs.start_connection(
            addresses, happy_eyeballs_delay=HEAD_START_SECONDS
        )
        await asyncio.get_running_loop().create_connection(
            lambda: connection, sock=own, ssl=tls, server_hostname=_name_of(to) if tls else None
        )

    async def _tunnel(self, connection: Connection, through: URL) -> None:
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio.v2 import Proxy

        proxy = Proxy(
            ProxyType.HTTP if through.scheme.startswith("http") else ProxyType.SOCKS5,
            _name_of(through),
            through.port or 1080,
            through.user,
            through.user and (through.password or ""),
            rdns=True,
            proxy_ssl=await _tls_for(through),
        )
        to = self._origin
        try:
            stream = await proxy.connect(_name_of(to), to.port or 0, await _tls_for(to))
        except ProxyError as error:
            raise OSError(str(error)[:200]) from None
        connection.tunnel = stream
        stream.writer.transport.set_protocol(connection)
        connection.connection_made(stream.writer.transport)


def _name_of(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")


async def _tls_for(url: URL) -> ssl.SSLContext | None:
    return await asyncio.to_thread(network.tls) if url.scheme == "https" else None


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {CONNECT_SECONDS} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not valid: {error.verify_message}"
    if isinstance(error, ssl.SSLError | socket.gaierror):
        return error.strerror or str(error)
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else str(error) or "it hung up at once"
