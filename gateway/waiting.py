"""Held calls, waiting for a person. One query serves them all."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from remit.errors import Unavailable
from remit.gateway.upstreams.tasks import wait_for
from remit.pdp.approvals.model import State
from remit.store.approvals import answers
from remit.store.database import Database

POLL_SECONDS = 1


class WaitingRoom:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: defaultdict[str, set[asyncio.Future[State]]] = defaultdict(set)
        self._news = asyncio.Event()

    @property
    def held(self) -> int:
        return sum(map(len, self._waiters.values()))

    async def answer(self, approval: str, seconds: float) -> State:
        """The approval's state once it is answered, or "pending" after so many seconds."""
        answered: asyncio.Future[State] = asyncio.get_running_loop().create_future()
        self._waiters[approval].add(answered)
        try:
            return await asyncio.wait_for(answered, seconds)
        except TimeoutError:
            return "pending"
        finally:
            self._waiters[approval].discard(answered)
            if not self._waiters[approval]:
                del self._waiters[approval]

    def dismiss(self) -> None:
        """Stop every wait now. The approvals stay open."""
        self._deliver(dict.fromkeys(self._waiters, "pending"))

    async def watch(self) -> None:
        """Notices make answers prompt. Polling delivers them when a notice is lost."""
        self._db.notices.subscribe("approvals", self._notice)
        while True:
            await wait_for(self._news, POLL_SECONDS)
            self._news.clear()
            if self._waiters:
                with suppress(Unavailable):
                    self._deliver(await answers(self._db, list(self._waiters)))

    def _notice(self, approval: str) -> None:
        if approval in self._waiters:
            self._news.set()

    def _deliver(self, states: dict[str, State]) -> None:
        for approval, state in states.items():
            for waiter in self._waiters.get(approval, ()):
                if not waiter.done():
                    waiter.set_result(state)
