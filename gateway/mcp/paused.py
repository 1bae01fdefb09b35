"""A modern client's rounds, made out of one running call to a legacy upstream."""

import asyncio
import secrets
from collections import deque
from collections.abc import Coroutine
from typing import Any

from msgspec import Raw

from remit.gateway.mcp.exchange import Exchange
from remit.pdp.effects import ROUND_SECONDS
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json, RpcError

MAX_UNHEARD = 100


def modern_question(method: str, params: Json) -> Json:
    return {"method": method, "params": {k: v for k, v in params.items() if k != "elicitationId"}}


class PausedCall:
    """A call that keeps running between rounds.

    Over stdio a question does not say which call it is for, so it may be another call's. That is
    why it is put to the client, and its answer passed on, even if this call has its result.
    """

    def __init__(self, exchange: Exchange) -> None:
        self.session, self.delegation = exchange.session, exchange.delegation
        self.person, self.mcp_session, self.modern = (
            exchange.person,
            exchange.mcp_session,
            exchange.modern,
        )
        self.capabilities, self.log_level = exchange.capabilities, exchange.log_level
        self._exchange = exchange
        self._key = secrets.token_hex(16)
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._news = asyncio.Event()
        self._unheard: deque[tuple[str, Json]] = deque(maxlen=MAX_UNHEARD)

    async def start(self, request: Coroutine[Any, Any, Fields]) -> Fields:
        self._call = self._exchange.hub.tasks.start(request)
        self._call.add_done_callback(self._ended)
        return await self.advance(self._exchange, {})

    async def advance(self, exchange: Exchange, responses: Json) -> Fields:
        """Hand over the client's answers, then wait for the result or for further questions."""
        self._exchange = exchange
        while self._unheard:
            exchange.notify(*self._unheard.popleft())
        for key in responses.keys() & self._questions.keys():
            if isinstance(responses[key], dict) and not self._questions[key][1].done():
                self._questions.pop(key)[1].set_result(responses[key])
        try:
            while not self._call.done() and not self._questions:
                self._news.clear()
                await self._news.wait()
        except asyncio.CancelledError:
            self._call.cancel()
            raise
        if not self._questions:
            exchange.hub.paused.pop(self._key, None)
            return self._call.result()
        if self._call.done() and self._key not in exchange.hub.paused:
            self._forget_later()
        exchange.hub.paused[self._key] = self.advance
        questions = {key: question for key, (question, _) in self._questions.items()}
        result = {
            "resultType": "input_required",
            "inputRequests": questions,
            "requestState": self._key,
        }
        return {key: Raw(jsonrpc.encode(value)) for key, value in result.items()}

    def notify(self, method: str, params: Json) -> None:
        if self._exchange.reply.finished:
            self._unheard.append((method, params))
        else:
            self._exchange.notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        if self._call.done():
            return await self._exchange.ask(method, params)
        self._exchange.check_can_answer(method, params)
        key, answer = secrets.token_hex(4), asyncio.get_running_loop().create_future()
        self._questions[key] = (modern_question(method, params), answer)
        self._news.set()
        try:
            result: Json = await answer
            return result
        finally:
            self._questions.pop(key, None)

    def _ended(self, call: asyncio.Task[Fields]) -> None:
        self._news.set()
        if call.cancelled() or isinstance(call.exception(), Failure):
            for _, answer in self._questions.values():
                if not answer.done():
                    answer.set_exception(RpcError(jsonrpc.INTERNAL_ERROR, "The call has ended."))
            self._questions.clear()
        if self._key in self._exchange.hub.paused:
            self._forget_later()

    def _forget_later(self) -> None:
        paused = self._exchange.hub.paused
        asyncio.get_running_loop().call_later(ROUND_SECONDS, paused.pop, self._key, None)


async def resume_paused(exchange: Exchange, key: str, responses: Json) -> Fields:
    if (advance := exchange.hub.paused.get(key)) is None:
        raise Failure("no longer waits for this answer, or waits at another replica of the gateway")
    return await advance(exchange, responses)
