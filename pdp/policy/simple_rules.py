"""The three rules that people ask for most, as ordinary JSON policies."""

from collections.abc import Iterable, Sequence
from typing import Literal

from remit.catalog.analysis import Resource
from remit.catalog.credentials import MASK
from remit.catalog.identities import kind_of, lineage
from remit.catalog.tiers import ActionTier
from remit.pdp.policy.json_rules import Condition, JsonRule

Restriction = Literal["only", "never", "ask"]
# Unrelated tools name these, so "only" them is said of one server. A service is the same service
# through its server and through the shell.
_GENERAL_KINDS = ("file", "url", "table", "mailto")
MOST_IN_A_REASON = 5


def names_in(resource: Resource) -> list[str]:
    """What a rule could name to cover the resource, from the widest container to itself."""
    if kind_of(resource.id) == "tool":
        return []
    line = reversed(lineage(resource.id))
    return [name for name in line if name.partition(":")[2].strip("/") and MASK not in name]


def simple_rules(
    restriction: Restriction,
    upstream: str,
    names: Sequence[str],
    tools: Sequence[str],
    *,
    changes_only: bool,
) -> list[JsonRule]:
    """`names` are canonical identities, and `tools` have their full names."""
    tier = ActionTier.INTERNAL_MODIFY if changes_only else None
    verb = "change" if changes_only else "use"
    if restriction == "only":
        return [
            JsonRule(
                "forbid",
                reason=f"Agents may {verb} only {_listed(allowed)}. Name one of these in the call.",
                upstreams=(upstream,) if kind in _GENERAL_KINDS and not tools else None,
                tools=tuple(tools) or None,
                except_resources=tuple(allowed),
                min_tier=tier,
                when=(Condition("resource.kind", "==", kind),),
            )
            for kind, allowed in _by_kind(names).items()
        ]
    what = " on ".join(_listed(part) for part in (tools, names) if part)
    reason = (
        f"Agents may never {verb} {what}."
        if restriction == "never"
        else f"A person must agree before agents {verb} {what}."
    )
    return [
        JsonRule(
            "forbid" if restriction == "never" else "escalate",
            reason=reason,
            tools=tuple(tools) or None,
            resources=tuple(names) or None,
            min_tier=tier,
        )
    ]


def _by_kind(names: Iterable[str]) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {}
    for name in names:
        kinds.setdefault(kind_of(name), []).append(name)
    return kinds


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_IN_A_REASON
    return ", ".join(names[:MOST_IN_A_REASON]) + (f" and {more} more" if more > 0 else "")
