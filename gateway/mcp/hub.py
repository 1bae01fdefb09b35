"""What all requests to the endpoint share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from gateway.mcp.replicas import TOPIC, Replicas
from gateway.mcp.visits import Visits
from gateway.state import Gateway
from gateway.upstreams.registry import Upstreams
from gateway.upstreams.tasks import Tasks
from gateway.upstreams.wire import Json

if TYPE_CHECKING:
    from gateway.mcp.parking import Parked

TIDY_EVERY_SECONDS = 60


class Hub:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.upstreams = Upstreams(gateway)
        self.visits = Visits(gateway.db)
        self.replicas = Replicas(gateway.db, self.deliver)
        self.parked: dict[str, Parked] = {}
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

    def deliver(self, visit_id: str, message: Json | None) -> None:
        if message is None:
            self.visits.end(visit_id)
            self.upstreams.leave(visit_id)
        elif visit := self.visits.by_id.get(visit_id):
            visit.hear(message)

    def _session_changed(self, session: str) -> None:
        self.upstreams.announce("", "session", session)

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_EVERY_SECONDS)
            self.visits.forget_idle()
