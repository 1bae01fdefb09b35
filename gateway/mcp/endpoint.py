"""Streamable HTTP, as a bare ASGI endpoint: authenticate, parse, dispatch, answer."""

import asyncio
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from remit.errors import Unavailable
from remit.gateway.bodies import read_json
from remit.gateway.load import Share, holds_huge_result
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.headers import HeaderMap, check_envelope, is_modern
from remit.gateway.mcp.hub import Hub
from remit.gateway.mcp.methods import dispatch
from remit.gateway.mcp.reply import Reply, send_json
from remit.gateway.mcp.sessions import McpSession
from remit.gateway.mcp.streams import stream_to_session
from remit.gateway.tokens import Caller, Unauthenticated
from remit.wire import jsonrpc
from remit.wire.jsonrpc import MAX_BATCH, Json, RpcError
from remit.wire.parsing import check_message, malformed

BATCHING_VERSIONS = ("2025-03-26", "2024-11-05")
# Modern HTTP repeats these errors in its status.
MODERN_STATUS = {
    jsonrpc.HEADER_MISMATCH: 400,
    jsonrpc.MISSING_CAPABILITY: 400,
    jsonrpc.UNSUPPORTED_VERSION: 400,
    jsonrpc.METHOD_NOT_FOUND: 404,
}
# A body, empty if nothing is to be answered, and the HTTP status for it.
Answer = tuple[bytes, int]
ACCEPTED: Answer = (b"", 202)


class Post(Struct):
    """One authenticated HTTP request."""

    hub: Hub
    caller: Caller
    scope: str
    headers: HeaderMap
    reply: Reply

    def mcp_session(self) -> McpSession:
        header = self.headers.get(b"mcp-session-id", b"").strip()
        return self.hub.mcp_sessions.find(self.caller.delegation, header)

    def exchange(self, message: Json, mcp_session: McpSession | None) -> Exchange:
        return Exchange(
            self.hub, self.caller, self.scope, self.headers, message, self.reply, mcp_session
        )


async def serve(
    hub: Hub, upstream: str, headers: HeaderMap, scope: Scope, receive: Receive, send: Send
) -> None:
    """Raises RpcError, with its HTTP status, for a request that is not fit to be dispatched."""
    gateway, method = hub.gateway, scope["method"]
    try:
        caller = await gateway.authenticate(headers, method, scope["path"], scope.get("client"))
    except Unauthenticated as error:
        body = jsonrpc.answer(None, RpcError(jsonrpc.INVALID_REQUEST, str(error)))
        await send_json(send, 401, body, [(b"www-authenticate", error.challenge.encode())])
        return
    if upstream and upstream not in gateway.rulebook.config.upstreams:
        if upstream not in gateway.rulebook.config.toolsets:
            await gateway.catch_up()
        if upstream in gateway.rulebook.config.toolsets:
            caller, upstream = replace(caller, toolset=upstream), ""
    share = Share(gateway.load, caller.session, caller.delegation, headers, receive)
    with share as receive:
        await share.run(_respond(hub, caller, upstream, method, headers, share, receive, send))


async def _respond(
    hub: Hub,
    caller: Caller,
    upstream: str,
    method: str,
    headers: HeaderMap,
    share: Share,
    receive: Receive,
    send: Send,
) -> None:
    if posted := method == "POST":
        value = await read_json(share, headers, receive)
    reply = Reply(receive, send, headers.get(b"accept", b"*/*"))
    post = Post(hub, caller, upstream, headers, reply)
    try:
        if not posted:
            answer = await _get_or_delete(post, method)
        elif isinstance(value, list):
            answer = await _answer_batch(post, value)
        else:
            answer = await _answer(post, value)
        await reply.finish(*answer)
    finally:
        reply.close()


async def _answer(post: Post, value: Any) -> Answer:
    modern = False
    try:
        message = check_message(value)
        if "method" not in message or "id" not in message:
            await _hear(post, message)
            return ACCEPTED
        if modern := is_modern(post.headers, message):
            check_envelope(post.headers, message["method"], message["params"])
        elif message["method"] == "initialize":
            post.headers.pop(b"mcp-session-id", None)
        return await _run(post.exchange(message, None if modern else post.mcp_session()))
    except RpcError as error:
        status = MODERN_STATUS.get(error.code, error.status) if modern else error.status
        return jsonrpc.answer(_id_of(value), error), status
    except Unavailable as error:
        return jsonrpc.answer(_id_of(value), RpcError(jsonrpc.INTERNAL_ERROR, str(error))), 503


def _id_of(value: Any) -> int | str | None:
    request_id = value.get("id") if isinstance(value, dict) else None
    return request_id if type(request_id) in (int, str) else None


async def _run(exchange: Exchange) -> Answer:
    """Dispatch in this very task, which the client's cancelling or leaving then cancels."""
    mcp_session, task, cancel = exchange.legacy, exchange.task, exchange.cancel
    exchange.reply.on_gone.append(exchange.client_left)
    if mcp_session:
        mcp_session.running[cancel] = exchange.id
    try:
        result = await dispatch(exchange)
        if exchange.hub.gateway.load.results and holds_huge_result():
            return await jsonrpc.huge_answer(exchange.id, result), 200
        return jsonrpc.answer(exchange.id, result), 200
    except asyncio.CancelledError:
        if not exchange.cancelled or not task or task.uncancel():
            raise
        # A cancelled request gets no answer, only a stream that ends.
        exchange.reply.push(b"")
        return ACCEPTED
    finally:
        exchange.task = None
        if mcp_session:
            del mcp_session.running[cancel]


async def _hear(post: Post, message: Json) -> None:
    """A notification, or the answer to an upstream's question. Modern clients need send neither."""
    if is_modern(post.headers, {}):
        return
    mcp_session, method = post.mcp_session(), message.get("method")
    if method in (None, "notifications/cancelled"):
        if not mcp_session.hear(message):
            await post.hub.replicas.tell(mcp_session.terms.id, message)
    elif method == "notifications/roots/list_changed":
        post.hub.upstreams.roots_changed(mcp_session.terms.id)


async def _answer_batch(post: Post, values: list[Any]) -> Answer:
    if is_modern(post.headers, {}) or post.mcp_session().terms.version not in BATCHING_VERSIONS:
        raise malformed("This protocol version has no batches. Send one message per request.")
    if not 0 < len(values) <= MAX_BATCH:
        raise malformed(f"A batch must have from 1 to {MAX_BATCH} messages.")
    if any(isinstance(value, dict) and value.get("method") == "initialize" for value in values):
        raise malformed("initialize cannot be part of a batch.")
    sliced = partial(post.hub.gateway.load.slices.run, post.caller.session)
    answers = await asyncio.gather(*(sliced(_answer(post, value)) for value in values))
    bodies = [body for body, _ in answers if body]
    return (b"[%b]" % b",".join(bodies), 200) if bodies else ACCEPTED


async def _get_or_delete(post: Post, method: str) -> Answer:
    if method not in ("GET", "DELETE") or not post.headers.get(b"mcp-session-id"):
        post.reply.extra_headers = [(b"allow", b"POST")]
        message = "This is an MCP endpoint. It takes Streamable HTTP, which begins with a POST."
        return jsonrpc.answer(None, RpcError(jsonrpc.INVALID_REQUEST, message)), 405
    mcp_session = post.mcp_session()
    if method == "DELETE":
        post.hub.deliver(mcp_session.terms.id, None)
        post.hub.tasks.start(post.hub.replicas.tell(mcp_session.terms.id, None))
    elif not post.reply.can_stream:
        raise RpcError(
            jsonrpc.INVALID_REQUEST, "A GET needs Accept: text/event-stream.", status=406
        )
    else:
        await stream_to_session(post.exchange({"method": "GET", "params": {}}, mcp_session))
    return b"", 200
