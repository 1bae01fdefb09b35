"""Agents: the operator's limits on each, and the configuration that connects a client as one."""

from starlette.responses import Response

from remit.admin.actions import sessions
from remit.admin.client_configs import snippets
from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.approver_fields import approver_values, typed_approvers
from remit.admin.pages.items import (
    add_editor,
    budget_values,
    existing,
    form_for,
    typed_budget,
)
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.routine import ROUTINE
from remit.catalog.tiers import TrustTier
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.members import lacks_groups, needs_groups, why_barred
from remit.pdp.config.model import Agent
from remit.pdp.delegation.minting import DEFAULT_HOURS, GrantRequest
from remit.pdp.session.budgets import DEFAULT_BUDGET, limits

pages = Pages(MenuEntry("Set up", "Agents", "/agents", "agent", Right.SEE_OWN))


@pages.get("/agents", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    config, networked = visit.config, visit.installation.networked
    barred = {a.name: why_barred(config, visit.actor, a, networked) for a in config.agents.values()}
    return render(visit, "agents.html", barred=barred)


@pages.get("/agents/{name}/connect", Right.ACT)
async def offer_connection(visit: Visit, name: str) -> Response:
    agent = existing(visit.config.agents, name)
    form = Form({"hours": float(min(DEFAULT_HOURS, agent.max_session_hours))})
    return _connection_page(visit, agent, form)


@pages.post("/agents/{name}/connect", Right.ACT)
async def connect(visit: Visit, form: Form, name: str) -> Response:
    """Answers with the page itself, because the token is not kept for a second look."""
    agent = existing(visit.config.agents, name)
    with form.keeping_errors():
        requested = convert(form.numbers("hours") | form.filled("max_tier"), GrantRequest)
        started = await sessions.start(visit, name, requested)
        pastes = snippets(started.url, started.token)
        root = await sessions.find(visit, started.delegation)
        return render(visit, "connected.html", agent=agent, root=root, snippets=pastes)
    return _connection_page(visit, agent, form)


def _connection_page(visit: Visit, agent: Agent, form: Form) -> Response:
    by_url = snippets(f"{visit.installation.gateway_url}/mcp")
    return render(visit, "connect.html", agent=agent, form=form, snippets=by_url)


def _filled(visit: Visit, agent: Agent) -> Form:
    caps = {} if agent.caps == "none" else agent.caps
    return form_for(
        visit,
        "agents",
        agent,
        **{f"caps.{hierarchy}": level for hierarchy, level in caps.items()},
        **{f"routine.{kind}": True for kind in agent.routine},
        **approver_values(agent.approvers),
        **budget_values("budget", agent.budget),
        **budget_values("daily", agent.daily),
    )


def _typed(visit: Visit, form: Form, name: str) -> Agent:
    caps = form.under("caps.")
    fields = {
        "name": name,
        "caps": caps or "none",
        "enabled": form.checked("enabled"),
        "allow_bearer": form.checked("allow_bearer"),
        "tools": form.words("tools"),
        "routine": [kind for kind in ROUTINE if form.checked(f"routine.{kind}")],
        "groups": form.lines("groups"),
        "approvers": typed_approvers(form),
        "budget": typed_budget(form, "budget"),
        "daily": typed_budget(form, "daily") or None,
        **form.filled("trust", "escalate_at"),
        **form.numbers("max_session_hours", "hold_seconds", "outage_cache_minutes"),
    }
    agent = convert(fields, Agent)
    if lacks_groups(agent, visit.installation.networked) and agent.enabled:
        raise Mistake(needs_groups(agent), "groups")
    return agent


def _shown(visit: Visit) -> dict[str, object]:
    ranks = ranks_of(visit.config.hierarchies.values())
    return {"ranks": ranks, "defaults": limits(DEFAULT_BUDGET)}


add_editor(pages, "agents", _filled, _typed, Agent("", "none", TrustTier.CERTIFIED), _shown)
