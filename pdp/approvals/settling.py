"""Who may settle an approval, and what their answer does."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.pdp.approvals.model import Approval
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
    approval: Approval, person: Person, now: datetime, *, approve: bool, standing: bool = False
) -> list[Advance]:
    """Raises Refused, or NotFound for someone who may not know of the approval."""
    event: Literal["approve", "reject"] = "approve" if approve else "reject"
    if not (rights := rights_over(approval, person)):
        raise missing(approval.id)
    if event not in rights:
        raise Refused(f"Only {approval.person} can approve this call.")
    if approval.state != "pending":
        raise Refused(f"This call is no longer waiting: it was {approval.state}.")
    if approval.expires_at <= now:
        raise Refused("This call is no longer waiting: it has expired.")
    if standing and approve and not approval.question.likeness:
        raise Refused("A call like this can only be approved once at a time.")
    answered = replace(approval.after(event), settled_by=person.id, standing=standing and approve)
    return [Advance(answered)]


def missing(approval_id: str) -> NotFound:
    return NotFound(f"There is no approval {approval_id!r}.")
