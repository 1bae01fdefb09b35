"""A row's identities, such as `jira:{issue_key:issue}`, and what a call makes of them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

from remit.catalog.analysis import Access, Resource
from remit.catalog.identities import kind_of
from remit.catalog.identities.spellings import UNSTATED
from remit.catalog.services.readers import MAX_NAMES, READERS, Call

_KIND = r"(?!file:|table:|https?:)[a-z][a-z0-9-]*:"
# The plain form takes one plain name, and anything else is a fault.
PLAIN = re.compile(_KIND + r"(?:[\w./-]|\{[\w-]+\})*\*?")
_SLOT = re.compile(r"\{([\w-]+(?:(?:\[\])?\.[\w-]+)*)(?:\?|:(\w+)|=([\w.-]+))\}")


class Slot(NamedTuple):
    steps: tuple[str, ...]
    reader: str
    default: str


class Template(NamedTuple):
    kind: str
    segments: tuple[str | Slot, ...]


@lru_cache(maxsize=8192)
def parse(text: str) -> Template | None:
    """None for the plain form."""
    if PLAIN.fullmatch(text):
        return None
    kind, _, path = text.partition(":")
    segments: list[str | Slot] = []
    for segment in path.split("/"):
        slot = _SLOT.fullmatch(segment)
        if not re.match(_KIND, text) or not (slot or re.fullmatch(r"[\w.-]+|\*", segment)):
            raise ValueError(
                f"{text!r} is not an identity such as github:{{owner}}/{{repo}}; "
                "files, URLs and tables are named by an argument's role"
            )
        if slot and slot[2] and slot[2] not in READERS:
            raise ValueError(f"{slot[2]!r} is not a reader; choose from {', '.join(READERS)}")
        if slot:
            steps = tuple(slot[1].replace("[]", "").split("."))
            segments.append(Slot(steps, slot[2] or "name", slot[3] or ""))
        else:
            segments.append(segment)
    return Template(kind, tuple(segments))


@lru_cache(maxsize=8192)
def arguments_in(identities: tuple[str, ...]) -> frozenset[str]:
    """The arguments that readers are given."""
    segments = (each for t in filter(None, map(parse, identities)) for each in t.segments)
    return frozenset(each.steps[0] for each in segments if isinstance(each, Slot))


def compose(templates: Iterable[Template], call: Call, access: Access) -> list[Resource]:
    """What the call names. If it names no item, it reaches all of the containers that it names."""
    named: list[Resource] = []
    containers: list[Resource] = []
    for kind, segments in templates:
        choices, complete = [], False
        for segment in segments:
            if isinstance(segment, str):
                choices.append([segment])
            else:
                paths = _read(segment, call)
                complete = bool(paths)
                choices.append(paths or [UNSTATED])
        while prod(map(len, choices)) > MAX_NAMES:
            choices[max(at for at, each in enumerate(choices) if len(each) > 1)] = ["*"]
        found = (service_resource(kind, "/".join(each), access) for each in product(*choices))
        (named if complete else containers).extend(found)
    return bounded(named or containers)


def bounded(resources: Iterable[Resource]) -> list[Resource]:
    """Too many to judge one by one are everything of their kinds."""
    found = list(dict.fromkeys(resources))
    if len(found) <= 2 * MAX_NAMES:
        return found
    return list(dict.fromkeys(service_resource(kind_of(r.id), "*", r.access) for r in found))


def service_resource(kind: str, path: str, access: Access) -> Resource:
    segments = path.split("/")
    kept = segments[: segments.index("*")] if "*" in segments else segments[:]
    while kept and kept[-1] == UNSTATED:
        kept.pop()
    identity = f"{kind}:{'/'.join(kept)}"
    if kind == "github":
        identity = identity.lower().removesuffix(".git")
    reach = "unknown" if not kept else "exact" if kept == segments else "subtree"
    return Resource(identity, access, reach)  # type: ignore[arg-type]


def _read(slot: Slot, call: Call) -> list[str]:
    values: list[Any] = [call.arguments]
    for step in slot.steps:
        objects = [each for v in values for each in (v if isinstance(v, list) else [v])]
        values = [found for each in objects for found in _members(each, step)]
    read = READERS[slot.reader]
    paths = [path for value in values or [None] for path in read(value, call)]
    return list(dict.fromkeys(paths)) or [slot.default] * bool(slot.default)


def _members(value: Any, name: str) -> list[Any]:
    """Some servers take other spellings of an argument's name, so each of them counts."""
    if not isinstance(value, Mapping):
        return []
    loose = loosely(name)
    return [each for key, each in value.items() if key == name or loosely(key) == loose]


def loosely(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")
