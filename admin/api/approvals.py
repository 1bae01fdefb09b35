"""Approvals."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from remit.admin.actions import approvals
from remit.admin.actions.approvals import Consent, Rejection
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input, Limit, Moment
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.catalog.tiers import ActionTier
from remit.errors import Refused
from remit.pdp.approvals.model import Approval, Lasts, State, Vote
from remit.pdp.config.model import Approvers

api = Api("Approvals")
AS_IN_APPROVAL = (
    *("id", "state", "person", "session", "created_at", "expires_at"),
    *("lasts", "lasts_until", "votes"),
)
AS_IN_QUESTION = ("agent", "tool", "tier", "folder", "offers", "usual", "outside", "approvers")


class WaitingCall(Struct):
    id: str
    state: State
    person: str
    agent: str
    tool: str
    tier: ActionTier
    summary: str
    reasons: list[str]
    resources: list[str]
    session: str
    created_at: datetime
    expires_at: datetime
    url: str
    folder: str
    repository: str
    offers: tuple[Lasts, ...]
    usual: Lasts
    # The folder that `add_folder` adds, if there is one.
    outside: str
    # What an answer that lasts allows, and the project in which "always" applies.
    scope: list[str]
    project: str
    lasts: Lasts
    lasts_until: datetime | None
    # Each of these must be met. Empty if `person` decides alone.
    approvers: tuple[Approvers, ...]
    votes: tuple[Vote, ...]
    arguments: dict[str, Any] | UnsetType = UNSET


class ApprovalQuery(Input, frozen=True):
    after: Moment | None = None
    limit: Limit = 1000


class Settled(Struct):
    id: str
    state: State


@api.get("/approvals", Right.SEE_OWN)
async def list_approvals(visit: Visit, query: ApprovalQuery) -> AsyncIterator[WaitingCall]:
    """List the calls that are waiting, oldest first.

    Only a call's person and its approvers get its arguments. For the next page, pass the last
    one's `created_at` as `after`.
    """
    found = await approvals.waiting(visit, query.after, query.limit)
    return (await _waiting_call(visit, approval) for approval in found)


@api.get("/standing-approvals", Right.SEE_OWN)
async def list_standing_approvals(visit: Visit) -> AsyncIterator[WaitingCall]:
    """List the answers that last and are in force, newest first."""
    return (await _waiting_call(visit, approval) for approval in await approvals.standing(visit))


@api.get("/approvals/{id}", Right.SEE_OWN)
async def get_approval(visit: Visit, id: str) -> WaitingCall:
    """Get a call that is waiting or has been answered."""
    return await _waiting_call(visit, await approvals.find(visit, id))


async def _waiting_call(visit: Visit, approval: Approval) -> WaitingCall:
    question, arguments = approval.question, await approvals.arguments(visit, approval)
    return WaitingCall(
        **{name: getattr(approval, name) for name in AS_IN_APPROVAL},
        **{name: getattr(question, name) for name in AS_IN_QUESTION},
        summary=approvals.summary(approval),
        reasons=[reason.message for reason in question.reasons],
        resources=[resource.id for resource in question.resources],
        url=f"{visit.installation.admin_url}/approvals/{approval.id}",
        repository=question.checkout.repository,
        scope=approvals.scope_in_words(visit, approval),
        project=question.scope.project if question.scope else question.project,
        arguments=UNSET if arguments is None else arguments,
    )


async def _still_waiting(visit: Visit, approval_id: str) -> Approval:
    approval = await approvals.find(visit, approval_id)
    if approval.state != "pending":
        raise Refused(f"This call is no longer waiting: it was {approval.state}.")
    return approval


def _said(body: Rejection) -> dict[str, str]:
    return {"Your reason": body.reason} if body.reason else {}


async def _describe_approval(visit: Visit, id: str, body: Consent) -> Proposal:
    approval = await _still_waiting(visit, id)
    span, outside = body.span or approval.question.usual, approval.question.outside
    adds = {"Adds to the session's workspace": outside} if body.add_folder else {}
    adds |= _said(body)
    if span != "once" and (scope := approval.question.scope):
        always = f"{scope.DAYS} days, in every session {scope.project and f'in {scope.project}'}"
        also = {
            "Also allows": "; ".join(map(str, approval.acts)),
            "For": always if span == "always" else "the rest of the session",
        }
        return Proposal("approve this call, and the like of it", also | adds, approval=approval)
    return Proposal("approve this call", adds, approval=approval)


@api.post("/approvals/{id}/approve", Right.ACT, _describe_approval)
async def approve(visit: Visit, id: str, body: Consent) -> Settled:
    """Approve a call. It stays `pending` while it needs other approvers too.

    With `lasts`, its `scope` is allowed for the rest of the session, or always in its project.
    """
    settled = await approvals.settle(visit, id, body)
    return Settled(settled.id, settled.state)


async def _describe_rejection(visit: Visit, id: str, body: Rejection) -> Proposal:
    return Proposal("reject this call", _said(body), approval=await _still_waiting(visit, id))


@api.post("/approvals/{id}/reject", Right.ACT, _describe_rejection, scope="stop")
async def reject(visit: Visit, id: str, body: Rejection) -> Settled:
    """Reject a call."""
    settled = await approvals.settle(visit, id, body)
    return Settled(settled.id, settled.state)


async def _describe_withdrawal(visit: Visit, id: str) -> Proposal:
    return Proposal("withdraw this standing approval", approval=await approvals.find(visit, id))


@api.post("/approvals/{id}/withdraw", Right.ACT, _describe_withdrawal, scope="stop")
async def withdraw(visit: Visit, id: str) -> Settled:
    """Withdraw a standing approval, and all that overlap with it, so that its calls ask again."""
    await approvals.withdraw(visit, id)
    approval = await approvals.find(visit, id)
    return Settled(approval.id, approval.state)
