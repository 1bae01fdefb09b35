"""Does a candidate allow anything that its baseline does not? For grants and for agents."""

import math

from msgspec.structs import replace

from remit.catalog.tiers import ActionTier, TrustTier
from remit.pdp.config.model import Agent, Budget
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.containment import excesses
from remit.pdp.delegation.grants import Grant
from remit.pdp.delegation.minting import GrantRequest, agent_grant, with_bounds
from remit.pdp.delegation.narrowing import agent_widenings
from remit.pdp.policy.containment import Containment
from remit.pdp.session.budgets import tightest

_UNBOUNDED = Grant(tools=("*",), max_tier=ActionTier.DESTRUCTIVE, escalate_at="never")


def grant_containment(
    candidate: GrantRequest | Agent,
    baseline: GrantRequest | Agent,
    rulebook: Rulebook,
    earlier: Rulebook | None = None,
) -> Containment:
    """A bound that is left out is absent. `earlier` is the baseline's, if it has its own."""
    ours, hours = _bounds(candidate, rulebook)
    theirs, limit = _bounds(baseline, earlier or rulebook)
    ranks = rulebook.labels.ranks
    found = excesses(ours, theirs, ranks)
    if excesses(ours, replace(_UNBOUNDED, tools=()), ranks):
        if hours > limit:
            found.append(f"a call after {limit:g} hours")
        if isinstance(baseline, Agent) and isinstance(candidate, Agent):
            beside = agent_widenings(replace(baseline, max_session_hours=hours), candidate)
            found += (f"more, as it {how}" for how in beside)
    if not found:
        return Containment("contained", "The candidate allows nothing that the baseline does not.")
    return Containment("not_contained", f"Only the candidate allows {'; '.join(found)}.")


def _bounds(given: GrantRequest | Agent, rulebook: Rulebook) -> tuple[Grant, float]:
    if isinstance(given, GrantRequest):
        bounds = replace(with_bounds(_UNBOUNDED, given, rulebook), routine=given.routine or ())
        return bounds, given.hours or math.inf
    grant = with_bounds(agent_grant(given), GrantRequest(), rulebook)
    table = rulebook.config.settings.trust_table
    barred = {
        tier: 0
        for tier in ActionTier
        if not given.enabled or given.trust < table.get(tier, TrustTier.PLATFORM_TRUSTED)
    }
    budget = tightest(grant.budget, Budget(calls_per_tier=barred))
    return replace(grant, budget=budget), given.max_session_hours
