"""What a chain holds under one rulebook. No call can change it, so it is worked out once."""

from collections.abc import Sequence
from datetime import UTC, datetime

from remit.catalog.tiers import ActionTier
from remit.pdp.checks.legs import chain_refusals, tool_refusals
from remit.pdp.config.model import Budget
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Chain, Delegation, first_asking_rank
from remit.pdp.session.budgets import tightest
from remit.pdp.verdict import Reason

MAX_CHAINS = 16_384
MAX_TOOLS = 64
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Authority:
    def __init__(self, chain: Chain, rulebook: Rulebook) -> None:
        self.chain, self._rulebook = chain, rulebook
        config = rulebook.config
        is_refused = any(chain_refusals(chain, rulebook, _LONG_AGO))
        self._live_until = _LONG_AGO if is_refused else min(hop.expires_at for hop in chain)
        self._tool_refusals: dict[tuple[str, ActionTier], tuple[Reason, ...]] = {}
        self.budgets = _budgets(chain, rulebook)

        agents = [config.agents.get(hop.agent) for hop in chain]
        thresholds = [hop.grant.escalate_at for hop in chain]
        thresholds += (agent.escalate_at for agent in agents if agent)
        # The rank of the lowest tier at which any grant or agent asks.
        self.asks_from = min(map(first_asking_rank, thresholds), default=0)
        self.asked_tiers = [tier for tier in ActionTier if tier.rank >= self.asks_from]
        self.trust = agents[-1].trust.rank if agents and agents[-1] else 0
        person = config.people.get(chain[0].person) if chain else None
        self.groups = config.groups_of(person.id) if person else ()
        self.attributes = person.attributes if person else {}

    def refusals(self, now: datetime) -> Sequence[Reason]:
        """Why the chain can do nothing at all."""
        if now < self._live_until:
            return ()
        return tuple(chain_refusals(self.chain, self._rulebook, now))

    def tool_refusals(self, action: str, tier: ActionTier) -> Sequence[Reason]:
        known, config = self._tool_refusals, self._rulebook.config
        if (found := known.get((action, tier))) is None:
            if len(known) >= MAX_TOOLS:
                known.clear()
            found = tuple(r for hop in self.chain for r in tool_refusals(hop, config, action, tier))
            known[action, tier] = found
        return found


def authority_of(chain: Chain, rulebook: Rulebook) -> Authority:
    """It is reused only for the very same chain. One that is read again is another object."""
    leaf = chain[-1].id if chain else ""
    found: Authority | None = rulebook.authorities.get(leaf)
    if found and found.chain is chain:
        return found
    if len(rulebook.authorities) >= MAX_CHAINS:
        rulebook.authorities.clear()
    found = rulebook.authorities[leaf] = Authority(chain, rulebook)
    return found


def _budgets(chain: Chain, rulebook: Rulebook) -> list[tuple[Budget, str, str]]:
    """Each with its account and the setting that states it.

    A hop with its parent's budget is left out: the parent's always runs out first.
    """
    budgets = []
    above = None
    for hop in chain:
        budget = _budget_now(rulebook, hop)
        if (hop.grant.budget, budget) != above:
            budgets.append((budget, hop.id, f"agents/{hop.agent}"))
        above = (hop.grant.budget, budget)
    return budgets


def _budget_now(rulebook: Rulebook, hop: Delegation) -> Budget:
    """What was granted, within what its agent has today. The defaults are for roots alone."""
    granted, offered = hop.grant.budget, rulebook.root_budgets.get(hop.agent)
    if offered is None or offered == granted:
        return granted
    return tightest(granted, rulebook.config.agents[hop.agent].budget if hop.parent else offered)
