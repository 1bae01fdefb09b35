"""Keep an argument of another type from slipping past a restriction.

In Cedar `"true" == true` is simply false, while a lenient server reads the one as the other. So
wherever a false comparison would loosen the answer, comparing unlike types is made an error.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from remit.pdp.policy.cedar.tree import ARGUMENTS, DERIVED, Node, chain, is_under, polarity_within
from remit.pdp.policy.shape import example_at

_FALSE = Node("value", value=False)
_ZERO = Node("value", value=0)


def strict(node: Node, refuses: bool | None) -> Node:
    """`refuses` is whether the node's truth makes the answer stricter, or None when unclear."""
    if node.op in DERIVED:
        return node
    inner = polarity_within(node, refuses)
    result = Node(node.op, tuple(strict(argument, inner) for argument in node.args), node.value)
    if refuses is False or not (checks := dict.fromkeys(_checks(node))):
        return result
    # Each check either fails or comes to false, so no other result changes.
    return chain("or", [result, *(Node("and", (check, _FALSE)) for check in checks)])


def _checks(node: Node) -> Iterator[Node]:
    if node.op not in ("==", "contains", "containsAny", "containsAll"):
        return
    left, right = node.args
    if node.op == "contains":
        right = Node("set", (right,))
    yield from _against(left, right)
    yield from _against(right, left)


def _against(subject: Node, other: Node) -> Iterator[Node]:
    """Checks that each argument in `subject` has the type of its counterpart in `other`."""
    if subject.op == "record" and other.op == "record":
        for name, value in zip(subject.value, subject.args, strict=True):
            if name in other.value:
                yield from _against(value, other.args[other.value.index(name)])
    if not (is_under(subject, ARGUMENTS) or subject.op == "set") or not (model := _model(other)):
        return
    if subject.op == "set":
        for member in subject.args:
            for counterpart in model.args if model.op == "set" else ():
                yield from _against(member, counterpart)
    elif model.op != "value":
        yield Node("alike", (subject, model))
    elif isinstance(model.value, bool):
        yield subject
    elif isinstance(model.value, str):
        yield Node("like", (subject,), ("", ""))
    else:
        yield Node("compare", (subject, _ZERO), "<")


def _model(node: Node) -> Node | None:
    """A simple expression of the same type, if that can be told."""
    if is_under(node, ARGUMENTS):
        return node
    if node.op == "value":
        return _blank(node.value)
    if node.op == "path":
        with suppress(ValueError):
            return _blank(example_at(node.value))
    parts = [model for part in node.args if (model := _model(part))]
    if node.op == "set" and parts:
        # Keyed by text, since Python takes False for 0.
        return Node("set", tuple({repr(part): part for part in parts}.values()))
    if node.op == "record" and len(parts) == len(node.args):
        return Node("record", tuple(parts), node.value)
    return None


def _blank(value: Any) -> Node | None:
    if isinstance(value, list):
        return Node("set", (Node("value", value=""),))
    if isinstance(value, bool | str):
        return Node("value", value=type(value)())
    return _ZERO if isinstance(value, int | float) else None


def alike(first: Any, second: Any) -> bool:
    """Whether two JSON values have the same types, as far as both go."""
    if isinstance(first, list) and isinstance(second, list):
        pairs = [(a, b) for a in first[:1] for b in second] + [
            (a, b) for a in first[1:] for b in second[:1]
        ]
        return all(alike(*pair) for pair in pairs)
    if isinstance(first, dict) and isinstance(second, dict):
        return all(alike(first[key], second[key]) for key in first.keys() & second.keys())
    return type(first) is type(second) or {type(first), type(second)} == {int, float}
