"""Turns a request for a delegation into the grant that it may have."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from remit.catalog.identities import as_typed, canonical_prefix, host_of
from remit.catalog.routine import ROUTINE, Routine
from remit.catalog.tiers import ActionTier
from remit.errors import Refused
from remit.pdp.config.labels import spell_label
from remit.pdp.config.members import why_barred
from remit.pdp.config.model import (
    Agent,
    Budget,
    Config,
    HoldSeconds,
    Model,
    Person,
    Threshold,
    ToolPattern,
)
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import (
    Chain,
    Constraints,
    Delegation,
    Grant,
    asks_sooner,
    in_both,
    matches,
)
from remit.pdp.delegation.narrowing import widenings
from remit.pdp.session.budgets import DEFAULT_BUDGET, overlaid, tightest

DEFAULT_HOURS = 24


class GrantRequest(Model, frozen=True):
    """What is asked for. A bound left out is the agent's for a root, the parent's for a child."""

    tools: Annotated[tuple[ToolPattern, ...], Meta(max_length=5000)] | None = None
    max_tier: ActionTier | None = None
    escalate_at: Threshold | None = None
    caps: dict[str, str] | Literal["none"] | None = None
    constraints: Constraints | None = None
    budget: Budget = Budget()
    hours: Annotated[float, Meta(gt=0, le=24 * 366)] | None = None
    routine: tuple[Routine, ...] | None = None
    hold_seconds: HoldSeconds | None = None


class CannotGrant(Refused):
    pass


def new_root(
    rulebook: Rulebook, id_: str, person_id: str, name: str, requested: GrantRequest, now: datetime
) -> Delegation:
    """Its grant is the bounds of the agent of that name, less what no policy could permit."""
    person = _person(rulebook, person_id)
    agent = usable_agent(rulebook, person, name)
    offered = agent_grant(agent)
    grant = with_bounds(offered, requested, rulebook)
    # A root has no parent: the person may add any constraint, and caps to an agent with none.
    ceiling = replace(offered, constraints=grant.constraints, caps=offered.caps or grant.caps)
    _refuse_widening(ceiling, grant, rulebook, f"agent {agent.name} may be given")
    grant, expires_at = _clamped(grant, person, rulebook), root_expiry(agent, requested.hours, now)
    return Delegation(id_, id_, None, person_id, name, grant, now, expires_at)


def in_toolset(config: Config, name: str, agent: str, requested: GrantRequest) -> GrantRequest:
    """What is asked for, less the tools that the toolset lacks now."""
    if name not in config.toolsets:
        known = ", ".join(config.toolsets) or "none"
        raise CannotGrant(f"Toolset {name!r} does not exist. Toolsets: {known}.")
    if agent not in config.agents:
        return requested
    asked = agent_grant(config.agents[agent]).tools if requested.tools is None else requested.tools
    if not (tools := in_both(asked, config.toolsets[name].tools)):
        raise CannotGrant(f"A session of agent {agent} would have no tool of the toolset {name}.")
    return replace(requested, tools=tools)


def root_expiry(agent: Agent, hours: float | None, now: datetime) -> datetime:
    if hours and hours > agent.max_session_hours:
        raise CannotGrant(
            f"hours: sessions of agent {agent.name} last {agent.max_session_hours:g} hours at most."
        )
    return now + timedelta(hours=hours or min(DEFAULT_HOURS, agent.max_session_hours))


def check_live(chain: Chain, now: datetime) -> None:
    if not chain or not all(hop.live(now) for hop in chain):
        raise CannotGrant("The parent delegation has been revoked or has expired.")


def child_grant(
    rulebook: Rulebook, chain: Chain, agent_name: str, requested: GrantRequest, now: datetime
) -> tuple[Grant, datetime]:
    """The grant and expiry of a child of the chain's last hop."""
    check_live(chain, now)
    if len(chain) >= (depth := rulebook.config.settings.max_depth):
        raise CannotGrant(f"depth: a chain has {depth} delegations at most.")
    parent = chain[-1]
    person = _person(rulebook, parent.person)
    for hop in chain:
        usable_agent(rulebook, person, hop.agent)
    agent = usable_agent(rulebook, person, agent_name)
    grant = with_bounds(parent.grant, requested, rulebook)
    _refuse_widening(parent.grant, grant, rulebook, "the parent holds")
    expires_at = now + timedelta(hours=requested.hours) if requested.hours else parent.expires_at
    if expires_at > parent.expires_at:
        raise CannotGrant("This is more than the parent holds. hours: it outlasts the parent.")
    grant = replace(grant, budget=tightest(grant.budget, agent.budget))
    return grant, min(expires_at, now + timedelta(hours=agent.max_session_hours))


def agent_grant(agent: Agent) -> Grant:
    """The most that a root for this agent can hold."""
    return Grant(
        tools=agent.tools or ("*",),
        max_tier=ActionTier.DESTRUCTIVE,
        escalate_at=agent.escalate_at,
        caps={} if agent.caps == "none" else agent.caps,
        budget=overlaid(DEFAULT_BUDGET, agent.budget),
        routine=agent.routine,
    )


def _person(rulebook: Rulebook, person_id: str) -> Person:
    person = rulebook.config.people.get(person_id)
    if not person or not person.enabled:
        raise CannotGrant(f"Person {person_id!r} does not exist or is disabled.")
    if person.id in rulebook.unsponsored:
        raise CannotGrant(f"Service {person.id} has no sponsor who is enabled in Remit.")
    return person


def enabled_agent(config: Config, name: str) -> Agent:
    agent = config.agents.get(name)
    if not agent or not agent.enabled:
        known = ", ".join(a.name for a in config.agents.values() if a.enabled) or "none"
        raise CannotGrant(f"Agent {name!r} does not exist or is switched off. Agents: {known}.")
    return agent


def usable_agent(rulebook: Rulebook, person: Person, name: str) -> Agent:
    agent = enabled_agent(rulebook.config, name)
    if why := why_barred(rulebook.config, person.id, agent, rulebook.installation.networked):
        raise CannotGrant(why)
    return agent


def with_bounds(base: Grant, requested: GrantRequest, rulebook: Rulebook) -> Grant:
    tools = base.tools if requested.tools is None else requested.tools
    inherited = replace(base.constraints, id_prefix=as_typed(base.constraints.id_prefix))
    constraints = requested.constraints or inherited
    asked_caps = (
        base.caps if requested.caps is None else {} if requested.caps == "none" else requested.caps
    )
    try:
        caps = dict(spell_label(rulebook.labels.ranks, *cap) for cap in asked_caps.items())
        prefix = canonical_prefix(constraints.id_prefix, rulebook.installation.home)
        host = constraints.host and host_of(canonical_prefix(f"https://{constraints.host}", None))
    except ValueError as error:
        raise CannotGrant(str(error)) from None
    threshold = requested.escalate_at or base.escalate_at
    routine = base.routine if requested.routine is None else requested.routine
    if asks_sooner(threshold, base.escalate_at):
        routine = ()
    return Grant(
        tools=tools,
        max_tier=requested.max_tier or base.max_tier,
        escalate_at=threshold,
        caps=caps,
        constraints=replace(constraints, id_prefix=prefix, host=host or ""),
        budget=overlaid(base.budget, requested.budget),
        withheld=base.withheld - set(tools),
        routine=tuple(kind for kind in ROUTINE if kind in routine),
        hold_seconds=base.hold_seconds
        if requested.hold_seconds is None
        else requested.hold_seconds,
    )


def _refuse_widening(parent: Grant, child: Grant, rulebook: Rulebook, limit: str) -> None:
    if found := list(widenings(parent, child, rulebook.labels.ranks)):
        details = " ".join(f"{dimension}: it {how}." for dimension, how in found)
        raise CannotGrant(f"This is more than {limit}. {details}")


def permitted_tiers(rulebook: Rulebook, person: Person) -> list[ActionTier]:
    # The empty name stands for a server that is registered later.
    upstreams = (*rulebook.config.upstreams, "")
    return sorted({tier for name in upstreams for tier in rulebook.permitted_tiers(person, name)})


def _clamped(grant: Grant, person: Person, rulebook: Rulebook) -> Grant:
    withheld = frozenset(
        action
        for upstream, action, row in rulebook.tools()
        if matches(grant.tools, action) and not rulebook.could_permit(person, upstream, action, row)
    )
    permitted = [tier for tier in permitted_tiers(rulebook, person) if tier <= grant.max_tier]
    return replace(
        grant,
        tools=tuple(tool for tool in grant.tools if tool not in withheld) if permitted else (),
        max_tier=max(permitted, default=ActionTier.REASONING),
        withheld=withheld,
    )
