"""Which definitions a request can satisfy, so that regorus need not try the others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from remit.pdp.policy.document import Document
from remit.pdp.policy.rego.module import Module
from remit.pdp.policy.rego.syntax import Node, called, path_of, text_of, unpack

# How a literal is tested, and the part and field of the request that it is tested against.
Test = tuple[str, ...]
_TESTS: tuple[Test, ...] = (
    ("==", "action", "id"),
    ("==", "action", "tool"),
    ("==", "action", "upstream"),
    ("==", "principal", "id"),
    ("==", "resource", "id"),
    ("in", "resource", "ancestors"),
    ("startswith", "resource", "id"),
)


def _opening_tests(module: Module, rule: Node) -> Iterator[tuple[Test, str]]:
    """The tests of literals with which a rule's only body starts. None of them can fail."""
    bodies = unpack(rule)[1].get("bodies", ())
    for statement in bodies[0]["query"]["stmts"] if len(bodies) == 1 else ():
        node = statement["literal"].get("Expr", {}).get("expr")
        match node:
            case {"BoolExpr": {"op": "Eq", "lhs": field, "rhs": literal}}:
                how = "=="
            case {"Membership": {"key": None, "value": literal, "collection": field}}:
                how = "in"
            case {"Call": {"params": [field, literal]}} if called(node) not in module.functions:
                how = called(node)
            case _:
                return
        # An imported name will not do: a variable could hide it.
        root, *path = path_of(field) or ("",)
        if root != "input" or (text := text_of(literal)) is None:
            return
        if (how, *path) in _TESTS:
            yield (how, *path), text
        elif how not in ("==", "in"):
            return


class Index:
    """Sorts definitions by the one test that tells most of them apart."""

    def __init__(self, module: Module, rules: Sequence[Node | None]) -> None:
        """None stands for a definition that must always be kept."""
        tests = [dict(_opening_tests(module, rule)) if rule else {} for rule in rules]
        variety = Counter(test for test, _ in {pair for each in tests for pair in each.items()})
        self._test = max(_TESTS, key=variety.__getitem__)
        # For each definition, the literal that must pass, if any.
        self.needs = [each.get(self._test) for each in tests]
        self.literals = frozenset(need for need in self.needs if need is not None)
        self._lengths = {len(literal) for literal in self.literals}

    def passing(self, document: Document) -> frozenset[str]:
        how, part, field = self._test
        value = document[part][field]
        if how == "startswith":
            return self.literals.intersection(value[:length] for length in self._lengths)
        return self.literals.intersection(value if how == "in" else (value,))
