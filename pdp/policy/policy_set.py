"""All of a tenant's policies, compiled, answering as one."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple, get_args

from remit.catalog.analysis import Access, Effect
from remit.catalog.pacing import pace
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.cedar.reading import NO, Known, outcomes
from remit.pdp.policy.cedar.slices import CedarRules, Prepared
from remit.pdp.policy.cedar.tree import (
    CedarRule,
    Node,
    Path,
    entities_in,
    is_under,
    polarity_within,
    restricting,
)
from remit.pdp.policy.cedar.values import ContextView
from remit.pdp.policy.document import Document, document
from remit.pdp.policy.engine import CompiledPolicy
from remit.pdp.policy.languages import compile_policy, known_homes
from remit.pdp.policy.outline import RuleOutline, outline_of, overlapping
from remit.pdp.policy.request import Answer, PolicyError, Request, Rule, Target
from remit.pdp.policy.witnesses import Restriction, Witnesses

_ACCESSES = frozenset(get_args(Access))
# A call of a clean session, with each set of effects that it could have.
_CLEAN_CALLS = [
    Known({("context", "provenance", "state"): "clean", ("context", "effects"): frozenset(effects)})
    for count in range(len(get_args(Effect)) + 1)
    for effects in combinations(get_args(Effect), count)
]
_RELATIONS: Path = ("resource", "relations")
_ENGINE_FAILED = "The policy engine failed on this call."
_HISTORY: frozenset[Path] = frozenset([("context", "session"), ("context", "provenance")])


class Doubt(NamedTuple):
    """A rule, and the unknown parts of a request that it reads."""

    policy: str
    name: str
    effect: str
    reads: frozenset[Path]


class _Member:
    """One policy: as Cedar rules, as a policy that answers alone, or as a fault."""

    def __init__(self, policy: Policy, homes: tuple[str, ...]) -> None:
        self.name = policy.name
        self.expires = policy.expires.timestamp() if policy.expires else None
        self.rules: list[Prepared] = []
        self.alone: CompiledPolicy | None = None
        self.fault: Rule | None = None
        self.restrictions: list[Restriction] = []
        self.reads_session = self.reads_clean_session = False
        self.has_exceptions = False
        self.source = policy.source
        # The second is false if holding one more can only ever allow more.
        self.reads_relations = self.restricts_by_relation = False
        try:
            self._adopt(compile_policy(policy, homes))
        except Exception as error:
            cause = error if isinstance(error, PolicyError) else type(error).__name__
            self.fault = Rule(policy.name, "", f"It cannot be compiled: {cause}")

    def _adopt(self, compiled: tuple[CedarRule, ...] | CompiledPolicy) -> None:
        if isinstance(compiled, tuple):
            self.rules = [Prepared(rule, self.expires) for rule in compiled]
            self.restrictions = list(map(_restriction, compiled))
            self.has_exceptions = any(
                rule.effect == "permit" and (each.identities or each.patterns)
                for rule, each in zip(compiled, self.restrictions, strict=True)
            )
            self.reads_relations = any(overlapping(rule.paths, [_RELATIONS]) for rule in self.rules)
            self.restricts_by_relation = self.reads_relations and any(
                _restricts_by_relation(rule.condition, rule.effect != "permit") for rule in compiled
            )
            readers = [r for r in compiled if "session" in ContextView([r.condition]).keys]
            self.reads_session = bool(readers)
            self.reads_clean_session = any(
                outcomes(r.condition, known) != NO for r in readers for known in _CLEAN_CALLS
            )
        else:
            self.alone = compiled
            self.restrictions = [Restriction(compiled.identities, compiled.patterns, _ACCESSES)]
            self.reads_session = self.reads_clean_session = compiled.reads_session
            self.has_exceptions = bool(compiled.identities or compiled.patterns)
            self.reads_relations = bool(overlapping(compiled.reads(None), [_RELATIONS]))
            self.restricts_by_relation = self.reads_relations

    def answers(self, request: Request, targets: Sequence[Target]) -> list[Answer]:
        if self.alone is None:
            return [Answer(errors=(self.fault,) if self.fault else ())] * len(targets)
        try:
            return self.alone.answers(_documents(request, targets))
        except Exception:
            return [Answer(errors=(Rule(self.name, "", _ENGINE_FAILED),))] * len(targets)

    def outline(self) -> list[RuleOutline]:
        if self.alone is None:
            return [outline_of(rule.source) for rule in self.rules]
        return [RuleOutline(self.name, name, *about) for name, about in self.alone.rules.items()]


def _documents(request: Request, targets: Sequence[Target]) -> Iterator[Document]:
    for target in targets:
        pace()
        yield document(request, target)


def _applies_unnamed(rule: CedarRule, access: str) -> bool:
    known = Known({("resource", "named"): False, ("resource", "access"): access})
    return outcomes(rule.condition, known) != NO


def _restricts_by_relation(node: Node, refuses: bool | None) -> bool:
    operands = node.args
    is_test = node.op in ("contains", "containsAny", "containsAll")
    if is_test and refuses is False and is_under(operands[0], _RELATIONS):
        operands = operands[1:]
    inner = polarity_within(node, refuses)
    is_read = node.op == "path" and bool(overlapping([node.value], [_RELATIONS]))
    return is_read or any(_restricts_by_relation(each, inner) for each in operands)


def _restriction(rule: CedarRule) -> Restriction:
    leaves = list(restricting(rule.condition, rule.effect != "permit"))
    entities = (entity for leaf in leaves for entity in entities_in(leaf))
    patterns = frozenset(leaf.value for leaf in leaves if leaf.op == "matches")
    reached_by = (a for a in _ACCESSES if patterns and _applies_unnamed(rule, a))
    identities = frozenset(name for kind, name in entities if kind == "Resource")
    return Restriction(identities, patterns, frozenset(reached_by))


class PolicySet:
    """Building one never raises: a policy that cannot be used is an error in every answer.

    In Cedar and JSON, `~` stands for `home` and for each of `other_homes`.
    """

    def __init__(
        self,
        policies: Iterable[Policy],
        home: str | None,
        previous: "PolicySet | None" = None,
        *,
        other_homes: Iterable[str] = (),
    ) -> None:
        self._homes: tuple[str, ...] = known_homes(home, *other_homes)
        reusable = previous._members if previous and previous._homes == self._homes else {}
        self._members: dict[Policy, _Member] = {
            policy: reusable.get(policy) or _Member(policy, self._homes)
            for policy in policies
            if policy.enabled
        }
        members = self._members.values()
        restrictions = [restriction for member in members for restriction in member.restrictions]
        # Identities that only ever widen what is allowed need no judging of their own.
        self.prefixes = frozenset(name for each in restrictions for name in each.identities)
        self.reads_session = any(member.reads_session for member in members)
        # The default guards look at a session only once it is tainted.
        self.reads_clean_session = any(member.reads_clean_session for member in members)
        # The policies whose permits may leave out some identities: `permit ... unless`.
        self.with_exceptions = frozenset(
            m.name for m in members if m.has_exceptions or m.restricts_by_relation
        )
        self.reads_relations = any(member.reads_relations for member in members)
        sources = "\n".join(m.source for m in members if m.reads_relations)
        restricts = any(member.restricts_by_relation for member in members)
        # Says whether a policy may name a relation. None if no relation can restrict.
        self.names_relation = lru_cache(256)(sources.__contains__) if restricts else None
        # Further identities to judge because of the text patterns in policies.
        self.witnesses = Witnesses(restrictions).of
        self._expiries = sorted({m.expires for m in members if m.expires is not None})
        self._in_force = lru_cache(4)(self._find_in_force)
        self.could_permit = lru_cache(16_384)(self._find_could_permit)
        self._all = self._in_force(0)

    def __reduce__(self) -> tuple[object, ...]:
        return _compiled_again, (tuple(self._members), self._homes)

    def evaluate(self, request: Request, targets: Sequence[Target]) -> list[Answer]:
        cedar, others = self._in_force(bisect_right(self._expiries, request.now))
        try:
            answers = cedar.evaluate(request, targets)
        except Exception:
            answers = [Answer(errors=(Rule("", "", _ENGINE_FAILED),))] * len(targets)
        for member in others:
            answers = list(map(_merged, answers, member.answers(request, targets)))
        return answers

    def doubts(self, request: Request, target: Target, unknown: frozenset[Path]) -> list[Doubt]:
        """The rules whose answer may hang on parts of the request that are not known."""
        cedar, others = self._in_force(bisect_right(self._expiries, request.now))
        found = [
            Doubt(rule.rule.policy, rule.rule.name, rule.effect, parts)
            for rule, parts in cedar.reading(request, target, unknown)
        ]
        for member in others:
            seen = None if ("resource",) in unknown else document(request, target)
            if member.alone and (parts := overlapping(member.alone.reads(seen), unknown)):
                rules = member.alone.rules.items()
                found += (Doubt(member.name, name, effect, parts) for name, (effect, _) in rules)
        return found

    def may_read(self, parts: Iterable[Path]) -> bool:
        """False only if no rule reads any of these parts of any request."""
        return bool(overlapping(self._paths, parts))

    @cached_property
    def _paths(self) -> frozenset[Path]:
        members = self._members.values()
        return frozenset().union(
            *(rule.paths for member in members for rule in member.rules),
            *(member.alone.reads(None) for member in members if member.alone),
        )

    def may_read_history(
        self,
        person: str,
        groups: Iterable[str],
        upstream: str,
        action: str,
        tier: ActionTier,
        effects: frozenset[Effect],
        reversible: bool,
    ) -> bool:
        """False only if the session's past cannot matter to such a call, whatever it touches."""
        call = (person, tuple(groups), upstream, action, tier, effects, reversible)
        request = Request(*call, arguments={}, agent="", trust=0, depth=1, now=0)
        unknown = _HISTORY | {("resource",), ("context", "carries_data")}
        unknown |= {("context", "has_credential")}
        doubts = self.doubts(request, Target("", "", "use", named=True), unknown)
        return any(doubt.reads & _HISTORY for doubt in doubts)

    def outline(self) -> list[RuleOutline]:
        return [rule for member in self._members.values() for rule in member.outline()]

    def _find_in_force(self, expired: int) -> tuple[CedarRules, list[_Member]]:
        gone = set(self._expiries[:expired])
        members = [member for member in self._members.values() if member.expires not in gone]
        return (
            CedarRules([rule for member in members for rule in member.rules]),
            [member for member in members if member.alone or member.fault],
        )

    def _find_could_permit(
        self,
        person: str,
        groups: tuple[str, ...],
        upstream: str,
        action: str | None,
        tier: ActionTier,
    ) -> bool:
        """False only if no such call can be allowed. An action of None is any of its tools."""
        cedar, others = self._all
        permits, refuses = cedar.possibilities(person, groups, upstream, action, tier.rank)
        # A broken policy denies every call, but should not shrink grants that will outlive it.
        return (permits or bool(others)) and not refuses


def _merged(first: Answer, second: Answer) -> Answer:
    return Answer(
        first.permits + second.permits,
        first.forbids + second.forbids,
        first.escalates + second.escalates,
        first.errors + second.errors,
    )


@lru_cache(1)
def _compiled_again(policies: tuple[Policy, ...], homes: tuple[str, ...]) -> PolicySet:
    return PolicySet(policies, None, other_homes=homes)
