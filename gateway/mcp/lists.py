"""Lists of tools, prompts and resources, holding only what the delegation could use."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

import msgspec

from remit.gateway.mcp.exchange import PATIENCE_SECONDS, Exchange
from remit.gateway.upstreams.listing import SEPARATOR
from remit.gateway.upstreams.repairs import repaired_entry
from remit.gateway.upstreams.server import Server
from remit.pdp.config.model import Config
from remit.pdp.config.pins import Standing, prompt_standing, servable
from remit.pdp.delegation.view import View
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, RpcError
from remit.wire.methods import LISTS, UNCACHED, entries_of

T = TypeVar("T")
FRESH_SECONDS = 2
PAGES_SEARCHED = 20
# Claims to a resource, weakest first: its scheme, a template, a link in a result, a list or a tool.
SCHEME, FITS, LINKED, LISTED = range(1, 5)
# Each entry costs a decision, so other requests get a turn this often.
ENTRIES_PER_TURN = 20
TOOLS_PER_TURN = 50
_VARIABLE = re.compile(r"\{([^{}]*)\}")


async def list_tools(exchange: Exchange) -> Json:
    if exchange.params.get("cursor"):
        raise _bad_cursor()
    servers = await exchange.servers()
    await open_personally(exchange, servers)
    listings = await asyncio.gather(*(server.tools(exchange, FRESH_SECONDS) for server in servers))
    view = await exchange.hub.gateway.view(exchange.caller)
    config, prefixed = exchange.hub.gateway.rulebook.config, not exchange.scope
    tools = []
    for server, listing in zip(servers, listings, strict=True):
        for count, name in enumerate(() if server.trouble_for(exchange) else listing.tools, 1):
            standing = listing.standing(config, server.name, name)
            if standing == "accepted" and view.could_call(server.name, name):
                tools.append(listing.tools[name].as_listed(prefixed, exchange.modern))
            if count % TOOLS_PER_TURN == 0:
                await asyncio.sleep(0)
    troubles = {
        server.name: trouble
        for server in servers
        if (trouble := server.trouble_for(exchange)) and could_use(view, config, server)
    }
    return _listed(exchange, {"tools": tools}, troubles)


def could_use(view: View, config: Config, server: Server) -> bool:
    """Whether the delegation has any business with an upstream, and so may hear about it."""
    pins, upstream = config.pins.get(server.name), config.upstreams.get(server.name)
    known = (
        *server.listing.tools,
        *(pins.tools if pins else ()),
        *(upstream or server.upstream).tools,
    )
    return any(view.could_call(server.name, name) for name in (*jsonrpc.NAMED_BY, *known))


async def app_tool_owners(exchange: Exchange, name: str) -> list[str]:
    """An MCP App calls its server's tools by their own names, knowing nothing of prefixes."""
    view, owners = await exchange.hub.gateway.view(exchange.caller), []
    for server in list(exchange.hub.upstreams.servers.values()):
        listing = await server.tools(exchange)
        tool = listing.tools.get(name) if listing.apps else None
        if tool and tool.open_to_apps and view.could_call(server.name, name):
            owners.append(server.name)
    return owners


async def open_personally(exchange: Exchange, servers: list[Server]) -> None:
    personal = [server for server in servers if server.upstream.per_person]
    if personal and (await exchange.hub.gateway.view(exchange.caller)).live:
        await asyncio.gather(*(one.open_personally(exchange, PATIENCE_SECONDS) for one in personal))


async def list_entries(exchange: Exchange) -> Json:
    """One page from each upstream that has any left. The cursor holds all of theirs."""
    capability, key, _ = LISTS[exchange.method]
    view = await exchange.hub.gateway.view(exchange.caller)
    servers = await serving(exchange, view, capability)
    cursors: Json = {}
    if exchange.params.get("cursor"):
        cursors = _open_cursor(exchange)
        servers = [server for server in servers if server.name in cursors]

    pages, troubles = await _from_each(
        exchange, servers, lambda one: _page(exchange, one, exchange.method, cursors.get(one.name))
    )
    result: Json = {key: []}
    for name, page in pages.items():
        result[key] += await _visible(exchange, view, name, entries_of(exchange.method, page))
    if cursors := {
        name: page["nextCursor"] for name, page in pages.items() if page.get("nextCursor")
    }:
        sealed = exchange.hub.gateway.db.keys.seal(_purpose(exchange), jsonrpc.encode(cursors))
        result["nextCursor"] = base64.urlsafe_b64encode(sealed).decode()
    return _listed(exchange, result, troubles)


async def serving(exchange: Exchange, view: View, capability: str) -> list[Server]:
    """The upstreams that have prompts or resources, of those this delegation may ask for any."""
    method = "prompts/get" if capability == "prompts" else "resources/read"
    return [
        server
        for server in await exchange.servers()
        if (server.offers(capability) is not None or (exchange.scope and server.trouble))
        and view.could_call(server.name, method)
    ]


async def owners_of(exchange: Exchange, uri: str) -> list[str]:
    """The upstreams with the best claim to a resource. URIs are never rewritten, so this asks."""
    if exchange.scope:
        return [exchange.scope]
    view = await exchange.hub.gateway.view(exchange.caller)
    known, linkers = await exchange.servers(), exchange.hub.links.givers(exchange.session, uri)
    config = exchange.hub.gateway.rulebook.config
    floor = dict.fromkeys(linkers, LINKED)
    for server in known:
        listing = await server.tools(exchange)
        tools = (name for name, app in listing.apps.items() if app == uri)
        if any(listing.standing(config, server.name, name) == "accepted" for name in tools):
            floor[server.name] = LISTED
    offering = [s for s in known if s.name in floor or s.offers("resources") is not None]
    servers = [s for s in offering if view.could_read(s.name, expand(uri, {}))]
    if len(servers) < 2:
        # If it may be read from none, the decision that follows says why.
        return [server.name for server in servers or offering[:1]]
    claims, _ = await _from_each(exchange, servers, partial(_claim, exchange, uri=uri))
    for server in servers:
        claims[server.name] = max(claims.get(server.name, 0), floor.get(server.name, 0))
    best = max(claims.values(), default=0)
    return [name for name, claim in claims.items() if best and claim == best]


def expand(template: str, values: Json) -> str:
    """A URI that the template could give: a stand-in takes the place of each missing value."""

    def fill(variable: re.Match[str]) -> str:
        operator, name = variable[1][:1], variable[1].strip("+#./;?&*")
        if operator in ("?", "&", "#", ";"):
            return ""
        return (operator if operator in ("/", ".") else "") + str(values.get(name, "_"))

    return _VARIABLE.sub(fill, template)


async def _claim(exchange: Exchange, server: Server, uri: str) -> int:
    claim, scheme = 0, uri.partition(":")[0] + ":"
    for method in ("resources/list", "resources/templates/list"):
        cursor = None
        for _ in range(PAGES_SEARCHED):
            page = await _page(exchange, server, method, cursor)
            for name, _entry in entries_of(method, page):
                if name == uri:
                    return LISTED
                claim = max(claim, FITS if _fits(name, uri) else SCHEME * name.startswith(scheme))
            if not (cursor := page.get("nextCursor")):
                break
    return claim


def _fits(template: str, uri: str) -> bool:
    head, *literals = _VARIABLE.split(template)[::2]
    position = len(head)
    for literal in literals:
        if (position := uri.find(literal, position)) < 0:
            return False
        position += len(literal)
    return bool(literals) and uri.startswith(head) and uri.endswith(literals[-1])


async def _from_each(
    exchange: Exchange, servers: list[Server], fetch: Callable[[Server], Awaitable[T]]
) -> tuple[dict[str, T], dict[str, str]]:
    """What each upstream gave, and what kept the others from it. A slow one is left out."""

    async def attempt(server: Server) -> T | Failure:
        try:
            if trouble := server.trouble_for(exchange):
                raise Failure(trouble)
            async with asyncio.timeout(None if exchange.scope else PATIENCE_SECONDS):
                return await fetch(server)
        except TimeoutError:
            return Failure(f"did not answer within {PATIENCE_SECONDS} s")
        except RpcError as error:
            return Failure(f"answered with an error: {server.diagnostics.mask(str(error))[:300]}")
        except Failure as failure:
            return failure

    names = [server.name for server in servers]
    sliced = partial(exchange.hub.gateway.load.slices.run, exchange.session)
    attempts = (sliced(attempt(server)) for server in servers)
    outcomes = dict(zip(names, await asyncio.gather(*attempts), strict=True))
    return (
        {name: found for name, found in outcomes.items() if not isinstance(found, Failure)},
        {name: str(found) for name, found in outcomes.items() if isinstance(found, Failure)},
    )


async def _page(exchange: Exchange, server: Server, method: str, cursor: object) -> Json:
    try:
        raw = await server.request(exchange, method, {"cursor": cursor} if cursor else {})
    except RpcError as error:
        if error.code == jsonrpc.METHOD_NOT_FOUND:
            return {}
        raise
    return jsonrpc.decode_result(raw)


async def _visible(
    exchange: Exchange, view: View, upstream: str, entries: Iterable[tuple[str, Json]]
) -> list[Json]:
    prefix = "" if exchange.scope else upstream + SEPARATOR
    visible = []
    for count, (name, entry) in enumerate(entries, 1):
        if exchange.method == "prompts/list":
            if standing_of(exchange, upstream, entry) == "accepted" and view.could_prompt(
                upstream, name
            ):
                visible.append({**servable(repaired_entry(entry)), "name": prefix + name})
        elif view.could_read(
            upstream, name if exchange.method == "resources/list" else expand(name, {})
        ):
            visible.append(repaired_entry(entry))
        if count % ENTRIES_PER_TURN == 0:
            await asyncio.sleep(0)
    return visible


def standing_of(exchange: Exchange, upstream: str, prompt: Json) -> Standing:
    config, server = (
        exchange.hub.gateway.rulebook.config,
        exchange.hub.upstreams.servers.get(upstream),
    )
    if server is None or upstream not in config.upstreams:
        return "new"
    standing = prompt_standing(config.upstreams[upstream], config.pins.get(upstream), prompt)
    if standing != "accepted":
        server.note_prompt(prompt)
    return standing


def _listed(exchange: Exchange, result: Json, troubles: dict[str, str]) -> Json:
    """An outage is never passed off as an empty list."""
    sentences = {name: f"The upstream {name} {trouble}." for name, trouble in troubles.items()}
    if sentences and exchange.scope:
        raise RpcError(jsonrpc.INTERNAL_ERROR, " ".join(sentences.values()))
    if sentences:
        result["_meta"] = {"remit/unavailable": sentences}
    return {**result, **UNCACHED} if exchange.modern else result


def _purpose(exchange: Exchange) -> str:
    return f"cursor/{exchange.delegation}/{exchange.method}"


def _open_cursor(exchange: Exchange) -> Json:
    try:
        sealed = base64.urlsafe_b64decode(exchange.text_param("cursor"))
        plain = exchange.hub.gateway.db.keys.unseal(_purpose(exchange), sealed)
    except ValueError:
        raise _bad_cursor() from None
    return msgspec.json.decode(plain, type=Json)


def _bad_cursor() -> RpcError:
    return RpcError(jsonrpc.INVALID_PARAMS, "This cursor was not issued for this list.")
