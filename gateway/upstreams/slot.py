"""Places for links. Each is opened on demand, and opened again after it is lost."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterator
from time import monotonic
from typing import Any

from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.listing import Listing
from remit.gateway.upstreams.tasks import Tasks
from remit.wire.jsonrpc import Failure

IDLE_SECONDS = 900.0
# After its last client has said goodbye. Some clients connect anew for each call.
LINGER_SECONDS = 10.0
# How long another session waits for a server that can run only once.
TURN_SECONDS = 60.0
FREE_RESTARTS = 2
MAX_BACKOFF_SECONDS = 30
MAX_LINKS_PER_SESSION = 4


def backoff(failures: int) -> float:
    return float(min(0.25 * 2 ** min(failures, 10), MAX_BACKOFF_SECONDS))


class Slot:
    def __init__(self, session: str, person: str, closing: Tasks) -> None:
        # Empty for Remit's own link, which also serves everyone if the upstream is shared.
        self.session = session
        self.person = person
        self.link: Link | None = None
        self.opening: asyncio.Task[Link] | None = None
        self.busy = 0
        # Its process was ended to make room, and the agent has not been told.
        self.evicted = False
        # Its session was revoked, so a call that still waits its turn must not open it again.
        self.dropped = False
        self.used_at = monotonic()
        self.mcp_sessions: set[str] = set()
        # Starts since the last answered request.
        self.restarts = 0
        self._failure = ""
        self._failed_at = 0.0
        # The tools as this link lists them, where that may differ from link to link.
        self.listing: Listing | None = None
        self.listed_at = -math.inf
        self.relisting: asyncio.Task[None] | None = None
        self.relist_again = False
        self._closing = closing

    @property
    def live(self) -> Link | None:
        return self.link if self.link and not self.link.failure else None

    @property
    def expired(self) -> bool:
        patience = IDLE_SECONDS if self.mcp_sessions or not self.session else LINGER_SECONDS
        return not self.busy and not self.opening and monotonic() - self.used_at > patience

    def gives_way_to(self, other: "Slot") -> bool:
        at_work = self.mcp_sessions and monotonic() - self.used_at < TURN_SECONDS
        return not self.busy and (other.session == self.session or not at_work)

    async def open(self, connect: Callable[[], Coroutine[Any, Any, Link]]) -> Link:
        """All who wait share one attempt, and it goes on even if they leave."""
        if self.dropped:
            raise Failure("was disconnected by Remit")
        if not self.opening:
            self.opening = self._closing.start(self._open(connect))
        opening = self.opening
        await asyncio.wait([opening])
        if opening.cancelled():
            raise Failure("was disconnected by Remit")
        return opening.result()

    def check_backoff(self) -> None:
        """Refuse to start a process that keeps ending, for longer each time."""
        if not self.opening and self.restarts > FREE_RESTARTS:
            wait = self._failed_at + backoff(self.restarts - FREE_RESTARTS) - monotonic()
            if wait > 0:
                raise Failure(f"{self._failure}, and may start again in {math.ceil(wait)} s")

    def close(self) -> None:
        if self.opening:
            self.opening.cancel()
        if self.link:
            self.link.lose(Failure("was disconnected by Remit"))

    async def _open(self, connect: Callable[[], Coroutine[Any, Any, Link]]) -> Link:
        self.restarts += 1
        try:
            self.link = await connect()
        except Failure as failure:
            self._failure, self._failed_at = str(failure), monotonic()
            raise
        finally:
            self.opening = None
        self.used_at = monotonic()
        self._closing.start(self._close_when_lost(self.link))
        return self.link

    async def _close_when_lost(self, link: Link) -> None:
        await link.lost.wait()
        self._failure, self._failed_at = str(link.failure), monotonic()
        await link.close()


class Slots:
    """One upstream's slots: by session, and for a legacy link by the capabilities it offered."""

    def __init__(self) -> None:
        self.by_session: dict[str, dict[bytes, Slot]] = {}

    def __iter__(self) -> Iterator[Slot]:
        return (slot for own in self.by_session.values() for slot in own.values())

    def get(self, session: str, offer: bytes) -> Slot | None:
        own = self.by_session.get(session)
        return own.get(offer) if own else None

    def add(self, slot: Slot, offer: bytes) -> None:
        own = self.by_session.setdefault(slot.session, {})
        if len(own) >= MAX_LINKS_PER_SESSION:
            idle = [key for key in own if not own[key].busy]
            if not idle:
                raise Failure("has too many connections from this session")
            own.pop(min(idle, key=lambda key: own[key].used_at)).close()
        own[offer] = slot

    def move(self, slot: Slot, old: bytes, new: bytes) -> None:
        own = self.by_session.get(slot.session, {})
        if own.get(old) is slot and new not in own:
            own[new] = own.pop(old)

    def drop_session(self, session: str) -> None:
        for slot in self.by_session.pop(session, {}).values():
            slot.dropped = True
            slot.close()

    def drop(self, unwanted: Callable[[Slot], bool]) -> None:
        for slot in list(filter(unwanted, self)):
            own = self.by_session.pop(slot.session)
            if rest := {offer: other for offer, other in own.items() if other is not slot}:
                self.by_session[slot.session] = rest
            slot.close()
