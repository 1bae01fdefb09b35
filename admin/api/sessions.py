"""Sessions and delegations."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from remit.admin.actions import sessions
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.admin.text import outline
from remit.admin.vocabulary import ROUTINE, THRESHOLDS
from remit.auth.tokens import Thumbprint
from remit.errors import Refused
from remit.pdp.config.model import Name, PersonId
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import DEFAULT_HOURS, GrantRequest
from remit.store.sessions import load_session

api = Api("Sessions")


class NewSession(GrantRequest, frozen=True, kw_only=True):
    agent: str
    person: str = ""
    dpop_jkt: Thumbprint = ""
    toolset: str = ""

    def requested(self) -> GrantRequest:
        return GrantRequest(
            **{name: getattr(self, name) for name in GrantRequest.__struct_fields__}
        )


class Renewal(Input, frozen=True):
    hours: Annotated[float, Meta(gt=0, le=24 * 366)] | None = None


class Holder(Input, frozen=True):
    person: PersonId | None = None
    agent: Name | None = None


class Done(Struct):
    id: str


class Revoked(Struct):
    revoked: list[str]


@api.get("/sessions", Right.SEE_OWN)
async def list_sessions(visit: Visit, query: sessions.SessionQuery) -> list[sessions.Listed]:
    """List sessions, newest first.

    For the next page, pass the last one's `created_at` as `before`.
    """
    return await sessions.search(visit, query)


@api.get("/sessions/{id}", Right.SEE_OWN)
async def get_session(visit: Visit, id: str) -> list[Delegation]:
    """List every delegation of a session, oldest first."""
    stored = await load_session(visit.db, (await sessions.find(visit, id)).session)
    return sorted(stored.delegations.values(), key=lambda hop: hop.created_at)


async def describe_start(visit: Visit, body: NewSession) -> Proposal:
    agent = visit.config.agents.get(body.agent)
    if agent is None:
        known = ", ".join(visit.config.agents) or "none"
        raise Refused(f"Agent {body.agent!r} does not exist. Agents: {known}.")
    await sessions.check_tools(visit, body.requested().tools or ())
    routine = "\n".join(ROUTINE[kind] for kind in agent.routine)
    facts = {
        "Acts for": body.person or "You",
        "Tools": ", ".join(agent.tools) or "Any that you may use",
        "Asks you": THRESHOLDS[agent.escalate_at],
        **({"Except to": routine} if routine else {}),
        "Lasts": f"{body.hours or min(DEFAULT_HOURS, agent.max_session_hours):g} hours",
        "Its token": "Goes to the command that asked",
    }
    if body.toolset:
        facts["Tools"] = f"Only those of the toolset {body.toolset}"
    if bounds := {k: v for k, v in msgspec.to_builtins(body.requested()).items() if k != "hours"}:
        facts["Narrowed to"] = "\n".join(outline(bounds))
    return Proposal(f"start a session of agent {agent.name}", facts)


@api.post("/sessions", Right.ACT, describe_start, scope="sessions")
async def start_session(visit: Visit, body: NewSession) -> sessions.Started:
    """Start a session, and get its token.

    A bound that is left out is the agent's own. `dpop_jkt` binds the token to a DPoP key, and
    `toolset` to that toolset's address.
    """
    return await sessions.start(
        visit, body.agent, body.requested(), body.person, body.dpop_jkt, toolset=body.toolset
    )


async def _about(visit: Visit, delegation: str) -> dict[str, str]:
    found = await sessions.find(visit, delegation)
    started = f"{found.created_at:%d %b %Y, %H:%M} UTC"
    return {"Agent": found.agent, "Acts for": found.person, "Started": started, "Id": found.id}


async def _describe_revocation(visit: Visit, id: str) -> Proposal:
    return Proposal("revoke this delegation and all below it", await _about(visit, id))


@api.post("/delegations/{id}/revoke", Right.ACT, _describe_revocation, scope="stop")
async def revoke(visit: Visit, id: str) -> Done:
    """Revoke a delegation and all below it."""
    await sessions.revoke(visit, id)
    return Done(id)


async def _describe_stop(visit: Visit, body: Holder) -> Proposal:
    facts = {"Of the person": body.person or "Anyone", "Of the agent": body.agent or "Any"}
    return Proposal("revoke every one of these delegations", facts)


@api.post("/delegations/revoke", Right.ACT, _describe_stop, scope="stop")
async def stop_everything(visit: Visit, body: Holder) -> Revoked:
    """Revoke every delegation of a person, of an agent, or of that agent for that person."""
    return Revoked(await sessions.stop_everything(visit, body.person or "", body.agent or ""))


async def _describe_renewal(visit: Visit, id: str, body: Renewal) -> Proposal:
    hours = f"{body.hours:g} hours" if body.hours else f"{DEFAULT_HOURS} hours at most"
    return Proposal(f"renew this session for {hours}", await _about(visit, id))


@api.post("/sessions/{id}/renew", Right.ACT, _describe_renewal, scope="sessions")
async def renew_session(visit: Visit, id: str, body: Renewal) -> Delegation:
    """Give one of your sessions a new expiry."""
    return await sessions.renew(visit, id, body.hours)


async def _describe_clearing(visit: Visit, id: str) -> Proposal:
    effect = {"Effect": "Guards forget the untrusted and sensitive content that it has read"}
    return Proposal("clear this session's history", await _about(visit, id) | effect)


@api.post("/sessions/{id}/clear-history", Right.ACT, _describe_clearing, scope="sessions")
async def clear_history(visit: Visit, id: str) -> Done:
    """Make one of your sessions forget what it has seen. What it has spent stays spent."""
    await sessions.clear_history(visit, id)
    return Done(id)
