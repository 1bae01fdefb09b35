"""Hand Cedar only the rules that could apply, and only the facts that they read.

Slices are remembered, for as long as these rules are in force. Cedar evaluates a slice for every
call, unless its rules read nothing but what picked the slice: then it does so once.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cedarpy
import msgspec
from msgspec import Struct

from remit.catalog.analysis import Effect
from remit.catalog.identities import Ancestors
from remit.catalog.pacing import pace
from remit.catalog.tiers import ActionTier
from remit.pdp.policy.cedar.json_form import as_permit, uid
from remit.pdp.policy.cedar.reading import (
    ERROR,
    NO,
    YES,
    Known,
    action_line,
    outcomes,
    person_line,
    scope_of,
)
from remit.pdp.policy.cedar.tree import (
    RESOURCE_ID,
    CedarRule,
    Entity,
    Node,
    Path,
    entities_in,
    is_under,
    walk,
)
from remit.pdp.policy.cedar.values import ContextView, held
from remit.pdp.policy.document import action_attributes, resource_attributes
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.outline import overlapping, paths_in
from remit.pdp.policy.patterns import PatternIndex
from remit.pdp.policy.request import Answer, Request, Rule, Target

# Stands for any identity that no rule names: those differ only in what they are in and match.
_UNNAMED = "\0"
# The keys of the context whose whole value is among the circumstances.
_PICKING_KEYS = frozenset({"tier", "effects", "reversible", "carries_data", "has_credential"})
_FAILED_RULE = re.compile(r"error while evaluating policy `(\d+)`")
_FAILURE = "It reads something that this call lacks, or that has another type."
_encode = msgspec.json.Encoder().encode

_SECONDS_PER_VALUE, _SECONDS_PER_BYTE = 2.5e-6, 1e-8
_SHORT_IDENTITY = 256


class Prepared:
    """A rule, and what slicing needs to know of it. Sets that hold the same rule share this."""

    def __init__(self, source: CedarRule, expires: float | None = None) -> None:
        self.source = source
        self.scope = scope_of(source.condition)
        lasting = source.effect == "forbid" and expires is None
        self.may_refuse_all = lasting and "resource" not in self.scope
        self.json = msgspec.Raw(_encode(as_permit(source.condition)))
        nodes = list(walk(source.condition))
        self.patterns = {node.value for node in nodes if node.op == "matches"}
        self.identities = {n for kind, n in entities_in(source.condition) if kind == "Resource"}
        self.inspects_id = any(map(_may_read_id, nodes))
        self.paths = paths_in(source.condition)

    def admits(self, variable: str, line: Iterable[Entity | Pattern]) -> bool:
        return variable not in self.scope or not self.scope[variable].isdisjoint(line)


def _may_read_id(node: Node) -> bool:
    """Other than through a pattern, whose result is part of what picks a slice."""
    if node.op in ("get", "has"):
        return not (is_under(node.args[0], ("context",)) or is_under(node.args[0], ("principal",)))
    return is_under(node, RESOURCE_ID)


class Circumstances(NamedTuple):
    """The parts of a request that many calls share."""

    person: str
    groups: tuple[str, ...]
    upstream: str
    action: str
    tier: ActionTier
    effects: frozenset[Effect]
    reversible: bool
    carries_data: bool
    has_credential: bool
    provenance: str
    attributes: tuple[tuple[str, str], ...]


def _circumstances(request: Request) -> tuple[Any, ...]:
    return (
        request.person,
        request.groups,
        request.upstream,
        request.action,
        request.tier,
        request.effects,
        request.reversible,
        request.carries_data,
        request.has_credential,
        request.provenance.state,
        tuple(request.attributes.items()),
    )


class Engine:
    """Some rules, parsed by Cedar."""

    def __init__(self, rules: tuple[Prepared, ...]) -> None:
        self.rules = [rule.source for rule in rules]
        self.inspects_id = any(rule.inspects_id for rule in rules)
        self.reads_id = self.inspects_id or any(rule.patterns for rule in rules)
        self.view = ContextView(rule.condition for rule in self.rules)
        # Every call that picks a slice of these rules would hand Cedar the very same input.
        self.is_constant = not self.reads_id and self.view.keys <= _PICKING_KEYS
        policies = {str(number): rule.json for number, rule in enumerate(rules)}
        document = {"staticPolicies": policies, "templates": {}, "templateLinks": []}
        self.handle = cedarpy.PolicySet.from_json_str(_encode(document).decode())

    def answer(self, query: dict[str, Any], entities: cedarpy.Entities) -> Answer:
        diagnostics = cedarpy.is_authorized_batch([query], self.handle, entities)[0].diagnostics
        found: dict[str, tuple[Rule, ...]] = {"permit": (), "forbid": (), "escalate": ()}
        for number in sorted(map(int, diagnostics.reasons)):
            found[self.rules[number].effect] += (self.rules[number].rule,)
        errors = self._failed(diagnostics.errors) if diagnostics.errors else ()
        return Answer(found["permit"], found["forbid"], found["escalate"], errors)

    def _failed(self, errors: list[str]) -> tuple[Rule, ...]:
        """Cedar's messages may quote arguments, so they go no further than this."""
        found = [_FAILED_RULE.match(error) for error in errors]
        numbers = {int(match[1]) for match in found if match}
        failed = sorted(numbers) if all(found) else range(len(self.rules))
        rules = (self.rules[number].rule for number in failed)
        return tuple(Rule(rule.policy, rule.name, _FAILURE) for rule in rules)


class Slice(Struct, eq=False):
    engine: Engine
    query: dict[str, Any]
    # The person and the action. The resource too, unless the rules read its id.
    entities: cedarpy.Entities
    parents: list[dict[str, str]]
    constant: Answer | None = None

    def answer(self, request: Request, target: Target) -> Answer:
        answer = self.constant or self._evaluate(request, target)
        if self.engine.is_constant:
            self.constant = answer
        return answer

    def _evaluate(self, request: Request, target: Target) -> Answer:
        pace()
        query = dict(self.query)
        if self.engine.view.keys:
            context = _encode(self.engine.view.render(request))
            pace(context.count(b",") * _SECONDS_PER_VALUE + len(context) * _SECONDS_PER_BYTE)
            query["context"] = context.decode()
        if not self.engine.reads_id:
            return self.engine.answer(query, self.entities)
        resource = _resource(target, self.parents)
        query["resource"] = resource["uid"]
        entities = self.entities.with_added_json_str(_encode([resource]).decode())
        return self.engine.answer(query, entities)


class CedarRules:
    """All the Cedar rules in force."""

    def __init__(self, rules: Sequence[Prepared]) -> None:
        self._rules = rules
        self._identities = frozenset(name for rule in rules for name in rule.identities)
        self._ancestors = Ancestors(self._identities)
        self._patterns = PatternIndex(pattern for rule in rules for pattern in rule.patterns)
        self._place = lru_cache(2048)(self._find_place)
        self._slice = lru_cache(8192)(self._make_slice)
        self._engine = lru_cache(1024)(Engine)
        self._reading = lru_cache(1024)(self._find_reading)
        self._of_person = lru_cache(1024)(self._find_of_person)
        self._decisive = lru_cache(1024)(self._find_decisive)

    def evaluate(self, request: Request, targets: Sequence[Target]) -> list[Answer]:
        shared = _circumstances(request)
        answers = []
        alike: dict[Slice, Answer] = {}
        for target in targets:
            name, parents, patterns = self._place(target.id)
            piece = self._slice(shared, msgspec.structs.replace(target, id=name), parents, patterns)
            if piece is None:
                answers.append(Answer())
                continue
            if piece.engine.inspects_id or piece not in alike:
                alike[piece] = piece.answer(request, target)
            answers.append(alike[piece])
        return answers

    def possibilities(
        self, person: str, groups: tuple[str, ...], upstream: str, action: str | None, tier: int
    ) -> tuple[bool, bool]:
        """Whether a rule could permit such a call, and whether one is sure to refuse it."""
        values: dict[Path, Any] = {("context", "tier"): tier, ("principal", "id"): person}
        lines = {"principal": person_line(person, groups)}
        rules = self._decisive(person, groups)
        if action is not None:
            values |= {("action", k): v for k, v in action_attributes(upstream, action).items()}
            lines["action"] = line = action_line(upstream, action)
            rules = [rule for rule in rules if rule.admits("action", line)]
        known = Known(values, lines, any_tool_of=upstream)
        permits = (rule for rule in rules if rule.source.effect == "permit")
        forbids = (rule for rule in rules if rule.may_refuse_all)
        return (
            any(outcomes(rule.source.condition, known) & YES for rule in permits),
            any(outcomes(rule.source.condition, known) | ERROR == YES | ERROR for rule in forbids),
        )

    def reading(
        self, request: Request, target: Target, unknown: frozenset[Path]
    ) -> Iterator[tuple[CedarRule, frozenset[Path]]]:
        """The rules that might apply or fail depending on the unknown parts, with those parts."""
        call = Circumstances(*_circumstances(request))
        values = _known_values(call, target)
        values = {path: v for path, v in values.items() if not _is_within(path, unknown)}
        lines = {
            "principal": person_line(call.person, call.groups),
            "action": action_line(call.upstream, call.action),
        }
        patterns = None
        if ("resource",) not in unknown:
            name, parents, patterns = self._place(target.id)
            lines["resource"] = tuple(("Resource", each) for each in (name, *parents))
        known = Known(values, lines, patterns)
        for rule, parts in self._reading(call.person, call.groups, unknown):
            if outcomes(rule.condition, known) not in (YES, NO):
                yield rule, parts

    def _find_reading(
        self, person: str, groups: tuple[str, ...], unknown: frozenset[Path]
    ) -> list[tuple[CedarRule, frozenset[Path]]]:
        rules = self._of_person(person, groups)
        return [(r.source, parts) for r in rules if (parts := overlapping(r.paths, unknown))]

    def _find_place(self, identity: str) -> tuple[str, tuple[str, ...], frozenset[Pattern]]:
        if len(identity) > _SHORT_IDENTITY:
            pace()
        return (
            identity if identity in self._identities else _UNNAMED,
            self._ancestors.of(identity),
            frozenset(self._patterns.matching(held(identity))),
        )

    def _find_of_person(self, person: str, groups: tuple[str, ...]) -> list[Prepared]:
        line = frozenset(person_line(person, groups))
        return [rule for rule in self._rules if rule.admits("principal", line)]

    def _find_decisive(self, person: str, groups: tuple[str, ...]) -> list[Prepared]:
        """The rules that can permit or refuse a tool outright."""
        rules = self._of_person(person, groups)
        return [rule for rule in rules if rule.source.effect == "permit" or rule.may_refuse_all]

    def _make_slice(
        self,
        shared: tuple[Any, ...],
        target: Target,
        parents: tuple[str, ...],
        patterns: frozenset[Pattern],
    ) -> Slice | None:
        pace()
        call = Circumstances(*shared)
        lines = {
            "principal": person_line(call.person, call.groups),
            "action": action_line(call.upstream, call.action),
            "resource": tuple(("Resource", name) for name in (target.id, *parents)),
        }
        known = Known(_known_values(call, target), lines, patterns)
        place = patterns.union(lines["resource"])
        rules = tuple(
            rule
            for rule in self._of_person(call.person, call.groups)
            if rule.admits("resource", place)
            and rule.admits("action", lines["action"])
            and outcomes(rule.source.condition, known) != NO
        )
        return _assembled(self._engine(rules), call, target, lines) if rules else None


def _known_values(call: Circumstances, target: Target) -> dict[Path, Any]:
    action = action_attributes(call.upstream, call.action)
    return {
        ("principal", "id"): call.person,
        ("principal", "groups"): frozenset(call.groups),
        **{("action", name): value for name, value in action.items()},
        ("resource", "kind"): target.kind,
        ("resource", "access"): target.access,
        ("resource", "named"): target.named,
        ("resource", "in_workspace"): target.in_workspace,
        ("resource", "secret"): target.secret,
        ("resource", "relations"): frozenset(target.relations),
        ("resource", "label", "hierarchy"): target.hierarchy,
        ("resource", "label", "level"): target.level,
        ("resource", "label", "rank"): target.rank,
        ("context", "tier"): call.tier.rank,
        ("context", "effects"): call.effects,
        ("context", "reversible"): call.reversible,
        ("context", "carries_data"): call.carries_data,
        ("context", "has_credential"): call.has_credential,
        ("context", "provenance", "state"): call.provenance,
    }


def _is_within(path: Path, parts: frozenset[Path]) -> bool:
    return path in parts or path[:1] in parts or path[:2] in parts


def _resource(target: Target, parents: list[dict[str, str]]) -> dict[str, Any]:
    attributes = held(resource_attributes(target))
    return {"uid": uid(("Resource", attributes["id"])), "attrs": attributes, "parents": parents}


def _assembled(
    engine: Engine, call: Circumstances, target: Target, lines: dict[str, tuple[Entity, ...]]
) -> Slice:
    query = {variable: uid(line[0]) for variable, line in lines.items()}
    parents = {variable: list(map(uid, line[1:])) for variable, line in lines.items()}
    attributes: dict[str, Any] = {
        "principal": {
            "id": call.person,
            "groups": call.groups,
            "attributes": dict(call.attributes),
        },
        "action": action_attributes(call.upstream, call.action),
    }
    entities = [
        {"uid": query[v], "attrs": attributes[v], "parents": parents[v]} for v in attributes
    ]
    if not engine.reads_id:
        entities.append(_resource(target, parents["resource"]))
    handle = cedarpy.Entities.from_json_str(_encode(entities).decode())
    return Slice(engine, query, handle, parents["resource"])
