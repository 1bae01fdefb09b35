"""Sessions: who holds what, what they have used, and stopping them."""

from collections import defaultdict
from datetime import UTC, datetime

from starlette.responses import Response

from remit.admin.actions import activity, people, sessions, undo
from remit.admin.forms import Form, convert
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.audit.search import Page
from remit.catalog.pacing import pace
from remit.pdp.audit.search import Filter
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.minting import DEFAULT_HOURS, GrantRequest
from remit.pdp.session.meters import chain_meters
from remit.store.delegations import client_names
from remit.store.sessions import StoredState, load_session

pages = Pages(MenuEntry("Watch", "Sessions", "/sessions", "session", Right.SEE_OWN))
PAGE_SIZE = 50
TIMELINE = 30
MOST_HANDED_OUT = 200
SHOWN = {"": "Live", "ended": "Ended", "all": "Live and ended"}


@pages.get("/sessions", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    form = Form(visit.request.query_params)
    live = {"": True, "ended": False}.get(form["show"])
    before = convert(form["before"], datetime) if form["before"] else None
    query = sessions.SessionQuery(form["person"], form["agent"], live, before, PAGE_SIZE + 1)
    found = await sessions.search(visit, query, sub_agents=True)
    return render(
        visit,
        "sessions.html",
        form=form,
        shown=SHOWN,
        sessions=found[:PAGE_SIZE],
        more=len(found) > PAGE_SIZE,
        now=datetime.now(UTC),
    )


@pages.post("/sessions/-/stop", Right.ACT)
async def stop(visit: Visit, form: Form) -> Response:
    revoked = await sessions.stop_everything(visit, form["person"], form["agent"])
    return redirect(visit, "/sessions", f"Stopped. Delegations revoked: {len(revoked)}.")


@pages.get("/sessions/{id}", Right.SEE_OWN)
async def show(visit: Visit, id: str) -> Response:
    return await _page(visit, id, None)


@pages.post("/sessions/{id}/renew", Right.ACT)
async def renew(visit: Visit, form: Form, id: str) -> Response:
    with form.keeping_errors():
        await sessions.renew(visit, id, convert(form.numbers("hours"), GrantRequest).hours)
        return redirect(visit, f"/sessions/{id}", "Renewed. The agent's token goes on working.")
    return await _page(visit, id, form)


@pages.post("/sessions/{id}/clear-history", Right.ACT)
async def clear_history(visit: Visit, form: Form, id: str) -> Response:
    await sessions.clear_history(visit, id)
    return redirect(visit, f"/sessions/{id}", "Cleared. What was spent stays spent.")


@pages.post("/delegations/{id}/revoke", Right.ACT)
async def revoke(visit: Visit, form: Form, id: str) -> Response:
    await sessions.revoke(visit, id)
    session = (await sessions.find(visit, id)).session
    return redirect(visit, f"/sessions/{session}", "Revoked, with everything below it.")


@pages.get("/effective/{id:path}", Right.SEE_OWN)
async def handed_out(visit: Visit, id: str) -> Response:
    report = await people.handed_out(visit, id)
    return render(visit, "effective.html", report=report, shown=MOST_HANDED_OUT)


def _readings(
    rulebook: Rulebook, stored: StoredState, now: datetime
) -> dict[str, dict[str, tuple[float, float]]]:
    """By delegation. Empty for one that shares its parent's budget."""
    readings = {}
    for hop in stored.delegations:
        pace()
        meters = chain_meters(rulebook, stored.chain(hop), stored.state)
        own = [meter for meter in meters if meter.account == hop]
        readings[hop] = own[0].reading(int(now.timestamp())) if own else {}
    return readings


async def _page(visit: Visit, delegation: str, form: Form | None) -> Response:
    stored = await load_session(visit.db, (await sessions.find(visit, delegation)).session)
    root, now = stored.delegations[stored.name], datetime.now(UTC)
    rulebook, children = await visit.rulebook(), defaultdict(list)
    for hop in sorted(stored.delegations.values(), key=lambda hop: hop.created_at):
        children[hop.parent].append(hop)
    agent = visit.config.agents.get(root.agent)
    hours = min(DEFAULT_HOURS, agent.max_session_hours) if agent else DEFAULT_HOURS
    records = (await activity.search(visit, Filter(session=root.id), Page(TIMELINE))).records
    return render(
        visit,
        "session.html",
        root=root,
        client=(await client_names(visit.db, [root.id])).get(root.id),
        children=children,
        undoable=await undo.is_offered(visit, root.person, root.id),
        readings=await visit.compute(_readings, rulebook, stored, now),
        history=stored.state.counts.history,
        resources_read=stored.state.resources.distinct_read(),
        standing=any(each.stands(now) and each.session == root.id for each in stored.approvals),
        events=await activity.events(records),
        form=form or Form({"hours": hours}),
        now=now,
    )
