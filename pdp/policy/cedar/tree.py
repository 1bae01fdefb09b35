"""A rule as one expression: its scope and its conditions, joined by `and`.

Besides Cedar's own operators, a node may be:

    value, entity   a literal
    path            a variable and the attributes read from it: ("context", "tier")
    get, has        an attribute of anything
    within, among   `in` and `==` between a variable and literal entities: (variable, entities)
    matches         `like` on the resource's id
    compare         a comparison of numbers that need not be whole
    in_order        true if two values, equal as sets, are equal as lists; otherwise an error
    alike           true if two values have the same types; otherwise an error
    call            an extension function
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from remit.pdp.policy.request import Rule

Entity = tuple[str, str]
Path = tuple[str, ...]

ARGUMENTS: Path = ("context", "arguments")
RESOURCE_ID: Path = ("resource", "id")
ARITHMETIC = ("+", "-", "*", "neg")
# These are worked out before Cedar runs, and handed to it in the context.
DERIVED = ("compare", "in_order", "alike")


class Node(Struct, frozen=True):
    op: str
    args: tuple["Node", ...] = ()
    value: Any = None


class CedarRule(Struct, frozen=True, eq=False):
    rule: Rule
    # "permit", "forbid" or "escalate"
    effect: str
    condition: Node
    # Where it starts in the policy's source, and its text from that line on.
    line: int
    text: str


class Misuse(ValueError):
    """A fault in a rule, and a word of the rule's text that shows where it is."""

    def __init__(self, message: str, word: str = "") -> None:
        super().__init__(message)
        self.word = word


TRUE = Node("value", value=True)


def chain(op: str, terms: list[Node]) -> Node:
    """Join terms with `and` or `or`, flattening nested chains of the same kind."""
    return Node(op, tuple(t for term in terms for t in (term.args if term.op == op else (term,))))


def negated(node: Node) -> Node:
    return Node("!", (node,))


def walk(node: Node) -> Iterator[Node]:
    yield node
    for argument in node.args:
        yield from walk(argument)


def is_variable(node: Node) -> bool:
    return node.op == "path" and len(node.value) == 1


def is_under(node: Node, head: Path) -> bool:
    return node.op == "path" and node.value[: len(head)] == head


def entities_in(condition: Node) -> Iterator[Entity]:
    for node in walk(condition):
        if node.op == "entity":
            yield node.value
        elif node.op in ("within", "among"):
            yield from node.value[1]


def polarity_within(node: Node, refuses: bool | None) -> bool | None:
    """Whether a true operand makes the answer stricter, given whether a true node does."""
    if node.op == "!":
        return None if refuses is None else not refuses
    return None if node.args and node.op not in ("and", "or") else refuses


def restricting(node: Node, refuses: bool | None) -> Iterator[Node]:
    """The leaves whose truth can make the answer stricter. `refuses` is None when unclear."""
    refuses = polarity_within(node, refuses)
    if not node.args and refuses is not False:
        yield node
    for argument in node.args:
        yield from restricting(argument, refuses)
