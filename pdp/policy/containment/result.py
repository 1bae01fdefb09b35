"""What comparing two sets of policies can show."""

from typing import Literal

from msgspec import Struct

from remit.pdp.policy.request import Answer, Request, Target

Outcome = Literal["deny", "hold", "allow"]


class Example(Struct, frozen=True):
    """A call on which the real engines gave the candidate the looser outcome."""

    request: Request
    target: Target
    candidate: Outcome
    baseline: Outcome
    # The rules that gave each outcome, as "<policy>/<rule>". None deny a call that none permit.
    candidate_rules: tuple[str, ...] = ()
    baseline_rules: tuple[str, ...] = ()


class Containment(Struct, frozen=True):
    verdict: Literal["contained", "not_contained", "unknown"]
    message: str
    example: Example | None = None


def outcome_of(answer: Answer) -> Outcome:
    if answer.errors or answer.forbids or not answer.permits:
        return "deny"
    return "hold" if answer.escalates else "allow"


def deciding_rules(answer: Answer) -> tuple[str, ...]:
    permitting = answer.permits and (answer.escalates or answer.permits)
    rules = answer.errors + answer.forbids or permitting
    return tuple(f"{rule.policy}/{rule.name}" for rule in rules)
