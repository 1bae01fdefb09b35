"""Every method that the endpoint serves. One that is not here is refused, never passed on."""

from collections.abc import Awaitable, Callable

from remit.gateway.mcp import streams
from remit.gateway.mcp.calls import call
from remit.gateway.mcp.completion import complete
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.lists import could_use, list_entries, list_tools
from remit.pdp.config.pins import accepted_instructions
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Json, RpcError
from remit.wire.methods import LISTS, UNCACHED, not_served

Handler = Callable[[Exchange], Awaitable[Json]]


async def initialize(exchange: Exchange) -> Json:
    asked = exchange.text_param("protocolVersion")
    version = asked if asked in jsonrpc.LEGACY else jsonrpc.LEGACY[0]
    capabilities = jsonrpc.object_at(exchange.params, "capabilities")
    mcp_session = exchange.hub.mcp_sessions.begin(exchange.delegation, version, capabilities)
    exchange.reply.extra_headers = [(b"mcp-session-id", mcp_session)]
    return {
        "protocolVersion": version,
        "serverInfo": jsonrpc.REMIT,
        **await _introduction(exchange),
    }


async def discover(exchange: Exchange) -> Json:
    return {"supportedVersions": [jsonrpc.MODERN], **await _introduction(exchange), **UNCACHED}


async def _introduction(exchange: Exchange) -> Json:
    servers = await exchange.servers()
    view = await exchange.hub.gateway.view(exchange.caller)
    # The gateway itself announces changes, since the configuration changes what is listed.
    capabilities: Json = {"tools": {"listChanged": True}}
    instructions = [view.instructions()]
    for server in servers:
        for kind in ("prompts", "resources", "completions", "logging"):
            if (offer := server.offers(kind)) is not None:
                ours = capabilities.setdefault(kind, {})
                if kind in streams.KINDS:
                    ours["listChanged"] = True
                if kind == "resources" and offer.get("subscribe"):
                    ours["subscribe"] = True
        config = exchange.hub.gateway.rulebook.config
        if exchange.scope and server.instructions and could_use(view, config, server):
            upstream, pins = config.upstreams.get(server.name), config.pins.get(server.name)
            instructions.append(
                accepted_instructions(upstream or server.upstream, pins, server.instructions)
            )
    return {"capabilities": capabilities, "instructions": "\n\n".join(filter(None, instructions))}


async def ping(_exchange: Exchange) -> Json:
    return {}


async def set_log_level(exchange: Exchange) -> Json:
    assert exchange.legacy
    if (level := exchange.text_param("level")) not in jsonrpc.LOG_LEVELS:
        raise RpcError(
            jsonrpc.INVALID_PARAMS, f"A log level is one of {', '.join(jsonrpc.LOG_LEVELS)}."
        )
    exchange.legacy.log_level = level
    return {}


_BOTH: dict[str, Handler] = {
    **dict.fromkeys(jsonrpc.NAMED_BY, call),
    **dict.fromkeys(LISTS, list_entries),
    "tools/list": list_tools,
    "completion/complete": complete,
}
MODERN_METHODS = _BOTH | {"server/discover": discover, "subscriptions/listen": streams.listen}
LEGACY_METHODS = _BOTH | {
    "initialize": initialize,
    "ping": ping,
    "logging/setLevel": set_log_level,
    "resources/subscribe": streams.subscribe,
    "resources/unsubscribe": streams.unsubscribe,
}


def dispatch(exchange: Exchange) -> Awaitable[Json]:
    handler = (MODERN_METHODS if exchange.modern else LEGACY_METHODS).get(exchange.method)
    if handler is None:
        raise not_served(exchange.method)
    if handler is call:
        return call(exchange)
    return exchange.hub.gateway.load.slices.run(exchange.session, _undecided(handler, exchange))


async def _undecided(handler: Handler, exchange: Exchange) -> Json:
    if handler is not ping:
        await exchange.hub.gateway.catch_up()
    if exchange.scope and exchange.scope not in exchange.hub.upstreams.servers:
        message = f"The gateway serves no upstream named {exchange.scope!r}."
        raise RpcError(jsonrpc.INVALID_REQUEST, message, status=404)
    result = await handler(exchange)
    if not exchange.modern:
        return result
    meta = {jsonrpc.SERVER_KEY: jsonrpc.REMIT, **jsonrpc.object_at(result, "_meta")}
    return {**result, "resultType": "complete", "_meta": meta}
