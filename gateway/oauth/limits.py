"""Rate limits for the endpoints that need no credential."""

import time

MAX_PEERS = 10_000


class RateLimit:
    """A token bucket for each peer address, in this process."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._allowance = burst * self._interval
        # When each peer's bucket will be full again. The least recently seen comes first.
        self._full_at: dict[str, float] = {}

    def allows(self, peer: str) -> bool:
        now = time.monotonic()
        full_at = max(self._full_at.pop(peer, now), now)
        allowed = full_at - now < self._allowance
        self._full_at[peer] = full_at + self._interval * allowed
        if len(self._full_at) > MAX_PEERS:
            del self._full_at[next(iter(self._full_at))]
        return allowed
