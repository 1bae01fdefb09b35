"""Legacy clients' protocol sessions, which are not Remit's own sessions.

An id holds, sealed, all that was agreed at `initialize`. So it is good after a restart and
on every replica, and only together with the delegation that it was made for.
"""

import asyncio
import base64
import secrets
from collections.abc import Callable
from time import monotonic, time

import msgspec
from msgspec import Struct

from remit.gateway.mcp.reply import Reply
from remit.store.database import Database
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Json, RpcError

LIFETIME_SECONDS = 30 * 86_400
FORGET_AFTER_SECONDS = 1800
MAX_CAPABILITIES_BYTES = 2000
MAX_REMEMBERED = 20_000


class Terms(Struct, frozen=True, array_like=True):
    id: str
    version: str
    capabilities: Json
    expires: int


class McpSession:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.seen_at = monotonic()
        self.log_level = ""
        # How to cancel each running request, with its id.
        self.running: dict[Callable[[], None], int | str] = {}
        self.questions: dict[str, asyncio.Future[Json]] = {}
        self.subscriptions: dict[str, asyncio.Task[None]] = {}
        # Its GET stream, and whether a list may have changed while it had none.
        self.stream: Reply | None = None
        self.missed_changes = True

    def hear(self, message: Json) -> bool:
        """Take a cancellation or an answer. False if it is for nothing that is running here."""
        if "method" not in message:
            question = self.questions.get(message["id"])
            if question and not question.done():
                question.set_result(message)
            return question is not None
        target = message["params"].get("requestId")
        cancels = [cancel for cancel, request_id in self.running.items() if request_id == target]
        for cancel in cancels:
            cancel()
        return bool(cancels)

    def end(self) -> None:
        for cancel in list(self.running):
            cancel()
        for subscription in self.subscriptions.values():
            subscription.cancel()
        if self.stream:
            self.stream.end()


class McpSessions:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.by_id: dict[str, McpSession] = {}
        self._by_header: dict[tuple[str, bytes], McpSession] = {}
        # Oldest first.
        self._ended: dict[str, None] = {}

    def begin(self, delegation: str, version: str, capabilities: Json) -> bytes:
        """The value for Mcp-Session-Id."""
        if len(jsonrpc.encode(capabilities)) > MAX_CAPABILITIES_BYTES:
            message = f"The client's capabilities take over {MAX_CAPABILITIES_BYTES} bytes."
            raise RpcError(jsonrpc.INVALID_PARAMS, message)
        terms = Terms(secrets.token_hex(8), version, capabilities, int(time() + LIFETIME_SECONDS))
        sealed = self._db.keys.seal(f"visit/{delegation}", jsonrpc.encode(terms))
        header = base64.urlsafe_b64encode(sealed).rstrip(b"=")
        self.find(delegation, header).missed_changes = False
        return header

    def find(self, delegation: str, header: bytes) -> McpSession:
        """Requests that name no session share one that has no capabilities."""
        mcp_session = self._by_header.get((delegation, header))
        if mcp_session is None:
            terms = self._unseal(delegation, header)
            if len(self._by_header) >= MAX_REMEMBERED:
                self.forget_idle(0)
            mcp_session = self.by_id.setdefault(terms.id, McpSession(terms))
            self._by_header[delegation, header] = mcp_session
        if mcp_session.terms.id in self._ended or mcp_session.terms.expires < time():
            raise _unknown()
        mcp_session.seen_at = monotonic()
        return mcp_session

    def end(self, session_id: str) -> None:
        self._ended[session_id] = None
        if len(self._ended) > MAX_REMEMBERED:
            del self._ended[next(iter(self._ended))]
        if mcp_session := self.by_id.get(session_id):
            mcp_session.end()

    def forget_idle(self, seconds: float = FORGET_AFTER_SECONDS) -> None:
        """Their ids stay good. What goes is their log level and their subscriptions."""
        before = monotonic() - seconds
        for key, mcp_session in list(self._by_header.items()):
            if mcp_session.seen_at < before and not mcp_session.running and not mcp_session.stream:
                del self._by_header[key]
                self.by_id.pop(mcp_session.terms.id, None)
                mcp_session.end()

    def _unseal(self, delegation: str, header: bytes) -> Terms:
        if not header:
            return Terms(delegation, "2025-03-26", {}, int(time() + LIFETIME_SECONDS))
        try:
            sealed = base64.b64decode(header + b"=" * (-len(header) % 4), b"-_", validate=True)
            plain = self._db.keys.unseal(f"visit/{delegation}", sealed)
        except ValueError:
            raise _unknown() from None
        return msgspec.json.decode(plain, type=Terms)


def _unknown() -> RpcError:
    message = "This protocol session has ended or is not known. Initialize again."
    return RpcError(jsonrpc.INVALID_REQUEST, message, status=404)
