"""The budgets that one call counts against: every ancestor's, and the daily ceilings."""

import math
from collections.abc import Iterable

from msgspec import Struct

from remit.catalog.rows import Row
from remit.pdp.config.model import Budget, Config
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.authority import authority_of
from remit.pdp.delegation.grants import Chain
from remit.pdp.facts import Call, Facts
from remit.pdp.session.budgets import Charge, Usage, exhausted, limits, spend, used
from remit.pdp.session.state import SessionState
from remit.pdp.verdict import Reason

NOTHING: frozenset[int] = frozenset()


class Meter(Struct, frozen=True):
    budget: Budget
    state: SessionState
    account: str
    # The setting that states the budget, as "agents/coder".
    setting: str
    daily: bool = False

    @property
    def usage(self) -> Usage:
        accounts = self.state.counts.usage
        if self.account not in accounts:
            # The last day stays, for a replica whose clock has not reached midnight.
            for day in sorted(accounts)[:-1] if self.daily else ():
                del accounts[day]
                self.state.resources.touched.pop(day, None)
                self.state.resources_changed = True
            accounts[self.account] = Usage()
        return accounts[self.account]

    @property
    def touched(self) -> set[int]:
        return self.state.resources.touched.get(self.account) or set()

    def reading(self, second: int) -> dict[str, tuple[float, float]]:
        """For each limit, how much is used and how much there is."""
        gone = used(self.budget, self.usage, self.touched, second)
        return {name: (gone[name], limit) for name, limit in limits(self.budget).items()}

    def refusal(self, limit: str, reset: str) -> Reason:
        whose = f"The daily ceiling of {self.setting}" if self.daily else "The session's budget"
        otherwise = "It resets at 00:00 UTC." if self.daily else "It resets with a new session."
        message = f"{whose} on {limit} ({limits(self.budget)[limit]:,}) does not cover this call."
        return Reason("delegation", "budget", f"{message} {reset or otherwise}", self.setting)

    def spend(self, charge: Charge) -> None:
        spend(self.budget, self.usage, charge)
        if self.budget.resources is not None and not charge.resources <= self.touched:
            self.state.resources.touched.setdefault(self.account, set()).update(charge.resources)
            self.state.resources_changed = True


def daily_ceilings(config: Config, person: str, agents: Iterable[str]) -> dict[str, Budget]:
    """The daily ceilings above a chain, by the name of the state that counts toward each."""
    ceilings = {}
    if (owner := config.people.get(person)) and owner.daily:
        ceilings[f"people/{person}"] = owner.daily
    for name in agents:
        if (agent := config.agents.get(name)) and agent.daily:
            ceilings[f"agents/{name}"] = agent.daily
    return ceilings


def chain_meters(rulebook: Rulebook, chain: Chain, session: SessionState) -> list[Meter]:
    meters = []
    for budget, account, setting in authority_of(chain, rulebook).budgets:
        meters.append(Meter(budget, session, account, setting))
    return meters


def meters_of(facts: Facts) -> list[Meter]:
    meters = chain_meters(facts.rulebook, facts.chain, facts.session)
    if facts.daily and facts.chain:
        agents = (hop.agent for hop in facts.chain)
        ceilings = daily_ceilings(facts.rulebook.config, facts.chain[0].person, agents)
        today = facts.now.date().isoformat()
        meters += (
            Meter(ceilings[name], state, today, name, daily=True)
            for name, state in facts.daily.items()
            if name in ceilings
        )
    return meters


class Bill(Struct, frozen=True):
    """What a call would take, and from which meters."""

    charge: Charge
    meters: list[Meter]
    # A further round of a call that was already paid for.
    paid: bool = False

    def refusals(self) -> list[Reason]:
        reasons: list[Reason] = []
        for meter in () if self.paid else self.meters:
            for name, reset in exhausted(meter.budget, meter.usage, meter.touched, self.charge):
                reasons.append(meter.refusal(name, reset))
        return reasons

    def pay(self) -> None:
        for meter in self.meters:
            meter.spend(self.charge)


def bill_for(call: Call, facts: Facts, *, paid: bool = False) -> Bill:
    meters, resources = meters_of(facts), NOTHING
    for meter in meters:
        if meter.budget.resources is not None and not resources:
            identities = (r.id for r in call.analysis.resources if not r.id.startswith("tool:"))
            resources = frozenset(map(facts.mark, identities))
    cost = _cost(call.row, call.arguments)
    second = int(facts.now.timestamp())
    charge = Charge(call.action, call.analysis.tier, call.digest, cost, resources, second)
    return Bill(charge, meters, paid)


def _cost(row: Row, arguments: object) -> float | None:
    if not row.cost_argument:
        return row.cost
    amount = arguments
    for name in row.cost_argument.split("."):
        amount = amount.get(name) if isinstance(amount, dict) else None
    if isinstance(amount, bool) or not isinstance(amount, int | float | str):
        return None
    try:
        value = float(amount)
    except (ValueError, OverflowError):
        return None
    return row.cost + value if math.isfinite(value) and value >= 0 else None
