"""Activity: the audit log, searchable and live."""

from starlette.responses import Response

from admin.actions import activity
from admin.forms import Form, convert
from admin.rendering import render
from admin.rights import Right
from admin.routing import MenuEntry, Pages
from admin.site import Visit
from admin.text import as_text
from store.audit import Filter

pages = Pages(MenuEntry("Watch", "Activity", "/activity", "activity", Right.SEE_OWN))
PAGE_SIZE = 50
FILTERS = ("text", "outcome", "kind", "agent", "person", "tool", "session")
KINDS = {
    "decision": "Calls",
    "approval": "Approvals",
    "delegation": "Sessions started",
    "revocation": "Revocations",
    "config": "Configuration",
    "containment": "Widenings",
    "sign-in": "Sign-ins",
}


@pages.get("/activity", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    form = Form(visit.request.query_params)
    filters = form.filled(*FILTERS)
    before = convert(form["before"], int) if form["before"] else None
    records = await activity.search(visit, Filter(**filters), PAGE_SIZE + 1, before)
    events = map(activity.event, records[:PAGE_SIZE])
    return render(
        visit,
        "activity.html",
        form=form,
        filters=filters,
        kinds=KINDS,
        # A failed call was allowed too, but it has a tab of its own.
        events=[e for e in events if (form["outcome"], e.outcome) != ("allow", "failed")],
        older=records[PAGE_SIZE - 1].seq if len(records) > PAGE_SIZE else None,
        # A text search may read the whole log, so it is not repeated every second.
        live=before is None and "text" not in filters,
    )


@pages.get("/activity/{seq}", Right.SEE_OWN)
async def show(visit: Visit, seq: str) -> Response:
    record = await activity.find(visit, seq)
    return render(visit, "record.html", event=activity.event(record), raw=as_text(record.body))
