"""From watching an agent to a policy that keeps it to what it did."""

from starlette.responses import Response

from remit.admin.actions.drafts import Period, draft
from remit.admin.forms import Form, convert
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.config.model import Policy
from remit.saving import save

pages = Pages(MenuEntry("Rules", "Draft", "/draft", "policy", Right.SEE_ALL, under="/policies"))


@pages.get("/draft", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    usual = Period("")
    typed = visit.request.query_params
    form, found = Form({"days": usual.days, "lasts_days": usual.lasts_days, **typed}), None
    if form["agent"]:
        with form.keeping_errors():
            fields = {"agent": form["agent"], **form.numbers("days", "lasts_days")}
            found = await draft(visit, convert(fields, Period))
    return render(visit, "draft.html", form=form, found=found)


@pages.post("/draft", Right.CONFIGURE)
async def try_in_shadow(visit: Visit, form: Form) -> Response:
    """Saves the text that was shown, whatever has been called since."""
    fields = {"name": form["name"], "description": form["description"], "cedar": form.text("cedar")}
    policy = convert(fields, Policy)
    await save(visit.db, visit.actor, [("candidates", policy)])
    return redirect(visit, "/shadow", f"{policy.name} runs in shadow.")
