"""Delegations: what a person handed to an agent, and what that agent handed on."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from remit.catalog.routine import Routine
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Budget, Model, Threshold, ToolPattern


class Constraints(Model, frozen=True):
    """What every resource of a call must satisfy. An empty value constrains nothing."""

    id_prefix: str = ""
    kind: str = ""
    host: str = ""
    upstream: str = ""


class Grant(Model, frozen=True, weakref=True):
    tools: tuple[ToolPattern, ...]
    max_tier: ActionTier
    escalate_at: Threshold
    caps: dict[str, str] = {}
    constraints: Constraints = Constraints()
    budget: Budget = Budget()
    # Tools that `tools` covers but that no policy could permit the person when it was granted.
    withheld: frozenset[str] = frozenset()
    # The consequences for which the threshold does not ask.
    routine: tuple[Routine, ...] = ()
    # Shortens the wait of a held call, for a client that gives up early. It bounds no right.
    hold_seconds: float | None = None

    def covers(self, action: str) -> bool:
        return matches(self.tools, action) and action not in self.withheld


class Delegation(Struct, frozen=True):
    id: str
    # The id of its root.
    session: str
    parent: str | None
    person: str
    agent: str
    grant: Grant
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None = None
    # The rest are a root's. A connection has its own id here, and a conversation its connection's.
    connection: str | None = None
    # Where a conversation began, and the folders that the person added to the workspace.
    project: str = ""
    folders: tuple[str, ...] = ()
    # Whether use moves the expiry on.
    extends: bool = False

    @property
    def is_connection(self) -> bool:
        return self.connection == self.id

    def live(self, now: datetime) -> bool:
        return self.revoked_at is None and now < self.expires_at


Chain = tuple[Delegation, ...]

_THRESHOLD_RANKS = {tier.name: tier.rank for tier in ActionTier} | {"never": len(ActionTier)}


def matches(patterns: Iterable[str], action: str) -> bool:
    """Whether a pattern covers the tool's name. Also says whether one covers another pattern."""
    for pattern in patterns:
        if pattern == action or (pattern[-1] == "*" and action.startswith(pattern[:-1])):
            return True
    return False


def in_both(some: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """The patterns for the tools that both cover."""
    shared = {tool for tool in some if matches(others, tool)}
    return tuple(sorted(shared | {tool for tool in others if matches(some, tool)}))


def first_asking_rank(threshold: Threshold) -> int:
    return _THRESHOLD_RANKS[threshold]


def asks_at(threshold: Threshold, tier: ActionTier) -> bool:
    return tier.rank >= _THRESHOLD_RANKS[threshold]


def asks_sooner(threshold: Threshold, other: Threshold) -> bool:
    return _THRESHOLD_RANKS[threshold] < _THRESHOLD_RANKS[other]


def chain_of(delegations: Mapping[str, Delegation], leaf: str) -> Chain:
    """The hops from the root down to `leaf`. Empty if one is missing or they form a loop."""
    hops: list[Delegation] = []
    hop = delegations.get(leaf)
    while hop and len(hops) < len(delegations):
        hops.append(hop)
        if hop.parent is None:
            return tuple(reversed(hops))
        hop = delegations.get(hop.parent)
    return ()
