"""Does a candidate allow anything that its baseline does not? For grants and for agents."""

import math

from msgspec.structs import replace

from catalog.tiers import ActionTier, TrustTier
from pdp.budgets import tightest
from pdp.config import Agent, Budget
from pdp.grant_containment import excesses
from pdp.grants import Grant
from pdp.minting import CannotGrant, Wish, agent_grant, wished
from pdp.policy.containment import Containment
from pdp.rulebook import Rulebook
from store.errors import Refused

_UNBOUNDED = Grant(tools=("*",), max_tier=ActionTier.DESTRUCTIVE, escalate_at="never")


def grant_containment(
    candidate: Wish | Agent,
    baseline: Wish | Agent,
    rulebook: Rulebook,
    earlier: Rulebook | None = None,
) -> Containment:
    """A bound that a wish leaves out is absent. `earlier` is the baseline's, if it has its own."""
    try:
        ours, hours = _bounds(candidate, rulebook)
        theirs, limit = _bounds(baseline, earlier or rulebook)
    except CannotGrant as error:
        raise Refused(str(error)) from None
    ranks = rulebook.labels.ranks
    found = excesses(ours, theirs, ranks)
    if hours > limit and excesses(ours, replace(_UNBOUNDED, tools=()), ranks):
        found.append(f"a call after {limit:g} hours")
    if not found:
        return Containment("contained", "The candidate allows nothing that the baseline does not.")
    return Containment("not_contained", f"Only the candidate allows {'; '.join(found)}.")


def _bounds(given: Wish | Agent, rulebook: Rulebook) -> tuple[Grant, float]:
    if isinstance(given, Wish):
        return wished(_UNBOUNDED, given, rulebook), given.hours or math.inf
    grant = wished(agent_grant(given), Wish(), rulebook)
    table = rulebook.config.settings.trust_table
    barred = {
        tier: 0
        for tier in ActionTier
        if not given.enabled or given.trust < table.get(tier, TrustTier.PLATFORM_TRUSTED)
    }
    budget = tightest(grant.budget, Budget(calls_per_tier=barred))
    return replace(grant, budget=budget), given.max_session_hours
