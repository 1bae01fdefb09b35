"""Following the updates of one resource, in either era, across lost links."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from remit.errors import Unavailable
from remit.gateway.upstreams.dialer import listen
from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.requester import Requester
from remit.gateway.upstreams.server import Server
from remit.gateway.upstreams.slot import backoff
from remit.gateway.upstreams.tasks import wait_for
from remit.wire.jsonrpc import Failure, Json, RpcError, object_at

ACKNOWLEDGE_SECONDS = 2
MAX_UNDELIVERED = 1000


class Subscription:
    def __init__(
        self,
        requester: Requester,
        uri: str,
        readable_at: Callable[[str], Awaitable[Server | None]],
        deliver: Callable[[Json], None],
    ) -> None:
        """`readable_at` gives a URI's server, if the requester may read it now."""
        self.uri = uri
        self._requester = requester
        self._readable_at = readable_at
        self._deliver = deliver
        self._acknowledged = asyncio.Event()
        # By URI, since a second update says no more than the first.
        self._undelivered: dict[str, Json] = {}
        self._news = asyncio.Event()
        # Resolved once the upstream has agreed, or has not.
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self, first: Server) -> None:
        """Follow until cancelled, or until a link is lost and the right to read is gone too."""
        server: Server | None = first
        delivering, failures = asyncio.create_task(self._deliver_updates()), 0
        try:
            while server:
                try:
                    await self._follow(server)
                    failures = 0
                except (Failure, RpcError) as error:
                    if not self.started.done():
                        self.started.set_exception(error)
                        return
                failures += 1
                await asyncio.sleep(backoff(failures))
                with suppress(Unavailable):
                    server = await self._readable_at(self.uri)
        finally:
            delivering.cancel()

    def __call__(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged":
            if object_at(params, "notifications").get("resourceSubscriptions") == [self.uri]:
                self._acknowledged.set()
        elif method == "notifications/resources/updated":
            # An update may name a part of the resource.
            uri = params.get("uri")
            covered = isinstance(uri, str) and f"{uri}/".startswith(self.uri.rstrip("/") + "/")
            if covered and len(self._undelivered) < MAX_UNDELIVERED:
                self._undelivered[params["uri"]] = params
                self._news.set()

    async def _deliver_updates(self) -> None:
        while await self._news.wait():
            self._news.clear()
            updates, self._undelivered = self._undelivered, {}
            for uri, params in updates.items():
                with suppress(Unavailable):
                    if await self._readable_at(uri):
                        self._deliver(params)

    async def _follow(self, server: Server) -> None:
        slot = server.slot(self._requester)
        link = slot.live or await server.open(slot, self._requester)
        listening = None
        slot.busy += 1
        link.hearers.append(self)
        try:
            if link.modern:
                listening = link.tasks.start(listen(link, {"resourceSubscriptions": [self.uri]}))
                await wait_for(self._acknowledged, ACKNOWLEDGE_SECONDS)
            else:
                await server.request(self._requester, "resources/subscribe", {"uri": self.uri})
            if not self.started.done():
                self.started.set_result(None)
            await link.lost.wait()
        finally:
            slot.busy -= 1
            link.hearers.remove(self)
            if listening:
                listening.cancel()
            elif not link.failure and not self._has_company(link):
                link.tasks.start(link.request("resources/unsubscribe", {"uri": self.uri}))

    def _has_company(self, link: Link) -> bool:
        return any(isinstance(one, Subscription) and one.uri == self.uri for one in link.hearers)
