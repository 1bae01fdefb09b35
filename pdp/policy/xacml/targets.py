"""XACML targets, and an index that skips the rules whose target cannot match."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from remit.pdp.policy.xacml.combining import Node
from remit.pdp.policy.xacml.elements import Element
from remit.pdp.policy.xacml.expressions import Attribute, Context, Expressions, member
from remit.pdp.policy.xacml.functions import FAILURES, settle

_INDEXED = ("string-equal", "anyURI-equal")


class TargetElement(NamedTuple):
    matches: Callable[[Context], bool]
    # It cannot match unless each of these attributes has one of the values given.
    needs: dict[Attribute, frozenset[str]]


def _all(parts: Sequence[TargetElement]) -> TargetElement:
    if len(parts) == 1:
        return parts[0]
    needs = {attribute: values for part in parts for attribute, values in part.needs.items()}
    return TargetElement(partial(settle, False, [part.matches for part in parts]), needs)


def _any(parts: Sequence[TargetElement]) -> TargetElement:
    if len(parts) == 1:
        return parts[0]
    needs = {
        attribute: frozenset().union(*(part.needs[attribute] for part in parts))
        for attribute in parts[0].needs
        if all(attribute in part.needs for part in parts)
    }
    return TargetElement(partial(settle, True, [part.matches for part in parts]), needs)


def _match(element: Element, expressions: Expressions) -> TargetElement:
    element.holding("AttributeValue", "AttributeDesignator")
    if [child.tag for child in element.children] != ["AttributeValue", "AttributeDesignator"]:
        raise element.fault("<Match> needs an <AttributeValue> and then an <AttributeDesignator>")
    constant, bag = map(expressions.compile, element.children)
    function = expressions.function(element, element["MatchId"], [constant, member(bag)])
    if function.result != "boolean":
        raise element.fault("the function of a <Match> must give a boolean")
    value, read = constant.evaluate(Context(None)), bag.evaluate
    if element["MatchId"].rpartition(":")[2] in _INDEXED:
        needs = dict.fromkeys(bag.attributes, constant.texts)
        return TargetElement(lambda context: value in read(context), needs)
    test = partial(function.call, value)
    return TargetElement(lambda context: any(map(test, read(context))), {})


def compile_target(element: Element | None, expressions: Expressions) -> TargetElement:
    def all_of(element: Element) -> TargetElement:
        return _all([_match(match, expressions) for match in element.several("Match")])

    def any_of(element: Element) -> TargetElement:
        return _any([*map(all_of, element.several("AllOf"))])

    return _all([*map(any_of, element.holding("AnyOf").children)] if element else [])


def index(
    children: Sequence[tuple[Node, TargetElement]], expressions: Expressions
) -> Callable[[Context], Sequence[Node]]:
    """Give a function that lists, in order, the nodes that may apply to a request."""
    nodes = [node for node, _ in children]
    variety = Counter(
        attribute for attribute, _ in {need for _, to in children for need in to.needs.items()}
    )
    if not variety:
        return lambda _: nodes
    key = max(variety, key=variety.__getitem__)
    read = expressions.readers[key]
    always = [place for place, (_, target) in enumerate(children) if key not in target.needs]
    places: dict[str, list[int]] = {}
    for place, (_, target) in enumerate(children):
        for value in target.needs.get(key, ()):
            places.setdefault(value, []).append(place)

    def candidates(context: Context) -> Sequence[Node]:
        try:
            values = read(context)
        except FAILURES:
            return nodes
        if not values:
            # A target that requires the attribute is then Indeterminate, and must get to say so.
            return nodes
        found = {place for value in values for place in places.get(value, ())}
        return [nodes[place] for place in sorted(found.union(always))]

    return candidates
