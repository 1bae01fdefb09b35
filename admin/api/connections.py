"""All that a coding agent needs of Remit, as one request and so one confirmation."""

import dataclasses
import hashlib
import json
import re
from datetime import UTC, datetime
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from remit.admin.actions import sessions
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.configuration import as_sent
from remit.admin.api.operations import Api, Input
from remit.admin.api.sessions import NewSession, describe_start
from remit.admin.rights import Forbidden, Right
from remit.admin.site import Visit
from remit.catalog.identities import file_identity
from remit.catalog.profiles import profile_names
from remit.catalog.routine import ROUTINE
from remit.errors import NotFound, Refused
from remit.pdp.checks.hook_settings import HOOK_SETTINGS
from remit.pdp.config.defaults import FIRST_AGENT
from remit.pdp.config.model import Agent, Item, Person, Policy, Upstream
from remit.pdp.config.plans import Edit
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.config.secrets import masked
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.lifetimes import disuse_limit
from remit.pdp.delegation.minting import enabled_agent, root_expiry
from remit.pdp.policy.starter import permit_policy
from remit.saving import save

api = Api("Connections")
RealPath = Annotated[str, Meta(pattern=r"^/[^\x00-\x1f\x7f]+\Z", max_length=4096)]


class NewConnection(Input, frozen=True):
    client: Literal["claude-code", "codex", "cursor", "gemini", "vscode"]
    # Without an agent, it is the current session's or else the first one.
    session: NewSession
    # Servers to add. None of them may exist yet.
    upstreams: Annotated[tuple[Upstream, ...], Meta(max_length=200)] = ()
    # The session that the client has, which is kept if nothing changes.
    current: str = ""
    # The files that can turn its hooks off, with links resolved.
    hook_files: Annotated[tuple[RealPath, ...], Meta(max_length=4)] = ()
    # Give the agent every kind of routine.
    routine: bool = False
    # Sets `settings.keep_arguments_days`.
    keep_arguments_days: Annotated[int, Meta(ge=0, le=3650)] | None = None


class Connected(Struct):
    person: str
    agent: str
    edits: list[Edit]
    # Those of these upstreams that no policy could permit the person to use.
    unpermitted: list[str]
    # None if the current session was kept, or if the client's own upstream is not permitted.
    session: sessions.Started | None = None
    expires_at: datetime | None = None
    # Whether use moves `expires_at` on.
    extends: bool = False
    # Whether the agent has no routine, and so asks about every call from its threshold up.
    lacks_routine: bool = False


class Plan(Struct):
    session: NewSession
    put: list[tuple[str, Item]]
    kept: Delegation | None


async def _plan(visit: Visit, body: NewConnection) -> Plan:
    current = await _current(visit, body)
    agent = body.session.agent or (current.agent if current else FIRST_AGENT.name)
    session = replace(body.session, agent=agent)
    known = enabled_agent(visit.config, agent)
    # Refused before anything is saved for a session that cannot start.
    root_expiry(known, session.hours, datetime.now(UTC))
    for upstream in body.upstreams:
        if upstream.name in visit.config.upstreams:
            raise Refused(f"Remit has a server called {upstream.name} already.")
    added = [*_own_upstream(visit, body.client), *body.upstreams]
    put: list[tuple[str, Item]] = [("upstreams", upstream) for upstream in added]
    # With the read token nobody is signed in yet, and this is asked again of whoever confirms.
    if visit.visitor.may(Right.ACT):
        if put and not visit.visitor.may(Right.CONFIGURE):
            names = ", ".join(upstream.name for upstream in added)
            raise Forbidden(f"Only an administrator can add these servers: {names}.")
        person, rulebook = sessions.acting_as(visit, session.person), await visit.rulebook()
        new = [upstream.name for upstream in added if upstream.name not in visit.config.upstreams]
        put += [_permit(visit, person, name) for name in _unpermitted(rulebook, person, new)]
    if visit.visitor.may(Right.CONFIGURE) or not visit.visitor.may(Right.ACT):
        put += [("policies", p) for p in _guards(body) if p.name not in visit.config.policies]
    if body.routine and {*known.routine} != {*ROUTINE}:
        if known.approvers and not known.approvers.is_own:
            raise Refused(f"Agent {agent} has approvers, so set its routine on its own page.")
        if visit.visitor.may(Right.ACT) and not visit.visitor.may(Right.CONFIGURE):
            raise Forbidden(f"Only an administrator can give agent {agent} routine.")
        put.append(("agents", replace(known, routine=ROUTINE)))
    if (days := body.keep_arguments_days) not in (None, visit.config.settings.keep_arguments_days):
        if visit.visitor.may(Right.ACT):
            visit.visitor.require(Right.CONFIGURE)
        put.append(("settings", replace(visit.config.settings, keep_arguments_days=days)))
    serves = (
        current is not None
        and current.live(datetime.now(UTC))
        and bool(current.grant.tools)
        and current.is_connection
        and {*current.grant.routine} >= {*known.routine}
        and (current.agent, current.person) == (agent, session.person or current.person)
    )
    return Plan(session, put, current if serves and not put and not session.hours else None)


def _guards(body: NewConnection) -> list[Policy]:
    """The built-in protection knows hook settings only by their usual names."""
    usual = tuple(f"/{name}" for name in HOOK_SETTINGS)
    return [
        Policy(
            f"{body.client}-hooks-{hashlib.sha256(path.encode()).hexdigest()[:8]}",
            f"Keeps agents from changing the hook settings of {body.client}.",
            cedar="forbid (principal, action, resource == "
            f"Resource::{json.dumps(file_identity(path), ensure_ascii=False)})\n"
            "when { context.tier >= 2 };\n",
        )
        for path in dict.fromkeys(body.hook_files)
        if not path.endswith(usual)
    ]


async def _current(visit: Visit, body: NewConnection) -> Delegation | None:
    try:
        return await sessions.find(visit, body.current) if body.current else None
    except NotFound:
        return None


def _own_upstream(visit: Visit, client: str) -> list[Upstream]:
    """The one that the client's hook asks about, if it is missing or has no rows."""
    if client not in profile_names():
        return []
    upstream = visit.config.upstreams.get(client, Upstream(client))
    if upstream.url or upstream.command:
        raise Refused(f"The hook needs the name {client}, but a server has it. Rename that one.")
    return [] if upstream.profile or upstream.tools else [replace(upstream, profile=client)]


def _unpermitted(rulebook: Rulebook, person: Person, upstreams: list[str]) -> list[str]:
    return [name for name in upstreams if not any(rulebook.permitted_tiers(person, name))]


def _permit(visit: Visit, person: Person, upstream: str) -> tuple[str, Item]:
    stem = f"{upstream}-for-{re.sub(r'[^A-Za-z0-9_.@+-]', '_', person.id)[:40]}".rstrip(".@+-")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(name for name in names if name not in visit.config.policies)
    return "policies", permit_policy(name, person=person.id, upstream=upstream)


async def _save(visit: Visit, plan: Plan, *, dry_run: bool) -> list[Edit]:
    if not plan.put:
        return []
    return await save(
        visit.db, visit.actor, plan.put, dry_run=dry_run, expect=visit.config.versions
    )


async def _describe(visit: Visit, body: NewConnection) -> Proposal | None:
    plan = await _plan(visit, body)
    if plan.kept:
        return None
    agents = {item.name: item for _, item in plan.put if isinstance(item, Agent)}
    after = replace(visit.config, agents=visit.config.agents | agents)
    start = await describe_start(dataclasses.replace(visit, config=after), plan.session)
    unused = None if plan.session.hours else disuse_limit(visit.config.agents[plan.session.agent])
    lasts = {"Lasts": f"Until it has not been used for {unused.days} days"} if unused else {}
    edits = await _save(visit, plan, dry_run=True)
    private = {u.name: as_sent(u) for u in body.upstreams if masked(u) != u}
    return Proposal(
        f"connect {body.client}, and {start.title}", start.facts | lasts, edits, private=private
    )


@api.post("/connections", Right.ACT, _describe)
async def connect_client(visit: Visit, body: NewConnection) -> Connected:
    """Add what a coding agent needs, and start a session for it.

    That is the upstream that its hook asks about, and the servers that it brings. The person is
    permitted to use each upstream that this adds, unless a policy does that already.
    """
    plan = await _plan(visit, body)
    wanted = plan.session
    names = [body.client] * (body.client in profile_names()) + [u.name for u in body.upstreams]
    agent = visit.config.agents[wanted.agent]
    plain = not (body.routine or agent.routine or agent.approvers or agent.escalate_at == "never")
    if kept := plan.kept:
        person = visit.config.people.get(kept.person, Person(kept.person))
        lacking = _unpermitted(await visit.rulebook(), person, names)
        return Connected(
            kept.person, kept.agent, [], lacking, None, kept.expires_at, kept.extends, plain
        )
    visit.visitor.require(Right.ACT)
    edits = await _save(visit, plan, dry_run=False)
    visit = dataclasses.replace(visit, config=await visit.site.config())
    person = sessions.acting_as(visit, wanted.person)
    lacking = _unpermitted(await visit.rulebook(), person, names)
    if body.client in lacking:
        return Connected(person.id, wanted.agent, edits, lacking)
    started = await sessions.start(
        visit, wanted.agent, wanted.requested(), person.id, wanted.dpop_jkt, body.client
    )
    root = await sessions.find(visit, started.delegation)
    return Connected(
        person.id, root.agent, edits, lacking, started, root.expires_at, root.extends, plain
    )
