"""The wrapped server: its process, and the requests that it has yet to answer."""

import asyncio
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count

from remit.gateway.upstreams.stdio import Stdio
from remit.pdp.config.model import Upstream
from remit.sdk import sessionfile
from remit.sdk.errors import RemitError
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, Message

SECRET_SETTINGS = ("ADMIN_TOKEN", "DATABASE_URL", "RUNTIME_PASSWORD", "SECRET_KEY")
SHORTEST_SECRET = 16


class Child:
    def __init__(
        self,
        upstream: Upstream,
        on_message: Callable[[Message], None],
        on_end: Callable[[Failure], None],
    ) -> None:
        self._process = Stdio(upstream, None, _pass_on_stderr, self)
        self._on_message, self._on_end = on_message, on_end
        self._numbers = count(1)
        # By ids of our own, so that no answer can be taken for another request's.
        self._waiting: dict[int, asyncio.Future[Message | Failure]] = {}
        self.client_ids: dict[int, int | str] = {}
        self.failure: Failure | None = None

    async def open(self) -> None:
        await self._process.open()

    async def close(self) -> None:
        self._on_end = lambda _: None
        await self._process.close()

    async def send(self, message: Json) -> None:
        with suppress(Failure):
            await self._process.send(jsonrpc.encode({"jsonrpc": "2.0", **message}), {})

    async def request(self, client_id: int | str, method: str, params: Json) -> Message:
        """Raises Failure. Cancelling it tells the server."""
        if self.failure:
            raise self.failure
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self.client_ids[number] = client_id
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        try:
            await self._process.send(jsonrpc.encode(request), {})
            outcome = await self._waiting[number]
        except asyncio.CancelledError:
            await self.send({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._waiting[number], self.client_ids[number]
        if isinstance(outcome, Failure):
            raise outcome
        if outcome.error is None and not isinstance(outcome.result, dict):
            raise Failure("sent a result that is not an object")
        return outcome

    def receive(self, message: Message, stream_of: int | None = None) -> bool:
        if message.method:
            self._on_message(message)
        elif isinstance(message.id, int):
            self._settle(message.id, message)
        # Its one client has nobody to give way to.
        return True

    def weigh(self, messages: list[Message], size: int) -> Callable[[], bool]:
        return bool

    def fail(self, request_id: int, failure: Failure) -> None:
        self._settle(request_id, failure)

    def doubt(self) -> None:
        """A process cannot restart unnoticed."""

    def lose(self, failure: Failure) -> None:
        if not self.failure:
            self.failure = failure
            for number in self._waiting:
                self._settle(number, failure)
            self._on_end(failure)

    def _settle(self, number: int, outcome: Message | Failure) -> None:
        if (waiting := self._waiting.get(number)) and not waiting.done():
            waiting.set_result(outcome)


def environment_for(session_file: str, own: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What the client meant for the server: all but Remit's variables, under whatever name."""
    secrets = [own.get(f"REMIT_{name}", "") for name in SECRET_SETTINGS]
    with suppress(RemitError):
        credentials = sessionfile.load(session_file)
        secrets += [credentials.token, credentials.key, credentials.refresh]
    return {
        name: value
        for name, value in own.items()
        if not name.upper().startswith("REMIT_")
        and not any(len(secret) >= SHORTEST_SECRET and secret in value for secret in secrets)
    }


def _pass_on_stderr(data: bytes) -> None:
    with suppress(OSError):
        sys.stderr.buffer.write(data)
        sys.stderr.flush()
