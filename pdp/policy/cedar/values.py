"""The context as Cedar can hold it, cut down to what some rules read."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from hashlib import sha256
from typing import Any

from remit.catalog.pacing import pace, paced
from remit.pdp.policy.cedar.json_form import derived_key, escaped
from remit.pdp.policy.cedar.rewriting import number_of
from remit.pdp.policy.cedar.strictness import alike
from remit.pdp.policy.cedar.tree import DERIVED, Node, Path, is_under
from remit.pdp.policy.document import CONTEXT
from remit.pdp.policy.request import Request

# Deeper than any rule can reach, and shallower than Cedar's JSON reader allows.
MAX_DEPTH = 64
_LONG = range(-(2**63), 2**63)
_SURROGATE = re.compile("[\ud800-\udfff]")

# The attributes wanted of a record. None stands for a whole value.
Wanted = dict[str, "Wanted | None"]


class ContextView:
    def __init__(self, conditions: Iterable[Node]) -> None:
        self._wanted: Wanted = {}
        self._derived: dict[str, Node] = {}
        self.keys: set[str] = set()
        for condition in conditions:
            self._collect(condition)

    def render(self, request: Request) -> dict[str, Any]:
        context = {key: value for key in self.keys if (value := CONTEXT[key](request)) is not None}
        rendered: dict[str, Any] = _pruned(context, self._wanted)
        for key, node in self._derived.items():
            # A key left out makes the rule an error, but only if Cedar gets as far as reading it.
            if (result := _derive(node, context)) is not None:
                rendered[key] = result
        return rendered

    def _collect(self, node: Node, *, wanted: bool = True) -> None:
        if node.op == "has" and is_under(node.args[0], ("context",)):
            self._want((*node.args[0].value[1:], node.value), {})
        elif is_under(node, ("context",)):
            self.keys |= {node.value[1]} & CONTEXT.keys()
            if wanted:
                self._want(node.value[1:], None)
        else:
            if node.op in DERIVED:
                self._derived[derived_key(node)] = node
                wanted = False
            for argument in node.args:
                self._collect(argument, wanted=wanted)

    def _want(self, path: Path, leaf: Wanted | None) -> None:
        self.keys |= {path[0]} & CONTEXT.keys()
        level: Wanted | None = self._wanted
        for name in path[:-1]:
            level = None if level is None else level.setdefault(name, {})
        if level is not None and (leaf is None or path[-1] not in level):
            level[path[-1]] = leaf


def _pruned(value: Any, wanted: Wanted | None) -> Any:
    if wanted is None:
        return held(value)
    if not isinstance(value, dict):
        # Whatever it is, asking it for an attribute is an error.
        return 0
    return {escaped(k): _pruned(value[k], below) for k, below in wanted.items() if k in value}


def held(value: Any, depth: int = 0) -> Any:
    """A JSON value for Cedar.

    What Cedar has no type for becomes an IP address made from its digest. That equals only the
    same value, and arithmetic, `like` and attributes on it are errors, which deny.
    """
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, float) and value.is_integer():
        value = int(Fraction(repr(value)))
    if isinstance(value, int):
        return value if value in _LONG else _token(hex(value))
    if depth < MAX_DEPTH:
        if isinstance(value, dict):
            pace()
            return {escaped(held(key)): held(item, depth + 1) for key, item in paced(value.items())}
        if isinstance(value, list | tuple):
            pace()
            return [held(item, depth + 1) for item in paced(value)]
    return _token(ascii(value))


def _token(text: str) -> dict[str, Any]:
    digest = sha256(text.encode()).digest()[:16]
    return {"__extn": {"fn": "ip", "arg": digest.hex(":", 2)}}


def _derive(node: Node, context: dict[str, Any]) -> int | bool | None:
    try:
        if node.op == "in_order":
            return _plain(node.args[0], context) == _plain(node.args[1], context) or None
        if node.op == "alike":
            return alike(*(_plain(side, context) for side in node.args)) or None
        left, right = (_number(side, context) for side in node.args)
    except (KeyError, TypeError, RecursionError):
        return None
    return (left > right) - (left < right)


def _plain(node: Node, context: dict[str, Any]) -> Any:
    if node.op == "path":
        value: Any = context
        for name in node.value[1:]:
            value = value[name]
        return value
    items = [_plain(item, context) for item in node.args]
    if node.op == "record":
        return dict(zip(node.value, items, strict=True))
    return items if node.op == "set" else node.value


def _number(node: Node, context: dict[str, Any]) -> Fraction | int:
    if node.op == "path":
        value = _plain(node, context)
        if type(value) is int:
            return value
        if type(value) is float and math.isfinite(value):
            # Through its text, so that 0.1 + 0.2 is 0.3.
            return Fraction(repr(value))
        raise TypeError("not a number")
    if (literal := number_of(node)) is not None:
        return literal
    left, *rest = (_number(term, context) for term in node.args)
    if node.op == "neg":
        return -left
    return left * rest[0] if node.op == "*" else left + rest[0] * (1 if node.op == "+" else -1)
