"""The HTTP client that reaches upstreams, and what its errors mean to an agent.

It is pyqwest, which does its work off the event loop's thread. A cancelled request closes its
connection, which is how modern MCP cancels, and a request that was written is never sent again.
"""

import os
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from pyqwest import (
    ConnectTimeout,
    HTTPTransport,
    HTTPVersion,
    Proxy,
    ReadError,
    RemoteProtocolError,
    Response,
    WriteError,
)
from yarl import URL

from remit.gateway.load import LARGE_RESULT_BYTES, SHARE
from remit.gateway.upstreams.transport import Headers
from remit.home import setting
from remit.outbound import network
from remit.wire.huge import ROOMY_BYTES, with_room
from remit.wire.jsonrpc import MAX_MESSAGE_BYTES, REMIT, Failure

CONNECT_SECONDS = 10
# Below the 5 s after which Node and uvicorn close an idle connection. A call written to a
# connection that is being closed is lost, and cannot be repeated because it may have arrived.
KEEP_ALIVE_SECONDS = 4
MAX_CHUNKS = 64
BROKEN = (OSError, ReadError, RemoteProtocolError, WriteError, RuntimeError, ValueError)
HttpClient = HTTPTransport


def http_client(read_seconds: float | None = None) -> HttpClient:
    """One for all upstreams. It keeps no cookies, which would pass between sessions."""
    # One thread keeps up with the event loop. More only wake each other.
    os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
    with ThreadPoolExecutor(1, initializer=_never_preempt) as starter:
        return starter.submit(_transport, read_seconds).result()


def _never_preempt() -> None:
    """The client's thread inherits this. Otherwise each request would interrupt the event loop."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _transport(read_seconds: float | None) -> HttpClient:
    through, authorities = network.proxy(), setting("SSL_CERT_FILE")
    # With no proxy at all it would obey HTTP_PROXY, so it gets one that serves no address.
    exempt = network.unproxied() if through else network.EVERYWHERE
    return HTTPTransport(
        http_version=HTTPVersion.HTTP1,
        tls_ca_cert=Path(authorities).read_bytes() if authorities else None,
        tls_include_system_certs=not authorities or bool(setting("SSL_CERT_DIR")),
        use_system_dns=True,
        proxy=Proxy(through or "http://proxy.invalid", no_proxy=",".join(exempt)),
        read_timeout=read_seconds,
        connect_timeout=CONNECT_SECONDS,
        pool_idle_timeout=KEEP_ALIVE_SECONDS,
        follow_redirects=False,
        enable_otel=False,
    )


def usual_headers(url: URL) -> Headers:
    headers = {"user-agent": f"remit/{REMIT['version']}"}
    if url.user or url.password:
        login = f"{url.user or ''}:{url.password or ''}".encode()
        headers["authorization"] = f"Basic {b64encode(login).decode()}"
    return headers


async def read_body(response: Response) -> bytes:
    # Waiting to be told of an end that is already known would cost another turn of the loop.
    expected = response.headers.get("content-length")
    body, size, held = BytesIO(), 0, 0
    # A few are copied once, when they are joined. A buffer is copied again each time it grows.
    chunks: list[bytes | memoryview | bytearray] = []
    try:
        async for chunk in response.content:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                raise Failure(f"sent an answer of over {MAX_MESSAGE_BYTES >> 20} MiB")
            if size > LARGE_RESULT_BYTES and (share := SHARE.get()):
                await share.make_room(size - held)
                held = size
            chunks.append(chunk)
            if size > ROOMY_BYTES or len(chunks) > MAX_CHUNKS:
                (body := with_room(body)).writelines(chunks)
                chunks.clear()
            if str(size) == expected:
                break
    except BROKEN:
        raise Failure("closed the connection before it answered") from None
    return b"".join((body.getvalue(), *chunks))


def failure_of(error: Exception, url: URL | None = None) -> Failure:
    """In words that leave out the URL, whose path or query may be a secret."""
    cause = str(error).rpartition("): ")[2]
    if isinstance(error, ConnectTimeout):
        return Failure(f"did not accept a connection within {CONNECT_SECONDS} s")
    if isinstance(error, ConnectionError) and url and "(Connect)" in str(error):
        way = " through the proxy" if network.proxy_for(str(url)) else ""
        return Failure(f"cannot be reached at {url.host}:{url.port}{way} ({cause})")
    if isinstance(error, RemoteProtocolError) and "parsed" in cause:
        return Failure("sent something that is not HTTP")
    if isinstance(error, ValueError):
        return Failure("has a URL or a header that HTTP cannot carry")
    return Failure("closed the connection before it answered")
