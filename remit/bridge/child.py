"""The wrapped server, reached as the gateway reaches a server of its os.environ."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.stdio import Stdio
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Upstream
from remit.sdk import sessionfile
from remit.sdk.errors import RemitError
from remit.wire import jsonrpc
from remit.wire.jsonrpc import SUBSCRIPTION_KEY, Json, Message

SECRET_SETTINGS = ("ADMIN_TOKEN", "DATABASE_URL", "RUNTIME_PASSWORD", "SECRET_KEY")
SHORTEST_SECRET = 16


class Child(Link):
    """Its one client speaks for itself, so nothing is translated, masked or answered here."""

    def __init__(
        self, upstream: Upstream, kept_from: Installation, on_message: Callable[[Message], None]
    ) -> None:
        process = partial(Stdio, upstream, kept_from, _pass_on_stderr)
        super().__init__(replace(upstream, mask_credentials=False), process, private=True)
        self.version = "whichever the client chose"
        self._on_message = on_message
        # The client's id for each subscription, by the id that the server knows.
        self._subscriptions: dict[int, object] = {}

    def _dress(
        self, version: str, request_id: int, method: str, params: Json, requester: object
    ) -> tuple[Json, dict[str, str]]:
        if method == jsonrpc.LISTEN:
            self._subscriptions[request_id] = params["_meta"].pop(SUBSCRIPTION_KEY)
        return params, {}

    def receive(self, message: Message, stream_of: int | None = None) -> bool:
        meta = jsonrpc.object_at(message.params or {}, "_meta")
        if not message.method:
            super().receive(message)
        elif not isinstance(number := meta.get(SUBSCRIPTION_KEY), int):
            self._on_message(message)
        elif number in self.requests and number in self._subscriptions:
            meta[SUBSCRIPTION_KEY] = self._subscriptions[number]
            self._on_message(message)
        # Its one client has nobody to give way to.
        return True


def environment_for(session_file: str) -> dict[str, str]:
    """What the client meant for the server: all but Remit's variables, under whatever name."""
    secrets = [os.environ.get(f"REMIT_{name}", "") for name in SECRET_SETTINGS]
    with suppress(RemitError):
        credentials = sessionfile.load(session_file)
        secrets += [credentials.token, credentials.key, credentials.refresh]
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("REMIT_")
        and not any(len(secret) >= SHORTEST_SECRET and secret in value for secret in secrets)
    }


def _pass_on_stderr(data: bytes) -> None:
    with suppress(OSError):
        sys.stderr.buffer.write(data)
        sys.stderr.flush()
