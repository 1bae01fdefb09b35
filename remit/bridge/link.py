"""Streamable HTTP to the gateway. A request that may have been read is never sent again."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from yarl import URL

from remit.outbound import network
from remit.outbound.http.client import HttpClient
from remit.outbound.http.connection import Response
from remit.outbound.http.routes import NotConnected
from remit.sdk.client import Client
from remit.sdk.errors import RemitError, Unreachable
from remit.wire.jsonrpc import MAX_MESSAGE_BYTES, Failure
from remit.wire.sse import EventReader

# The gateway writes to a waiting request every 15 s.
SILENCE_SECONDS = 90
_USUAL = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


class Broken(RemitError):
    """A request was sent, and its answer did not arrive."""


class Link:
    def __init__(self, path: str) -> None:
        network.check()
        self._path = path
        self._http = HttpClient()

    @asynccontextmanager
    async def request(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        """Raises Unreachable if nothing was sent, and otherwise Broken."""
        try:
            with await self._send(client, method, headers, body) as response:
                yield response
        except (OSError, ValueError, Failure) as error:
            cause = "it fell silent" if isinstance(error, TimeoutError) else error
            message = f"The connection to the gateway at {client.transport.origin} broke ({cause})."
            raise Broken(message) from None

    async def close(self) -> None:
        self._http.close()

    async def _send(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        while True:
            origin = client.transport.origin
            try:
                lines = {**_USUAL, **headers, **client.authorization(method, self._path)}
                request = self._http.request(method, URL(origin + self._path), lines)
                async with asyncio.timeout(SILENCE_SECONDS):
                    return await request.send(body)
            except NotConnected as error:
                await asyncio.to_thread(client.follow_restart)
                if client.transport.origin == origin:
                    message = f"The gateway at {origin} cannot be reached ({error}).{client.advice}"
                    raise Unreachable(message) from None


async def messages_in(response: Response) -> AsyncIterator[bytes]:
    kind = response.header(b"content-type").partition(";")[0]
    if kind == "text/event-stream":
        events = EventReader()
        while chunk := await _read(response):
            for _, data in events.feed(chunk):
                yield data
    elif kind == "application/json":
        body = bytearray()
        while chunk := await _read(response):
            body += chunk
            if len(body) > 2 * MAX_MESSAGE_BYTES:
                raise Failure("its answer does not end")
        if body:
            yield bytes(body)


async def _read(response: Response) -> bytes:
    async with asyncio.timeout(SILENCE_SECONDS):
        return await response.read()
