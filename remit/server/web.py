"""Serves an ASGI app on a socket that is already listening, and drains it at the end."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, cast

import uvicorn
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from remit.host.rests import arrivals, rests
from remit.host.slices import SLICE_SECONDS
from remit.server.bursts import MAX_READS, WINDOW_SECONDS, Bursts
from remit.server.refusals import hearing_out
from remit.server.replicas import Replica

# Longer than the idle time of common clients and proxies, so that they are the ones to hang up.
KEEP_ALIVE_SECONDS = 95
# For calls in flight. Container runtimes commonly kill after 30.
DRAIN_SECONDS = 20
GRACE_SECONDS = 2
# A proxy's open connections are served this much longer, and each answer closes its own.
# Closing them at once would lose the requests that are just being written.
NOTICE_SECONDS = 1
MAX_HEAD_BYTES = 2**17
# Parsed at once. This many bytes can be hundreds of requests, headers or chunks.
PIECE_BYTES = 2**13
STALL_CHECK_TICKS, TICK_SECONDS = 50, 0.1
_USUAL_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: "


class Service(NamedTuple):
    listener: socket.socket
    app: Any
    # Ends the app's endless requests. An app that has this gets time to finish the others.
    drain: Callable[[], None] | None = None
    # Set if other processes serve the same listener.
    replica: Replica | None = None


class JoiningTransport:
    """Sends a response's head and its body in one packet, where uvicorn would write twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing
        # Whether the next write is the head of a response whose body comes straight after.
        self.body_follows = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif self.body_follows and data.startswith(_USUAL_HEAD):
            self._head, self.body_follows = data, False
        else:
            self._transport.write(data)


class BackloggedFlow(FlowControl):
    """Reads no more from the socket while some of what it has read is not yet parsed."""

    unparsed = b""

    def resume_reading(self) -> None:
        if self.read_paused and not self.unparsed:
            super().resume_reading()


class BoundedProtocol(HttpToolsProtocol):
    """Uvicorn's own would wait for a request, and collect headers and requests, without end."""

    flow: BackloggedFlow
    _unfinished = 0
    # The latest request when the connection was last looked at, and the time it has stalled.
    _seen: object = None
    _stalled = 0.0

    def __init__(self, server: "WebServer", **of: Any) -> None:
        super().__init__(**of)
        self._server, self._bursts = server, server.bursts

    def count_stall(self, seconds: float) -> None:
        """Hangs up on a client that does not finish a head, or sends nothing more of a body."""
        cycle = self.cycle
        is_awaited = not cycle or cycle.response_complete or cycle.more_body
        is_ours = self.flow.read_paused or self.transport.get_write_buffer_size()
        stalls = is_awaited and not is_ours and cycle is self._seen
        self._seen, self._stalled = cycle, self._stalled + seconds if stalls else 0
        if self._stalled > KEEP_ALIVE_SECONDS:
            self.transport.close()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = BackloggedFlow(transport)
        self._joining = JoiningTransport(transport)
        self.transport = cast(asyncio.Transport, self._joining)

    def data_received(self, data: bytes) -> None:
        bursts = self._bursts
        if (now := self.loop.time()) > bursts.window_ends:
            bursts.reads, bursts.window_ends = 0, now + WINDOW_SECONDS
        bursts.reads += 1
        may_wait = bursts.reads > MAX_READS or bursts.lines or self.flow.unparsed
        if not (may_wait and self._defer(data)):
            self._read(data)

    def on_response_complete(self) -> None:
        HttpToolsProtocol.on_response_complete(self)
        if self.flow.unparsed and not self.pipeline:
            self._read_deferred()

    def _defer(self, data: bytes) -> bool:
        is_head = not self.cycle or self.cycle.response_complete
        if self.flow.unparsed:
            self.flow.pause_reading()
        elif not (is_head and self._bursts.defer(data, self._read_deferred)):
            return False
        self._unset_keepalive_if_required()
        self.flow.unparsed += data
        return True

    def _read_deferred(self) -> None:
        data, self.flow.unparsed = self.flow.unparsed, b""
        if data and not self.transport.is_closing():
            self.flow.resume_reading()
            self._read(data)

    def _read(self, data: bytes) -> None:
        if len(data) > PIECE_BYTES or self.pipeline:
            self._read_in_pieces(data)
        else:
            self._parse(data)

    def _read_in_pieces(self, data: bytes) -> None:
        """The rest waits while requests are in line for their answers, or once a slice has gone."""
        began = perf_counter()
        for at in range(0, len(data), PIECE_BYTES):
            spent = perf_counter() - began
            if self.transport.is_closing():
                return
            if self.pipeline or spent > SLICE_SECONDS:
                self.flow.unparsed = data[at:] + self.flow.unparsed
                self.flow.pause_reading()
                if not self.pipeline:
                    rest = rests.after(spent) if arrivals.has_neighbours("") else 0
                    self.loop.call_later(rest, self._read_deferred)
                return
            self._parse(data[at : at + PIECE_BYTES])

    def _parse(self, data: bytes) -> None:
        earlier = self.cycle
        self._unfinished += len(data)
        HttpToolsProtocol.data_received(self, data)
        if self.cycle is not earlier:
            self._unfinished = 0
        elif self._unfinished > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES >> 10} KiB.")

    def on_body(self, body: bytes) -> None:
        self._unfinished = self._stalled = 0
        # To a POST, a head with a length is always followed by its body.
        self._joining.body_follows = self.scope["method"] == "POST"
        super().on_body(body)


class StickyProtocol(BoundedProtocol):
    """Holds each request back until its head says which replica is to serve it."""

    _is_in_request = False
    _searched = 0

    def __init__(self, server: "WebServer", replica: Replica, head: bytes = b"", **of: Any) -> None:
        super().__init__(server, **of)
        self._replica, self._head = replica, bytearray(head)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if self._head:
            self.loop.call_soon(self._read, b"")

    def _read(self, data: bytes) -> None:
        is_answering = self.cycle and not self.cycle.response_complete
        if self._is_in_request or is_answering:
            super()._read(data)
            return
        self._head += data
        end = self._head.find(b"\r\n\r\n", self._searched)
        self._searched = max(len(self._head) - 3, 0)
        if end < 0 and len(self._head) <= MAX_HEAD_BYTES:
            return
        self._unset_keepalive_if_required()
        received, self._head, self._searched = bytes(self._head), bytearray(), 0
        owner = self._replica.owner_of(received[: max(end, 0)])
        must_stay = self._server.should_exit or self.transport.get_write_buffer_size()
        if owner == self._replica.number or must_stay:
            super()._read(received)
        else:
            self.transport.pause_reading()
            self._server.start(self._hand_over(owner, received))

    async def _hand_over(self, owner: int, received: bytes) -> None:
        if self.transport.is_closing():
            return
        with self.transport.get_extra_info("socket").dup() as connection:
            is_gone = await self._replica.hand_over(owner, connection.fileno(), received)
        if is_gone:
            self.transport.abort()
        elif not self.transport.is_closing():
            self.transport.resume_reading()
            super()._read(received)

    def on_message_begin(self) -> None:
        self._is_in_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_in_request = False
        super().on_message_complete()


class WebServer(uvicorn.Server):
    def __init__(self, service: Service, proxies: Sequence[str]) -> None:
        protocol = service.replica and partial(StickyProtocol, self, service.replica)
        super().__init__(_config(service, proxies, protocol or partial(BoundedProtocol, self)))
        self.service, self.bursts = service, Bursts()

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        """Stopping waits for it, as for a request."""
        self.server_state.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.server_state.tasks.discard)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.service.replica:
            self.service.replica.take_over(self._adopt)

    async def on_tick(self, counter: int) -> bool:
        if counter % STALL_CHECK_TICKS == 0:
            for connection in list(self.server_state.connections):
                cast(BoundedProtocol, connection).count_stall(STALL_CHECK_TICKS * TICK_SECONDS)
        return await super().on_tick(counter)

    def _adopt(self, connection: socket.socket, received: bytes) -> None:
        protocol = partial(
            cast(Any, self.config.http),
            received,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        self.start(asyncio.get_running_loop().connect_accepted_socket(protocol, connection))

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which has more to stop than one server."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listening in self.servers:
            listening.close()
        self.server_state.default_headers = [(b"connection", b"close")]
        if self.service.drain:
            self.service.drain()
        if self.config.proxy_headers:
            await asyncio.sleep(NOTICE_SECONDS)
        await super().shutdown(sockets)


@asynccontextmanager
async def serving(services: Sequence[Service], proxies: Sequence[str] = ()) -> AsyncIterator[None]:
    """`proxies` are the networks whose X-Forwarded-For is believed."""
    servers = [WebServer(service, proxies) for service in services]
    tasks = [asyncio.create_task(server.serve([server.service.listener])) for server in servers]
    try:
        while not all(server.started for server in servers):
            for ended in (await asyncio.wait(tasks, timeout=0.01))[0]:
                ended.result()
        yield
    finally:
        # Cutting off what is still open is expected, and each would be logged as a crash.
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
        for server in servers:
            server.should_exit = True
        await asyncio.wait(tasks)


def _config(service: Service, proxies: Sequence[str], protocol: Any) -> uvicorn.Config:
    return uvicorn.Config(
        hearing_out(service.app) if proxies else service.app,
        http=protocol,
        ws="none",
        lifespan="on",
        log_config=None,
        # Sign-in links are in paths.
        access_log=False,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=list(proxies),
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS if service.drain else GRACE_SECONDS,
    )
