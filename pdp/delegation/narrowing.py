"""No bound of a child is looser than its parent's: one rule for each dimension."""

from collections.abc import Iterator, Mapping

from remit.catalog.pacing import pace
from remit.pdp.config.labels import Ranks
from remit.pdp.config.loosening import approver_widenings, audience_widenings
from remit.pdp.config.model import Agent, Budget
from remit.pdp.config.prefixes import prefix_within
from remit.pdp.delegation.grants import Constraints, Grant, asks_sooner, matches
from remit.pdp.session.budgets import limits


def widenings(parent: Grant, child: Grant, ranks: Ranks) -> Iterator[tuple[str, str]]:
    """Yield the dimension and a description of each way that the child exceeds the parent."""
    by_dimension = {
        "tools": tool_widenings(parent, child),
        "max_tier": tier_widenings(parent, child),
        "escalate_at": threshold_widenings(parent, child),
        "routine": routine_widenings(parent, child),
        "caps": cap_widenings(parent.caps, child.caps, ranks),
        "constraints": constraint_widenings(parent.constraints, child.constraints),
        "budget": budget_widenings(parent.budget, child.budget),
    }
    for dimension, found in by_dimension.items():
        yield from ((dimension, description) for description in found)


def tool_widenings(parent: Grant, child: Grant) -> Iterator[str]:
    for pattern in child.tools:
        pace()
        if not matches(parent.tools, pattern):
            yield f"adds the tool {pattern}"
    for action in sorted(parent.withheld):
        pace()
        if child.covers(action):
            yield f"adds the tool {action}"


def tier_widenings(parent: Grant, child: Grant) -> Iterator[str]:
    if child.max_tier > parent.max_tier:
        yield f"raises the highest tier from {parent.max_tier} to {child.max_tier}"


def threshold_widenings(parent: Grant, child: Grant) -> Iterator[str]:
    if asks_sooner(parent.escalate_at, child.escalate_at):
        yield f"raises the threshold for asking from {parent.escalate_at} to {child.escalate_at}"


def routine_widenings(parent: Grant, child: Grant) -> Iterator[str]:
    for kind in child.routine:
        if kind not in parent.routine:
            yield f"makes {kind} routine"


def cap_widenings(
    parent: Mapping[str, str], child: Mapping[str, str], ranks: Ranks
) -> Iterator[str]:
    for hierarchy in sorted(parent.keys() | child.keys()):
        levels = ranks.get(hierarchy, {})
        if hierarchy not in child:
            yield f"drops the {hierarchy} cap"
        elif hierarchy not in parent:
            yield f"adds a {hierarchy} cap that the parent does not have"
        elif levels.get(child[hierarchy], len(levels)) > levels.get(parent[hierarchy], -1):
            yield f"raises the {hierarchy} cap from {parent[hierarchy]} to {child[hierarchy]}"


def constraint_widenings(parent: Constraints, child: Constraints) -> Iterator[str]:
    if not prefix_within(child.id_prefix, parent.id_prefix):
        yield f"moves id_prefix outside {parent.id_prefix}"
    for key in ("kind", "host", "upstream"):
        before, after = getattr(parent, key), getattr(child, key)
        if before != after:
            verb = "adds" if not before else "drops" if not after else "changes"
            yield f"{verb} the {key} constraint"


def agent_widenings(before: Agent, after: Agent) -> Iterator[str]:
    """Of the bounds that an agent has beside those of the grants that it is given."""
    yield from ceiling_widenings(before.daily, after.daily)
    yield from approver_widenings(before.approvers, after.approvers)
    yield from audience_widenings(before, after)
    if (hours := after.max_session_hours) > before.max_session_hours:
        yield f"lengthens its sessions from {before.max_session_hours:g} to {hours:g} hours"
    if after.outage_cache_minutes > before.outage_cache_minutes:
        yield f"lets it reuse decisions for {after.outage_cache_minutes} minutes of an outage"
    if after.allow_bearer > before.allow_bearer:
        yield "permits bearer tokens on a network"


def ceiling_widenings(before: Budget | None, after: Budget | None) -> Iterator[str]:
    if before:
        yield from budget_widenings(before, after or Budget(), "daily ceiling")


def budget_widenings(parent: Budget, child: Budget, what: str = "budget") -> Iterator[str]:
    allowed = limits(child)
    for name, limit in limits(parent).items():
        if name not in allowed:
            yield f"drops the {name} {what}"
        elif allowed[name] > limit:
            yield f"raises the {name} {what} from {limit} to {allowed[name]}"
