"""Starting, renewing and stopping sessions, within the visitor's rights."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct, structs

from remit.admin.rights import Forbidden, Right
from remit.admin.site import Visit
from remit.audit.search import SessionCalls, calls_by_session
from remit.auth.tokens import ACCESS_SECONDS, Terms, access_token, require_key
from remit.errors import NotFound, Refused
from remit.pdp.config.model import Model, Person
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import GrantRequest, in_toolset
from remit.store import delegations, sessions
from remit.store.oauth.tokens import grant_without_client
from remit.store.upstreams import known_names


class Started(Struct, omit_defaults=True):
    delegation: str
    token: str
    token_type: str
    url: str
    expires_at: datetime
    # Comes with a bearer token on a network, which lasts ten minutes.
    refresh_token: str | None = None
    warning: str = ""
    # Given if the token ends before the session, which `expires_at` is about.
    token_expires_at: datetime | None = None


class Listed(Delegation, frozen=True):
    # What the client that the session was started for calls itself.
    client: str | None = None
    calls: SessionCalls | None = None


class SessionQuery(Model, frozen=True):
    person: str = ""
    agent: str = ""
    live: bool | None = None
    before: Annotated[datetime, Meta(tz=True)] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


def acting_as(visit: Visit, named: str) -> Person:
    """Only the admin token may name someone else."""
    if named in ("", visit.actor):
        return visit.visitor.person
    if visit.visitor.credential != "admin token":
        raise Forbidden(f"You are signed in as {visit.actor}, so you cannot act for {named}.")
    person = visit.config.people.get(named)
    if person is None or not person.enabled:
        raise Refused(f"Person {named!r} does not exist or is disabled.")
    return person


async def check_tools(visit: Visit, tools: tuple[str, ...]) -> list[str]:
    """Refuses a slip, and warns of names that may yet match, for those who may see every tool."""
    if not (tools and visit.visitor.may(Right.SEE_ALL)):
        return []
    names = await known_names(visit.db, visit.config)
    misses = await visit.compute(lambda: [m for tool in tools if (m := names.miss("tool", tool))])
    if slips := [miss.message for miss in misses if miss.is_mistake]:
        raise Refused(" ".join(slips))
    return [miss.message for miss in misses]


async def start(
    visit: Visit,
    agent: str,
    requested: GrantRequest,
    person: str = "",
    dpop_jkt: str = "",
    client: str = "",
    toolset: str = "",
) -> Started:
    """Given a client, it is that one's connection."""
    owner = acting_as(visit, person).id
    rulebook = await visit.rulebook()
    doubts = await check_tools(visit, requested.tools or ())
    if agent in visit.config.agents:
        require_key(rulebook, agent, dpop_jkt)
    requested = in_toolset(visit.config, toolset, agent, requested) if toolset else requested
    root = await delegations.start_session(
        visit.db, visit.actor, rulebook, owner, agent, requested, client, connects=bool(client)
    )
    issued = datetime.now(UTC).replace(microsecond=0)
    terms, refresh_token = Terms(dpop_jkt, toolset), None
    if rulebook.installation.networked and not dpop_jkt:
        terms = Terms.brief(upstream=toolset)
        refresh_token = await grant_without_client(visit.db, root.id, toolset)
    token = access_token(visit.db.keys, root, terms)
    kind, url = "DPoP" if dpop_jkt else "Bearer", f"{visit.installation.gateway_url}/mcp"
    url += f"/{toolset}" if toolset else ""
    warning = " ".join(doubts)
    if not (warning or root.grant.tools) and requested.tools != ():
        warning = (
            f"This session has no tools, because no policy permits {owner} any. Grant access at "
            f"{visit.installation.admin_url}/policies/-/grant and start another."
        )
    lapses = issued + timedelta(seconds=ACCESS_SECONDS) if refresh_token else None
    return Started(root.id, token, kind, url, root.expires_at, refresh_token, warning, lapses)


async def find(visit: Visit, delegation: str) -> Delegation:
    """Someone else's and a missing one get the same answer."""
    try:
        found = await delegations.get_delegation(visit.db, delegation)
        if visit.visitor.sees(found.person):
            return found
    except NotFound:
        pass
    raise NotFound(f"There is no delegation {delegation!r}.")


async def search(visit: Visit, query: SessionQuery, sub_agents: bool = False) -> list[Listed]:
    if query.person and not visit.visitor.sees(query.person):
        return []
    wanted = structs.asdict(
        structs.replace(query, person=visit.visitor.confined_to or query.person)
    )
    roots = await delegations.list_sessions(visit.db, **wanted, sub_agents=sub_agents)
    ids = [root.id for root in roots]
    clients = await delegations.client_names(visit.db, ids)
    calls = await calls_by_session(visit.db, ids)
    return [
        Listed(**structs.asdict(root), client=clients.get(root.id), calls=calls.get(root.id))
        for root in roots
    ]


async def revoke(visit: Visit, delegation: str) -> list[str]:
    found = await find(visit, delegation)
    if not visit.visitor.may_stop(found.person):
        raise Forbidden(f"Only {found.person} or an administrator can revoke this.")
    return await delegations.revoke(visit.db, visit.actor, delegation)


async def stop_everything(visit: Visit, person: str, agent: str) -> list[str]:
    """Revoke all that a person, an agent or both hold. A member stops only their own."""
    if not visit.visitor.may(Right.CONFIGURE):
        person = acting_as(visit, person).id
    return await delegations.revoke_all(
        visit.db, visit.actor, person=person or None, agent=agent or None
    )


async def renew(visit: Visit, session: str, hours: float | None) -> Delegation:
    await _require_own(visit, session, "renew it")
    return await delegations.renew(visit.db, visit.actor, await visit.rulebook(), session, hours)


async def clear_history(visit: Visit, session: str) -> None:
    await _require_own(visit, session, "clear its history")
    await sessions.clear_history(visit.db, visit.actor, session)


async def _require_own(visit: Visit, session: str, deed: str) -> None:
    """These give an agent more room, so not even an administrator does them for someone else."""
    found = await find(visit, session)
    if not visit.visitor.may_grant(found.person):
        raise Forbidden(f"This session acts for {found.person}, and only they can {deed}.")
