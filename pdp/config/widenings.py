"""How a change to one item of the configuration lets agents do more."""

from collections.abc import Iterator

from msgspec.structs import replace

from remit.catalog.tiers import TrustTier
from remit.pdp.config.labels import Ranks
from remit.pdp.config.loosening import service_widenings
from remit.pdp.config.masking import unmaskings
from remit.pdp.config.model import (
    Agent,
    Confine,
    Item,
    Person,
    Settings,
    Upstream,
)
from remit.pdp.delegation.minting import agent_grant
from remit.pdp.delegation.narrowing import agent_widenings, ceiling_widenings, widenings


def item_widenings(old: Item | None, new: Item | None, ranks: Ranks) -> Iterator[str]:
    if isinstance(new, Upstream):
        yield from _looser_upstream(old if isinstance(old, Upstream) else Upstream(new.name), new)
    if isinstance(new, Agent) and new.allow_bearer and not old:
        yield "permits bearer tokens on a network"
    if isinstance(old, Agent) and isinstance(new, Agent):
        before, after = agent_grant(old), agent_grant(new)
        # An agent with no caps may touch everything, so its first cap narrows.
        before = replace(before, caps=before.caps or after.caps)
        yield from (how for _, how in widenings(before, after, ranks))
        if new.enabled > old.enabled:
            yield "enables it again"
        if new.trust > old.trust:
            yield f"raises its trust from {old.trust} to {new.trust}"
        yield from agent_widenings(old, new)
    if isinstance(new, Person):
        earlier = old if isinstance(old, Person) else Person(new.id)
        yield from ceiling_widenings(earlier.daily, new.daily)
        yield from service_widenings(earlier, new)
    if isinstance(new, Settings):
        yield from _looser_settings(old if isinstance(old, Settings) else Settings(), new)


def _looser_upstream(old: Upstream, new: Upstream) -> Iterator[str]:
    if (row := new.tools.get("*")) and row != old.tools.get("*"):
        yield f"accepts all its other tools, present and future, as {row.tier}"
    yield from unmaskings(old, new)
    yield from _looser_sandbox(old.confine, new.confine)


def _looser_sandbox(old: bool | Confine, new: bool | Confine) -> Iterator[str]:
    if new is False and old is not False:
        yield "runs it outside the sandbox, where it can read Remit's keys"
    elif isinstance(old, Confine) and isinstance(new, bool):
        yield "no longer confines it to its folders and hosts"
    elif isinstance(old, Confine) and isinstance(new, Confine):
        added = {*new.folders, *new.hosts} - {*old.folders, *old.hosts}
        yield from (f"lets it reach {each}" for each in sorted(added))


def _looser_settings(old: Settings, new: Settings) -> Iterator[str]:
    for tier, trust in new.trust_table.items():
        if trust < old.trust_table.get(tier, TrustTier.PLATFORM_TRUSTED):
            yield f"lets a {trust} agent make {tier} calls"
    if new.floor < old.floor:
        yield f"lowers unknown programs to {new.floor}"
    if new.max_depth > old.max_depth:
        yield f"allows chains of {new.max_depth} delegations"
