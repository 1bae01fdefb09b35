"""Standing approvals: which held calls an answer that lasts lets through."""

from collections.abc import Iterable
from datetime import datetime

from remit.pdp.approvals.model import Approval


def covers(rule: Approval, asked: Approval, known: Iterable[Approval], now: datetime) -> bool:
    """`known` has the rejections of the asking session: what was rejected by name asks again."""
    if not (rule.stands(now) and _within(asked, rule)):
        return False
    unnamed = asked.question.names - rule.question.names
    return not any(
        each.state in ("rejected", "refused")
        and each.session == asked.session
        and not unnamed.isdisjoint(each.question.names)
        for each in known
    )


def supersedes(new: Approval, old: Approval) -> bool:
    """Whether `old` adds nothing once `new` stands."""
    return old.standing and _within(old, new) and (old.lasts, new.lasts) != ("always", "session")


def overlaps(one: Approval, other: Approval) -> bool:
    """Whether some act could run under either."""
    ours, theirs = one.question.scope, other.question.scope
    return bool(
        ours
        and theirs
        and not ours.acts.isdisjoint(theirs.acts)
        and (_serves(one, other) or _serves(other, one))
    )


def _within(asked: Approval, rule: Approval) -> bool:
    granted, wanted = rule.question.scope, asked.question.scope
    return bool(
        granted
        and wanted
        and _serves(rule, asked)
        and wanted.acts <= granted.acts
        and asked.question.tier <= rule.question.tier
        and wanted.confined >= granted.confined
        # Whoever was made to ask sooner is meant to ask.
        and wanted.asks_from >= granted.asks_from
        and wanted.routine >= granted.routine
    )


def _serves(rule: Approval, asked: Approval) -> bool:
    """An answer serves the delegation that it was given to and those below, never one above."""
    granted, wanted = rule.question.scope, asked.question.scope
    assert granted
    assert wanted
    if (rule.person, rule.question.tool, granted.project) != (
        asked.person,
        asked.question.tool,
        wanted.project,
    ):
        return False
    if rule.lasts == "always":
        return granted.root_agent == wanted.root_agent
    return rule.delegation in wanted.chain
