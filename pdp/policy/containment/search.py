"""Look for a call that the candidate treats more loosely than the baseline does."""

from contextlib import suppress
from fractions import Fraction
from typing import Any, get_args

from msgspec.structs import replace

from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.containment.encoding import Encoder, Truth
from remit.pdp.policy.containment.examples import Model
from remit.pdp.policy.containment.logic import Logic, Term, Undecided
from remit.pdp.policy.containment.result import (
    Containment,
    Example,
    Outcome,
    deciding_rules,
    outcome_of,
)
from remit.pdp.policy.containment.unknowns import Unknowns
from remit.pdp.policy.languages import compile_policy
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import PolicyError, Provenance, Request, Target

# How many models may fail to be real calls before the search gives up.
MAX_MISSES = 30
_EFFECTS = ("permit", "forbid", "escalate")
_VERBS = {"deny": "denies", "hold": "holds", "allow": "allows"}
_UNSETTLED = "No proof and no example was found."
# What a request and its target are like when nothing about them is special.
_ORDINARY: tuple[tuple[dict[str, Any], dict[str, Any]], ...] = (
    ({"has_credential": False}, {}),
    ({"carries_data": False}, {}),
    ({"provenance": Provenance()}, {}),
    ({}, {"secret": False}),
    ({}, {"id": "file:///example", "kind": "file"}),
)


class Search:
    def __init__(
        self,
        candidate: list[Policy],
        baseline: list[Policy],
        homes: tuple[str, ...],
        now: float,
        seconds: float,
    ) -> None:
        self._sides = [[p for p in side if p.enabled] for side in (candidate, baseline)]
        self._homes = homes
        self._logic = Logic(seconds)
        self._unknowns = Unknowns(self._logic, now)
        self._encoder = Encoder(self._logic, self._unknowns)
        self._encoded: dict[tuple[str, str], list[tuple[str, Truth]]] = {}
        self._engines: list[PolicySet] = []
        self._misses = 0

    def run(self) -> Containment:
        logic = self._logic
        try:
            (passes, runs), (passed, ran) = map(self._outcome, self._sides)
            wider = [logic.all([passes, logic.no(passed)]), logic.all([runs, logic.no(ran)])]
            logic.require(logic.any(wider))
            tier = self._unknowns.at("context", "tier").number
            self._unknowns.close()
            if example := self._find():
                example = self._plainest(self._worst(example, wider[1], tier))
                return Containment("not_contained", _describe(example), example)
        except PolicyError as error:
            return Containment("unknown", str(error))
        except Undecided:
            return Containment("unknown", "The solver did not settle it within its time limit.")
        if not self._misses:
            return Containment(
                "contained", "The candidate allows nothing that the baseline does not."
            )
        cause = " Some rules are outside what the solver models." * bool(self._encoder.guesses)
        return Containment("unknown", _UNSETTLED + cause)

    def _worst(self, example: Example, runs_unasked: Term, tier: Term) -> Example:
        """A call that runs is worse than one that waits, and then a higher tier is worse."""
        logic = self._logic
        with suppress(Undecided):
            if example.candidate == "hold":
                example = self._find(runs_unasked) or example
            alike = runs_unasked if example.candidate == "allow" else logic.true
            for rank in range(len(ActionTier) - 1, example.request.tier.rank, -1):
                if worse := self._find(alike, logic.apply("==", tier, rank)):
                    return worse
        return example

    def _plainest(self, example: Example) -> Example:
        """Without what the solver chose at random, which a reader would take for conditions."""
        for of_request, of_target in _ORDINARY:
            request = replace(example.request, **of_request)
            target = replace(example.target, **of_target)
            plainer = replace(example, request=request, target=target)
            if self._judged(request, target) == plainer:
                example = plainer
        return example

    def _find(self, *assumed: Term) -> Example | None:
        logic, paths, self._misses = self._logic, self._unknowns.paths, 0
        while self._misses < MAX_MISSES and logic.solve(*assumed):
            model = Model(logic, self._unknowns, self._encoder.equalities)
            if (call := model.call()) and (example := self._judged(*call)):
                return example
            chosen = [(paths[path].text, patterns) for path, patterns in model.chosen.items()]
            truths = [
                t for text, patterns in chosen if (t := text.refutation(patterns)) is not None
            ]
            if not truths:
                # Steering away from a model that was not refuted forfeits the proof.
                self._misses += 1
                atoms = [text.matches(pattern) for text, patterns in chosen for pattern in patterns]
                guesses = (term for guess in self._encoder.guesses.values() for term in guess)
                atoms += [term if logic.holds(term) else logic.no(term) for term in guesses]
                truths = [logic.no(logic.all(atoms))]
            logic.require(logic.all(truths))
        return None

    def _outcome(self, policies: list[Policy]) -> tuple[Term, Term]:
        """Whether the set lets the call past, at least to a person; and whether it lets it run."""
        logic = self._logic
        applies: dict[str, list[Term]] = {effect: [] for effect in _EFFECTS}
        for policy in policies:
            live = logic.true
            if policy.expires:
                live = logic.apply("<", self._unknowns.now, Fraction(policy.expires.timestamp()))
            for effect, (ok, holds) in self._rules(policy):
                applies[effect].append(logic.all([live, holds]))
                applies["forbid"].append(logic.all([live, logic.no(ok)]))
        permitted, refused, held = (logic.any(applies[effect]) for effect in _EFFECTS)
        passes = logic.all([permitted, logic.no(refused)])
        return passes, logic.all([passes, logic.no(held)])

    def _rules(self, policy: Policy) -> list[tuple[str, Truth]]:
        key = (policy.language, policy.source)
        if key not in self._encoded:
            try:
                compiled = compile_policy(policy, self._homes)
            except PolicyError as error:
                raise PolicyError(f"The policy {policy.name} cannot be compiled: {error}") from None
            if isinstance(compiled, tuple):
                rules = [(rule.effect, self._encoder.truth(rule.condition)) for rule in compiled]
            else:
                rules = [(effect, self._encoder.opaque((key, effect))) for effect in _EFFECTS]
            self._encoded[key] = rules
        return self._encoded[key]

    def _judged(self, request: Request, target: Target) -> Example | None:
        for side in self._sides[len(self._engines) :]:
            previous = next(iter(self._engines), None)
            self._engines.append(PolicySet(side, None, previous, other_homes=self._homes))
        answers = [engine.evaluate(request, [target])[0] for engine in self._engines]
        (ours, theirs), looseness = map(outcome_of, answers), get_args(Outcome).index
        if looseness(ours) <= looseness(theirs):
            return None
        return Example(request, target, ours, theirs, *map(deciding_rules, answers))


def _describe(example: Example) -> str:
    request = example.request
    return (
        f"The candidate {_VERBS[example.candidate]} a call that the baseline"
        f" {_VERBS[example.baseline]}: {request.action} on {example.target.id}, at {request.tier},"
        f" for {request.person}."
    )
