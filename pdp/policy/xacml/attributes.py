"""Remit's request document as XACML attributes."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from remit.catalog.pacing import paced
from remit.pdp.policy.document import Document
from remit.pdp.policy.shape import example_at
from remit.pdp.policy.xacml.datatypes import read
from remit.pdp.policy.xacml.expressions import Attribute

_XACML = "urn:oasis:names:tc:xacml:"
SUBJECT = f"{_XACML}1.0:subject-category:access-subject"
INTERMEDIARY = f"{_XACML}1.0:subject-category:intermediary-subject"
ACTION = f"{_XACML}3.0:attribute-category:action"
RESOURCE = f"{_XACML}3.0:attribute-category:resource"
ENVIRONMENT = f"{_XACML}3.0:attribute-category:environment"

CLOCK = {f"{_XACML}1.0:environment:current-{name}": name for name in ("time", "date", "dateTime")}

_OWN = "urn:remit:"
_CATEGORIES = {"principal": SUBJECT, "action": ACTION, "resource": RESOURCE, "context": ENVIRONMENT}
_STANDARD = {
    (SUBJECT, f"{_XACML}1.0:subject:subject-id"): "principal.id",
    (SUBJECT, f"{_XACML}2.0:subject:role"): "principal.groups",
    (INTERMEDIARY, f"{_XACML}1.0:subject:subject-id"): "context.agent.name",
    (ACTION, f"{_XACML}1.0:action:action-id"): "action.id",
    (RESOURCE, f"{_XACML}1.0:resource:resource-id"): "resource.id",
    (RESOURCE, f"{_XACML}2.0:resource:resource-ancestor-or-self"): "resource.ancestors",
    **{(ENVIRONMENT, name): "context.time.unix" for name in CLOCK},
}
# JSON has its own form for these types. The others are read from a string.
_NATIVE = {"boolean": (bool,), "integer": (int,), "double": (int, float)}


def read_clock(type_name: str, now: datetime) -> Any:
    day, _, time = now.isoformat().partition("T")
    return read(type_name, {"date": day, "time": time}.get(type_name, f"{day}T{time}"))


def path_of(attribute: Attribute) -> tuple[str, ...]:
    """Where the attribute lies in the document. Raises ValueError if it lies nowhere."""
    if attribute.issuer is not None:
        raise ValueError("Remit's attributes have no Issuer")
    if standard := _STANDARD.get((attribute.category, attribute.id)):
        return tuple(standard.split("."))
    if attribute.id.startswith(_OWN):
        path = tuple(map(unquote, attribute.id.removeprefix(_OWN).split(".")))
        example_at(path)
        category = _CATEGORIES[path[0]]
        if attribute.category == category:
            return path
    else:
        category = next((place for place, name in _STANDARD if name == attribute.id), "")
    if category:
        raise ValueError(f"{attribute.id} is in the category {category}")
    raise ValueError(
        f"Remit supplies no attribute {attribute.id}; its own are named like {_OWN}context.tier"
    )


def _convert(value: Any, type_name: str) -> Any:
    if type_name == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in _NATIVE.get(type_name, (str,)):
        raise ValueError(f"the value is not of the type {type_name}")
    if isinstance(value, str):
        return read(type_name, value)
    return float(value) if type_name == "double" else value


def _values(root: Any, path: Sequence[str]) -> list[Any]:
    """Everything at this path, through any lists on the way."""
    found = []
    pending = [(root, 0)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, list | tuple):
            pending.extend((item, depth) for item in paced(reversed(value)))
        elif depth == len(path):
            found.append(value)
        elif not isinstance(value, dict):
            raise ValueError(f"{path[depth - 1]} is not an object")
        elif path[depth] in value:
            pending.append((value[path[depth]], depth + 1))
    return found


def find(attribute: Attribute) -> Callable[[Document], tuple[Any, ...]]:
    """The reader of an attribute. A value of the wrong type fails it: it must not look absent."""
    path, type_name = path_of(attribute), attribute.type
    if attribute.id in CLOCK:
        if type_name != CLOCK[attribute.id]:
            raise ValueError(f"{attribute.id} is of the type {CLOCK[attribute.id]}")
        return lambda document: (
            read_clock(type_name, datetime.fromtimestamp(_values(document, path)[0], UTC)),
        )
    if (example := example_at(path)) is not None:
        [value, *_] = _values(example, ())
        if isinstance(value, dict):
            raise ValueError(f"{attribute.id} is no value: add one of {', '.join(value)}")
        fitting = [name for name, kinds in _NATIVE.items() if type(value) in kinds]
        if type_name not in (fitting := fitting or ["string", "anyURI"]):
            raise ValueError(f"{attribute.id} is of the type {' or '.join(fitting)}")
        if len(path) == 2 and type_name != "double":
            part, key = path
            if isinstance(example, list):
                return lambda document: tuple(document[part][key])
            return lambda document: (document[part][key],)

    def values(document: Document) -> tuple[Any, ...]:
        try:
            return tuple(_convert(value, type_name) for value in paced(_values(document, path)))
        except ValueError as error:
            raise ValueError(f"{attribute.id}: {error}") from None

    return values
