"""Find what would make a rule fail, or never apply, before any call meets it.

Cedar's own validator has no type for "any value", which a tool's schema often leaves open and
which every tool not yet discovered needs, and it knows no enumerated strings.
"""

import json
from collections.abc import Iterable
from difflib import get_close_matches

from remit.pdp.policy.cedar.reading import NO, YES, Known, outcomes
from remit.pdp.policy.cedar.rewriting import number_of
from remit.pdp.policy.cedar.tree import ARGUMENTS, ARITHMETIC, Misuse, Node, Path
from remit.pdp.policy.schema import ANY, BOOLEAN, NUMBER, STRING, Schema, record, simplified

_ENTITY: Schema = {"type": "entity"}
_EXTENSION: Schema = {"type": "extension"}
_CONSTRUCTORS = ("ip", "decimal", "datetime", "duration")
_WORDS = {
    "boolean": "true or false",
    "number": "a number",
    "string": "text",
    "array": "a list",
    "object": "a record",
    "entity": "an entity",
    "extension": "a decimal, address or time",
}

Guards = frozenset[Path]


class TypeCheck:
    """One rule against one shape of request. Branches that `known` rules out are skipped."""

    def __init__(self, schema: Schema, known: Known) -> None:
        self._schema = schema
        self._root = schema["properties"]["context"]["properties"]["arguments"]
        self._known = known
        # Each argument that the rule tests with `has`, and whether this shape allows for it.
        self.tested: dict[Path, bool] = {}

    def check(self, condition: Node) -> None:
        self._expect(condition, frozenset(), "boolean")

    def _expect(self, node: Node, guards: Guards, *kinds: str) -> Schema:
        found = self._type(node, guards)
        if _kind(found) not in (*kinds, None):
            raise Misuse(
                f"{_described(node, found)}, but {_WORDS[kinds[0]]} is needed", _word(node)
            )
        return found

    def _type(self, node: Node, guards: Guards) -> Schema:
        match node.op:
            case "value":
                return {bool: BOOLEAN, int: NUMBER, str: STRING}[type(node.value)]
            case "entity":
                return _ENTITY
            case "path":
                return self._path(node.value, guards) if len(node.value) > 1 else _ENTITY
            case "set":
                items = [self._type(item, guards) for item in node.args]
                alike = len({_kind(item) for item in items}) == 1
                return {"type": "array", "items": items[0] if alike else ANY}
            case "record":
                values = (self._type(value, guards) for value in node.args)
                return record(**dict(zip(node.value, values, strict=True)))
            case "get":
                self._expect(node.args[0], guards, "object", "entity")
                return ANY
            case "if":
                return self._branches(node, guards)
            case "call":
                return self._call(node, guards)
        if node.op in ARITHMETIC:
            for term in node.args:
                self._number(term, guards)
            return NUMBER
        self._test(node, guards)
        return BOOLEAN

    def _test(self, node: Node, guards: Guards) -> None:
        match node.op:
            case "and" | "or":
                onward = node.op == "and"
                for term in node.args:
                    self._expect(term, guards, "boolean")
                    if not outcomes(term, self._known) & (YES if onward else NO):
                        break
                    guards |= _guards(term, onward)
            case "!":
                self._expect(node.args[0], guards, "boolean")
            case "has":
                self._has(node.args[0], node.value, guards)
            case "like":
                self._expect(node.args[0], guards, "string")
            case "isEmpty":
                self._expect(node.args[0], guards, "array")
            case "is" | "in":
                self._expect(node.args[0], guards, "entity")
                for container in node.args[1:]:
                    self._expect(container, guards, "entity", "array")
            case "compare":
                for side in node.args:
                    self._number(side, guards)
            case "<" | "<=" | ">" | ">=":
                ordered = ("number", "extension")
                self._alike([(side, self._expect(side, guards, *ordered)) for side in node.args])
            case "==":
                self._alike([(side, self._type(side, guards)) for side in node.args])
            case "contains" | "containsAny" | "containsAll":
                self._contains(node, guards)

    def _number(self, node: Node, guards: Guards) -> None:
        if number_of(node) is None:
            self._expect(node, guards, "number")

    def _branches(self, node: Node, guards: Guards) -> Schema:
        test, *branches = node.args
        self._expect(test, guards, "boolean")
        found = [
            self._type(branch, guards | _guards(test, outcome == YES))
            for branch, outcome in zip(branches, (YES, NO), strict=True)
            if outcomes(test, self._known) & outcome
        ]
        return found[0] if len(found) == 1 or found[:1] == found[1:] != [] else ANY

    def _call(self, node: Node, guards: Guards) -> Schema:
        for argument in node.args:
            self._expect(argument, guards, "string" if node.value in _CONSTRUCTORS else "extension")
        return _EXTENSION if node.value in _CONSTRUCTORS else ANY

    def _contains(self, node: Node, guards: Guards) -> None:
        whole, part = node.args
        if node.op == "contains":
            parts = [(part, self._type(part, guards))]
        else:
            parts = self._members(part, guards)
        members = self._members(whole, guards)
        # One side is nearly always a single attribute, so this stays linear.
        for member in members:
            for other in parts[:1] if min(len(members), len(parts)) > 1 else parts:
                self._alike([member, other])

    def _members(self, node: Node, guards: Guards) -> list[tuple[Node, Schema]]:
        if node.op == "set":
            return [(item, self._type(item, guards)) for item in node.args]
        items = self._expect(node, guards, "array").get("items")
        return [(node, simplified(items, self._root))]

    def _alike(self, sides: list[tuple[Node, Schema]]) -> None:
        if len({_kind(found) for _, found in sides} - {None}) > 1:
            what = " and ".join(_described(*side) for side in sides)
            raise Misuse(f"{what}, so they cannot be compared", _word(sides[0][0]))
        for (node, found), (other, _) in (sides, sides[::-1]):
            if other.op == "value" and other.value not in found.get("known", [other.value]):
                message = f"{_shown(node)} is never {_shown(other)}"
                raise Misuse(message + _hint(other.value, found["known"]), other.value)

    def _has(self, base: Node, name: str, guards: Guards) -> None:
        if base.op != "path":
            self._expect(base, guards, "object", "entity")
            return
        path = (*base.value, name)
        parent = self._record(base.value, guards)
        if path[:2] == ARGUMENTS and len(path) > 2:
            self.tested[path] = _field(parent, name) is not None
        elif _field(parent, name) is None:
            raise _no_such(path, parent)

    def _record(self, path: Path, guards: Guards) -> Schema:
        found = self._path(path, guards)
        if _kind(found) not in ("object", None):
            raise Misuse(f"{_described(Node('path', (), path), found)}, not a record", path[-1])
        return found

    def _path(self, path: Path, guards: Guards) -> Schema:
        if not path:
            return self._schema
        parent, name = self._record(path[:-1], guards), path[-1]
        found = _field(parent, name)
        if path not in guards and name not in parent.get("required", ()):
            if found is None:
                raise _no_such(path, parent)
            if name in parent.get("properties", ()) or parent.get("sparse"):
                guard = (
                    f"{_dotted(path[:-1])} has {name if name.isidentifier() else json.dumps(name)}"
                )
                raise Misuse(
                    f"`{_dotted(path)}` may be missing, and then the rule would deny: put"
                    f" `{guard} &&` before it (in JSON, a condition with the op `exists`)",
                    name,
                )
        return simplified(found, self._root)


def _field(parent: Schema, name: str) -> object | None:
    """The schema of an attribute, or None if the record has no room for it."""
    properties, others = parent.get("properties"), parent.get("additionalProperties")
    if properties and name in properties:
        return properties[name] or ANY
    if others is False or (others is None and properties is not None):
        return ANY if "patternProperties" in parent else None
    return others or ANY


def _guards(test: Node, truth: bool) -> Guards:
    """The attributes known to exist once the test has come out this way."""
    if test.op == "has" and truth and test.args[0].op == "path":
        return frozenset([(*test.args[0].value, test.value)])
    if test.op == "!":
        return _guards(test.args[0], not truth)
    if test.op not in ("and", "or") or not test.args:
        return frozenset()
    each = [_guards(term, truth) for term in test.args]
    return each[0].union(*each) if truth == (test.op == "and") else each[0].intersection(*each)


def _kind(schema: Schema) -> str | None:
    return "number" if schema.get("type") == "integer" else schema.get("type")


def _dotted(path: Path) -> str:
    return ".".join(path)


def _word(node: Node) -> str:
    return str(node.value[-1] if node.op == "path" else node.value if node.op == "value" else "")


def _shown(node: Node) -> str:
    if node.op == "path":
        return f"`{_dotted(node.value)}`"
    return f"`{json.dumps(node.value)}`" if node.op == "value" else "a value here"


def _described(node: Node, found: Schema) -> str:
    return f"{_shown(node)} is {_WORDS[str(_kind(found))]}"


def _hint(word: str, options: Iterable[str]) -> str:
    options = list(filter(None, options))
    folded = {option.lower(): option for option in options}
    if close := get_close_matches(word.lower(), folded, 1):
        return f": did you mean `{folded[close[0]]}`?"
    return f": there are {', '.join(options[:20])}" if options else ""


def _no_such(path: Path, parent: Schema) -> Misuse:
    message = f"`{_dotted(path[:-1])}` has no `{path[-1]}`"
    return Misuse(message + _hint(path[-1], parent.get("properties", ())), path[-1])
