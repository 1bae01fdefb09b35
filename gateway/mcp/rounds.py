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
from msgspec import Raw, Struct

from gateway.mcp.exchange import Exchange
from gateway.mcp.targets import Target
from gateway.results import ROUND_SECONDS
from gateway.upstreams import wire
from gateway.upstreams.requester import fixed_roots, has_fixed_roots
from gateway.upstreams.wire import Failure, Json, RpcError

# Before repeating a call whose upstream asked for nothing but to be called again.
POLL_SECONDS = 0.25
ROUND_PARAMS = frozenset({"requestState", "inputResponses", "task"})


class Round(Struct, frozen=True):
    """What a call carries over from its round before."""

    ticket: str = ""
    # The upstream's own state, or the key of the call that is parked for it.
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
        raise RpcError(wire.INVALID_PARAMS, "The parameter 'inputResponses' must be an object.")
    if params.get("requestState") is None:
        return Round(responses=responses)
    try:
        sealed = base64.b64decode(exchange.text_param("requestState"), b"-_", validate=True)
        plain = exchange.hub.gateway.db.keys.unseal(_purpose(exchange), sealed)
    except ValueError:
        message = "This requestState was not issued for this call, or has been altered."
        raise RpcError(wire.INVALID_PARAMS, message) from None
    before = msgspec.json.decode(plain, type=Round)
    return Round(before.ticket, before.state, responses | before.responses)


def _purpose(exchange: Exchange) -> str:
    """Binds the state to its delegation and call. The ticket inside makes it good only once."""
    params = exchange.params
    what = (exchange.scope, exchange.method, params[wire.NAMED_BY[exchange.method]])
    call = msgspec.json.encode((*what, params.get("arguments") or {}), order="sorted")
    return f"round/{exchange.delegation}/{exchange.hub.gateway.db.keys.digest(call).hex()}"


def send(exchange: Exchange, target: Target, turn: Round) -> Coroutine[Any, Any, Raw]:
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
        return _unpark(exchange, turn.state, responses)
    elif exchange.modern and not exchange.capabilities.keys().isdisjoint(wire.QUESTIONS.values()):
        parked = Parked(exchange)
        return parked.start(
            server.request(parked, exchange.method, params, target.headers, target.check)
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
    exchange: Exchange, target: Target, result: dict[str, Raw], ticket: str
) -> Round | Json:
    """After `input_required`: the next round if it can be made here, or the client's result."""
    assert target.server
    upstream = target.server.upstream
    shown = wire.decode_result(Raw(wire.encode(result)))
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
        state = Round(ticket, asked.request_state, responses)
        sealed = exchange.hub.gateway.db.keys.seal(_purpose(exchange), wire.encode(state))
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


def modern_question(method: str, params: Json) -> Json:
    return {"method": method, "params": {k: v for k, v in params.items() if k != "elicitationId"}}


class Parked:
    """A legacy upstream's call, kept running between the rounds of a modern client."""

    def __init__(self, exchange: Exchange) -> None:
        self.session, self.delegation = exchange.session, exchange.delegation
        self.person, self.visit, self.modern = exchange.person, exchange.visit, exchange.modern
        self.capabilities, self.log_level = exchange.capabilities, exchange.log_level
        self._exchange = exchange
        self._key = secrets.token_hex(16)
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._news = asyncio.Event()

    async def start(self, request: Coroutine[Any, Any, Raw]) -> Raw:
        self._call = self._exchange.hub.tasks.start(request)
        self._call.add_done_callback(self._ended)
        return await self.advance(self._exchange, {})

    async def advance(self, exchange: Exchange, responses: Json) -> Raw:
        """Hand over the client's answers, then wait for the result or for further questions."""
        self._exchange = exchange
        for key in responses.keys() & self._questions.keys():
            if isinstance(responses[key], dict):
                self._questions.pop(key)[1].set_result(responses[key])
        try:
            while not self._call.done() and not self._questions:
                self._news.clear()
                await self._news.wait()
        except asyncio.CancelledError:
            self._call.cancel()
            raise
        if self._call.done():
            exchange.hub.parked.pop(self._key, None)
            return self._call.result()
        exchange.hub.parked[self._key] = self
        questions = {key: question for key, (question, _) in self._questions.items()}
        result = {"inputRequests": questions, "requestState": self._key}
        return Raw(wire.encode({"resultType": "input_required", **result}))

    def notify(self, method: str, params: Json) -> None:
        self._exchange.notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        if self._call.done():
            return await self._exchange.ask(method, params)
        self._exchange.check_can_answer(method)
        key, answer = secrets.token_hex(4), asyncio.get_running_loop().create_future()
        self._questions[key] = (modern_question(method, params), answer)
        self._news.set()
        try:
            result: Json = await answer
            return result
        finally:
            self._questions.pop(key, None)

    def _ended(self, _call: object) -> None:
        self._news.set()
        for _, answer in self._questions.values():
            if not answer.done():
                answer.set_exception(RpcError(wire.INTERNAL_ERROR, "The call has ended."))
        self._questions.clear()
        parked = self._exchange.hub.parked
        if self._key in parked:
            asyncio.get_running_loop().call_later(ROUND_SECONDS, parked.pop, self._key, None)


async def _unpark(exchange: Exchange, key: str, responses: Json) -> Raw:
    if (parked := exchange.hub.parked.get(key)) is None:
        raise Failure("no longer waits for this answer, or waits at another replica of the gateway")
    return await parked.advance(exchange, responses)
