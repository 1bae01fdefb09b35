"""The home page: calls that wait for a person."""

import asyncio
from datetime import UTC, datetime
from typing import Any, get_args

from starlette.responses import JSONResponse, Response

from remit.admin.actions import approvals
from remit.admin.actions.approvals import Consent, Rejection
from remit.admin.checklist import first_steps
from remit.admin.forms import Form
from remit.admin.layout import laid_out
from remit.admin.rendering import link, redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.admin.wording import intent
from remit.errors import NotFound
from remit.pdp.approvals.model import Approval, Lasts
from remit.store.approvals import list_approvals

pages = Pages(MenuEntry("Watch", "Approvals", "/", "approve", Right.SEE_OWN))
MAX_SHOWN = 50
RECENT = 5


async def _queues(visit: Visit) -> tuple[list[Approval], list[Approval]]:
    """The calls that wait for the visitor, and those that wait for others."""
    others = [one for one in await approvals.waiting(visit) if not approvals.is_asked(visit, one)]
    return await approvals.awaiting(visit), others


async def _place_of(visit: Visit, id: str) -> str:
    """The address of the queue at the card that takes this one's place."""
    queue = [one.id for each in await _queues(visit) for one in each[:MAX_SHOWN]]
    if id not in queue[1:]:
        return "/"
    index = queue.index(id)
    return link("/", at=queue[index + 1 if queue[index + 1 :] else index - 1])


@pages.get("/", Right.SEE_OWN)
async def home(visit: Visit) -> Response:
    own, others = await _queues(visit)
    whose = visit.visitor.confined_to
    return render(
        visit,
        "approvals.html",
        at=visit.request.query_params.get("at"),
        own=own[:MAX_SHOWN],
        others=others[:MAX_SHOWN],
        unshown=len(own[MAX_SHOWN:]) + len(others[MAX_SHOWN:]),
        recent=await list_approvals(
            visit.db, whose, pending=False, limit=RECENT, config=visit.config
        ),
        steps=await first_steps(visit) if visit.visitor.may(Right.CONFIGURE) else [],
    )


@pages.get("/waiting", Right.SEE_OWN)
async def waiting(visit: Visit) -> Response:
    """What every open page polls, for the count in its menu and for notifications."""
    listed = []
    for one in await approvals.awaiting(visit):
        listed.append({"id": one.id, "summary": approvals.summary(one)})
        await asyncio.sleep(0)
    return JSONResponse(listed)


@pages.get("/approvals", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    return redirect(visit, "/")


@pages.get("/approvals/{id}", Right.SEE_OWN)
async def show(visit: Visit, id: str) -> Response:
    approval = await approvals.find(visit, id)
    if approval.state == "pending" and approval.expires_at <= datetime.now(UTC):
        approval = approval.after("expire")
    return render(visit, "approval.html", approval=approval)


@pages.get("/approvals/{id}/arguments", Right.SEE_OWN)
async def show_arguments(visit: Visit, id: str) -> Response:
    approval = await approvals.find(visit, id)
    arguments = await approvals.arguments(visit, approval)
    if arguments is None:
        raise NotFound("Only its approvers see the arguments, and only while the call waits.")
    return await visit.site.rendering.run(_arguments, visit, approval, arguments)


def _arguments(visit: Visit, approval: Approval, arguments: dict[str, Any]) -> Response:
    return render(visit, "arguments.html", parts=laid_out(arguments, approval.question.tool))


@pages.post("/approvals/{id}/approve", Right.ACT)
async def approve(visit: Visit, form: Form, id: str) -> Response:
    lasts: Lasts = next((each for each in get_args(Lasts) if each == form["lasts"]), "once")
    place = await _place_of(visit, id)
    answered = await approvals.settle(visit, id, Consent(reason=form["reason"], lasts=lasts))
    call = _named(answered)
    if answered.state == "pending":
        return redirect(visit, place, f"Your approval is noted. It needs another's too: {call}.")
    if answered.person != visit.actor:
        return redirect(visit, place, f"Approved: {call}. The agent can now make this call, once.")
    again = "If the agent has stopped waiting, tell it to try again."
    if answered.standing:
        again = f"Calls like it now run unasked, as listed under Standing approvals. {again}"
    return redirect(visit, place, f"Approved: {call}. {again}")


@pages.post("/approvals/{id}/add-folder", Right.ACT)
async def add_folder(visit: Visit, form: Form, id: str) -> Response:
    place = await _place_of(visit, id)
    done = await approvals.settle(visit, id, Consent("", form["reason"], "once", add_folder=True))
    return redirect(visit, place, f"Approved: {_named(done)}. The folder is in the workspace.")


@pages.post("/approvals/{id}/reject", Right.ACT)
async def reject(visit: Visit, form: Form, id: str) -> Response:
    place = await _place_of(visit, id)
    done = await approvals.settle(visit, id, Rejection(reason=form["reason"]))
    return redirect(visit, place, f"Rejected: {_named(done)}. The call will not run.")


def _named(approval: Approval) -> str:
    return f"the request of {approval.question.agent} to {intent(approval.question)}"
