"""A policy's rules as people refer to them, and the parts of a request that a rule reads."""

from collections.abc import Iterable

from msgspec import Struct

from remit.pdp.policy.cedar.tree import CedarRule, Node, Path


class RuleOutline(Struct, frozen=True):
    policy: str
    name: str
    # "permit", "forbid" or "escalate"
    effect: str
    line: int
    # Its source, where one stretch of the policy is the rule.
    text: str = ""
    # Which of `principal`, `action` and `resource` it never looks at.
    ignores: tuple[str, ...] = ()


def outline_of(rule: CedarRule) -> RuleOutline:
    read = {path[0] for path in paths_in(rule.condition)}
    return RuleOutline(
        rule.rule.policy,
        rule.rule.name,
        rule.effect,
        rule.line,
        rule.text,
        tuple(name for name in ("principal", "action", "resource") if name not in read),
    )


def paths_in(node: Node) -> frozenset[Path]:
    if node.op == "has" and node.args[0].op == "path":
        return frozenset([(*node.args[0].value, node.value)])
    if node.args:
        return frozenset().union(*map(paths_in, node.args))
    if node.op in ("within", "among"):
        return frozenset([(node.value[0], "id")])
    if node.op == "matches":
        return frozenset([("resource", "id")])
    return frozenset([node.value] if node.op == "path" else [])


def overlapping(read: Iterable[Path], parts: Iterable[Path]) -> frozenset[Path]:
    """Those of `parts` that lie inside something read, or have something read inside them."""
    return frozenset(
        part for part in parts if any(path[: len(part)] == part[: len(path)] for path in read)
    )
