"""Make a rule mean what its author meant, where Cedar's data model differs from a call's."""

import re
from fractions import Fraction

from remit.catalog.identities import canonical_prefix
from remit.pdp.policy.cedar.tree import (
    ARGUMENTS,
    ARITHMETIC,
    RESOURCE_ID,
    TRUE,
    Entity,
    Misuse,
    Node,
    chain,
    is_under,
    is_variable,
    walk,
)
from remit.pdp.policy.engine import Pattern

ENTITY_TYPES = ("Person", "Group", "Action", "Resource")

_COMPARISONS = {
    "lessThan": "<",
    "lessThanOrEqual": "<=",
    "greaterThan": ">",
    "greaterThanOrEqual": ">=",
}
_SPENT = ("context", "session", "spent")
_HOME = re.compile(r"\s*(~|\$HOME|\$\{HOME\})(/|$)")


def rewritten(node: Node, homes: tuple[str, ...]) -> Node:
    """`~` stands for each of `homes`, and so for nothing when none is known."""
    special = _membership(node, homes) or _id_pattern(node, homes) or _comparison(node)
    if special:
        return special
    _refuse_misuse(node)
    if node.op == "entity" and node.value[0] == "Resource":
        return Node("entity", value=("Resource", _canonical(node.value[1], next(iter(homes), ""))))
    if node.op == "has" and node.args[0].op == "path":
        return node
    args = [rewritten(argument, homes) for argument in node.args]
    if node.op in ("and", "or"):
        return chain(node.op, args)
    result = Node(node.op, tuple(args), node.value)
    if node.op == "==" and _may_compare_lists(*args):
        return chain("and", [result, Node("in_order", result.args)])
    return result


def _refuse_misuse(node: Node) -> None:
    if node.op in ("entity", "is"):
        _check_type(node.value if node.op == "is" else node.value[0])
    elif node.op == "path" and node.value == ("context",):
        raise Misuse("name an attribute of `context`, such as `context.tier`", "context")
    elif node.op in ("hasTag", "getTag"):
        raise Misuse("no entity has tags", node.op)
    elif node.op in ("set", "contains"):
        members = node.args if node.op == "set" else node.args[1:]
        if any(inner.op == "set" for member in members for inner in walk(member)):
            raise Misuse("Cedar ignores the order of a list inside a list: compare it with `==`")


def _check_type(name: str) -> None:
    if name not in ENTITY_TYPES:
        raise Misuse(f"`{name}` is not one of the types {', '.join(ENTITY_TYPES)}", name)


def _membership(node: Node, homes: tuple[str, ...]) -> Node | None:
    """A variable, or the resource's id, tested against literals."""
    if node.op not in ("in", "==", "contains"):
        return None
    subject, other = node.args
    if node.op == "contains" or (node.op == "==" and subject.op != "path"):
        subject, other = other, subject
    if subject.op != "path" or (node.op != "in" and (other.op == "set") != (node.op == "contains")):
        return None
    members = other.args if other.op == "set" else (other,)
    op, variable = "within" if node.op == "in" else "among", subject.value[0]
    if subject.value == RESOURCE_ID and op == "among":
        if all(member.op == "value" and isinstance(member.value, str) for member in members):
            return _resources(op, [member.value for member in members], homes)
    elif is_variable(subject) and variable != "context":
        entities = [member.value for member in members if member.op == "entity"]
        if len(entities) == len(members):
            _check_members(op, variable, entities)
            if variable == "resource":
                return _resources(op, [name for _, name in entities], homes)
            return Node(op, value=(variable, frozenset(entities)))
    return None


def _check_members(op: str, variable: str, entities: list[Entity]) -> None:
    for kind, name in entities:
        _check_type(kind)
        if variable == "principal" and kind == "Group" and op == "among":
            raise Misuse("a person is never equal to a group: write `principal in Group::…`", name)
        if kind not in (("Person", "Group") if variable == "principal" else (variable.title(),)):
            raise Misuse(f"`{variable}` is never a {kind}, nor in one", name)


def _resources(op: str, texts: list[str], homes: tuple[str, ...]) -> Node:
    listed: dict[str, set[Entity]] = {op: set()}
    terms = []
    for text in texts:
        for identity in _for_each_home(text, homes):
            if not identity:
                terms.append(TRUE)
            elif identity.endswith("*"):
                terms.append(Node("matches", value=(identity[:-1], "")))
            else:
                test = "within" if text.rstrip().endswith("*") else op
                listed.setdefault(test, set()).add(("Resource", identity))
    terms += [Node(test, value=("resource", frozenset(found))) for test, found in listed.items()]
    return terms[0] if len(terms) == 1 else chain("or", terms)


def _for_each_home(text: str, homes: tuple[str, ...]) -> list[str]:
    return [_canonical(text, home) for home in (homes if _HOME.match(text) else ("",))]


def _canonical(text: str, home: str) -> str:
    try:
        return canonical_prefix(text, home or None)
    except ValueError as error:
        raise Misuse(str(error), text) from None


def _id_pattern(node: Node, homes: tuple[str, ...]) -> Node | None:
    if node.op != "like" or not is_under(node.args[0], RESOURCE_ID) or node.args[0].value[2:]:
        return None
    pattern: Pattern = node.value
    if len(pattern) == 1:
        return _resources("among", [pattern[0]], homes)
    terms = [Node("matches", value=(head, *pattern[1:])) for head in _heads(pattern[0], homes)]
    return terms[0] if len(terms) == 1 else chain("or", terms)


def _heads(head: str, homes: tuple[str, ...]) -> list[str]:
    """The canonical spellings of the text before a pattern's first wildcard."""
    if re.fullmatch(r"([A-Za-z][\w+.-]*(:/{0,2})?)?", head):
        return [head.lower()]
    # A letter stands in for the wildcard, so that a final separator is kept.
    return [found.removesuffix("x*") for found in _for_each_home(head + "x*", homes)]


def number_of(node: Node) -> Fraction | int | None:
    """The value of an integer or `decimal` literal."""
    if node.op == "value" and type(node.value) is int:
        return node.value
    if node.op == "call" and node.value == "decimal" and len(node.args) == 1:
        text = node.args[0].value
        if node.args[0].op == "value" and re.fullmatch(r"-?[0-9]{1,30}\.[0-9]{1,30}", str(text)):
            return Fraction(text)
    return None


def _is_numeric(node: Node) -> bool:
    if node.op in ARITHMETIC:
        return all(map(_is_numeric, node.args))
    return number_of(node) is not None or (is_under(node, ("context",)) and len(node.value) > 1)


def _comparison(node: Node) -> Node | None:
    """Cedar has only 64-bit integers, so comparisons of a call's numbers are worked out exactly."""
    op = _COMPARISONS.get(node.value, "") if node.op == "call" else node.op
    if op not in ("<", "<=", ">", ">=", "==") or len(node.args) != 2:
        return None
    if not all(map(_is_numeric, node.args)):
        return None
    if op == "==" and all(side.op in ("path", "value") for side in node.args):
        return None
    if any(is_under(part, ARGUMENTS) or is_under(part, _SPENT) for part in walk(node)):
        return Node("compare", node.args, op)
    return None


def _may_compare_lists(*sides: Node) -> bool:
    parts = [part for side in sides for part in walk(side)]
    return (
        any(is_under(part, ARGUMENTS) for part in parts)
        and all(p.op in ("value", "set", "record") or is_under(p, ("context",)) for p in parts)
        and all(side.op != "value" for side in sides)
    )
