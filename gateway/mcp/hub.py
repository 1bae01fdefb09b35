"""What all requests to the endpoint share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from remit.gateway.mcp.links import Links
from remit.gateway.mcp.replicas import TOPIC, Replicas
from remit.gateway.mcp.sessions import McpSessions
from remit.gateway.state import Gateway
from remit.gateway.upstreams.registry import Upstreams
from remit.gateway.upstreams.tasks import Tasks
from remit.wire.jsonrpc import Fields, Json

TIDY_EVERY_SECONDS = 60


class Hub:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.upstreams = Upstreams(gateway)
        self.mcp_sessions = McpSessions(gateway.db)
        self.replicas = Replicas(gateway.db, self.deliver)
        # How to resume each call that waits for its client's next round.
        self.paused: dict[str, Callable[..., Awaitable[Fields]]] = {}
        self.links = Links()
        self.tasks = Tasks()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.upstreams.running():
            unsubscribe = self.gateway.db.notices.subscribe(TOPIC, self.replicas.hear)
            self.gateway.on_session_change(self._session_changed)
            self.gateway.on_drain(lambda: self._session_changed(""))
            self.tasks.start(self._tidy())
            try:
                yield
            finally:
                unsubscribe()
                self.tasks.cancel()
                await self.tasks.wait()

    def deliver(self, session_id: str, message: Json | None) -> None:
        if message is None:
            self.mcp_sessions.end(session_id)
            self.upstreams.leave(session_id)
        elif mcp_session := self.mcp_sessions.by_id.get(session_id):
            mcp_session.hear(message)

    def _session_changed(self, session: str) -> None:
        self.upstreams.announce("", "session", session)

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_EVERY_SECONDS)
            self.mcp_sessions.forget_idle()
