"""Streamable HTTP to the gateway. A request that may have been read is never sent again."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from pyqwest import ConnectTimeout, Headers, Request, Response

from remit.gateway.upstreams.client import BROKEN, http_client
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
        self._path = path
        self._http = http_client(SILENCE_SECONDS)

    @asynccontextmanager
    async def request(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        """Raises Unreachable if nothing was sent, and otherwise Broken."""
        try:
            async with await self._send(client, method, headers, body) as response:
                yield response
        except (*BROKEN, Failure) as error:
            cause = "it fell silent" if isinstance(error, TimeoutError) else error
            message = f"The connection to the gateway at {client.transport.origin} broke ({cause})."
            raise Broken(message) from None

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        while True:
            origin = client.transport.origin
            try:
                lines = {**_USUAL, **headers, **client.authorization(method, self._path)}
                return await self._http.execute(
                    Request(method, origin + self._path, Headers(lines.items()), body)
                )
            except OSError as error:
                if not isinstance(error, ConnectTimeout) and "(Connect)" not in str(error):
                    raise
                await asyncio.to_thread(client.follow_restart)
                if client.transport.origin == origin:
                    cause = str(error).rpartition("): ")[2]
                    message = f"The gateway at {origin} cannot be reached ({cause}).{client.advice}"
                    raise Unreachable(message) from None


async def messages_in(response: Response) -> AsyncIterator[bytes]:
    kind = response.headers.get("content-type", "").partition(";")[0]
    if kind == "text/event-stream":
        events = EventReader()
        async for chunk in response.content:
            for _, data in events.feed(bytes(chunk)):
                yield data
    elif kind == "application/json":
        body = bytearray()
        async for chunk in response.content:
            body += chunk
            if len(body) > 2 * MAX_MESSAGE_BYTES:
                raise Failure("its answer does not end")
        if body:
            yield bytes(body)
