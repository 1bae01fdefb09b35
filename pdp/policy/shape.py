"""What the request document holds, so that a misspelt name is refused instead of never matching."""

from collections.abc import Sequence
from typing import Any

from remit.catalog.tiers import ActionTier
from remit.pdp.policy.document import document
from remit.pdp.policy.request import Request, SessionFacts, Target

# Every list has an item and every map a "*", to show their types. None stands for anything.
_EXAMPLE = document(
    Request(
        person="",
        groups=("",),
        upstream="",
        action="",
        tier=ActionTier.READ_ONLY,
        effects=frozenset({"reads"}),
        reversible=True,
        arguments={"*": None},
        agent="",
        trust=0,
        depth=1,
        now=0,
        programs=("",),
        attributes={"*": ""},
        session=SessionFacts(
            calls_by_tier={"*": 0},
            calls_by_tool={"*": 0},
            tools_used=("",),
            programs_used=("",),
            highest_labels={"*": ""},
            spent=0.5,
        ),
    ),
    Target("file:///", "file", "read", named=True, relations=("",)),
)


def example_at(path: Sequence[str]) -> Any:
    """A value of the type found at this path, or None if it may be any. Raises ValueError."""
    value: Any = _EXAMPLE
    for depth, key in enumerate(path):
        if value is None:
            break
        place = ".".join(path[:depth]) or "the request"
        if not isinstance(value, dict):
            raise ValueError(f"{place} has no fields, so no `{key}`")
        if key not in value and "*" not in value:
            raise ValueError(f"{place} has no `{key}`; it has {', '.join(value)}")
        value = value.get(key, value.get("*"))
    return value
