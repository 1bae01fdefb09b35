"""Explain a past or an imagined call."""

from starlette.responses import Response

from remit.admin.actions.explain import explain_call, explain_record
from remit.admin.forms import Form
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.workbench.explanation import Explanation

pages = Pages(MenuEntry("Rules", "Explain", "/explain", "explain", Right.SEE_ALL, under="/try"))


@pages.get("/explain", Right.SEE_ALL)
async def blank(visit: Visit) -> Response:
    form = Form({"person": visit.actor, "arguments": "{}", **visit.request.query_params})
    return await _page(visit, form, None)


@pages.post("/explain", Right.SEE_ALL)
async def imagined(visit: Visit, form: Form) -> Response:
    explanation = None
    with form.keeping_errors():
        arguments = form.json_object("arguments")
        who = form.filled("delegation") or form.filled("person", "agent")
        explanation = await explain_call(
            visit, form["tool"], arguments, **who, candidates=form.checked("candidates")
        )
    return await _page(visit, form, explanation)


@pages.get("/explain/{seq}", Right.SEE_ALL)
async def past(visit: Visit, seq: str) -> Response:
    return render(visit, "explain.html", form=None, explanation=await explain_record(visit, seq))


async def _page(visit: Visit, form: Form, explanation: Explanation | None) -> Response:
    tools = sorted(action for _, action, _ in (await visit.rulebook()).tools())
    return render(visit, "explain.html", form=form, explanation=explanation, tools=tools)
