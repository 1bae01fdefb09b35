"""Who may settle an approval, and what their answer does."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.pdp.approvals.model import Approval, Lasts, Scope
from remit.pdp.approvals.standing import covers, overlaps, supersedes
from remit.pdp.config.model import Person
from remit.pdp.effects import Advance

Right = Literal["see", "approve", "reject"]


def rights_over(approval: Approval, person: Person) -> set[Right]:
    """Only the person whom the agent acts for approves. An administrator can also reject."""
    if person.id == approval.person:
        return {"see", "approve", "reject"}
    if "admin" in person.roles:
        return {"see", "reject"}
    return {"see"} if "auditor" in person.roles else set()


def settle(
    approval: Approval,
    person: Person,
    known: Sequence[Approval],
    now: datetime,
    *,
    approve: bool,
    lasts: Lasts = "once",
) -> list[Advance]:
    """The answered approval comes first, and then those of `known` that the answer settles too.

    Raises Refused, or NotFound for someone who may not know of the approval.
    """
    event: Literal["approve", "reject"] = "approve" if approve else "reject"
    if not (rights := rights_over(approval, person)):
        raise missing(approval.id)
    if event not in rights:
        raise Refused(f"Only {approval.person} can approve this call.")
    if approval.state != "pending":
        raise Refused(f"This call is no longer waiting: it was {approval.state}.")
    if approval.expires_at <= now:
        raise Refused("This call is no longer waiting: it has expired.")
    answered = replace(approval.after(event), settled_by=person.id)
    if not approve or lasts == "once":
        return [Advance(answered)]
    if not approval.question.scope:
        raise Refused("A call like this can only be approved once at a time.")
    if lasts not in approval.question.offers:
        raise Refused("What a sub-agent is allowed lasts for its session at most.")
    until = now + timedelta(days=Scope.DAYS) if lasts == "always" else None
    rule = replace(answered, standing=True, lasts=lasts, lasts_until=until)
    effects = [Advance(rule)]
    for other in known:
        if other.id != rule.id and _waits(other, now) and covers(rule, other, known, now):
            effects.append(Advance(replace(other.after("approve"), settled_by=person.id)))
        elif supersedes(rule, other):
            effects.append(Advance(replace(other, standing=False)))
    return effects


def withdraw(rule: Approval, known: Sequence[Approval]) -> list[Advance]:
    """Afterwards nothing of `known` lets any of the rule's acts run unasked."""
    if not rule.standing:
        raise Refused("This is not a standing approval.")
    others = (each for each in known if each.id != rule.id and overlaps(rule, each))
    return [
        Advance(replace(each.after("expire") if unused else each, standing=False))
        for each in (rule, *others)
        if (unused := each.state == "approved") or each.standing
    ]


def _waits(approval: Approval, now: datetime) -> bool:
    return approval.state == "pending" and now < approval.expires_at


def missing(approval_id: str) -> NotFound:
    return NotFound(f"There is no approval {approval_id!r}.")
