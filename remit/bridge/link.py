"""Streamable HTTP to the gateway. A request that may have been read is never sent again."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp

from remit.sdk.client import Client
from remit.sdk.errors import RemitError, Unreachable
from remit.sdk.transport import CONNECT_SECONDS, IDLE_SECONDS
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
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
        )

    @asynccontextmanager
    async def request(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises Unreachable if nothing was sent, and otherwise Broken."""
        try:
            async with await self._send(client, method, headers, body) as response:
                yield response
        except (aiohttp.ClientError, OSError, Failure) as error:
            cause = "it fell silent" if isinstance(error, TimeoutError) else error
            message = f"The connection to the gateway at {client.transport.origin} broke ({cause})."
            raise Broken(message) from None

    async def close(self) -> None:
        await self._http.close()

    async def _send(
        self, client: Client, method: str, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        while True:
            origin = client.transport.origin
            try:
                return await self._http.request(
                    method,
                    origin + self._path,
                    headers={**_USUAL, **headers, **client.authorization(method, self._path)},
                    data=body,
                    allow_redirects=False,
                )
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                await asyncio.to_thread(client.follow_restart)
                if client.transport.origin == origin:
                    cause = getattr(error, "os_error", "no answer in time")
                    message = f"The gateway at {origin} cannot be reached ({cause}).{client.advice}"
                    raise Unreachable(message) from None


async def messages_in(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    if response.content_type == "text/event-stream":
        events = EventReader()
        async for chunk in response.content.iter_any():
            for _, data in events.feed(chunk):
                yield data
    elif response.content_type == "application/json":
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > 2 * MAX_MESSAGE_BYTES:
                raise Failure("its answer does not end")
        if body:
            yield bytes(body)
