"""XACML expressions, type-checked once and compiled to closures."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from remit.catalog.pacing import pace
from remit.pdp.policy import regexes
from remit.pdp.policy.xacml.datatypes import type_of, value_of
from remit.pdp.policy.xacml.elements import MAX_DEPTH, Element
from remit.pdp.policy.xacml.functions import FAILURES, FUNCTIONS, PREFIX, Function, settle, to_re2

# Counted with every reference written out, so that references cannot multiply the work.
MAX_ELEMENTS = 100_000
MAX_COMBINATIONS = 100_000
MAX_CHARACTERS_COMPARED = 50_000_000
_SECONDS_PER_COMBINATION = 5e-7
_SECONDS_PER_CHARACTER = 1e-9

# How each higher-order function folds the results over its first bag, and over the others.
_QUANTIFIERS = {
    "any-of": (any, any),
    "all-of": (all, all),
    "any-of-any": (any, any),
    "all-of-any": (all, any),
    "any-of-all": (any, all),
    "all-of-all": (all, all),
}
_HIGHER_ORDER = {
    PREFIX(version) + name: name for version in ("1.0", "3.0") for name in (*_QUANTIFIERS, "map")
}


class MissingAttribute(ValueError):
    """An attribute marked MustBePresent has no value."""


class Attribute(NamedTuple):
    category: str
    id: str
    type: str
    issuer: str | None = None


@dataclass(slots=True)
class Context:
    """One evaluation: the request, and what happened on the way to the decision."""

    request: Any
    bags: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    # Each rule or policy that was Indeterminate, even if a combining algorithm passed over it.
    failures: list[tuple[str, Exception]] = field(default_factory=list)


Evaluate = Callable[[Context], Any]
# Gives the function that reads an attribute's values from a request. Raises ValueError to refuse.
Finder = Callable[[Attribute], Callable[[Any], tuple[Any, ...]]]


class Expression(NamedTuple):
    type: str
    evaluate: Evaluate
    # What it is computed from. With no attribute, it is a constant.
    attributes: frozenset[Attribute] = frozenset()
    texts: frozenset[str] = frozenset()
    # Whether its values are an attribute's, unchanged.
    verbatim: bool = False


def _constant(type_name: str, value: Any) -> Expression:
    values = value if type_name.endswith("[]") else (value,)
    texts = frozenset(text for text in values if isinstance(text, str))
    return Expression(type_name, lambda _: value, texts=texts)


def _call(call: Callable[..., Any], operands: Sequence[Evaluate]) -> Evaluate:
    match operands:
        case [only]:
            return lambda context: call(only(context))
        case [left, right]:
            return lambda context: call(left(context), right(context))
    return lambda context: call(*[operand(context) for operand in operands])


def _n_of(operands: Sequence[Evaluate], context: Context) -> bool:
    wanted, tests = operands[0](context), operands[1:]
    if wanted > len(tests):
        raise ValueError("n-of asks for more arguments than it has")
    failures = []
    for test in tests:
        if wanted <= 0:
            break
        try:
            wanted -= test(context)
        except FAILURES as error:
            failures.append(error)
    if 0 < wanted <= len(failures):
        raise failures[0]
    return bool(wanted <= 0)


_LAZY: dict[str, Callable[[Sequence[Evaluate], Context], bool]] = {
    "or": partial(settle, True),
    "and": partial(settle, False),
    "n-of": _n_of,
}


def _over_bags(name: str, call: Callable[..., Any], is_bag: Sequence[bool], *values: Any) -> Any:
    bags = [value if bag else (value,) for value, bag in zip(values, is_bag, strict=True)]
    combinations = math.prod(map(len, bags))
    characters = sum(
        sum(len(value) for value in bag if isinstance(value, str)) * combinations // len(bag)
        for bag in bags
        if bag
    )
    if combinations > MAX_COMBINATIONS or characters > MAX_CHARACTERS_COMPARED:
        raise OverflowError(f"{name} was given too much to compare")
    pace(combinations * _SECONDS_PER_COMBINATION + characters * _SECONDS_PER_CHARACTER)
    if name == "map":
        return tuple(itertools.starmap(call, itertools.product(*bags)))
    outer, inner = _QUANTIFIERS[name]
    if outer is inner:
        return outer(itertools.starmap(call, itertools.product(*bags)))
    return outer(inner(call(left, right) for right in bags[1]) for left in bags[0])


class Expressions:
    """Compiles the expressions of one document, and notes what they compare."""

    def __init__(self, finder: Finder) -> None:
        self.variables: dict[str, Element] = {}
        self.readers: dict[Attribute, Evaluate] = {}
        # Each use of a function: where, its short name, and its arguments.
        self.uses: list[tuple[Element, str, Sequence[Expression]]] = []
        self._finder = finder
        self._entered = 0
        self._depth = 0

    @contextmanager
    def inside(self, element: Element) -> Iterator[None]:
        self._entered += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise element.fault(f"references are circular, or nest more than {MAX_DEPTH} deep")
        if self._entered > MAX_ELEMENTS:
            raise element.fault(f"with its references, the policy has over {MAX_ELEMENTS} parts")
        yield
        self._depth -= 1

    def only_child(self, element: Element) -> Expression:
        if len(element.children) != 1:
            raise element.fault(f"<{element.tag}> needs exactly one expression")
        return self.compile(element.children[0])

    def compile(self, element: Element) -> Expression:
        with self.inside(element):
            match element.tag:
                case "AttributeValue":
                    return _constant(type_of(element), value_of(element, type_of(element)))
                case "AttributeDesignator":
                    return self._designator(element.holding())
                case "VariableReference":
                    if (name := element["VariableId"]) not in self.variables:
                        raise element.fault(f"this policy defines no variable {name}")
                    return self.only_child(self.variables[name])
                case "Apply":
                    return self._apply(element)
        raise element.fault(f"<{element.tag}> is not supported as an expression")

    def function(self, element: Element, uri: str, operands: Sequence[Expression]) -> Function:
        """Look a function up, and check that it can take one value of each operand."""
        name = uri.rpartition(":")[2]
        if uri not in FUNCTIONS:
            known = [other for other in FUNCTIONS if other.lower().endswith(f":{name.lower()}")]
            advice = f"; write {known[0]}" if known else ""
            raise element.fault(f"the function {uri} is not supported{advice}")
        function = FUNCTIONS[uri]
        given = [operand.type for operand in operands]
        further = len(given) - len(function.parameters) if function.rest else 0
        wanted = [*function.parameters, *[function.rest] * further]
        if given != wanted:
            message = f"{name} takes ({', '.join(wanted)}) but is given ({', '.join(given)})"
            raise element.fault(message + ("; [] marks a bag" if "[]" in message else ""))
        if name.endswith("regexp-match") and not operands[0].attributes:
            for pattern in operands[0].texts:
                try:
                    regexes.compiled(pattern, to_re2)
                except ValueError as error:
                    raise element.fault(f"{pattern}: {error}") from None
        self.uses.append((element, name, operands))
        return function

    def _designator(self, element: Element) -> Expression:
        issuer = element.attributes.get("Issuer")
        attribute = Attribute(element["Category"], element["AttributeId"], type_of(element), issuer)
        if attribute not in self.readers:
            try:
                self.readers[attribute] = _remembered(self._finder(attribute), len(self.readers))
            except ValueError as error:
                raise element.fault(str(error)) from None
        read = self.readers[attribute]

        def required(context: Context) -> Any:
            if bag := read(context):
                return bag
            raise MissingAttribute(f"{attribute.id} is missing")

        must = element.attributes.get("MustBePresent", "false").strip()
        if must not in ("true", "1", "false", "0"):
            raise element.fault("MustBePresent is either true or false")
        evaluate = required if must in ("true", "1") else read
        return Expression(f"{attribute.type}[]", evaluate, frozenset({attribute}), verbatim=True)

    def _apply(self, element: Element) -> Expression:
        uri = element["FunctionId"]
        children = [child for child in element.children if child.tag != "Description"]
        if uri in _HIGHER_ORDER:
            if not children or children[0].tag != "Function":
                raise element.fault(f"{_HIGHER_ORDER[uri]} takes a <Function> first")
            operands = [self.compile(child) for child in children[1:]]
            result, evaluate = self._higher_order(children[0], _HIGHER_ORDER[uri], operands)
        else:
            operands = [self.compile(child) for child in children]
            function = self.function(element, uri, operands)
            parts = [operand.evaluate for operand in operands]
            lazy = _LAZY.get(uri.rpartition(":")[2])
            result = function.result
            evaluate = partial(lazy, parts) if lazy else _call(function.call, parts)
        if attributes := frozenset().union(*(operand.attributes for operand in operands)):
            texts = () if result == "boolean" else (operand.texts for operand in operands)
            verbatim = uri.endswith("one-and-only") and operands[0].verbatim
            return Expression(result, evaluate, attributes, frozenset().union(*texts), verbatim)
        try:
            return _constant(result, evaluate(Context(None)))
        except FAILURES as error:
            raise element.fault(f"this always fails: {error}") from None

    def _higher_order(
        self, element: Element, name: str, operands: Sequence[Expression]
    ) -> tuple[str, Evaluate]:
        is_bag = [operand.type.endswith("[]") for operand in operands]
        function = self.function(element, element["FunctionId"], [*map(member, operands)])
        if name in ("any-of", "all-of", "map"):
            if sum(is_bag) != 1:
                raise element.fault(f"{name} takes exactly one bag")
        elif name != "any-of-any" and is_bag != [True, True]:
            raise element.fault(f"{name} takes two bags")
        if function.result.endswith("[]") or (name != "map" and function.result != "boolean"):
            raise element.fault(f"{name} cannot use a function that gives {function.result}")
        call = partial(_over_bags, name, function.call, is_bag)
        result = f"{function.result}[]" if name == "map" else "boolean"
        return result, _call(call, [operand.evaluate for operand in operands])


def member(expression: Expression) -> Expression:
    """A bag as the type checker sees one of its values."""
    return expression._replace(type=expression.type.removesuffix("[]"))


def _remembered(find: Callable[[Any], tuple[Any, ...]], slot: int) -> Evaluate:
    def read(context: Context) -> tuple[Any, ...]:
        pace()
        bag = context.bags.get(slot)
        if bag is None:
            bag = context.bags[slot] = find(context.request)
        return bag

    return read
