"""Activity: the audit log, searchable and live."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from starlette.responses import Response

from remit.admin.actions import activity, approvals, arguments, spreadsheet, undo
from remit.admin.actions.chart import PERIODS, chart
from remit.admin.forms import Form, convert
from remit.admin.layout import laid_out
from remit.admin.rendering import link, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.admin.streaming import Streamed
from remit.admin.text import as_text
from remit.audit.search import Page
from remit.errors import NotFound, Refused
from remit.pdp.audit.search import Filter
from remit.store.audit import Record

pages = Pages(MenuEntry("Watch", "Activity", "/activity", "activity", Right.SEE_OWN))
PAGE_SIZE = 50
# A search that takes longer shows what it has, and offers to go on.
SEARCH_SECONDS = 0.2
FILTERS = ("text", "outcome", "kind", "agent", "person", "tool", "session")
VIEW = (*FILTERS, "from", "to", "period")
KINDS = {
    "decision": "Calls",
    "approval": "Approvals",
    "delegation": "Sessions started",
    "conversation": "Conversations begun",
    "revocation": "Revocations",
    "config": "Configuration",
    "containment": "Widenings",
    "undo": "Undos",
    "sign-in": "Sign-ins",
    "account-linked": "Accounts linked",
    "account-unlinked": "Accounts unlinked",
    "api-key": "API keys made",
    "api-key-revoked": "API keys revoked",
    "arguments-viewed": "Arguments viewed",
    "prune": "Prunings",
}


@pages.get("/activity", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    form = Form(visit.request.query_params)
    filters = form.filled(*VIEW)
    before = convert(form["before"], int) if form["before"] else None
    wanted = _wanted(form)
    found = await activity.search(
        visit, wanted, Page(PAGE_SIZE + 1, before, seconds=SEARCH_SECONDS)
    )
    records = found.records
    events = await activity.events(records[:PAGE_SIZE])
    period = form["period"] if form["period"] in PERIODS else "day"
    # The chart knows neither a text nor chosen days.
    plain = not (wanted.text or wanted.since or wanted.until)
    charted = plain and wanted.kind in (None, "decision")
    return render(
        visit,
        "activity.html",
        form=form,
        filters=filters,
        kinds=KINDS,
        chart=await chart(visit, wanted, PERIODS[period]) if charted else None,
        periods=PERIODS,
        period=period,
        events=[e for e in events if e.fits(wanted)],
        older=records[PAGE_SIZE - 1].seq if len(records) > PAGE_SIZE else found.resume,
        unfinished=found.resume is not None,
        live=before is None and not (wanted.text or wanted.until),
    )


@pages.get("/activity.csv", Right.SEE_OWN)
async def export(visit: Visit) -> Response:
    rows = spreadsheet.rows(visit, _wanted(Form(visit.request.query_params)))
    return Streamed(rows, media_type="text/csv")


def _wanted(form: Form) -> Filter:
    return Filter(**form.filled(*FILTERS), since=_day(form, "from"), until=_day(form, "to", 1))


def _day(form: Form, field: str, later: int = 0) -> datetime | None:
    """The start of the day typed, or of one so many days later."""
    if not form[field]:
        return None
    day = min(convert(form[field], date), date.max - timedelta(later)) + timedelta(later)
    return datetime.combine(day, time(), UTC)


async def _kept(visit: Visit, record: Record) -> dict[str, Any]:
    """Anyone but the call's own person learns only whether there is a copy."""
    try:
        copy = await arguments.kept_for(visit, record)
    except Refused as refusal:
        return {"fault": str(refusal)}
    if copy is None:
        return {}
    if not arguments.is_own(visit, record):
        return {"own": False}
    return {"own": True, "parts": laid_out(copy, record.body.get("tool", ""))}


@pages.get("/activity/{seq}/arguments", Right.SEE_OWN)
async def show_arguments(visit: Visit, seq: str) -> Response:
    record = await activity.find(visit, seq)
    copy = await arguments.view(visit, record)
    parts = laid_out(copy, record.body.get("tool", ""))
    return render(visit, "kept_arguments.html", record=record, parts=parts)


@pages.get("/activity/{seq}", Right.SEE_OWN)
async def show(visit: Visit, seq: str) -> Response:
    record = await activity.find(visit, seq)
    person, session = (record.body.get(field) or "" for field in ("person", "session"))
    undoable = await undo.is_offered(visit, person, session, record.seq)
    event, raw, kept = activity.event(record), as_text(record.body), await _kept(visit, record)
    answer = None
    if event.decision and event.decision.outcome == "allow" and event.decision.approval:
        with suppress(NotFound):
            answer = await approvals.find(visit, event.decision.approval)
    view = Form(visit.request.query_params).filled(*VIEW, "before")
    return render(
        visit,
        "record.html",
        event=event,
        raw=raw,
        undoable=undoable,
        kept=kept,
        answer=answer,
        back={"path": link("/activity", **view), "title": "Activity"},
    )
