"""What deserves a second look in the configuration and in recent traffic."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec import Struct, field

from remit.admin.actions.policies import unmatched
from remit.admin.site import Visit
from remit.pdp.config.model import Config
from remit.pdp.config.problems import Problem
from remit.pdp.delegation.grants import Delegation
from remit.pdp.policy.outline import RuleOutline
from remit.store.delegations import ending_sessions
from remit.store.traffic import recent_decisions

SOON = timedelta(days=7)
MAX_SESSIONS = 1000
ENOUGH_CALLS = 100
BURST_SPAN = timedelta(minutes=5)
BURST_SIZE = 10
MAX_BURSTS = 50


class Wildcard(Struct):
    # A kind of configuration item and its key.
    kind: str
    key: str
    what: str


class Expiring(Struct):
    # "policies" or "sessions"
    kind: str
    key: str
    name: str
    expires: datetime


class RuleUse(Struct):
    policy: str
    rule: str
    effect: str
    line: int
    allowed: int


class Burst(Struct):
    agent: str
    reason: str
    start: datetime
    denials: int
    record: int


class Review(Struct):
    # The stretch of the audit log that was read.
    since: datetime | None
    decisions: int
    allowed: int
    wildcards: list[Wildcard]
    expiring: list[Expiring]
    unused: list[RuleUse]
    heavy: list[RuleUse]
    bursts: list[Burst]
    # Names in rules, allowlists and budgets that match nothing.
    unmatched: list[Problem]


class Traffic(Struct):
    since: datetime | None = None
    decisions: int = 0
    allowed: int = 0
    # By "<policy>/<rule>": every rule that applied, and how many allowed calls each permitted.
    applied: set[str] = set()
    permitted: Counter[str] = field(default_factory=Counter)
    # By agent and first reason, then by minute: how many, and the latest record.
    denials: dict[tuple[str, str], dict[datetime, tuple[int, int]]] = {}


async def review(visit: Visit) -> Review:
    traffic, rulebook = await _recent_traffic(visit), await visit.rulebook()
    sessions = await ending_sessions(visit.db, SOON, MAX_SESSIONS)
    dead = await unmatched(visit)
    config, now = visit.config, datetime.now(UTC)

    def assemble() -> Review:
        ended = {p.name for p in config.policies.values() if p.expires and p.expires <= now}
        rules = [rule for rule in rulebook.policies.outline() if rule.policy not in ended]
        uses = {
            (name := f"{r.policy}/{r.name}"): RuleUse(
                r.policy, r.name, r.effect, r.line, traffic.permitted[name]
            )
            for r in rules
        }
        unused = [use for name, use in uses.items() if name not in traffic.applied]
        return Review(
            traffic.since,
            traffic.decisions,
            traffic.allowed,
            list(_wildcards(config, rules)),
            sorted(_expiring(config, sessions, now), key=lambda each: each.expires),
            sorted(unused, key=lambda use: use.effect != "permit") if traffic.decisions else [],
            _heavy([use for use in uses.values() if use.effect == "permit"], traffic.allowed),
            sorted(_bursts(traffic), key=lambda burst: -burst.denials)[:MAX_BURSTS],
            dead,
        )

    return await visit.compute(assemble)


async def _recent_traffic(visit: Visit) -> Traffic:
    rows = await recent_decisions(visit.db)
    traffic = Traffic(min((row["min"] for row, _ in rows), default=None))
    for (outcome, agent, _, minute, code, count, _, latest), rules in rows:
        traffic.decisions += count
        traffic.applied.update(rules)
        if outcome == "allow":
            traffic.allowed += count
            traffic.permitted.update({name: count for name in rules if rules[name] == "permit"})
        elif outcome == "deny":
            minutes = traffic.denials.setdefault((agent, code), {})
            earlier, record = minutes.get(minute, (0, 0))
            minutes[minute] = (earlier + count, max(record, latest))
    return traffic


def _wildcards(config: Config, rules: list[RuleOutline]) -> Iterator[Wildcard]:
    for rule in rules:
        if rule.effect == "permit" and ("action" in rule.ignores or "principal" in rule.ignores):
            who = "everyone" if "principal" in rule.ignores else "its people"
            what = "every tool" if "action" in rule.ignores else "its tools"
            where = " on every resource" * ("resource" in rule.ignores)
            yield Wildcard(
                "policies", rule.policy, f"Rule {rule.name} covers {what} for {who}{where}"
            )
    for agent in config.agents.values():
        patterns = [pattern for pattern in agent.tools if pattern.endswith("*")]
        if agent.enabled and (not agent.tools or "*" in patterns):
            yield Wildcard("agents", agent.name, "It may use every tool, present and future")
        elif agent.enabled and patterns:
            yield Wildcard("agents", agent.name, f"It may use {', '.join(patterns)}")
    for upstream in config.upstreams.values():
        if row := upstream.tools.get("*"):
            what = f"Its other tools, present and future, are accepted as {row.tier}"
            yield Wildcard("upstreams", upstream.name, what)


def _expiring(config: Config, sessions: list[Delegation], now: datetime) -> Iterator[Expiring]:
    for policy in config.policies.values():
        if policy.enabled and policy.expires and policy.expires < now + SOON:
            yield Expiring("policies", policy.name, f"Policy {policy.name}", policy.expires)
    for root in sessions:
        name = f"Session of {root.agent} for {root.person}"
        yield Expiring("sessions", root.id, name, root.expires_at)


def _heavy(permits: list[RuleUse], allowed: int) -> list[RuleUse]:
    """Over five times an even share, though never under a tenth and always from a half."""
    if allowed < ENOUGH_CALLS or not permits:
        return []
    share = min(0.5, max(0.1, 5 / len(permits)))
    heavy = (use for use in permits if use.allowed >= share * allowed)
    return sorted(heavy, key=lambda use: -use.allowed)


def _bursts(traffic: Traffic) -> Iterator[Burst]:
    """The worst span of each agent and reason."""
    steps = [timedelta(minutes=n) for n in range(BURST_SPAN // timedelta(minutes=1))]
    for (agent, reason), minutes in traffic.denials.items():
        spans = []
        for start in minutes:
            inside = [minutes[start + step] for step in steps if start + step in minutes]
            spans.append((sum(count for count, _ in inside), start, inside[-1][1]))
        denials, start, record = max(spans)
        if denials >= BURST_SIZE:
            yield Burst(agent, reason, start, denials, record)
