"""Opening links to one upstream, and learning which eras and transport it speaks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from remit.gateway.upstreams.accounts import AccountCredentials, Accounts
from remit.gateway.upstreams.client import HttpClient
from remit.gateway.upstreams.http import Credentials, HttpWithSse, StreamableHttp
from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.listing import lists_tools_undeclared
from remit.gateway.upstreams.requester import Requester, offered
from remit.gateway.upstreams.tasks import Tasks, wait_for
from remit.gateway.upstreams.transport import TransportFactory
from remit.pdp.config.model import Upstream
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, Rejected, RpcError

# Some legacy servers never answer a method they do not know.
DISCOVERY_PATIENCE_SECONDS = 2
RELISTEN_SECONDS = 2
EXIT_SECONDS = 3
WRONG_TRANSPORT = (400, 404, 405)
# Some servers offer certain tools only to a client that could answer their questions.
EVERY_CAPABILITY: Json = {
    "sampling": {},
    "elicitation": {"form": {}, "url": {}},
    "roots": {},
    "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}},
}


class Dialer:
    def __init__(
        self,
        upstream: Upstream,
        client: HttpClient,
        accounts: Accounts | None,
        closing: Tasks,
        stdio: TransportFactory,
    ) -> None:
        self._upstream = upstream
        self._client = client
        self._accounts = accounts
        self._closing = closing
        self._stdio = stdio
        self.speaks_modern = False
        # Assumed, until an `initialize` is refused.
        self.speaks_legacy = True
        self._old_transport = False
        self._discovered: Json = {}
        self._processes: set[Link] = set()
        self._probes_for_tools = True

    def credentials(self, person: str) -> Credentials:
        """For a link that acts for this person, or for Remit itself if there is none."""
        if self._accounts:
            return AccountCredentials(self._upstream.headers, self._accounts, person)
        return Credentials(self._upstream.headers)

    async def detect(self, requester: Requester | None = None) -> Link:
        """A link in the newest era that the upstream speaks. With no requester, Remit's own."""
        protocol = self._upstream.protocol
        if protocol and protocol not in (jsonrpc.MODERN, *jsonrpc.LEGACY):
            known = ", ".join((jsonrpc.MODERN, *jsonrpc.LEGACY))
            raise Failure(f"is set to protocol {protocol!r}, which is not one of {known}")
        try:
            link = await self._detect(requester, protocol, old_transport=False)
        except Rejected as rejected:
            if rejected.status not in WRONG_TRANSPORT or protocol == jsonrpc.MODERN:
                raise
            try:
                link = await self._detect(
                    requester, protocol or jsonrpc.LEGACY[0], old_transport=True
                )
            except Rejected:
                raise rejected from None
        self.speaks_modern = link.modern
        self.speaks_legacy = not link.modern or (self.speaks_legacy and not protocol)
        self._old_transport = isinstance(link.transport, HttpWithSse)
        self._discovered = link.hello
        return link

    async def dial(self, requester: Requester, modern: bool) -> Link:
        """A link for one session alone."""
        if not modern:
            try:
                async with self._opening(requester, self._old_transport) as link:
                    await self._initialize(link, requester.capabilities)
                    return link
            except (RpcError, Rejected) as refusal:
                status = refusal.status if isinstance(refusal, Rejected) else 400
                if not self.speaks_modern or status not in WRONG_TRANSPORT:
                    raise
                self.speaks_legacy = False
        async with self._opening(requester) as link:
            if self._upstream.url:
                link.version, link.hello = jsonrpc.MODERN, self._discovered
            else:
                _begin_modern(link, await _discover(link))
            return link

    async def find_undeclared_tools(self, link: Link) -> None:
        if not link.offers("tools") and self._probes_for_tools:
            if await lists_tools_undeclared(link):
                link.hello["capabilities"]["tools"] = {}
            elif link.failure:
                self._probes_for_tools = False

    async def _detect(
        self, requester: Requester | None, protocol: str, old_transport: bool
    ) -> Link:
        capabilities = {} if self._upstream.shared else EVERY_CAPABILITY
        if protocol not in jsonrpc.LEGACY:
            async with self._opening(requester) as link:
                if protocol:
                    _begin_modern(link, await _discover(link))
                    return link
                try:
                    await self._greet_either_way(link, capabilities)
                    return link
                except Failure:
                    # An unknown method makes some legacy servers exit.
                    if not link.failure:
                        raise
                    self._closing.start(link.close())
        async with self._opening(requester, old_transport) as link:
            await self._initialize(link, capabilities)
            return link

    async def _greet_either_way(self, link: Link, capabilities: Json) -> None:
        discovery = link.tasks.start(_discover(link))
        await asyncio.wait([discovery], timeout=DISCOVERY_PATIENCE_SECONDS)
        if not _succeeded(discovery):
            try:
                hello = await self._introduce(link, capabilities)
            except (RpcError, Rejected):
                # A modern server that was slow to start has answered both by now.
                if not _succeeded(discovery):
                    raise
            if not _succeeded(discovery):
                discovery.cancel()
                await _begin_legacy(link, hello)
                return
        _begin_modern(link, discovery.result())

    async def _initialize(self, link: Link, capabilities: Json) -> None:
        await _begin_legacy(link, await self._introduce(link, capabilities))

    async def _introduce(self, link: Link, capabilities: Json) -> Json:
        params = {
            "protocolVersion": self._upstream.protocol or jsonrpc.LEGACY[0],
            "capabilities": offered(self._upstream, capabilities),
            "clientInfo": jsonrpc.REMIT,
        }
        return jsonrpc.decode_result(await link.request("initialize", params))

    @asynccontextmanager
    async def _opening(
        self, requester: Requester | None, old_transport: bool = False
    ) -> AsyncIterator[Link]:
        """A new link, closed again unless its handshake succeeds."""
        upstream = self._upstream
        transport = self._stdio
        if upstream.url:
            credentials = self.credentials(requester.person if requester else "")
            kind = HttpWithSse if old_transport else StreamableHttp
            transport = partial(kind, self._client, upstream.url, credentials)
        link = Link(upstream, transport, private=requester is not None)
        if upstream.command:
            await self._wait_for_exits()
            self._processes.add(link)
        link.last_requester = requester
        try:
            await link.transport.open()
            yield link
        except BaseException:
            link.lose(Failure("did not finish its handshake"))
            self._closing.start(link.close())
            raise

    async def _wait_for_exits(self) -> None:
        """A process that is ending may still hold the lock or the port that the next one needs."""
        ending = [link for link in self._processes if link.failure]
        await asyncio.gather(*(wait_for(link.closed, EXIT_SECONDS) for link in ending))
        self._processes.difference_update(ending)


def _succeeded(task: asyncio.Task[Json]) -> bool:
    return task.done() and not task.cancelled() and task.exception() is None


async def _discover(link: Link) -> Json:
    hello = jsonrpc.decode_result(await link.request("server/discover", {}, version=jsonrpc.MODERN))
    versions = hello.get("supportedVersions")
    if not isinstance(versions, list) or jsonrpc.MODERN not in versions:
        raise Failure(f"does not speak protocol {jsonrpc.MODERN}")
    return hello


def _tidied(hello: Json) -> Json:
    """Some servers declare a capability with `true`, and PHP writes `{}` as `[]`."""
    declared = jsonrpc.object_at(hello, "capabilities").items()
    return {**hello, "capabilities": {k: {} if v in (True, []) else v for k, v in declared}}


def _begin_modern(link: Link, hello: Json) -> None:
    link.version, link.hello = jsonrpc.MODERN, _tidied(hello)
    kinds = [kind for kind in jsonrpc.LIST_CHANGES.values() if link.offers(kind, "listChanged")]
    if kinds:
        link.tasks.start(listen(link, {f"{kind}ListChanged": True for kind in kinds}))


async def _begin_legacy(link: Link, hello: Json) -> None:
    version = hello.get("protocolVersion")
    if version not in jsonrpc.LEGACY:
        raise Failure(f"speaks protocol {str(version)[:40]!r}, which Remit does not")
    link.version, link.hello = version, _tidied(hello)
    await link.post(jsonrpc.notification("notifications/initialized"))
    link.tasks.start(link.transport.listen({"MCP-Protocol-Version": version}))


async def listen(link: Link, notifications: Json) -> None:
    """Keep a modern subscription open. What it brings goes to the link's hearers."""
    while not link.failure:
        with suppress(Failure):
            await link.request("subscriptions/listen", {"notifications": notifications})
        await asyncio.sleep(RELISTEN_SECONDS)
