"""All that a person has handed out, added up. It is a report: every call is still decided."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier
from remit.pdp.checks.legs import chain_refusals, holds_tool
from remit.pdp.config.model import Person
from remit.pdp.config.rulebook import Rulebook, action_name
from remit.pdp.delegation.authority import authority_of
from remit.pdp.delegation.grants import Chain, Delegation, chain_of, matches

# One of several chains that are alike, how many they are, and when the last ends.
Shape = tuple[Chain, int, datetime]


class Holding(Struct):
    delegation: Delegation
    # The agents that it has passed through, from the root down to its holder.
    agents: list[str]
    # Why it can do nothing at present, although it is neither revoked nor expired.
    suspended: list[str]


class ToolAuthority(Struct):
    # `<upstream>__*` stands for the tools that a `"*"` row covers.
    tool: str
    # Its row's. The arguments of a call can raise it.
    tier: ActionTier
    max_tier: ActionTier
    # The highest tier that some holder may call with no threshold asking for a person.
    unasked_tier: ActionTier | None
    agents: list[str]
    delegations: int
    until: datetime


class Effective(Struct):
    person: str
    max_tier: ActionTier | None
    unasked_tier: ActionTier | None
    until: datetime | None
    tools: list[ToolAuthority]
    delegations: list[Holding]


def effective(
    rulebook: Rulebook,
    person: Person,
    live: Mapping[str, Delegation],
    now: datetime,
    absent: Container[str] = (),
) -> Effective:
    """`live` holds the person's delegations that are neither revoked nor expired.

    `absent` names the tools that have a row but are not served.
    """
    holdings = []
    # Thousands of sessions usually have a handful of shapes.
    alike: defaultdict[bytes, list[Chain]] = defaultdict(list)
    for chain in filter(None, (chain_of(live, leaf) for leaf in live)):
        suspended = [reason.message for reason in chain_refusals(chain, rulebook, now)]
        holdings.append(Holding(chain[-1], [hop.agent for hop in chain], suspended))
        if not suspended:
            shape = [(hop.agent, hop.grant) for hop in chain]
            alike[msgspec.msgpack.encode(shape, order="deterministic")].append(chain)
    shapes = [(c[0], len(c), max(map(_end, c))) for c in alike.values()]
    served = (tool for tool in _tools(rulebook, live) if tool[1] not in absent)
    found = _authorities(rulebook, person, shapes, served)
    by_name = sorted(found, key=lambda tool: tool.tool)
    tools = sorted(by_name, key=lambda tool: (tool.tier, tool.max_tier), reverse=True)
    return Effective(
        person=person.id,
        max_tier=max((tool.max_tier for tool in tools), default=None),
        unasked_tier=max(filter(None, (tool.unasked_tier for tool in tools)), default=None),
        until=max((tool.until for tool in tools), default=None),
        tools=tools,
        delegations=holdings,
    )


def _tools(rulebook: Rulebook, live: Mapping[str, Delegation]) -> Iterator[tuple[str, str, Row]]:
    """Those with a row of their own, and what grants and agents name under a `"*"` row."""
    listed = {action: (upstream, action, row) for upstream, action, row in rulebook.tools()}
    yield from listed.values()
    named = {pattern for hop in live.values() for pattern in hop.grant.tools}
    named.update(*(agent.tools for agent in rulebook.config.agents.values()))
    for upstream in rulebook.config.upstreams:
        if row := rulebook.row(upstream, "*"):
            prefix = action_name(upstream, "")
            rest = {name for name in named - listed.keys() if name.startswith(prefix)}
            yield from ((upstream, action, row) for action in rest | {f"{prefix}*"})


def _authorities(
    rulebook: Rulebook, person: Person, shapes: list[Shape], tools: Iterable[tuple[str, str, Row]]
) -> Iterator[ToolAuthority]:
    """Tools that no grant or agent tells apart are worked out once."""
    hops = [hop for chain, _, _ in shapes for hop in chain]
    lists = {hop.grant.tools for hop in hops} | {
        rulebook.config.agents[h.agent].tools for h in hops
    }
    withheld = {hop.grant.withheld for hop in hops}
    named = {hop.grant.constraints.upstream for hop in hops}
    alike: dict[object, ToolAuthority | None] = {}
    for upstream, action, row in tools:
        one_tool = None if action.endswith("*") else action
        permitted = tuple(rulebook.permitted_tiers(person, upstream, one_tool, row))
        likeness = (
            *(row.tier, permitted, upstream if upstream in named else ""),
            *(matches(patterns, action) for patterns in lists),
            *(action in names for names in withheld),
        )
        if likeness not in alike:
            alike[likeness] = _authority(rulebook, shapes, upstream, action, row, permitted)
        if authority := alike[likeness]:
            yield replace(authority, tool=action)


def _authority(
    rulebook: Rulebook,
    shapes: list[Shape],
    upstream: str,
    action: str,
    row: Row,
    permitted: tuple[ActionTier, ...],
) -> ToolAuthority | None:
    held = [
        (tiers, chain, count, end)
        for chain, count, end in shapes
        if (
            tiers := [
                t for t in permitted if holds_tool(chain, rulebook.config, upstream, action, t)
            ]
        )
    ]
    if not held:
        return None
    asking = [(tiers, authority_of(chain, rulebook).asked_tiers) for tiers, chain, _, _ in held]
    unasked = [tier for tiers, asked in asking for tier in tiers if tier not in asked]
    return ToolAuthority(
        tool=action,
        tier=row.tier,
        max_tier=max(max(tiers) for tiers, _, _, _ in held),
        unasked_tier=max(unasked, default=None),
        agents=sorted({chain[-1].agent for _, chain, _, _ in held}),
        delegations=sum(count for _, _, count, _ in held),
        until=max(end for _, _, _, end in held),
    )


def _end(chain: Chain) -> datetime:
    return min(hop.expires_at for hop in chain)
