"""Following the updates of one resource, in either era, across lost links."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from gateway.upstreams.dialer import listen
from gateway.upstreams.link import Link
from gateway.upstreams.requester import Requester
from gateway.upstreams.server import Server
from gateway.upstreams.slot import backoff
from gateway.upstreams.tasks import Tasks
from gateway.upstreams.wire import Failure, Json, RpcError, object_at


class Subscription:
    def __init__(
        self,
        server: Server,
        requester: Requester,
        uri: str,
        is_wanted: Callable[[], Awaitable[bool]],
        deliver: Callable[[Json], Coroutine[Any, Any, None]],
    ) -> None:
        self.uri = uri
        self._server = server
        self._requester = requester
        self._is_wanted = is_wanted
        self._deliver = deliver
        self._deliveries = Tasks()
        self._acknowledged = asyncio.Event()
        # Resolved once the upstream has agreed, or has not.
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Follow until cancelled, or until a link is lost and no new one is called for."""
        failures = 0
        while True:
            try:
                await self._follow()
                failures = 0
            except (Failure, RpcError) as error:
                if not self.started.done():
                    self.started.set_exception(error)
                    return
            failures += 1
            await asyncio.sleep(backoff(failures))
            if self._server.retired or not await self._is_wanted():
                return

    def __call__(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged":
            agreed = object_at(params, "notifications").get("resourceSubscriptions")
            if agreed == [self.uri]:
                self._acknowledged.set()
        elif method == "notifications/resources/updated":
            # An update may name a part of the resource.
            uri = params.get("uri")
            if isinstance(uri, str) and f"{uri}/".startswith(self.uri.rstrip("/") + "/"):
                self._deliveries.start(self._deliver(params))

    async def _follow(self) -> None:
        slot = self._server.slot(self._requester)
        link = slot.live or await self._server.open(slot, self._requester)
        listening = None
        slot.busy += 1
        link.hearers.append(self)
        try:
            if link.modern:
                listening = link.tasks.start(listen(link, {"resourceSubscriptions": [self.uri]}))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._acknowledged.wait(), 2)
            else:
                params = {"uri": self.uri}
                await self._server.request(self._requester, "resources/subscribe", params)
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
        return any(
            isinstance(other, Subscription) and other.uri == self.uri for other in link.hearers
        )
