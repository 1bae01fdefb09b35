"""Heavy work rests between its steps while other sessions are calling."""

import asyncio
import math
from time import monotonic

from remit.host.fairness import SERVED

# For a step that was interrupted.
MAX_STEP_SECONDS = 0.05
MAX_REST_SECONDS = 1
# A session is taken to be calling for this long after its last request.
RECENT_SECONDS = 1
# A session that calls more often than this, past a first few at once, is hasty.
SPACING_SECONDS = 0.005
BURST_SECONDS = 5 * SPACING_SECONDS
MAX_REMEMBERED = 4096
# To copy a byte into fresh pages.
COPYING_SECONDS = 3e-9


class Rests:
    """Shared by all work of one kind, which together gets one part in `parts` of the time."""

    def __init__(self, parts: int) -> None:
        self._parts = parts
        self._until = 0.0

    def after(self, seconds: float) -> float:
        """How long to rest, having worked for so long."""
        now = monotonic()
        step = min(seconds, MAX_STEP_SECONDS)
        owed = max(self._until - now, -step) + self._parts * step
        self._until = now + (rest := min(owed, MAX_REST_SECONDS))
        return rest


class Arrivals:
    """Which sessions are calling. An open request proves little: a stream may idle for hours."""

    def __init__(self) -> None:
        # When each session's requests so far would have come, had they been spaced.
        self._due: dict[str, float] = {}
        self._latest = self._previous = ""
        # The latest session that was not hasty, and when it and the one before it last called.
        self._calm, self._calm_at, self._earlier_calm_at = "", -math.inf, -math.inf
        # Each conversation's connection, in whose name its requests come.
        self._connections: dict[str, str] = {}
        self._conversation, self._conversation_at, self._two_until = "", -math.inf, 0.0

    def crowds_others(self, session: str) -> bool:
        """Notes a request. True if its session is hasty while others call at their ease."""
        now = monotonic()
        if session != self._latest:
            self._previous, self._latest = self._latest, session
            if len(self._due) >= MAX_REMEMBERED:
                self._due.clear()
        ahead = self._due.get(session, 0) - now
        if ahead < BURST_SECONDS:
            self._due[session] = now + (ahead if ahead > 0 else 0) + SPACING_SECONDS
            if session != self._calm:
                self._calm, self._earlier_calm_at = session, self._calm_at
            self._calm_at = now
            return False
        if ahead < RECENT_SECONDS:
            self._due[session] += SPACING_SECONDS
        calm_at = self._earlier_calm_at if session == self._calm else self._calm_at
        return now < calm_at + RECENT_SECONDS

    def note_conversation(self, conversation: str, connection: str) -> None:
        """The request that came as the connection's has turned out to be this conversation's."""
        if conversation != self._conversation:
            self._two_until = self._conversation_at + RECENT_SECONDS
            if len(self._connections) >= MAX_REMEMBERED:
                self._connections.clear()
        self._connections[conversation] = connection
        self._conversation, self._conversation_at = conversation, monotonic()

    def are_several(self) -> bool:
        return self.has_neighbours(self._latest)

    def has_neighbours(self, party: str) -> bool:
        own, now = (party, self._connections.get(party)), monotonic()
        for other in (self._previous, self._latest):
            if other not in own and now < self._due.get(other, -math.inf) + RECENT_SECONDS:
                return True
        return now < self._two_until


arrivals = Arrivals()
# For the event loop and the threads alike, since only one of them runs at a time.
rests = Rests(parts=4)


async def after_copying(size: int) -> None:
    has_neighbours = arrivals.has_neighbours(SERVED.get())
    await asyncio.sleep(rests.after(size * COPYING_SECONDS) if has_neighbours else 0)
