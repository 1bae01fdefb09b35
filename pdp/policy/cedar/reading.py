"""What a rule could come to when only part of the request is known."""

import operator
from typing import Any

from msgspec import Struct

from remit.pdp.policy.cedar.tree import Entity, Node, Path, is_variable
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.patterns import matches

# Possible outcomes, as bits.
YES, NO, ERROR = 1, 2, 4
EITHER = YES | NO
ANYTHING = YES | NO | ERROR

COMPARISONS = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Known(Struct, frozen=True):
    # Booleans, integers, strings and frozensets of strings.
    values: dict[Path, Any]
    # For each known variable: itself, then what it is in, as far as any rule names them.
    lines: dict[str, tuple[Entity, ...]] = {}
    # The patterns that the resource's id matches.
    patterns: frozenset[Pattern] | None = None
    # Set when the action is any tool of this upstream.
    any_tool_of: str | None = None


def person_line(person: str, groups: tuple[str, ...]) -> tuple[Entity, ...]:
    return (("Person", person), *(("Group", group) for group in groups))


def action_line(upstream: str, action: str) -> tuple[Entity, ...]:
    return tuple(("Action", name) for name in dict.fromkeys((action, upstream)))


def outcomes(node: Node, known: Known) -> int:
    """Every outcome that the node could have. Like Cedar, this stops at the deciding term."""
    match node.op:
        case "and" | "or":
            onward, deciding = (YES, NO) if node.op == "and" else (NO, YES)
            possible = 0
            for term in node.args:
                found = outcomes(term, known)
                possible |= found & (deciding | ERROR)
                if not found & onward:
                    return possible
            return possible | onward
        case "!":
            found = outcomes(node.args[0], known)
            return found & ERROR | (NO if found & YES else 0) | (YES if found & NO else 0)
        case "within" | "among":
            return _membership(node, known)
        case "matches":
            return EITHER if known.patterns is None else _certain(node.value in known.patterns)
        case "is" if is_variable(node.args[0]):
            variable = node.args[0].value[0]
            return _certain(node.value == variable.replace("principal", "person").title())
    truth = _truth(node, known)
    return ANYTHING if truth is None else _certain(truth)


def _certain(truth: bool) -> int:
    return YES if truth else NO


def _membership(node: Node, known: Known) -> int:
    variable, entities = node.value
    if line := known.lines.get(variable):
        return _certain(not entities.isdisjoint(line if node.op == "within" else line[:1]))
    if variable == "action" and known.any_tool_of is not None:
        if not known.any_tool_of:
            return EITHER
        if node.op == "within" and ("Action", known.any_tool_of) in entities:
            return YES
        if not any(name.startswith(f"{known.any_tool_of}__") for _, name in entities):
            return NO
    return EITHER if entities else NO


def _truth(node: Node, known: Known) -> bool | None:
    if not node.args:
        value = _value(node, known)
        return value if isinstance(value, bool) else None
    left, right = _value(node.args[0], known), _value(node.args[-1], known)
    match node.op, left, right:
        case "==", _, _ if left is not None and right is not None:
            return type(left) is type(right) and bool(left == right)
        case (("<" | "<=" | ">" | ">="), _, _) if type(left) is type(right) is int:
            return bool(COMPARISONS[node.op](left, right))
        case "like", str(), _:
            return matches(node.value, left)
        case "contains", frozenset(), str():
            return right in left
        case "containsAny", frozenset(), frozenset():
            return not left.isdisjoint(right)
        case "containsAll", frozenset(), frozenset():
            return left >= right
    return None


def _value(node: Node, known: Known) -> Any:
    """None when it is not known."""
    if node.op == "value":
        return node.value
    if node.op == "path":
        return known.values.get(node.value)
    if node.op == "set" and all(m.op == "value" and isinstance(m.value, str) for m in node.args):
        return frozenset(member.value for member in node.args)
    return None


def scope_of(condition: Node) -> dict[str, frozenset[Entity | Pattern]]:
    """For some variables, what one must be in or match for the rule to be anything but false."""
    scope = {}
    for term in condition.args:
        if term.op in ("within", "among"):
            scope[term.value[0]] = term.value[1]
        elif term.op == "matches":
            scope["resource"] = frozenset([term.value])
        elif term.op != "is" or not is_variable(term.args[0]):
            break
    return scope
