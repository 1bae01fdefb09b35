"""Candidate policies: where they disagree with the live ones, on calls now and in the past."""

from starlette.responses import Response

from remit.admin.actions import policies
from remit.admin.forms import Form, convert
from remit.admin.pages.items import delete_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.store import shadow

pages = Pages(MenuEntry("Rules", "Shadow", "/shadow", "shadow", Right.SEE_ALL, under="/policies"))


@pages.get("/shadow", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    config = visit.config
    diffs = {
        name: policies.changes(config.policies.get(name), policy)
        for name, policy in config.candidates.items()
    }
    return render(
        visit, "shadow.html", findings=await shadow.findings(visit.db, config), diffs=diffs
    )


@pages.post("/shadow/promote", Right.CONFIGURE)
async def promote(visit: Visit, form: Form) -> Response:
    seen = convert(form.json_object("replacing"), dict[str, int])
    await policies.promote(visit, form["trial"], replacing=seen)
    return redirect(visit, "/policies", f"Now in force: {', '.join(visit.config.candidates)}.")


@pages.post("/shadow/discard", Right.CONFIGURE)
async def discard(visit: Visit, form: Form) -> Response:
    return await delete_item(visit, "candidates", form["name"], "/shadow")


@pages.post("/shadow/replay", Right.SEE_ALL)
async def rerun(visit: Visit, form: Form) -> Response:
    return render(visit, "replay.html", report=await policies.replayed(visit))
