"""Try a call, or explain a past one. Nothing is run or recorded."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from remit.admin.actions import activity, approvals, arguments, tools
from remit.admin.actions.classify import Text, classify_text, classify_tool
from remit.admin.actions.explain import ImaginedCall, explain_call, explain_record
from remit.admin.forms import Form, convert
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.admin.text import as_text
from remit.catalog.rows import DIALECTS
from remit.errors import NotFound, Refused
from remit.store.audit import Record

pages = Pages(MenuEntry("Rules", "Try a call", "/try", "try", Right.SEE_ALL))
MODES = {"shell": "Shell command", "sql": "SQL", "tool": "Tool call"}


@pages.get("/try", Right.SEE_ALL)
async def blank(visit: Visit) -> Response:
    query = visit.request.query_params
    form = Form({"cwd": "/srv/app", "arguments": "{}", "person": visit.actor, **query})
    if not form["record"]:
        return await _page(visit, form)
    record = await activity.find(visit, form["record"])
    known = await _arguments_of(visit, record)
    called = {field: record.body.get(field) for field in ("person", "agent", "tool")}
    form = Form({"mode": "tool", **called, "arguments": "" if known is None else as_text(known)})
    return await _page(visit, form, past=activity.event(record), lost=known is None)


@pages.post("/try", Right.SEE_ALL)
async def attempt(visit: Visit, form: Form) -> Response:
    classified = explanation = None
    with form.keeping_errors():
        if form["mode"] in ("shell", "sql"):
            given = {"language": form["mode"], "text": form["text"]} | form.filled("cwd", "dialect")
            classified = await classify_text(visit, convert(given, Text))
        else:
            tool, typed = form["tool"], form.json_object("arguments")
            # The explanation says so if there is no such tool.
            with suppress(Refused):
                classified = await classify_tool(visit, tool, typed)
            who = form.filled("delegation") or form.filled("person", "agent")
            who |= form.filled("cwd")
            call = ImaginedCall(tool, typed, **who, candidates=form.checked("candidates"))
            explanation = await explain_call(visit, call)
    return await _page(visit, form, classified=classified, explanation=explanation)


@pages.get("/explain", Right.SEE_ALL)
async def explain(visit: Visit) -> Response:
    return redirect(visit, f"/try?mode=tool&{visit.request.url.query}".rstrip("&"))


@pages.get("/explain/{seq}", Right.SEE_ALL)
async def explain_past(visit: Visit, seq: str) -> Response:
    return render(visit, "explain.html", explanation=await explain_record(visit, seq))


async def _arguments_of(visit: Visit, record: Record) -> dict[str, Any] | None:
    """Those of a call that still waits, or else the kept copy."""
    with suppress(NotFound):
        approval = await approvals.find(visit, record.body.get("approval", ""))
        waiting = await approvals.arguments(visit, approval)
        # An allowed call may name the approval of another, under which it ran.
        if waiting is not None and record.body.get("outcome") == "pending":
            return waiting
    with suppress(NotFound):
        return await arguments.view(visit, record)
    return None


async def _page(visit: Visit, form: Form, **found: object) -> Response:
    return render(
        visit,
        "trial.html",
        form=form,
        modes=MODES,
        mode=form["mode"] if form["mode"] in MODES else "shell",
        dialects=DIALECTS,
        tools=sorted(tool for rows in (await tools.accepted(visit)).values() for tool in rows),
        **dict.fromkeys(("classified", "explanation", "past")) | found,
    )
