"""Streams that tell a client when a list or a resource has changed."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from remit.errors import Unavailable
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.lists import owners_of
from remit.gateway.upstreams.server import Server
from remit.gateway.upstreams.subscriptions import Subscription
from remit.gateway.upstreams.tasks import wait_for
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, RpcError

MAX_SUBSCRIPTIONS = 200
# With no news at all, only expiry can end a stream, and that is not urgent.
RECHECK_SECONDS = 120
KINDS = tuple(jsonrpc.LIST_CHANGES.values())
UPDATED = "notifications/resources/updated"


class Changes:
    """Collects changes to the lists that one client can see, and writes each once."""

    def __init__(self, exchange: Exchange, kinds: Collection[str], tag: Json) -> None:
        self._exchange = exchange
        self._kinds = kinds
        self._tag = tag
        self._changed: set[str] = set()
        self._news = asyncio.Event()

    def __call__(self, upstream: str, kind: str, session: str) -> None:
        exchange = self._exchange
        in_scope = not upstream or exchange.scope in ("", upstream)
        if in_scope and session in ("", exchange.session):
            self._changed.add(kind)
            self._news.set()

    async def run(self) -> None:
        """Until the client leaves, its delegation ends or the gateway stops."""
        exchange = self._exchange
        hub, reply = exchange.hub, exchange.reply
        reply.on_gone.append(self._news.set)
        while not reply.gone and not hub.gateway.draining:
            self._news.clear()
            with suppress(Unavailable):
                if not (await hub.gateway.view(exchange.caller)).live:
                    return
            changed, self._changed = self._changed, set()
            for kind in sorted(changed.intersection(self._kinds)):
                reply.push(jsonrpc.notification(f"notifications/{kind}/list_changed", self._tag))
            await wait_for(self._news, RECHECK_SECONDS)


async def stream_to_session(exchange: Exchange) -> None:
    """A legacy client's GET. A second one takes over from the first."""
    mcp_session, reply, watchers = exchange.legacy, exchange.reply, exchange.hub.upstreams.watchers
    assert mcp_session
    changes = Changes(exchange, KINDS, {})
    if mcp_session.stream:
        mcp_session.stream.end()
    for kind in KINDS if mcp_session.missed_changes else ():
        changes("", kind, "")
    mcp_session.stream, mcp_session.missed_changes = reply, True
    reply.push(b"")
    watchers.add(changes)
    try:
        await changes.run()
    finally:
        watchers.discard(changes)
        if mcp_session.stream is reply:
            mcp_session.stream = None


async def listen(exchange: Exchange) -> Json:
    """A modern client's subscriptions/listen."""
    wanted, reply = jsonrpc.object_at(exchange.params, "notifications"), exchange.reply
    uris = wanted.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise RpcError(jsonrpc.INVALID_PARAMS, "resourceSubscriptions must be a list of URIs.")
    if not reply.can_stream:
        raise RpcError(
            jsonrpc.INVALID_REQUEST, "Listening needs Accept: text/event-stream.", status=406
        )
    tag = {"_meta": {jsonrpc.SUBSCRIPTION_KEY: exchange.id}}
    kinds = [kind for kind in KINDS if wanted.get(f"{kind}ListChanged") is True]
    changes, watchers = Changes(exchange, kinds, tag), exchange.hub.upstreams.watchers
    following: dict[str, asyncio.Task[None]] = {}
    acknowledged = False

    def updated(params: Json) -> None:
        meta = jsonrpc.object_at(params, "_meta") | tag["_meta"]
        if acknowledged:
            reply.push(jsonrpc.notification(UPDATED, {**params, "_meta": meta}))

    watchers.add(changes)
    try:
        for uri in list(dict.fromkeys(uris))[:MAX_SUBSCRIPTIONS]:
            with suppress(RpcError):
                following[uri] = await _follow(exchange, uri, updated)
        agreed: Json = {f"{kind}ListChanged": True for kind in kinds}
        if following:
            agreed["resourceSubscriptions"] = list(following)
        method = "notifications/subscriptions/acknowledged"
        acknowledged = reply.push(jsonrpc.notification(method, {"notifications": agreed, **tag}))
        await changes.run()
    finally:
        watchers.discard(changes)
        for subscription in following.values():
            subscription.cancel()
    return tag


async def subscribe(exchange: Exchange) -> Json:
    mcp_session, uri = exchange.legacy, exchange.text_param("uri")
    assert mcp_session

    def updated(params: Json) -> None:
        if mcp_session.stream:
            mcp_session.stream.push(jsonrpc.notification(UPDATED, params))

    if len(mcp_session.subscriptions) >= MAX_SUBSCRIPTIONS:
        raise RpcError(
            jsonrpc.INVALID_PARAMS, f"A client may have {MAX_SUBSCRIPTIONS} subscriptions."
        )
    subscription = await _follow(exchange, uri, updated)
    await unsubscribe(exchange)
    mcp_session.subscriptions[uri] = subscription
    return {}


async def unsubscribe(exchange: Exchange) -> Json:
    assert exchange.legacy
    if subscription := exchange.legacy.subscriptions.pop(exchange.text_param("uri"), None):
        subscription.cancel()
    return {}


async def _follow(
    exchange: Exchange, uri: str, updated: Callable[[Json], None]
) -> asyncio.Task[None]:
    """Subscribe upstream. The right to read is checked now, and again for each update."""
    hub, owners = exchange.hub, await owners_of(exchange, uri)

    async def readable_at(address: str) -> Server | None:
        view = await hub.gateway.view(exchange.caller)
        readable = len(owners) == 1 and view.could_read(owners[0], address)
        return hub.upstreams.servers.get(owners[0]) if readable else None

    if (server := await readable_at(uri)) is None:
        raise RpcError(jsonrpc.INVALID_PARAMS, "This resource is unknown, or not yours to read.")
    if not (server.offers("resources") or {}).get("subscribe"):
        raise RpcError(
            jsonrpc.METHOD_NOT_FOUND, f"The upstream {server.name} has no subscriptions."
        )
    subscription = Subscription(exchange, uri, readable_at, updated)
    following = hub.tasks.start(subscription.run(server))
    try:
        await subscription.started
    except Failure as failure:
        raise RpcError(jsonrpc.INTERNAL_ERROR, f"The upstream {server.name} {failure}.") from None
    except asyncio.CancelledError:
        following.cancel()
        raise
    return following
