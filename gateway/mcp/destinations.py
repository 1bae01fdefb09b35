"""Which upstream a call is for, and under what name."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.headers import param_headers
from remit.gateway.mcp.lists import (
    app_tool_owners,
    could_use,
    open_personally,
    owners_of,
    standing_of,
)
from remit.gateway.upstreams.accounts import NotConnected
from remit.gateway.upstreams.listing import SEPARATOR, Listing
from remit.gateway.upstreams.server import Server
from remit.pdp.config.model import Config
from remit.pdp.verdict import Reason
from remit.wire.jsonrpc import Failure, Json
from remit.wire.methods import as_judged, name_in

# A tool that is not known may just have been added, so a listing older than this is read again.
RECENT_SECONDS = 1


class Destination(Struct):
    # What is decided.
    upstream: str
    tool: str
    arguments: Json
    # What is sent, and where. Without a server there is always a reason.
    params: Json
    server: Server | None = None
    withheld: Reason | None = None
    headers: dict[str, str] | None = None
    check: Callable[[Listing], None] | None = None


async def find(exchange: Exchange) -> Destination:
    """Nothing is withheld on old news: the configuration may have changed a moment ago."""
    target = await _find(exchange)
    if not target.withheld:
        return target
    await exchange.hub.gateway.catch_up()
    if server := exchange.hub.upstreams.servers.get(target.upstream):
        await server.wait_until_settled()
    target = await _find(exchange)
    if target.server and target.withheld and target.withheld.code == "upstream_down":
        gateway = exchange.hub.gateway
        view = await gateway.view(exchange.caller)
        if not could_use(view, gateway.rulebook.config, target.server):
            target.withheld = _unknown_tool(target.server, "", None)
    return target


async def _find(exchange: Exchange) -> Destination:
    target = await _FINDERS[exchange.method](exchange)
    if target.server and target.server.accounts:
        try:
            await target.server.accounts.grant(exchange.person)
        except Failure as failure:
            code = "not_connected" if isinstance(failure, NotConnected) else "upstream_down"
            message = f"The upstream {target.upstream} {failure}. Then repeat the call."
            target.withheld = Reason("catalog", code, message, f"upstreams/{target.upstream}")
    return target


async def find_again(exchange: Exchange, decided: Destination) -> Destination:
    """For a call whose upstream was reconfigured while the call was decided or held."""
    target = await find(exchange)
    if target.withheld or (target.upstream, target.tool) != (decided.upstream, decided.tool):
        raise Failure("was reconfigured before the call was sent. Repeat the call")
    return target


async def find_tool(exchange: Exchange) -> Destination:
    name = name_in(exchange.method, exchange.params)
    upstream, tool = split_name(exchange, name)
    owners: list[str] = []
    if not exchange.scope and upstream not in exchange.hub.gateway.rulebook.config.upstreams:
        owners = await app_tool_owners(exchange, name)
    if len(owners) == 1:
        upstream, tool = owners[0], name
    target = Destination(upstream, *as_judged("tools/call", tool, exchange.params), exchange.params)
    if len(owners) > 1:
        message = "Several upstreams have this tool. Prefix it, or use /mcp/<upstream>."
        target.withheld = Reason("catalog", "unknown_upstream", message)
        return target
    if not (server := await _attach(exchange, target)):
        return target
    listing = await server.tools(exchange)
    found = listing.find(name, tool, prefixed=not exchange.scope)
    if found is None:
        await open_personally(exchange, [server])
        listing = await server.tools(exchange, RECENT_SECONDS)
        found = listing.find(name, tool, prefixed=not exchange.scope)
    if found is None:
        target.withheld = _unknown_tool(
            server, server.trouble_for(exchange), listing.unusable.get(tool)
        )
        return target
    target.tool = found.name
    target.params = {**exchange.params, "name": found.name}
    target.withheld = unaccepted(
        exchange.hub.gateway.rulebook.config, upstream, listing, found.name
    )
    target.check = partial(_check_still_accepted, exchange, upstream, found.name, listing)
    if not target.withheld:
        target.headers = param_headers(exchange.headers, found, target.arguments, exchange.modern)
    return target


async def find_prompt(exchange: Exchange) -> Destination:
    upstream, name = split_name(exchange, name_in(exchange.method, exchange.params))
    judged = as_judged("prompts/get", name, exchange.params)
    target = Destination(upstream, *judged, {**exchange.params, "name": name})
    server = await _attach(exchange, target)
    listed = server and server.prompts and server.prompts.get(name)
    if listed and (standing := standing_of(exchange, upstream, listed)) != "accepted":
        target.withheld = awaiting_review(upstream, standing, "prompt")
    return target


async def find_resource(exchange: Exchange) -> Destination:
    uri = name_in(exchange.method, exchange.params)
    owners = await owners_of(exchange, uri)
    target = Destination(
        owners[0] if owners else "", "resources/read", {"uri": uri}, exchange.params
    )
    await _attach(exchange, target)
    if len(owners) != 1:
        message = "No upstream offers this resource."
        if owners:
            message = "Several upstreams offer this resource. Read it through /mcp/<upstream>."
        target.withheld = Reason("catalog", "unknown_resource", message)
    return target


_FINDERS = {"tools/call": find_tool, "prompts/get": find_prompt, "resources/read": find_resource}


def split_name(exchange: Exchange, name: str) -> tuple[str, str]:
    """The upstream, and its own name for the tool or prompt."""
    if exchange.scope:
        return exchange.scope, name
    upstream, separator, rest = name.partition(SEPARATOR)
    return (upstream, rest) if separator else ("", name)


async def _attach(exchange: Exchange, target: Destination) -> Server | None:
    server = target.server = exchange.hub.upstreams.servers.get(target.upstream)
    if server is None:
        message = "The gateway serves no upstream of this name. List the tools to see their names."
        target.withheld = Reason("catalog", "unknown_upstream", message)
    elif not server.tried.is_set():
        await server.wait_until_settled()
    return server


def _unknown_tool(server: Server, trouble: str, fault: str | None) -> Reason:
    setting = f"upstreams/{server.name}"
    if trouble:
        message = f"The upstream {server.name} {trouble}. Try again later."
        return Reason("catalog", "upstream_down", message, setting)
    if fault:
        return Reason("catalog", "unusable_tool", f"This tool cannot be served. {fault}", setting)
    return Reason("catalog", "unknown_tool", f"{server.name} lists no such tool.", setting)


def unaccepted(config: Config, upstream: str, listing: Listing, tool: str) -> Reason | None:
    standing = listing.standing(config, upstream, tool)
    return None if standing == "accepted" else awaiting_review(upstream, standing)


def awaiting_review(upstream: str, standing: str, kind: str = "tool") -> Reason:
    what = "is new" if standing == "new" else "has changed since it was accepted"
    message = f"This {kind} {what}. An administrator can accept it on the Servers page."
    return Reason("catalog", f"{standing}_{kind}", message, f"upstreams/{upstream}")


def _check_still_accepted(
    exchange: Exchange, upstream: str, tool: str, judged: Listing, now: Listing
) -> None:
    """The link may have opened, or its tools changed, after the call was decided."""
    if now is not judged:
        if tool not in now.tools:
            raise Failure("does not list this tool for this session")
        config = exchange.hub.gateway.rulebook.config
        if unaccepted(config, upstream, now, tool):
            raise Failure("has changed this tool, which now needs an administrator's review")
