"""One conversation with an upstream, in one protocol era: requests out, and all that comes back."""

import asyncio
import itertools
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

from msgspec import Struct

from remit.gateway.load import MAX_SESSION_RESULT_BYTES, SHARE, Share
from remit.gateway.upstreams import masking
from remit.gateway.upstreams.requester import Requester, offered
from remit.gateway.upstreams.roots import fixed_roots, has_fixed_roots
from remit.gateway.upstreams.tasks import Tasks
from remit.gateway.upstreams.transport import Headers, TransportFactory
from remit.pdp.config.masking import masker_for, secrets_of
from remit.pdp.config.model import Upstream
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json, Message, Rejected, RpcError, SessionGone

MAX_QUESTIONS = 64
COURTESY_SECONDS = 10
UNREAD = "answered, but this session has so many large results unread that Remit dropped it"
Hear = Callable[[str, Json], None]


class InFlight(Struct):
    answer: asyncio.Future[Message | Failure]
    requester: Requester | None
    share: Share | None


class Link:
    def __init__(self, upstream: Upstream, transport: TransportFactory, private: bool) -> None:
        self.upstream = upstream
        self.transport = transport(self)
        self.tasks = Tasks()
        # Set by the handshake.
        self.version = ""
        self.hello: Json = {}
        self.log_level = ""
        # Told of the notifications that belong to no request, and of the link's end.
        self.hearers: list[Hear] = []
        self.failure: Failure | None = None
        self.lost = asyncio.Event()
        self.closed = asyncio.Event()
        self.doubted = False
        self.requests: dict[int, InFlight] = {}
        # Only a link that serves one session passes on what cannot be traced to a request.
        self._private = private
        self.last_requester: Requester | None = None
        masker = masker_for(upstream, frozenset(secrets_of(upstream)))
        self._masking = masking.Masking(masker, self.tasks) if masker else None
        self._ids = itertools.count(1)
        self._questions: dict[int | str, asyncio.Task[None]] = {}
        self._loop = asyncio.get_running_loop()

    @property
    def modern(self) -> bool:
        return self.version == jsonrpc.MODERN

    def offers(self, capability: str, feature: str = "") -> bool:
        offer = jsonrpc.object_at(self.hello, "capabilities").get(capability)
        return isinstance(offer, dict) and (not feature or bool(offer.get(feature)))

    async def request(
        self,
        method: str,
        params: Json,
        requester: Requester | None = None,
        param_headers: Headers | None = None,
        *,
        version: str | None = None,
    ) -> Fields:
        """The result as it came. Raises RpcError for the upstream's error, Failure for none."""
        if self.failure:
            raise Failure(str(self.failure))
        version = self.version if version is None else version
        request_id = next(self._ids)
        params, headers = self._dress(version, request_id, method, params, requester)
        if param_headers and version == jsonrpc.MODERN:
            headers |= param_headers
        body = jsonrpc.encode(
            {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        )
        pending: asyncio.Future[Message | Failure] = self._loop.create_future()
        self.requests[request_id] = InFlight(pending, requester, SHARE.get())
        if requester:
            # Nothing reaches a modern client between its calls, so its last one need not be kept.
            self.last_requester = None if requester.modern else requester
        try:
            await self.transport.send(body, headers, request_id)
            message = await pending
        except asyncio.CancelledError:
            # Over modern HTTP, the connection that has just been closed says it.
            if self.version and not (self.modern and self.upstream.url):
                self.tell(
                    jsonrpc.notification("notifications/cancelled", {"requestId": request_id})
                )
            raise
        except SessionGone as gone:
            self.lose(gone)
            raise
        except Failure:
            self.doubt()
            raise
        finally:
            del self.requests[request_id]
        if isinstance(message, Failure):
            # A new one, so that only the request that was turned away counts as unsent.
            raise Failure(str(message))
        if message.error is not None:
            self.doubt()
        if self._masking and self._masking.waiting:
            await self._masking.passed_on()
        if self._masking and method not in masking.PASSED_AS_IT_CAME:
            if message.error is None:
                return await self._masking.result(jsonrpc.fields_of(message))
            message.error = await self._masking.value(message.error)
        if message.error is not None:
            raise RpcError.relayed(message.error)
        return jsonrpc.fields_of(message)

    def _dress(
        self, version: str, request_id: int, method: str, params: Json, requester: Requester | None
    ) -> tuple[Json, Headers]:
        """Put a request in the form of the upstream's era."""
        meta = params.get("_meta") or {}
        headers = {"MCP-Protocol-Version": version} if version else {}
        if version == jsonrpc.MODERN:
            capabilities = offered(self.upstream, requester.capabilities if requester else {})
            meta = {
                jsonrpc.CLIENT_KEY: jsonrpc.REMIT,
                **meta,
                jsonrpc.VERSION_KEY: version,
                jsonrpc.CAPABILITIES_KEY: capabilities,
            }
            if requester and requester.log_level:
                meta[jsonrpc.LOG_LEVEL_KEY] = requester.log_level
            headers["Mcp-Method"] = method
            if named_by := jsonrpc.NAMED_BY.get(method):
                headers["Mcp-Name"] = jsonrpc.header_value(params[named_by])
        elif not meta:
            return params, headers
        else:
            meta = {key: value for key, value in meta.items() if key not in jsonrpc.ENVELOPE_KEYS}
        if "progressToken" in meta:
            # Clients choose their tokens, so two of them may choose the same.
            meta["progressToken"] = request_id
        dressed = {**params, "_meta": meta}
        if not meta:
            del dressed["_meta"]
        return dressed, headers

    async def post(self, body: bytes) -> None:
        """Send a message that gets no answer."""
        async with asyncio.timeout(COURTESY_SECONDS):
            await self.transport.send(body, {"MCP-Protocol-Version": self.version})

    def tell(self, body: bytes) -> None:
        if not self.failure:
            self.tasks.start(self.post(body))

    def receive(self, message: Message, stream_of: int | None = None) -> bool:
        if not message.method:
            return self.settle(message.id, message)
        if message.id is None:
            self._hear(message.method, message.params or {}, stream_of)
        elif len(self._questions) < MAX_QUESTIONS and message.id not in self._questions:
            answering = self._answer(message.id, message, self._addressee(stream_of))
            self._questions[message.id] = self.tasks.start(answering)
        return False

    def weigh(self, messages: list[Message], size: int) -> Callable[[], bool]:
        share = None
        for answer in (each for each in messages if not each.method and isinstance(each.id, int)):
            request = self.requests.get(cast(int, answer.id))
            if request and request.requester and (share := request.share):
                if share.held_by_session + size > MAX_SESSION_RESULT_BYTES:
                    self.settle(answer.id, Failure(UNREAD))
                else:
                    share.hold(size // len(messages))

        def must_wait() -> bool:
            # Others need what a shared link says next, and a batch needs its other answers.
            unanswered = (each.share for each in self.requests.values() if not each.answer.done())
            return bool(self._private and share and share.is_crowded and share not in unanswered)

        return must_wait

    def doubt(self) -> None:
        self.doubted = bool(self.upstream.url and self.version) and not self.modern

    async def is_remembered(self) -> bool:
        """Servers refuse a session that they have lost in many ways, so this asks once more."""
        try:
            await self.request("tools/list" if self.offers("tools") else "ping", {})
        except Rejected as rejected:
            if rejected.status != HTTPStatus.TOO_MANY_REQUESTS:
                return False
        except RpcError as error:
            if error.code != jsonrpc.METHOD_NOT_FOUND:
                return False
        self.doubted = False
        return True

    def lose(self, failure: Failure) -> None:
        if not self.failure:
            self.failure = failure
            self.lost.set()
            for request_id in self.requests:
                self.settle(request_id, failure)

    async def close(self) -> None:
        self.lose(Failure("was disconnected by Remit"))
        self.tasks.cancel()
        try:
            await self.transport.close()
        finally:
            self.closed.set()

    def settle(self, request_id: object, outcome: Message | Failure) -> bool:
        request = self.requests.get(request_id) if isinstance(request_id, int) else None
        if request and not request.answer.done():
            request.answer.set_result(outcome)
            return True
        return False

    def _hear(self, method: str, params: Json, stream_of: int | None) -> None:
        if method == "notifications/progress":
            token = params.get("progressToken")
            request = self.requests.get(token) if isinstance(token, int) else None
            if request and request.requester and not request.answer.done():
                self._pass_on(request.requester.notify, method, params)
        elif method == "notifications/cancelled":
            question = params.get("requestId")
            if isinstance(question, int | str) and question in self._questions:
                self._questions[question].cancel()
        elif method in ("notifications/message", "notifications/elicitation/complete"):
            if requester := self._addressee(stream_of):
                self._pass_on(requester.notify, method, params)
        else:
            for hear in self.hearers:
                self._pass_on(hear, method, params)

    def _pass_on(self, hear: Hear, method: str, params: Json) -> None:
        if self._masking:
            self._masking.pass_on(hear, method, params)
        else:
            hear(method, params)

    def _addressee(self, stream_of: int | None) -> Requester | None:
        """Whom a log line or a question is for. If it could be for two delegations, nobody."""
        if stream_of in self.requests and (requester := self.requests[stream_of].requester):
            return requester
        if not self._private:
            return None
        waiting = [request.requester for request in self.requests.values() if request.requester]
        if len({requester.delegation for requester in waiting}) > 1:
            return None
        return waiting[-1] if waiting else self.last_requester

    async def _answer(
        self, question_id: int | str, question: Message, requester: Requester | None
    ) -> None:
        outcome: Json | RpcError
        try:
            async with asyncio.timeout(self.upstream.timeout):
                outcome = await self._consult(question, requester)
        except RpcError as error:
            outcome = error
        except TimeoutError:
            outcome = RpcError(jsonrpc.INTERNAL_ERROR, "The client did not answer in time.")
        finally:
            del self._questions[question_id]
        await self.post(jsonrpc.answer(question_id, outcome))

    async def _consult(self, question: Message, requester: Requester | None) -> Json:
        if question.method == "ping":
            return {}
        if question.method == "roots/list" and (has_fixed_roots(self.upstream) or not requester):
            return fixed_roots(self.upstream)
        if question.method not in jsonrpc.QUESTIONS:
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "Method not found")
        if requester is None:
            raise RpcError(jsonrpc.INVALID_REQUEST, "Remit cannot tell which client this is for.")
        params = question.params or {}
        if self._masking:
            params = await self._masking.value(params)
        return await requester.ask(question.method, params)
