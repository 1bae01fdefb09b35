"""Requests to URLs that someone outside chose. None reaches further inside than it may."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from remit.errors import Refused
from remit.outbound.addresses import Address, Zone, look_up, zone_of
from remit.outbound.network import client_for, proxy_for

CONNECT_SECONDS = 4


class Fetched(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # Longer than the limit if it was cut off. Empty for an event stream.
    body: bytes


class Inside(Refused):
    """The URL leads to no address that may be reached."""


async def zone_around(url: str) -> Zone:
    """The outermost zone in which its host has an address."""
    return min(map(zone_of, await _addresses(url)), default=Zone.PUBLIC)


async def fetch(
    method: str,
    url: str,
    permitted: Callable[[Address], bool],
    limit: int,
    headers: Mapping[str, str] = {},
    **content: Any,
) -> Fetched:
    """The address that was checked is the one connected to. No redirect is followed.

    A proxy looks the name up itself and cannot be held to an address. So with one, all addresses
    that are known here must be permitted, and a name that has none needs https.
    The caller limits the time. Raises Refused.
    """
    addresses, parts = await _addresses(url), urlsplit(url)
    hosts = [str(address) for address in addresses if permitted(address)]
    if proxy_for(url):
        fits = len(hosts) == len(addresses) if addresses else parts.scheme == "https"
        hosts = [""] if fits else []
    if not hosts:
        raise Inside
    async with await client_for(url) as client:
        import httpx

        async def ask(address: str) -> Fetched:
            named = httpx.URL(url)
            usual = {"Accept": "application/json", "Accept-Encoding": "identity"}
            async with client.stream(
                method,
                named.copy_with(host=address) if address else named,
                headers={**usual, **headers, "Host": named.netloc.decode()},
                extensions={"sni_hostname": named.raw_host.decode()} if address else {},
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
                **content,
            ) as response:
                body = b""
                if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                    async for chunk in response.aiter_raw():
                        if len(body := body + chunk) > limit:
                            break
                return Fetched(response.status_code, response.headers, body)

        for address in hosts:
            try:
                return await ask(address)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                cause = str(error) or "no answer in time"
            except (httpx.HTTPError, httpx.InvalidURL):
                raise Refused(f"{parts.hostname} gave no usable answer.") from None
    way = " through the proxy" if proxy_for(url) else ""
    raise Refused(f"{parts.hostname} cannot be reached{way}: {cause}.")


async def _addresses(url: str) -> list[Address]:
    """Behind a proxy, public names are often unknown."""
    host = urlsplit(url).hostname or ""
    try:
        return await look_up(host)
    except (OSError, ValueError):
        if "." in host.strip(".") and proxy_for(url):
            return []
        raise Refused(f"The name {host} cannot be found.") from None
