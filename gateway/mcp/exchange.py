"""One request from a client, and the way back to that client while it is being served."""

import asyncio
import math
import secrets
from time import monotonic

from remit.gateway.mcp.headers import HeaderMap
from remit.gateway.mcp.hub import Hub
from remit.gateway.mcp.reply import Reply, Screen
from remit.gateway.mcp.sessions import McpSession
from remit.gateway.tokens import Caller
from remit.gateway.upstreams.server import Server
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Json, RpcError

# How long a request waits for an upstream that has just been added, or for one among several.
PATIENCE_SECONDS = 5


class Exchange:
    # While the call waits for a person.
    held = False
    cancelled = False
    # Set for a tool whose output is untrusted, since its log lines and questions are too.
    screen: Screen | None = None
    _heartbeats = 0

    def __init__(
        self,
        hub: Hub,
        caller: Caller,
        scope: str,
        headers: HeaderMap,
        message: Json,
        reply: Reply,
        legacy: McpSession | None,
    ) -> None:
        self.hub = hub
        self.caller = caller
        # The one upstream that the URL names, or empty for all.
        self.scope = scope
        self.headers = headers
        self.id: int | str = message.get("id", "")
        self.method: str = message["method"]
        self.params: Json = message["params"]
        self.reply = reply
        self.legacy = legacy
        self.modern = legacy is None
        self.session = caller.session
        self.delegation = caller.delegation
        self.person = caller.person
        if legacy:
            self.mcp_session = legacy.terms.id
            self.capabilities = legacy.terms.capabilities
            self.log_level = legacy.log_level
        else:
            meta = self.params["_meta"]
            self.mcp_session = ""
            self.capabilities = meta[jsonrpc.CAPABILITIES_KEY]
            self.log_level = meta.get(jsonrpc.LOG_LEVEL_KEY) or ""
        self.task = asyncio.current_task()

    def cancel(self) -> None:
        if self.task and not self.cancelled:
            self.cancelled = True
            self.task.cancel()

    def client_left(self) -> None:
        """Only a modern client cancels by leaving, but no late approval may run either's call."""
        if self.modern or self.held:
            self.cancel()

    def text_param(self, name: str) -> str:
        if not isinstance(value := self.params.get(name), str):
            raise RpcError(jsonrpc.INVALID_PARAMS, f"The parameter {name!r} must be a string.")
        return value

    async def servers(self) -> list[Server]:
        """The upstreams that this URL covers, once those just added have been tried."""
        known = self.hub.upstreams.servers
        names = [self.scope] if self.scope else sorted(known)
        deadline = monotonic() + (math.inf if self.scope else PATIENCE_SECONDS)
        for name in names:
            if name in known:
                await known[name].wait_until_settled(deadline - monotonic())
        return [known[name] for name in names if name in known]

    def heartbeat(self, message: str) -> None:
        """Tell the client that the call is still held."""
        token = jsonrpc.object_at(self.params, "_meta").get("progressToken")
        if token is None:
            self.reply.push(b"")
            return
        progress = {"progressToken": token, "progress": self._heartbeats, "message": message}
        self.reply.push(jsonrpc.notification("notifications/progress", progress))
        self._heartbeats += 1

    def notify(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            token = jsonrpc.object_at(self.params, "_meta").get("progressToken")
            if token is None:
                return
            params = {**params, "progressToken": token}
            # Progress must rise, so it goes on from where the heartbeats stopped.
            for key in ("progress", "total") if self._heartbeats else ():
                if isinstance(params.get(key), int | float):
                    params[key] += self._heartbeats
        elif method == "notifications/message":
            if not self._wants_log(params.get("level")):
                return
        elif self.modern:
            return
        self._push(jsonrpc.notification(method, params))

    def check_can_answer(self, method: str, params: Json) -> None:
        needed, feature = jsonrpc.QUESTIONS.get(method, ""), _feature_of(method, params)
        declared = self.capabilities.get(needed)
        if needed and isinstance(declared, dict):
            # Elicitation that names no mode means forms.
            if not feature or feature in declared or (feature == "form" and "url" not in declared):
                return
        else:
            feature = "" if feature == "form" else feature
        what = f"{method[:80]} ({feature})" if feature else method[:80]
        message = f"The upstream needs {what}, which this client has not declared."
        required: Json = {needed: {feature: {}} if feature else {}} if needed else {}
        raise RpcError(jsonrpc.MISSING_CAPABILITY, message, {"requiredCapabilities": required})

    async def ask(self, method: str, params: Json) -> Json:
        self.check_can_answer(method, params)
        if self.legacy is None:
            raise RpcError(jsonrpc.INVALID_REQUEST, "This client can be asked only during a call.")
        question_id = f"remit-{secrets.token_hex(8)}"
        question = {"jsonrpc": "2.0", "id": question_id, "method": method, "params": params}
        if not self._push(jsonrpc.encode(question)):
            raise RpcError(jsonrpc.INTERNAL_ERROR, "The client has no stream open to be asked on.")
        pending = self.legacy.questions[question_id] = asyncio.get_running_loop().create_future()
        try:
            answer = await pending
        except asyncio.CancelledError:
            self._push(jsonrpc.notification("notifications/cancelled", {"requestId": question_id}))
            raise
        finally:
            del self.legacy.questions[question_id]
        if not isinstance(result := answer.get("result"), dict):
            raise RpcError.relayed(answer.get("error"))
        return result

    def _wants_log(self, level: object) -> bool:
        wanted = self.legacy.log_level if self.legacy else self.log_level
        if not wanted:
            return not self.modern
        return level in jsonrpc.LOG_LEVELS[jsonrpc.LOG_LEVELS.index(wanted) :]

    def _push(self, message: bytes) -> bool:
        """On this request's own response while that is open, or else on the session's stream."""
        if self.reply.push(message, self.screen):
            return True
        stream = self.legacy.stream if self.legacy else None
        return stream is not None and stream.push(message, self.screen)


def _feature_of(method: str, params: Json) -> str:
    """The part of a capability that a question needs, and that a client declares separately."""
    if method == "elicitation/create":
        return str(params.get("mode") or "form")[:20]
    return "tools" if method == "sampling/createMessage" and params.get("tools") else ""
