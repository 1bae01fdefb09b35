"""A standard XACML request, decided as any XACML engine would decide it."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from remit.pdp.policy.request import PolicyError
from remit.pdp.policy.xacml.attributes import CLOCK, ENVIRONMENT, read_clock
from remit.pdp.policy.xacml.combining import Duty
from remit.pdp.policy.xacml.datatypes import NAMES, value_of
from remit.pdp.policy.xacml.elements import Element, parse
from remit.pdp.policy.xacml.expressions import Attribute, Context, Expressions, MissingAttribute
from remit.pdp.policy.xacml.policies import ROOTS, Compiler

Attributes = dict[Attribute, list[Any]]


class Response(NamedTuple):
    decision: str
    # The last part of the standard's status code, and for an Indeterminate what went wrong.
    status: str
    message: str
    duties: tuple[Duty, ...]


def read_request(source: str | bytes, now: datetime) -> Attributes:
    """Raises PolicyError for a request that is malformed or asks for several decisions."""
    attributes: Attributes = {}
    categories = set()
    for group in (
        parse(source, "Request").holding("RequestDefaults", "Attributes").all("Attributes")
    ):
        if (category := group["Category"]) in categories:
            raise group.fault(f"{category} is repeated, and multiple decisions are not supported")
        categories.add(category)
        for attribute in group.holding("Content", "Attribute").all("Attribute"):
            for element in attribute.several("AttributeValue"):
                # No policy can ask for a value of any other type.
                if type_name := NAMES.get(element["DataType"]):
                    for issuer in {None, attribute.attributes.get("Issuer")}:
                        key = Attribute(category, attribute["AttributeId"], type_name, issuer)
                        attributes.setdefault(key, []).append(value_of(element, type_name))
    for name, type_name in CLOCK.items():
        attributes.setdefault(Attribute(ENVIRONMENT, name, type_name), [read_clock(type_name, now)])
    return attributes


def load_policy(
    source: str | bytes, others: Iterable[str | bytes] = ()
) -> Callable[[Attributes], Response]:
    """Compile a policy. `others` are documents that it may refer to, read only if it does."""

    @cache
    def library() -> list[Element]:
        found = []
        for other in others:
            try:
                found.append(parse(other, *ROOTS))
            except PolicyError:
                continue
        return found

    def resolve(reference: Element) -> Element:
        tag, name = reference.tag.removesuffix("IdReference"), reference.text.strip()
        if reference.attributes.keys() - {"Version"}:
            raise reference.fault("a reference can name an exact Version, but no range")
        found = [
            root
            for root in library()
            if root.attributes.get(f"{tag}Id") == name
            and reference.attributes.items() <= root.attributes.items()
        ]
        if len(found) != 1:
            raise reference.fault(f"{len(found)} readable documents define the {tag} {name}")
        return found[0]

    expressions = Expressions(lambda key: lambda attributes: tuple(attributes.get(key, ())))
    root, _ = Compiler(expressions, resolve).compile(parse(source, *ROOTS))

    def decide(attributes: Attributes) -> Response:
        context = Context(attributes)
        result = root.evaluate(context)
        if not result.possible:
            return Response(result.decision, "ok", "", result.duties)
        name, error = context.failures[0]
        status = "missing-attribute" if isinstance(error, MissingAttribute) else "processing-error"
        return Response(result.decision, status, f"{name}: {error}", ())

    return decide
