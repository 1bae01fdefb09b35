"""Try a call: its tier, what it touches and the evidence. Nothing is run or recorded."""

from typing import Any

import msgspec
from starlette.responses import Response

from admin.actions.classify import Classified, classify, classify_tool
from admin.forms import Form, Mistake
from admin.rendering import render
from admin.rights import Right
from admin.routing import MenuEntry, Pages
from admin.site import Visit
from catalog.rows import DIALECTS, Row
from catalog.setting import Setting
from catalog.tiers import ActionTier

pages = Pages(MenuEntry("Rules", "Try a call", "/try", "try", Right.SEE_ALL))
MODES = {"shell": "Shell command", "sql": "SQL", "tool": "Tool call"}
ROWS = {
    "shell": Row(tier=ActionTier.REASONING, arguments={"command": "shell"}),
    "sql": Row(tier=ActionTier.REASONING, arguments={"command": "sql"}),
}


@pages.get("/try", Right.SEE_ALL)
async def blank(visit: Visit) -> Response:
    form = Form({"cwd": "/srv/app", "arguments": "{}", **visit.request.query_params})
    return await _page(visit, form, None)


@pages.post("/try", Right.SEE_ALL)
async def attempt(visit: Visit, form: Form) -> Response:
    classified = None
    with form.keeping_errors():
        classified = await (_text if form["mode"] in ROWS else _tool)(visit, form)
    return await _page(visit, form, classified)


async def _text(visit: Visit, form: Form) -> Classified:
    if form["cwd"] and not form["cwd"].startswith("/"):
        raise Mistake("Enter an absolute path.", "cwd")
    setting = Setting(
        upstream=form["mode"],
        cwd=form["cwd"] or None,
        home=visit.installation.home,
        dialect=form["dialect"] if form["dialect"] in DIALECTS else "",
        floor=visit.config.settings.floor,
        programs=tuple(visit.config.programs.values()),
    )
    return await classify(visit, "run", ROWS[form["mode"]], {"command": form["text"]}, setting)


async def _tool(visit: Visit, form: Form) -> Classified:
    try:
        arguments = msgspec.json.decode(form["arguments"] or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise Mistake(f"Enter a JSON object. {error}", "arguments") from None
    return await classify_tool(visit, form["tool"], arguments)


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
