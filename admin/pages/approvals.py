"""The home page: calls that wait for a person."""

import asyncio
from datetime import UTC, datetime
from typing import cast, get_args

from starlette.responses import JSONResponse, Response

from remit.admin.actions import approvals
from remit.admin.checklist import first_steps
from remit.admin.forms import Form
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.errors import NotFound
from remit.pdp.approvals.model import Lasts
from remit.store.approvals import list_approvals

pages = Pages(MenuEntry("Watch", "Approvals", "/", "approve", Right.SEE_OWN))
MAX_SHOWN = 50
RECENT = 5


@pages.get("/", Right.SEE_OWN)
async def home(visit: Visit) -> Response:
    own = [one for one in await approvals.concerning(visit) if approvals.is_asked(visit, one)]
    others = [one for one in await approvals.waiting(visit) if not approvals.is_asked(visit, one)]
    whose = visit.visitor.confined_to
    return render(
        visit,
        "approvals.html",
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
    own = [one for one in await approvals.concerning(visit) if approvals.is_asked(visit, one)]
    return JSONResponse([{"id": one.id, "summary": approvals.summary(one)} for one in own])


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
    return await asyncio.to_thread(render, visit, "arguments.html", arguments=arguments)


@pages.post("/approvals/{id}/approve", Right.ACT)
async def approve(visit: Visit, form: Form, id: str) -> Response:
    lasts = next((each for each in get_args(Lasts) if each == form["lasts"]), "once")
    answered = await approvals.settle(
        visit, id, approve=True, lasts=cast(Lasts, lasts), reason=form["reason"]
    )
    if answered.state == "pending":
        return redirect(visit, "/", "Your approval is noted. The call needs another's too.")
    if answered.person != visit.actor:
        return redirect(visit, "/", "Approved. The agent can now make this call, once.")
    return redirect(visit, "/", "Approved. If the agent has stopped waiting, tell it to try again.")


@pages.post("/approvals/{id}/add-folder", Right.ACT)
async def add_folder(visit: Visit, form: Form, id: str) -> Response:
    await approvals.settle(visit, id, approve=True, add_folder=True, reason=form["reason"])
    return redirect(visit, "/", "Approved, and the folder is in this session's workspace.")


@pages.post("/approvals/{id}/reject", Right.ACT)
async def reject(visit: Visit, form: Form, id: str) -> Response:
    await approvals.settle(visit, id, approve=False, reason=form["reason"])
    return redirect(visit, "/", "Rejected. The call will not run.")
