"""Servers' state and tools, and what the catalog makes of a call."""

from typing import Any, cast

from msgspec import Raw, Struct, to_builtins
from msgspec.json import encode

from remit.admin.actions import classify, servers
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input
from remit.admin.api.sessions import Done
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.admin.text import outline
from remit.catalog.rows import Row
from remit.store.upstreams import request_check

api = Api("Catalog")


class ServerState(Struct):
    name: str
    state: str
    error: str
    latency_ms: float | None
    profile: str
    tools: list[servers.Tool]


class Reviewed(Input, frozen=True):
    fingerprint: str
    row: Row | None = None


class Acceptance(Input, frozen=True):
    tools: dict[str, Reviewed]


class Accepted(Struct):
    tools: list[str]


class Withdrawal(Input, frozen=True):
    tool: str


class TrialCall(Input, frozen=True):
    tool: str
    arguments: dict[str, Any] = {}


@api.get("/servers", Right.SEE_ALL)
async def list_servers(visit: Visit) -> list[ServerState]:
    """List the servers, with their state and their tools."""
    return await visit.compute(_states, await servers.all_servers(visit))


def _states(found: dict[str, servers.ServerView]) -> list[ServerState]:
    return [
        ServerState(
            name,
            server.state,
            server.status.error if server.status else "",
            server.status.latency_ms if server.status else None,
            server.profile,
            # Encoded one by one, since there may be thousands.
            [cast(servers.Tool, Raw(encode(server.tool(tool)))) for tool in server.standings],
        )
        for name, server in found.items()
    ]


def _seen(server: servers.ServerView, body: Acceptance) -> dict[str, tuple[str, Row]]:
    return {
        name: (reviewed.fingerprint, reviewed.row or server.tool(name).row)
        for name, reviewed in body.tools.items()
    }


async def _describe_acceptance(visit: Visit, name: str, body: Acceptance) -> Proposal:
    facts = await visit.compute(_outlines, await servers.find(visit, name), body)
    return Proposal(f"accept these tools of {name}", facts)


def _outlines(server: servers.ServerView, body: Acceptance) -> dict[str, str]:
    return {
        tool: "\n".join(outline({"row": to_builtins(row), **server.tool(tool).definition}))
        for tool, (_, row) in _seen(server, body).items()
    }


@api.post("/servers/{name}/accept", Right.CONFIGURE, _describe_acceptance)
async def accept_tools(visit: Visit, name: str, body: Acceptance) -> Accepted:
    """Accept new or changed tools.

    Each comes with the fingerprint of the definition that was reviewed, and may bring its own row.
    """
    server = await servers.find(visit, name)
    await servers.accept(visit, server, await visit.compute(_seen, server, body))
    return Accepted(list(body.tools))


async def _describe_withdrawal(visit: Visit, name: str, body: Withdrawal) -> Proposal:
    return Proposal(f"hide and deny this tool of {name}", {"Tool": body.tool})


@api.post("/servers/{name}/withdraw", Right.CONFIGURE, _describe_withdrawal)
async def withdraw_tool(visit: Visit, name: str, body: Withdrawal) -> Done:
    """Take back the acceptance of a tool, so that it is hidden and denied."""
    await servers.withdraw(visit, await servers.find(visit, name), body.tool)
    return Done(body.tool)


async def _describe_check(visit: Visit, name: str) -> Proposal:
    return Proposal(f"try server {(await servers.find(visit, name)).upstream.name} again now")


@api.post("/servers/{name}/check", Right.CONFIGURE, _describe_check)
async def check_server(visit: Visit, name: str) -> Done:
    """Have the gateways try a server now. The result appears in the list of servers."""
    await request_check(visit.db, (await servers.find(visit, name)).upstream.name)
    return Done(name)


@api.post("/classify/text", Right.SEE_ALL, None)
async def classify_text(visit: Visit, body: classify.Text) -> classify.Classified:
    """Say what a command line or SQL would be. Nothing is run or recorded."""
    return await classify.classify_text(visit, body)


@api.post("/classify", Right.SEE_ALL, None)
async def classify_call(visit: Visit, body: TrialCall) -> classify.Classified:
    """Say what a call would be: its tier, effects and resources. Nothing is run or recorded."""
    return await classify.classify_tool(visit, body.tool, body.arguments)
