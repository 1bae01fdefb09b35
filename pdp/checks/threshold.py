"""When a call's tier makes it wait, and when the agent's routine spares the question."""

from msgspec import Struct

from remit.catalog.identities import ANY_FILE
from remit.catalog.routine import ROUTINE, Routine
from remit.catalog.tiers import ActionTier
from remit.pdp.checks.confinement import changes_outside, what_stops_git
from remit.pdp.config.model import Config
from remit.pdp.delegation.grants import Chain, asks_at
from remit.pdp.facts import Call, Facts
from remit.pdp.session.installs import why_steered
from remit.pdp.session.outgoing import what_leaves
from remit.pdp.verdict import Reason


class Crossing(Struct, frozen=True):
    """What the thresholds make of a call: a hold, or the kinds of routine that excuse it."""

    holds: tuple[Reason, ...] = ()
    routine: tuple[Routine, ...] = ()


BELOW = Crossing()
_CHANGES_OUTSIDE = "It changes files outside the workspace."


def routine_of(chain: Chain, config: Config) -> set[Routine]:
    """The kinds that every hop's grant and agent list."""
    kinds = set(ROUTINE)
    for hop in chain:
        agent = config.agents.get(hop.agent)
        kinds.intersection_update(hop.grant.routine, agent.routine if agent else ())
    return kinds


def crossing(call: Call, facts: Facts) -> Crossing:
    tier, agents = call.analysis.tier, facts.rulebook.config.agents
    needed: frozenset[Routine | None] = frozenset()
    asking = None
    for hop in facts.chain:
        for bounds in (hop.grant, agents.get(hop.agent)):
            if not bounds or not asks_at(threshold := bounds.escalate_at, tier):
                continue
            message = f"The call is {tier}, and {hop.agent} must ask from {threshold} up."
            asking = Reason("delegation", "threshold", message, f"agents/{hop.agent}")
            kinds = {c.kind for c in call.analysis.consequences if asks_at(threshold, c.tier)}
            if not kinds or kinds - {*bounds.routine} or asks_at(threshold, ActionTier.READ_ONLY):
                return Crossing((asking,))
            needed |= kinds
    if asking is None:
        return BELOW
    why = _why_not_routine(needed, call)
    if not why and "dependencies" in needed:
        why = why_steered(call.analysis, facts.session.counts.history)
    if why:
        return Crossing((asking, Reason("delegation", "not_routine", why)))
    if call.analysis.outgoing and (why := what_leaves(call.analysis.outgoing, facts)):
        return Crossing((asking, Reason("delegation", "may_carry_data", why)))
    return Crossing((), tuple(kind for kind in ROUTINE if kind in needed))


def _why_not_routine(kinds: frozenset[Routine | None], call: Call) -> str:
    analysis = call.analysis
    if call.row.sensitive:
        return "The tool concerns personal data, permissions or money."
    if what_stops_git(analysis):
        return "Its code cannot be confined."
    if analysis.needs_host:
        return (
            "It mixes code that must be confined with a command that cannot work confined."
            " As two calls, each may need no approval."
        )
    if analysis.needs_confinement and not call.confined:
        # A change outside can itself be why the call is not confined.
        if any(map(changes_outside, analysis.resources)):
            return _CHANGES_OUTSIDE
        return "It runs code that Remit cannot read, and cannot confine here. See `remit doctor`."
    if kinds & {"workspace", "confined", "dependencies"}:
        for resource in analysis.resources:
            changes = resource.access in ("write", "delete") and resource.id.startswith(ANY_FILE)
            is_fenced = call.confined and resource.reach == "unknown"
            if changes and not (resource.in_workspace or is_fenced):
                return _CHANGES_OUTSIDE
        if not call.undoable:
            return f"Remit cannot keep its files, because {call.unkept or 'they are out of reach'}."
    return ""
