"""Rate limits for requests that come with no credential, or with a bad one."""

import ipaddress
import time
from collections.abc import Hashable

MAX_PEERS = 10_000
# ASGI's `client`: an address and a port. Behind a trusted proxy, the address that it reports.
Peer = tuple[str, int] | None


def network_of(peer: Peer) -> str:
    """One IPv6 subscriber has a whole /64 to choose addresses from."""
    host = peer[0] if peer else ""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    return str(address.ipv4_mapped or ipaddress.IPv6Address(int(address) >> 64 << 64))


class RateLimit:
    """A token bucket for each key, in this process."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._allowance = (burst - 0.5) * self._interval
        # When each key's bucket will be full again. The least recently used comes first.
        self._full_at: dict[Hashable, float] = {}

    def allows(self, key: Hashable) -> bool:
        if self.is_spent(key):
            return False
        self.spend(key)
        return True

    def is_spent(self, key: Hashable) -> bool:
        return self._full_at.get(key, 0) - time.monotonic() > self._allowance

    def spend(self, key: Hashable) -> None:
        self._full_at[key] = max(self._full_at.pop(key, 0), time.monotonic()) + self._interval
        if len(self._full_at) > MAX_PEERS:
            del self._full_at[next(iter(self._full_at))]
