"""The consent page: a person decides what a client that asked to connect may do for them."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace
from starlette.responses import Response

from remit.admin.actions import tools
from remit.admin.forms import Form, Mistake, convert
from remit.admin.rendering import leave_for, render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.auth.clients import is_loopback
from remit.catalog.tiers import ActionTier
from remit.pdp.config.members import why_barred
from remit.pdp.config.model import Agent, Person
from remit.pdp.config.rulebook import CODING_CLIENTS, Rulebook, action_name
from remit.pdp.delegation.grants import Constraints, in_both, matches
from remit.pdp.delegation.minting import (
    DEFAULT_HOURS,
    CannotGrant,
    GrantRequest,
    agent_grant,
    in_toolset,
    permitted_tiers,
)
from remit.store.delegations import start_session
from remit.store.oauth import requests as oauth_requests
from remit.store.oauth.requests import AuthorizationRequest

pages = Pages()
TOOL_FIELD = "tool."
# By server, the least tier of each tool.
Offered = dict[str, dict[str, ActionTier]]


@pages.get("/consent/{id}", Right.ACT)
async def offer(visit: Visit, id: str) -> Response:
    return await _page(visit, id, await oauth_requests.find_request(visit.db, id), Form())


@pages.post("/consent/{id}", Right.ACT)
async def allow(visit: Visit, form: Form, id: str) -> Response:
    request = await oauth_requests.find_request(visit.db, id)
    with form.keeping_errors():
        requested, rulebook = _requested(visit, form, request), await visit.rulebook()
        # The client would keep a session that can never do anything, and not ask for another.
        if not permitted_tiers(rulebook, visit.visitor.person):
            raise Mistake("No policy permits you anything yet. Get access, then allow this.")
        await _require_a_tool(
            visit, visit.config.agents[form["agent"]], requested, request.upstream
        )
        person = visit.visitor.person.id
        root = await start_session(
            visit.db, person, rulebook, person, form["agent"], requested, request.client.name
        )
        url = await oauth_requests.consent(visit.db, id, root)
        return leave_for(visit, url, "consented.html", heading="Connected")
    return await _page(visit, id, request, form)


@pages.post("/consent/{id}/refuse", Right.ACT)
async def refuse(visit: Visit, form: Form, id: str) -> Response:
    url = await oauth_requests.refuse(visit.db, id)
    return leave_for(visit, url, "consented.html", heading="Refused")


def _requested(visit: Visit, form: Form, request: AuthorizationRequest) -> GrantRequest:
    agent = visit.config.agents.get(form["agent"])
    if agent is None:
        raise Mistake("Choose an agent.", "agent")
    fields = form.numbers("hours") | form.filled("max_tier", "escalate_at")
    if form.checked("no_routine"):
        fields["routine"] = []
    ticked = [name.removeprefix(TOOL_FIELD) for name in form.values if name.startswith(TOOL_FIELD)]
    if ticked:
        chosen = convert({"tools": ticked}, GrantRequest).tools or ()
        if not (shared := in_both(chosen, agent_grant(agent).tools)):
            raise Mistake(f"Agent {agent.name} may use none of the tools that you ticked.")
        fields["tools"] = shared
    requested = convert(fields, GrantRequest)
    if request.upstream not in visit.config.toolsets:
        return replace(requested, constraints=Constraints(upstream=request.upstream))
    try:
        return in_toolset(visit.config, request.upstream, agent.name, requested)
    except CannotGrant as error:
        raise Mistake(str(error), "agent") from None


def _offered(rulebook: Rulebook, served: tools.Tools, person: Person, only: str) -> Offered:
    """What some policy could permit the person. `SERVER__*` stands for tools not known yet."""
    offered: Offered = {}
    config = rulebook.config
    toolset = config.toolsets.get(only)
    for name, rows in served.items():
        upstream, rest = config.upstreams[name], rulebook.row(name, "*")
        hooked = upstream.profile in CODING_CLIENTS and not (upstream.url or upstream.command)
        if hooked or not (toolset or only in ("", name)):
            continue
        tiers = {
            a: row.tier for a, row in rows.items() if rulebook.could_permit(person, name, a, row)
        }
        least = rest.tier if rest else ActionTier.READ_ONLY
        has_others = rest or (upstream.oauth and not rows)
        if has_others and least in rulebook.permitted_tiers(person, name):
            tiers[action_name(name, "*")] = least
        offered[name] = tiers
    return _within(offered, toolset.tools if toolset else ("*",))


def _within(
    offered: Offered, patterns: Sequence[str], highest: ActionTier = ActionTier.DESTRUCTIVE
) -> Offered:
    def fits(action: str) -> bool:
        return bool(in_both(patterns, [action])) if "*" in action else matches(patterns, action)

    kept = {
        name: {action: tier for action, tier in tiers.items() if tier <= highest and fits(action)}
        for name, tiers in offered.items()
    }
    return {name: tiers for name, tiers in kept.items() if tiers}


async def _require_a_tool(visit: Visit, agent: Agent, requested: GrantRequest, only: str) -> None:
    """With no servers yet, a session that names none will get the tools of later ones."""
    offered = _offered(
        await visit.rulebook(), await tools.accepted(visit), visit.visitor.person, only
    )
    patterns = agent_grant(agent).tools if requested.tools is None else requested.tools
    if (offered or only) and not _within(
        offered, patterns, requested.max_tier or ActionTier.DESTRUCTIVE
    ):
        raise Mistake(f"As {agent.name} and with these limits, the client could use no tool.")


async def _page(visit: Visit, id: str, request: AuthorizationRequest, form: Form) -> Response:
    agents = [
        agent
        for _, agent in sorted(visit.config.agents.items())
        if agent.enabled
        and not why_barred(visit.config, visit.actor, agent, visit.installation.networked)
    ]
    rulebook, person = await visit.rulebook(), visit.visitor.person
    offered = _offered(rulebook, await tools.accepted(visit), person, request.upstream)
    return render(
        visit,
        "consent.html",
        id=id,
        form=form,
        request=request,
        publisher=urlsplit(request.client.id).hostname,
        destination=urlsplit(request.redirect_uri),
        on_this_computer=is_loopback(request.redirect_uri),
        agents=agents,
        tools=_within(
            offered, tuple(tool for agent in agents for tool in agent_grant(agent).tools)
        ),
        has_access=bool(permitted_tiers(rulebook, person)),
        action_name=action_name,
        default_hours=DEFAULT_HOURS,
    )
