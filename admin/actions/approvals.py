"""Seeing and settling approvals, within the visitor's rights."""

from datetime import datetime
from typing import Any

from remit.admin.actions.sessions import acting_as
from remit.admin.rights import Forbidden, Right
from remit.admin.site import Visit
from remit.admin.text import visible_plain
from remit.admin.wording import intent
from remit.pdp.approvals.model import Approval, Lasts
from remit.pdp.approvals.quorum import awaits, is_approver
from remit.pdp.approvals.settling import missing
from remit.pdp.config.model import Model
from remit.store import approvals


class Rejection(Model, frozen=True):
    person: str = ""
    # For the agent and the record.
    reason: str = ""


class Consent(Rejection, frozen=True):
    # Left out, it is the approval's `usual`.
    lasts: Lasts | None = None
    # Also add the approval's `outside` to its session's workspace.
    add_folder: bool = False
    # The same as `lasts: session`.
    standing: bool = False

    @property
    def span(self) -> Lasts | None:
        return "session" if self.standing and self.lasts in (None, "once") else self.lasts


async def waiting(visit: Visit, after: datetime | None = None, limit: int = 1000) -> list[Approval]:
    whose = visit.visitor.confined_to
    return await approvals.list_approvals(
        visit.db, whose, after=after, limit=limit, config=visit.config
    )


async def awaiting(visit: Visit) -> list[Approval]:
    """The calls that wait for the visitor."""
    found = await approvals.list_approvals(visit.db, visit.actor, config=visit.config)
    return [each for each in found if is_asked(visit, each)]


def is_asked(visit: Visit, approval: Approval) -> bool:
    return visit.visitor.may(Right.ACT) and awaits(approval, visit.actor, visit.config)


def is_party(visit: Visit, approval: Approval) -> bool:
    return approval.person == visit.actor or is_approver(approval, visit.actor, visit.config)


async def standing(visit: Visit) -> list[Approval]:
    return await approvals.list_standing(visit.db, visit.visitor.confined_to)


def scope_in_words(visit: Visit, approval: Approval) -> list[str]:
    """It quotes the arguments, so it is only for the approver."""
    own = visit.visitor.proven and approval.person == visit.actor
    return [visible_plain(str(act)) for act in approval.acts if own]


async def find(visit: Visit, approval_id: str) -> Approval:
    """Someone else's and a missing one get the same answer."""
    found = await approvals.get_approval(visit.db, approval_id)
    if visit.visitor.sees(found.person) or is_party(visit, found):
        return found
    raise missing(approval_id)


async def arguments(visit: Visit, approval: Approval) -> dict[str, Any] | None:
    """Only for the agent's person and the approvers, and only while the call waits."""
    if visit.visitor.proven and is_party(visit, approval):
        return await approvals.arguments_of(visit.db, approval)
    return None


async def settle(visit: Visit, approval_id: str, answer: Rejection | Consent) -> Approval:
    await find(visit, approval_id)
    consent = answer if isinstance(answer, Consent) else Consent(lasts="once")
    return await approvals.settle(
        visit.db,
        acting_as(visit, answer.person),
        approval_id,
        isinstance(answer, Consent),
        consent.span,
        add_folder=consent.add_folder,
        reason=answer.reason,
        config_now=visit.site.config,
        through="" if visit.visitor.credential == "browser" else visit.visitor.credential,
    )


async def withdraw(visit: Visit, approval_id: str) -> int:
    """Gives the number of standing approvals that ended."""
    approval = await find(visit, approval_id)
    if not visit.visitor.may_stop(approval.person):
        raise Forbidden(f"Only {approval.person} or an administrator can withdraw this.")
    return await approvals.revoke_standing(visit.db, visit.actor, approval_id)


def summary(approval: Approval) -> str:
    return visible_plain(f"{approval.question.agent} wants to {intent(approval.question)}")
