"""What an undo will change, and the button that does it."""

from starlette.responses import Response

from remit.admin.actions import activity, undo
from remit.admin.actions.undo import Subject
from remit.admin.forms import Form
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.errors import Refused

pages = Pages()
MAX_LISTED = 500


@pages.get("/activity/{seq}/undo", Right.SEE_OWN)
@pages.get("/sessions/{id}/undo", Right.SEE_OWN)
async def show(visit: Visit, seq: str = "", id: str = "") -> Response:
    return await _page(visit, await _subject(visit, seq, id))


async def _subject(visit: Visit, seq: str, session: str) -> Subject:
    return await undo.subject_of(
        visit, (await activity.find(visit, seq)).seq if seq else 0, session
    )


async def _page(visit: Visit, subject: Subject, problem: str = "") -> Response:
    plan = await undo.plan_for(visit, subject)
    return render(
        visit,
        "undo.html",
        409 if problem else 200,
        preview=await visit.compute(undo.preview, subject, plan),
        diffs=await undo.diffs(visit, subject, plan),
        own=visit.visitor.may_grant(subject.person),
        problem=problem,
        most=MAX_LISTED,
    )


@pages.post("/activity/{seq}/undo", Right.ACT)
@pages.post("/sessions/{id}/undo", Right.ACT)
async def carry_out(visit: Visit, form: Form, seq: str = "", id: str = "") -> Response:
    subject = await _subject(visit, seq, id)
    try:
        done = await undo.undo(visit, subject, bool(form["overwrite"]), form["shown"] or "none")
    except Refused as refusal:
        return await _page(visit, subject, str(refusal))
    for path, cause in done.failed.items():
        return await _page(visit, subject, f"{path} was not put back, because {cause}.")
    left = f" Left alone, with later work: {len(done.left_alone):,}." if done.left_alone else ""
    return redirect(visit, f"/activity/{done.record}", f"Undone. Changed: {done.changed:,}.{left}")
