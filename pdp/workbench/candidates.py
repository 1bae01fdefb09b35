"""Candidate policies beside the live ones: where the two sets answer a call differently."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.identities import redact
from remit.pdp.checks.legs import escalations, principal_refusals
from remit.pdp.checks.protection import Installation
from remit.pdp.checks.targets import Judged, Links
from remit.pdp.config.model import Config, Policy, Upstream
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.decide import deciding_rules
from remit.pdp.policy.cedar.tree import Path
from remit.pdp.policy.policy_set import Doubt, PolicySet
from remit.pdp.policy.request import Answer, Request, Rule
from remit.pdp.relations import Holdings
from remit.pdp.verdict import Outcome

SHOWN = 3


class Flip(Struct):
    """Calls of one sort that the candidate policies answer otherwise than the live ones."""

    person: str
    agent: str
    tool: str
    live: Outcome
    candidate: Outcome
    # The rules that apply under only one of the two sets, or else those that decide the stricter.
    rules: list[str]
    calls: int
    # The rest is about the latest of them. `outcome` is what came of it, all legs considered.
    record: int
    at: datetime
    outcome: Outcome
    resources: list[str]

    @property
    def sort(self) -> str:
        traits = (self.person, self.agent, self.tool, self.live, self.candidate, self.rules)
        return sha256(ascii(traits).encode()).hexdigest()


class Asked(Struct, frozen=True, array_like=True):
    """A decided call, as far as policies are concerned."""

    request: Request
    resources: tuple[Resource, ...]
    # The prefixes around and inside them to which the person holds each relation.
    relations: dict[str, list[str]] = {}

    def judged_by(self, rulebook: Rulebook) -> Sequence[Judged]:
        judged, policies = rulebook.targets.of(self.resources), rulebook.policies
        if not policies.reads_relations:
            return judged
        return Holdings.listed(self.relations).applied(judged, policies.names_relation)


_decode = msgspec.json.Decoder(Asked).decode


class Difference(NamedTuple):
    live: Outcome
    candidate: Outcome
    rules: list[str]


class _Ruling(NamedTuple):
    # The outcomes if every rule in doubt goes against the call, and if every one goes its way.
    worst: Outcome
    best: Outcome
    rules: dict[str, str]
    doubts: set[Doubt]


def promoted(config: Config, candidates: Iterable[Policy]) -> Config:
    """The configuration with each candidate in the place of the live policy of its name."""
    return replace(config, policies=config.policies | {p.name: p for p in candidates})


def for_policies(config: Config) -> Config:
    """As much of it as policies depend on, which holds no secret."""
    homes = {name: Upstream(name, home=each.home) for name, each in config.upstreams.items()}
    sections = ("policies", "candidates", "hierarchies", "labels")
    return Config(upstreams=homes, **{name: getattr(config, name) for name in sections})


def trial_of(config: Config) -> str:
    """Names the present candidates. It changes when any of them does."""
    versions = sorted((name, config.versions["candidates", name]) for name in config.candidates)
    return sha256(ascii(versions).encode()).hexdigest()[:32]


def note_flip(
    flips: dict[str, Flip],
    difference: Difference,
    asked: Asked,
    record: int,
    at: datetime,
    outcome: Outcome,
) -> None:
    request = asked.request
    places = [redact(resource.id) for resource in asked.resources[:SHOWN]]
    who = (request.person, request.agent, request.action[:200])
    flip = Flip(*who, *difference, 1, record, at, outcome, places)
    if earlier := flips.get(sort := flip.sort):
        flip = replace(max(flip, earlier, key=lambda f: f.record), calls=earlier.calls + 1)
    flips[sort] = flip


class Comparison:
    """Compares the policies' own answers. The other legs are the same on both sides."""

    def __init__(
        self, config: Config, installation: Installation, links: Links = lambda _: ()
    ) -> None:
        self._live = Rulebook(config, installation, None, links)
        candidates = config.candidates.values()
        self._tried = Rulebook(promoted(config, candidates), installation, self._live, links)
        new = [p for p in candidates if p != config.policies.get(p.name)]
        self._changed = {p.name for p in new}
        old = [p for p in config.policies.values() if p.name in self._changed]
        homes = sorted({upstream.home for upstream in config.upstreams.values()} - {""})
        self._new = PolicySet(new, installation.home, self._tried.policies, other_homes=homes)
        self._old = PolicySet(old, installation.home, self._live.policies, other_homes=homes)

    def flips(self, calls: list[tuple[int, Outcome, Outcome, bytes]]) -> tuple[int, list[Flip]]:
        """Of calls given as record, verdict, final outcome and `Asked`, with how many were read."""
        count, flips = 0, dict[str, Flip]()
        for record, verdict, outcome, raw in calls:
            try:
                asked = _decode(raw)
            except (msgspec.DecodeError, RecursionError):
                continue
            count += 1
            if difference := self.difference(asked, verdict):
                at = datetime.fromtimestamp(asked.request.now, UTC)
                note_flip(flips, difference, asked, record, at, outcome)
        return count, list(flips.values())

    def difference(self, asked: Asked, outcome: Outcome) -> Difference | None:
        """`outcome` is the live verdict. If that allowed the call, so did the live policies."""
        if outcome == "allow" and self._stays_allowed(asked):
            return None
        return _difference(_ruling(self._live, asked), _ruling(self._tried, asked))

    def _stays_allowed(self, asked: Asked) -> bool:
        """Settles most calls by asking only the policies that differ."""
        if self._live.policies.reads_relations:
            return False
        targets = [one.target for one in asked.judged_by(self._tried)]
        if len(targets) > len(asked.resources):
            return False
        answers = self._new.evaluate(asked.request, targets)
        if any(answer.forbids or answer.escalates or answer.errors for answer in answers):
            return False
        unpermitted = [t for t, answer in zip(targets, answers, strict=True) if not answer.permits]
        return not any(old.permits for old in self._old.evaluate(asked.request, unpermitted))

    def difference_without(
        self, unknown: frozenset[Path], asked: Asked, idle: Mapping[str, Collection[str]]
    ) -> Difference | frozenset[Path] | None:
        """The same when parts of the request are lost. Gives those that the answer hangs on.

        `idle` has live policies of which it is known that only the given rules applied.
        """
        live = _ruling(self._live, asked, unknown, idle)
        still = {name: rules for name, rules in idle.items() if name not in self._changed}
        tried = _ruling(self._tried, asked, unknown, still)
        if live.worst == live.best and tried.worst == tried.best:
            return _difference(live, tried)
        doubts = live.doubts | tried.doubts
        if live == tried and not any(doubt.policy in self._changed for doubt in doubts):
            return None
        return frozenset().union(*(doubt.reads for doubt in doubts))


def _difference(live: _Ruling, tried: _Ruling) -> Difference | None:
    if live.best == tried.best:
        return None
    changed = {name for name, _ in live.rules.items() ^ tried.rules.items()}
    return Difference(live.best, tried.best, sorted(changed or tried.rules)[: SHOWN * 3])


def _ruling(
    rulebook: Rulebook,
    asked: Asked,
    unknown: frozenset[Path] = frozenset(),
    idle: Mapping[str, Collection[str]] = {},
) -> _Ruling:
    request, policies = asked.request, rulebook.policies
    judged = asked.judged_by(rulebook)
    answers = policies.evaluate(request, [one.target for one in judged])
    doubts: set[Doubt] = set()
    hopeful = list(answers)
    for index, one in enumerate(judged if unknown else ()):
        found = policies.doubts(request, one.target, unknown)
        answers[index] = _without(answers[index], found)
        found = [d for d in found if d.policy not in idle or d.name in idle[d.policy]]
        doubts.update(found)
        permits = tuple(Rule(d.policy, d.name) for d in found if d.effect == "permit")
        hopeful[index] = replace(answers[index], permits=answers[index].permits + permits)
    best = _outcome(rulebook, request, judged, hopeful)
    # Any rule in doubt might fail, which denies.
    return _Ruling("deny" if doubts else best, best, deciding_rules(answers), doubts)


def _without(answer: Answer, doubts: list[Doubt]) -> Answer:
    names = {(doubt.policy, doubt.name) for doubt in doubts}
    parts = (answer.permits, answer.forbids, answer.escalates, answer.errors)
    return Answer(*(tuple(r for r in part if (r.policy, r.name) not in names) for part in parts))


def _outcome(
    rulebook: Rulebook, request: Request, judged: Sequence[Judged], answers: Sequence[Answer]
) -> Outcome:
    if any(principal_refusals(request, rulebook, judged, answers)):
        return "deny"
    return "pending" if any(escalations(rulebook, judged, answers)) else "allow"
