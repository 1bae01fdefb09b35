"""Fetches a client's metadata document. Anyone chooses the URL, so its host must be public."""

import asyncio
import re
import socket
from collections.abc import Callable
from ssl import SSLContext
from urllib.parse import unquote

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from remit.errors import Refused
from remit.outbound.addresses import Address, is_public, look_up
from remit.store.oauth.clients import MAX_URI

MAX_DOCUMENT_BYTES = 16 * 1024
FETCH_SECONDS = 5

_URL = re.compile(
    r"https://([A-Za-z0-9.-]+)(?::\d{1,5})?(/[\w\-.~:/@!$&'()*+,;=%]+)(?:\?[\w\-.~=&%+]*)?",
    re.ASCII,
)


class Pinned(AbstractResolver):
    """Gives the addresses that were checked, so that a second lookup cannot swap them."""

    def __init__(self, addresses: list[Address]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


async def fetch_document(
    url: str, permitted: Callable[[Address], bool] = is_public, tls: SSLContext | bool = True
) -> bytes:
    """Raises Refused."""
    parts = _URL.fullmatch(url) if len(url) <= MAX_URI else None
    if not parts or {".", ".."} & set(unquote(parts[2]).split("/")):
        raise Refused("A client_id that is a URL needs https, a host name and a plain path.")
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            addresses = await look_up(parts[1])
            if allowed := list(filter(permitted, addresses)):
                return await _get(url, aiohttp.TCPConnector(resolver=Pinned(allowed), ssl=tls))
    except (aiohttp.ClientError, OSError, ValueError):
        pass
    # One answer for all of these, or it would tell which internal names exist.
    raise Refused(
        f"The client's metadata could not be fetched from {url}. Its host must have a public "
        f"address and a valid certificate, and answer within {FETCH_SECONDS} s. If Remit has no "
        "direct route to it, register the client on the admin app's Clients page and give it that "
        "id, or use `remit connect`."
    )


async def _get(url: str, connector: aiohttp.TCPConnector) -> bytes:
    headers = {"accept": "application/json", "accept-encoding": "identity"}
    async with (
        aiohttp.ClientSession(connector=connector, auto_decompress=False) as http,
        http.get(url, headers=headers, allow_redirects=False) as response,
    ):
        if response.status != 200:
            raise Refused(f"{url} answered {response.status}. Redirects are not followed.")
        body = b""
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_DOCUMENT_BYTES:
                raise Refused(f"The client's metadata is over {MAX_DOCUMENT_BYTES // 1024} KiB.")
        return body
