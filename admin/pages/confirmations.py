"""Where a person confirms or refuses what a command asked for."""

from typing import Any

import msgspec
from starlette.responses import Response

from remit.admin.actions.confirmations import Answer, Asked, Proposal
from remit.admin.api.operations import Operation, failure_response
from remit.admin.failures import EXPECTED
from remit.admin.forms import Form
from remit.admin.layout import laid_out
from remit.admin.rendering import redirect, render
from remit.admin.rights import Forbidden, Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.admin.text import diff
from remit.errors import Refused
from remit.pdp.config.problems import Invalid
from remit.store import confirmations

pages = Pages()
ABANDONED = Proposal(
    "do something, but is no longer waiting",
    {"Why": "The command has exited, so nothing will be done. Run it again."},
)


class Pending(msgspec.Struct):
    code: str
    operation: Operation
    arguments: dict[str, Any]
    proposal: Proposal
    possible: bool = True


@pages.get("/confirm/{id}", Right.ACT)
async def show(visit: Visit, id: str) -> Response:
    return _page(visit, id, await _pending(visit, id), changed=False)


@pages.get("/confirm/{id}/private", Right.ACT)
async def show_private(visit: Visit, id: str) -> Response:
    parts = laid_out((await _pending(visit, id)).proposal.private)
    return render(visit, "arguments.html", parts=parts)


@pages.post("/confirm/{id}", Right.ACT)
async def confirm(visit: Visit, form: Form, id: str) -> Response:
    pending = await _pending(visit, id)
    if not pending.possible or form["shown"] != _digest(visit, pending.proposal):
        return _page(visit, id, pending, changed=True)
    await confirmations.claim(visit.db, id)
    try:
        response = await pending.operation.run(visit, pending.arguments)
    except EXPECTED as error:
        await _answer(visit, id, failure_response(error))
        raise
    await _answer(visit, id, response)
    return redirect(visit, "/", "Done. The command has its answer.")


@pages.post("/confirm/{id}/refuse", Right.ACT)
async def refuse(visit: Visit, form: Form, id: str) -> Response:
    await confirmations.waiting(visit.db, id, visit.actor)
    await confirmations.claim(visit.db, id)
    refusal = Forbidden(f"{visit.actor} refused this in the browser, so nothing was done.")
    await _answer(visit, id, failure_response(refusal))
    return redirect(visit, "/", "Refused. Nothing was done.")


async def _pending(visit: Visit, id_: str) -> Pending:
    waiting = await confirmations.waiting(visit.db, id_, visit.actor)
    asked = msgspec.msgpack.decode(waiting.request, type=Asked)
    operation: Operation = visit.request.app.state.operations[asked.operation]
    visit.visitor.require(operation.right)
    arguments = operation.arguments(asked)
    if waiting.abandoned:
        return Pending(waiting.code, operation, arguments, ABANDONED, possible=False)
    try:
        proposal = await operation.describe(visit, **arguments) if operation.describe else None
    except (Refused, Invalid) as error:
        overtaken = Proposal("do something that is no longer possible", {"Why": str(error)})
        return Pending(waiting.code, operation, arguments, overtaken, possible=False)
    needless = Proposal("do something that would change nothing")
    return Pending(waiting.code, operation, arguments, proposal or needless)


def _digest(visit: Visit, proposal: Proposal) -> str:
    return visit.db.keys.digest(msgspec.json.encode(proposal, order="deterministic")).hex()


def _page(visit: Visit, id_: str, pending: Pending, *, changed: bool) -> Response:
    proposal = pending.proposal
    return render(
        visit,
        "confirm.html",
        409 if changed else 200,
        id=id_,
        code=pending.code,
        proposal=proposal,
        edits=[(edit, diff(edit.before, edit.after)) for edit in proposal.edits],
        shown=_digest(visit, proposal),
        changed=changed,
        possible=pending.possible,
    )


async def _answer(visit: Visit, id_: str, response: Response) -> None:
    answer = Answer(response.status_code, bytes(response.body))
    await confirmations.answer(visit.db, id_, msgspec.msgpack.encode(answer))
