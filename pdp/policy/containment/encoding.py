"""Rules as formulas.

An expression that is not modelled may come to anything, though to the same thing wherever it is
written. That adds models and loses none, so a proof still holds, and an example is tried anyway.
"""

from collections.abc import Hashable
from typing import NamedTuple

from remit.catalog.identities import ANY_TABLE
from remit.catalog.identities.kinds import NETWORK_SCHEMES
from remit.pdp.policy.cedar.reading import NO, YES, Known, outcomes
from remit.pdp.policy.cedar.rewriting import number_of
from remit.pdp.policy.cedar.tree import ARGUMENTS, ARITHMETIC, Entity, Node, Path, is_under, walk
from remit.pdp.policy.containment.logic import Logic, Term
from remit.pdp.policy.containment.unknowns import Member, Unknowns
from remit.pdp.policy.engine import Pattern


class Truth(NamedTuple):
    # Whether it evaluates without an error.
    ok: Term
    # If so, whether it is true.
    holds: Term


class _NotModelled(Exception):
    pass


class Encoder:
    def __init__(self, logic: Logic, unknowns: Unknowns) -> None:
        self._logic = logic
        self._at = unknowns.at
        # Pairs of paths, and whether they are equal.
        self.equalities: dict[tuple[Path, Path], Term] = {}
        # What was assumed about the expressions that are not modelled.
        self.guesses: dict[Hashable, Truth] = {}

    def opaque(self, key: Hashable) -> Truth:
        guess = Truth(self._logic.boolean((key, "ok")), self._logic.boolean((key, "holds")))
        return self.guesses.setdefault(key, guess)

    def truth(self, node: Node) -> Truth:
        logic = self._logic
        match node.op:
            case "and" | "or":
                return self._chain(node)
            case "!":
                ok, holds = self.truth(node.args[0])
                return Truth(ok, logic.no(holds))
            case "if":
                test, then, otherwise = map(self.truth, node.args)
                ok, holds = (
                    logic.apply("if", test.holds, *p) for p in zip(then, otherwise, strict=True)
                )
                return Truth(logic.all([test.ok, ok]), holds)
            case "within" | "among":
                variable, entities = node.value
                tests = (self._is_in(variable, e, node.op == "among") for e in sorted(entities))
                return Truth(logic.true, logic.any(tests))
            case "matches":
                return Truth(logic.true, self._id_matches(node.value))
        if (certain := outcomes(node, Known({}))) in (YES, NO):
            return Truth(logic.true, logic.true if certain == YES else logic.false)
        try:
            return self._leaf(node)
        except _NotModelled:
            return self.opaque(repr(node))

    def _chain(self, node: Node) -> Truth:
        logic = self._logic
        terms = list(map(self.truth, node.args))
        ok = logic.true
        for term in reversed(terms):
            stops = logic.no(term.holds) if node.op == "and" else term.holds
            ok = logic.all([term.ok, ok if ok == logic.true else logic.any([stops, ok])])
        join = logic.all if node.op == "and" else logic.any
        return Truth(ok, join(term.holds for term in terms))

    def _leaf(self, node: Node) -> Truth:
        match node.op:
            case "path":
                unknown = self._at(*_path(node))
                return Truth(unknown.kinds["boolean"], unknown.truth)
            case "has" if node.args[0].op == "path":
                path = node.args[0].value
                return Truth(self._at(*path).kinds["object"], self._at(*path, node.value).present)
            case "like":
                path = _path(node.args[0])
                return Truth(self._at(*path).kinds["string"], self._text(path, node.value))
            case "compare" | "<" | "<=" | ">" | ">=":
                return self._comparison(node)
            case "alike" if node.args[1].op == "set" and len(_members(node.args[1])) == 1:
                listed = self._at(*_path(node.args[0]))
                foreign = listed.has_other_than(_members(node.args[1])[0][0])
                ok = self._logic.all([listed.kinds["array"], self._logic.no(foreign)])
                return Truth(ok, self._logic.true)
            case "==":
                return self._equality(*sorted(node.args, key=lambda side: side.op != "path"))
            case "contains" if node.args[0].op == "set":
                path = _path(node.args[1])
                options = (self._equals(path, member) for member in _members(node.args[0]))
                return Truth(self._at(*path).present, self._logic.any(options))
            case "contains" | "containsAny" | "containsAll" | "isEmpty":
                return self._set_test(node)
        raise _NotModelled

    def _comparison(self, node: Node) -> Truth:
        logic, parts = self._logic, list(walk(node))
        # Cedar's own arithmetic may overflow, and its own comparisons fail on fractions.
        if node.op != "compare" and any(
            part.op in (*ARITHMETIC, "call") or is_under(part, ARGUMENTS) or _is_spent(part)
            for part in parts
        ):
            raise _NotModelled
        holds = logic.apply(node.value or node.op, *map(self._number, node.args))
        numbers = (self._at(*part.value).kinds["number"] for part in parts if part.op == "path")
        return Truth(logic.all(numbers), holds)

    def _number(self, node: Node) -> Term:
        if (literal := number_of(node)) is not None:
            return self._logic.number(literal)
        if node.op not in ARITHMETIC:
            return self._at(*_path(node)).number
        if node.op == "*" and all(number_of(factor) is None for factor in node.args):
            raise _NotModelled
        return self._logic.apply(node.op, *map(self._number, node.args))

    def _equality(self, left: Node, right: Node) -> Truth:
        path = _path(left)
        if right.op != "path":
            return Truth(self._at(*path).present, self._equals(path, _member(right)))
        logic, pair = self._logic, (path, _path(right))
        self.equalities[pair] = self.opaque(frozenset(pair)).holds
        return Truth(logic.all(self._at(*side).present for side in pair), self.equalities[pair])

    def _equals(self, path: Path, literal: Member) -> Term:
        logic, unknown, (kind, value) = self._logic, self._at(*path), literal
        if kind is str:
            return logic.all([unknown.kinds["string"], self._text(path, (value,))])
        if kind is int:
            return logic.all([unknown.kinds["number"], logic.apply("==", unknown.number, value)])
        return logic.all(
            [unknown.kinds["boolean"], unknown.truth if value else logic.no(unknown.truth)]
        )

    def _set_test(self, node: Node) -> Truth:
        logic, whole, part = self._logic, node.args[0], node.args[-1]
        listed = self._at(*_path(part if whole.op == "set" else whole))
        if node.op == "isEmpty":
            holds = listed.is_subset(frozenset())
        elif node.op == "contains":
            holds = listed.contains(_member(part))
        elif node.op == "containsAll" and whole.op == "set":
            holds = listed.is_subset(frozenset(_members(whole)))
        else:
            join = logic.all if node.op == "containsAll" else logic.any
            holds = join(map(listed.contains, _members(whole if whole.op == "set" else part)))
        return Truth(listed.kinds["array"], holds)

    def _text(self, path: Path, pattern: Pattern) -> Term:
        """A resource's kind and an action's upstream are the starts of their ids."""
        name = pattern[0] if len(pattern) == 1 else ""
        if path == ("resource", "kind") and name.isalnum() and name not in NETWORK_SCHEMES:
            schemes = sorted(NETWORK_SCHEMES) if name == "url" else [name]
            return self._logic.any(self._id_matches((f"{scheme}:", "")) for scheme in schemes)
        if path == ("action", "upstream") and _is_upstream(name):
            return self._at("action", "id").text.matches((f"{name}__", ""))
        return self._at(*path).text.matches(pattern)

    def _id_matches(self, pattern: Pattern) -> Term:
        return self._at("resource", "id").text.matches(pattern)

    def _is_in(self, variable: str, entity: Entity, exactly: bool) -> Term:
        kind, name = entity
        if kind == "Group":
            return self._at("principal", "groups").contains((str, name))
        itself = self._at(variable, "id").text.matches((name,))
        if exactly or kind == "Person" or (kind == "Action" and not _is_upstream(name)):
            return itself
        if kind == "Action":
            return self._text(("action", "upstream"), (name,))
        return self._logic.any([itself, self._is_below(name)])

    def _is_below(self, identity: str) -> Term:
        logic, matches = self._logic, self._id_matches
        if identity.endswith("/"):
            return matches((identity, ""))
        if identity.index(":") == len(identity) - 1:
            return logic.all([matches((identity, "")), logic.no(matches((identity + "//", "")))])
        if identity.startswith("mailto:@"):
            return matches(("mailto:", identity.removeprefix("mailto:")))
        if identity.startswith("mailto:"):
            return logic.all([matches((identity + "/", "")), logic.no(matches(("", "@", "")))])
        return matches((identity + ("." if identity.startswith(ANY_TABLE) else "/"), ""))


def _is_upstream(name: str) -> bool:
    return bool(name) and "__" not in name + "_"


def _is_spent(node: Node) -> bool:
    return is_under(node, ("context", "session", "spent"))


def _path(node: Node) -> Path:
    if node.op != "path" or len(node.value) < 2:
        raise _NotModelled
    path: Path = node.value
    return path


def _member(node: Node) -> Member:
    if node.op != "value":
        raise _NotModelled
    return type(node.value), node.value


def _members(node: Node) -> list[Member]:
    if node.op != "set":
        raise _NotModelled
    return list(map(_member, node.args))
