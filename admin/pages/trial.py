"""Try a call: its tier, what it touches and the evidence. Nothing is run or recorded."""

from starlette.responses import Response

from remit.admin.actions.classify import Classified, Text, classify_text, classify_tool
from remit.admin.forms import Form, convert
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.rows import DIALECTS

pages = Pages(MenuEntry("Rules", "Try a call", "/try", "try", Right.SEE_ALL))
MODES = {"shell": "Shell command", "sql": "SQL", "tool": "Tool call"}


@pages.get("/try", Right.SEE_ALL)
async def blank(visit: Visit) -> Response:
    form = Form({"cwd": "/srv/app", "arguments": "{}", **visit.request.query_params})
    return await _page(visit, form, None)


@pages.post("/try", Right.SEE_ALL)
async def attempt(visit: Visit, form: Form) -> Response:
    classified = None
    with form.keeping_errors():
        classified = await (_text if form["mode"] in ("shell", "sql") else _tool)(visit, form)
    return await _page(visit, form, classified)


async def _text(visit: Visit, form: Form) -> Classified:
    given = {"language": form["mode"], "text": form["text"], **form.filled("cwd", "dialect")}
    return await classify_text(visit, convert(given, Text))


async def _tool(visit: Visit, form: Form) -> Classified:
    return await classify_tool(visit, form["tool"], form.json_object("arguments"))


async def _page(visit: Visit, form: Form, classified: Classified | None) -> Response:
    return render(
        visit,
        "trial.html",
        form=form,
        modes=MODES,
        mode=form["mode"] if form["mode"] in MODES else "shell",
        dialects=DIALECTS,
        tools=sorted(action for _, action, _ in (await visit.rulebook()).tools()),
        classified=classified,
    )
