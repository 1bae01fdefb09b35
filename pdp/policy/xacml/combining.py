"""XACML's decisions, and the algorithms that combine several into one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from remit.pdp.policy.xacml.expressions import Context
from remit.pdp.policy.xacml.functions import FAILURES

PERMIT, DENY = "Permit", "Deny"
_OPPOSITE = {PERMIT: DENY, DENY: PERMIT}


class Duty(NamedTuple):
    """An obligation or a piece of advice."""

    kind: str
    id: str
    # Each is an attribute's id, the name of its type and its value.
    assignments: tuple[tuple[str, str, Any], ...]


class Result(NamedTuple):
    decision: str
    # The rules that gave a Permit or a Deny.
    rules: tuple[str, ...] = ()
    duties: tuple[Duty, ...] = ()
    # For an Indeterminate, the decisions that it might have been.
    possible: frozenset[str] = frozenset()


NOT_APPLICABLE = Result("NotApplicable")


def indeterminate(*possible: str) -> Result:
    return Result("Indeterminate", possible=frozenset(possible))


class Node(NamedTuple):
    """A rule, a policy or a policy set."""

    id: str
    applies: Callable[[Context], bool]
    evaluate: Callable[[Context], Result]


def _together(decision: str, results: Sequence[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    rules = tuple(rule for result in results for rule in result.rules)
    return Result(decision, rules, tuple(duty for result in results for duty in result.duties))


def _overrides(winner: str, nodes: Sequence[Node], context: Context) -> Result:
    loser = _OPPOSITE[winner]
    losers = []
    possible: set[str] = set()
    for node in nodes:
        result = node.evaluate(context)
        if result is NOT_APPLICABLE:
            continue
        if result.decision == winner:
            return result
        if result.decision == loser:
            losers.append(result)
        possible |= result.possible
    if winner in possible:
        return indeterminate(*possible, loser) if losers else indeterminate(*possible)
    if losers:
        return _together(loser, losers)
    return indeterminate(loser) if possible else NOT_APPLICABLE


def _unless(winner: str, nodes: Sequence[Node], context: Context) -> Result:
    losers = []
    for node in nodes:
        result = node.evaluate(context)
        if result.decision == winner:
            return result
        if result.decision == _OPPOSITE[winner]:
            losers.append(result)
    return _together(_OPPOSITE[winner], losers)


def _first_applicable(nodes: Sequence[Node], context: Context) -> Result:
    for node in nodes:
        if (result := node.evaluate(context)) is not NOT_APPLICABLE:
            return result
    return NOT_APPLICABLE


def _only_one_applicable(nodes: Sequence[Node], context: Context) -> Result:
    chosen = None
    for node in nodes:
        try:
            if node.applies(context):
                if chosen:
                    raise ValueError(f"{chosen.id} applies too, and only one may")
                chosen = node
        except FAILURES as error:
            context.failures.append((node.id, error))
            return indeterminate(PERMIT, DENY)
    return chosen.evaluate(context) if chosen else NOT_APPLICABLE


Algorithm = Callable[[Sequence[Node], Context], Result]
_COMMON: list[tuple[str, str, Algorithm]] = [
    ("3.0", "deny-overrides", partial(_overrides, DENY)),
    ("3.0", "ordered-deny-overrides", partial(_overrides, DENY)),
    ("3.0", "permit-overrides", partial(_overrides, PERMIT)),
    ("3.0", "ordered-permit-overrides", partial(_overrides, PERMIT)),
    ("3.0", "deny-unless-permit", partial(_unless, PERMIT)),
    ("3.0", "permit-unless-deny", partial(_unless, DENY)),
    ("1.0", "first-applicable", _first_applicable),
]
# By the attribute that names one.
ALGORITHMS = {
    f"{kind.title()}CombiningAlgId": {
        f"urn:oasis:names:tc:xacml:{version}:{kind}-combining-algorithm:{name}": algorithm
        for version, name, algorithm in rows
    }
    for kind, rows in (
        ("rule", _COMMON),
        ("policy", [*_COMMON, ("1.0", "only-one-applicable", _only_one_applicable)]),
    )
}
