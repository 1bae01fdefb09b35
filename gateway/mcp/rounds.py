"""Calls in which the upstream asks the client something, whatever the era of either.

A modern upstream asks by ending a round with `input_required`. A legacy one asks while the call
runs. Only a modern client ever sees a round, and the state that it carries is sealed.
"""

import asyncio
import base64
import secrets
from collections.abc import Coroutine
from typing import Any

import msgspec
from msgspec import Struct

from remit.gateway.mcp.destinations import Destination
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.paused import PausedCall, resume_paused
from remit.gateway.tracing import traced
from remit.gateway.upstreams.roots import fixed_roots, has_fixed_roots
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json, RpcError

# Before repeating a call whose upstream asked for nothing but to be called again.
POLL_SECONDS = 0.25
ROUND_PARAMS = frozenset({"requestState", "inputResponses", "task"})


class Round(Struct, frozen=True):
    """What a call carries over from its round before."""

    ticket: str = ""
    # The upstream's own state, or the key of the call that is paused for it.
    state: str | None = None
    responses: Json = {}


FIRST = Round()


def resumed(exchange: Exchange) -> Round:
    """The round that the client's request begins."""
    params = exchange.params
    if ROUND_PARAMS.isdisjoint(params) or not exchange.modern:
        return FIRST
    responses = params.get("inputResponses") or {}
    if not isinstance(responses, dict):
        raise RpcError(jsonrpc.INVALID_PARAMS, "The parameter 'inputResponses' must be an object.")
    if params.get("requestState") is None:
        return Round(responses=responses)
    try:
        sealed = base64.b64decode(exchange.text_param("requestState"), b"-_", validate=True)
        plain = exchange.hub.gateway.db.keys.unseal(_purpose(exchange), sealed)
    except ValueError:
        message = "This requestState was not issued for this call, or has been altered."
        raise RpcError(jsonrpc.INVALID_PARAMS, message) from None
    before = msgspec.json.decode(plain, type=Round)
    return Round(before.ticket, before.state, responses | before.responses)


def _purpose(exchange: Exchange) -> str:
    """Binds the state to its delegation and call. The ticket inside makes it good only once."""
    params = exchange.params
    what = (exchange.scope, exchange.method, params[jsonrpc.NAMED_BY[exchange.method]])
    call = msgspec.json.encode((*what, params.get("arguments") or {}), order="sorted")
    return f"round/{exchange.delegation}/{exchange.hub.gateway.db.keys.digest(call).hex()}"


@traced
def send(exchange: Exchange, target: Destination, turn: Round) -> Coroutine[Any, Any, Fields]:
    """Send one round upstream."""
    server, params = target.server, target.params
    assert server, "a call without a server is withheld, and so denied"
    if not ROUND_PARAMS.isdisjoint(params):
        params = {key: value for key, value in params.items() if key not in ROUND_PARAMS}
    responses = turn.responses
    if responses and has_fixed_roots(server.upstream):
        roots = fixed_roots(server.upstream)
        responses = {key: roots if _gives_roots(one) else one for key, one in responses.items()}
    if server.is_modern_for(exchange):
        if responses:
            params = {**params, "inputResponses": responses}
        if turn.state is not None:
            params = {**params, "requestState": turn.state}
    elif exchange.modern and turn.state is not None:
        return resume_paused(exchange, turn.state, responses)
    elif exchange.modern and not exchange.capabilities.keys().isdisjoint(
        jsonrpc.QUESTIONS.values()
    ):
        paused = PausedCall(exchange)
        return paused.start(
            server.request(paused, exchange.method, params, target.headers, target.check)
        )
    return server.request(exchange, exchange.method, params, target.headers, target.check)


def _gives_roots(response: object) -> bool:
    return isinstance(response, dict) and any(key.casefold() == "roots" for key in response)


class _Question(Struct):
    method: str
    params: Json | None = None


class _InputRequired(Struct, rename="camel"):
    input_requests: dict[str, _Question] | None = None
    request_state: str | None = None


async def proceed(
    exchange: Exchange, target: Destination, result: Fields, ticket: str
) -> Round | Json:
    """After `input_required`: the next round if it can be made here, or the client's result."""
    assert target.server
    upstream = target.server.upstream
    shown = jsonrpc.decode_result(result)
    try:
        asked = msgspec.convert(shown, _InputRequired)
    except msgspec.ValidationError as error:
        raise Failure(f"sent a malformed result ({error})") from None
    questions = asked.input_requests or {}
    responses: Json = {}
    if has_fixed_roots(upstream):
        for key in [key for key, question in questions.items() if question.method == "roots/list"]:
            responses[key] = fixed_roots(upstream)
            del questions[key], shown["inputRequests"][key]
    if exchange.modern and (questions or not responses):
        for question in questions.values():
            exchange.check_can_answer(question.method, question.params or {})
        state = Round(ticket, asked.request_state, responses)
        sealed = exchange.hub.gateway.db.keys.seal(_purpose(exchange), jsonrpc.encode(state))
        return {**shown, "requestState": base64.urlsafe_b64encode(sealed).decode()}
    if not questions and not responses:
        await asyncio.sleep(POLL_SECONDS)
    try:
        async with asyncio.timeout(upstream.timeout):
            for key, question in questions.items():
                responses[key] = await exchange.ask(question.method, _legacy_params(question))
    except TimeoutError:
        raise Failure(f"got no answer to its question within {upstream.timeout:g} s") from None
    return Round(ticket, asked.request_state, responses)


def _legacy_params(question: _Question) -> Json:
    params = question.params or {}
    if params.get("mode") == "url":
        return {"elicitationId": secrets.token_hex(8), **params}
    return params
