"""The bridge: each line goes to the gateway as it came, and each answer comes back as it came."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from remit.bridge.link import Broken, Link, messages_in
from remit.bridge.session import Session
from remit.bridge.stdio import StdioServer, id_in, is_modern, log, refusal
from remit.sdk.client import Client
from remit.sdk.errors import RemitError
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, Message, RpcError
from remit.wire.parsing import MAX_BODY_BYTES

# A stream that lasts this long was not merely turned away.
SETTLED_SECONDS = 0.5
RESTORE_ATTEMPTS = 20
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
MAY_HAVE_RUN = "This call may or may not have run, and was not sent again."

Receiver = Callable[[bytes, list[Message]], None]


class Bridge(StdioServer):
    def __init__(self, session: Session, upstream: str = "") -> None:
        super().__init__()
        self._session = session
        self._path = f"/mcp/{upstream}" if upstream else "/mcp"
        # A legacy client's `initialize`, the headers that it led to, and their delegation.
        self._opening = b""
        self._mcp_session: dict[str, str] = {}
        self._holder: str | None = None
        self._handshake = asyncio.Lock()
        self._notices: asyncio.Task[None] | None = None
        # The requests that set its log level and subscriptions, which a restart forgets.
        self._standing: dict[str, bytes] = {}
        # The input schemas of the tools that repeat arguments in headers, once they are known.
        self._mirroring: dict[str, Json] | None = None
        self._listing = asyncio.Lock()

    async def open(self) -> None:
        self._link = Link(self._path)

    async def close(self) -> None:
        if self._notices:
            self._notices.cancel()
        if self._mcp_session:
            with suppress(RemitError, TimeoutError):
                async with asyncio.timeout(1):
                    client = await self._session.client(may_sign_in=False)
                    async with self._link.request(client, "DELETE", self._mcp_session):
                        pass
        await self._link.close()
        await self._session.close()

    def take(self, line: bytes) -> None:
        try:
            # The gateway has its own limits for requests.
            messages = jsonrpc.decode_messages(line, bounded=False)
        except Failure as failure:
            error = RpcError(jsonrpc.PARSE_ERROR, f"The client {failure}.")
            self.write(jsonrpc.answer(id_in(line), error))
            return
        first = messages[0] if len(messages) == 1 else Message()
        if first.method == "notifications/cancelled":
            # For a modern request, closing its connection is what cancels it.
            self.cancel((first.params or {}).get("requestId"))
            if not self._opening:
                return
        self.start(self._relay(line, first, messages), first.id if first.method else None)

    async def _relay(self, line: bytes, first: Message, messages: list[Message]) -> None:
        waiting = {m.id: m for m in messages if m.method and m.id is not None}

        def receive(raw: bytes, received: list[Message]) -> None:
            for message in received:
                if not message.method and message.id is not None:
                    self._learn(waiting.pop(message.id, Message()), line, message)
            self.write(raw)

        try:
            if len(line) > MAX_BODY_BYTES:
                raise RemitError(f"The request is larger than {MAX_BODY_BYTES >> 20} MiB.")
            if first.method == "initialize":
                async with self._handshake:
                    await self._initialize(await self._session.client(), line, receive)
                    self._opening = line
            elif first.method == jsonrpc.LISTEN and waiting:
                await self._keep_listening(line, first, receive)
            elif waiting:
                async with self.slots:
                    await self._post(line, first, receive)
            else:
                await self._post(line, first, receive, may_sign_in=False)
            if waiting:
                raise Broken("The gateway ended this request without an answer.")
        except RemitError as error:
            log(str(error))
            for request_id, request in waiting.items():
                unsure = isinstance(error, Broken) and request.method == "tools/call"
                text = f"{error} {MAY_HAVE_RUN}" if unsure else str(error)
                outcome = refusal(request.method, request.params or {}, text)
                self.write(jsonrpc.answer(request_id, outcome))

    async def _post(
        self, line: bytes, message: Message, receive: Receiver, *, may_sign_in: bool = True
    ) -> None:
        client = await self._session.client(may_sign_in=may_sign_in)
        if is_modern(message.params or {}):
            headers = await self._envelope(client, message)
        else:
            headers = await self._mcp_session_of(client)
        await self._exchange(client, headers, line, receive)

    async def _exchange(
        self, client: Client, headers: dict[str, str], body: bytes, receive: Receiver
    ) -> str:
        """Returns the id of the protocol session that it began, if any."""
        async with self._link.request(client, "POST", headers, body) as response:
            if response.status == 404 and "Mcp-Session-Id" in headers:
                self._holder = None
            refused = response.status >= 300
            async for raw in messages_in(response):
                received = jsonrpc.decode_messages(raw)
                if len(received) == 1 and received[0].id is None and received[0].error:
                    # The client could not tell which request this answers.
                    raise RemitError(f"The gateway refused: {RpcError.relayed(received[0].error)}")
                receive(raw, received)
                refused = False
            if refused:
                raise Broken(f"{client.transport.origin} answered HTTP {response.status}.")
            return response.headers.get("Mcp-Session-Id", "")

    def _learn(self, request: Message, line: bytes, answer: Message) -> None:
        params = request.params or {}
        if answer.error:
            if RpcError.relayed(answer.error).code == jsonrpc.HEADER_MISMATCH:
                self._mirroring = None
        elif request.method == "tools/list" and is_modern(params):
            self._mirroring = _mirroring_tools(answer)
        elif request.method in ("logging/setLevel", "resources/subscribe"):
            self._standing[str(params.get("uri"))] = line
        elif request.method == "resources/unsubscribe":
            self._standing.pop(str(params.get("uri")), None)

    async def _envelope(self, client: Client, message: Message) -> dict[str, str]:
        """The headers that repeat a modern request's body."""
        params = message.params or {}
        headers = _modern_headers(message.method, params)
        name, arguments = params.get("name"), params.get("arguments")
        if message.method != "tools/call" or not isinstance(arguments, dict):
            return headers
        async with self._listing:
            if self._mirroring is None:
                meta = {k: v for k, v in params["_meta"].items() if k in jsonrpc.ENVELOPE_KEYS}
                listing = Message(0, "tools/list", {"_meta": meta})
                body = {"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": listing.params}
                try:
                    await self._exchange(
                        client,
                        _modern_headers("tools/list", params),
                        jsonrpc.encode(body),
                        lambda _, received: self._learn(listing, b"", received[-1]),
                    )
                except Broken as error:
                    raise RemitError(str(error)) from None
        if schema := (self._mirroring or {}).get(str(name)):
            # Importing the SDK takes a second, and few tools need it.
            from mcp.shared import inbound

            headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
        return headers

    async def _mcp_session_of(self, client: Client) -> dict[str, str]:
        """A protocol session belongs to one delegation, so another needs a new handshake."""
        async with self._handshake:
            if self._opening and self._holder != client.credentials.delegation:
                await self._initialize(client, self._opening, lambda *_: None)
                self.start(self._catch_up())
            return self._mcp_session

    async def _initialize(self, client: Client, line: bytes, receive: Receiver) -> None:
        version = ""

        def note_version(raw: bytes, received: list[Message]) -> None:
            nonlocal version
            if isinstance(hello := received[-1].result, dict):
                version = str(jsonrpc.decode_result(hello).get("protocolVersion"))
            receive(raw, received)

        if session_id := await self._exchange(client, {}, line, note_version):
            self._mcp_session = {"Mcp-Session-Id": session_id, "MCP-Protocol-Version": version}
            self._holder = client.credentials.delegation
            if self._notices:
                self._notices.cancel()
            self._notices = asyncio.create_task(self._receive_notices())

    async def _receive_notices(self) -> None:
        """What the gateway sends a legacy client outside any request."""
        reopened = False
        for pause in _pauses():
            with suppress(RemitError):
                client = await self._session.client(may_sign_in=False)
                headers = await self._mcp_session_of(client)
                async with self._link.request(client, "GET", headers) as response:
                    if response.status == 200:
                        if reopened:
                            self.start(self._restore_standing())
                        async for raw in messages_in(response):
                            self.write(raw)
            reopened = True
            await asyncio.sleep(pause)

    async def _catch_up(self) -> None:
        for method in jsonrpc.LIST_CHANGES:
            self.write(jsonrpc.notification(method))
        await self._restore_standing()

    async def _restore_standing(self) -> None:
        """A gateway that has just started refuses these until it has reached its upstreams."""
        pending = dict(self._standing)

        def settle(key: str, _raw: bytes, received: list[Message]) -> None:
            if received[-1].result is not None:
                pending.pop(key, None)

        for pause in islice(_pauses(), RESTORE_ATTEMPTS):
            with suppress(RemitError):
                for key, line in list(pending.items()):
                    if self._standing.get(key) == line:
                        await self._post(line, Message(), partial(settle, key), may_sign_in=False)
            if not pending:
                return
            await asyncio.sleep(pause)

    async def _keep_listening(self, line: bytes, request: Message, receive: Receiver) -> None:
        """To the client it is one subscription, however often the gateway ends its stream."""
        acknowledged = False
        settling: list[asyncio.TimerHandle] = []

        def pass_on(raw: bytes, received: list[Message]) -> None:
            nonlocal acknowledged
            message = received[-1]
            if message.method == ACKNOWLEDGED and acknowledged:
                announce = partial(self._announce_changes, message.params or {})
                settling.append(asyncio.get_running_loop().call_later(SETTLED_SECONDS, announce))
            elif message.method or not acknowledged:
                acknowledged |= message.method == ACKNOWLEDGED
                receive(raw, received)

        for pause in _pauses():
            try:
                await self._post(line, request, pass_on, may_sign_in=not acknowledged)
            except RemitError:
                if not acknowledged:
                    raise
            finally:
                while settling:
                    settling.pop().cancel()
            if not acknowledged:
                return
            await asyncio.sleep(pause)

    def _announce_changes(self, agreed: Json) -> None:
        """Anything may have changed while there was no stream."""
        wanted, tag = jsonrpc.object_at(agreed, "notifications"), {"_meta": agreed.get("_meta")}
        for method, kind in jsonrpc.LIST_CHANGES.items():
            if wanted.get(f"{kind}ListChanged"):
                self.write(jsonrpc.notification(method, tag))
        for uri in wanted.get("resourceSubscriptions", ()):
            self.write(jsonrpc.notification("notifications/resources/updated", {"uri": uri, **tag}))


def _pauses() -> Iterator[float]:
    """Between attempts at a stream: short after one that lasted, and then ever longer."""
    clock, pause = asyncio.get_running_loop().time, 0.25
    while True:
        began = clock()
        yield pause
        pause = 0.25 if clock() - began > pause + 10 else min(2 * pause, 4)


def _modern_headers(method: str, params: Json) -> dict[str, str]:
    headers = {
        "MCP-Protocol-Version": str(params["_meta"][jsonrpc.VERSION_KEY]),
        "Mcp-Method": method,
    }
    if isinstance(name := params.get(jsonrpc.NAMED_BY.get(method, "")), str):
        headers["Mcp-Name"] = name
    return {header: jsonrpc.header_value(value) for header, value in headers.items()}


def _mirroring_tools(listed: Message) -> dict[str, Json]:
    if b'"x-mcp-header"' not in jsonrpc.encode(listed.result):
        return {}
    return {
        tool["name"]: tool["inputSchema"]
        for tool in jsonrpc.decode_result(jsonrpc.fields_of(listed))["tools"]
        if b'"x-mcp-header"' in jsonrpc.encode(tool["inputSchema"])
    }
