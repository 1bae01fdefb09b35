"""Requests to addresses that an upstream chose. None reaches further inside than the upstream."""

import asyncio
import ssl
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import msgspec

from remit.errors import Refused
from remit.outbound.addresses import Address, Zone, look_up, zone_of

REQUEST_SECONDS = 10
CONNECT_SECONDS = 4
MAX_ANSWER_BYTES = 2**18
MAX_REDIRECTS = 3
_tls = cache(ssl.create_default_context)


class Answer(NamedTuple):
    status: int
    challenge: str
    location: str
    # Empty unless it is a JSON object.
    body: dict[str, Any]


class Web:
    """Each name is looked up once, so the address that was checked is the one that is used."""

    def __init__(self, zone: Zone) -> None:
        self.zone = zone
        self._addresses: dict[str, list[Address]] = {}

    @classmethod
    async def around(cls, url: str) -> "Web":
        """As far inside as this URL, which an administrator gave."""
        web = cls(Zone.PUBLIC)
        web.zone = min(map(zone_of, await web._look_up(url)))
        try:
            web.check(url)
        except Refused:
            raise Refused("For OAuth, the server needs an https URL in plain ASCII.") from None
        return web

    def check(self, url: str) -> str:
        """The URL, if it is fit for credentials and for a browser."""
        schemes = ("https",) if self.zone is Zone.PUBLIC else ("https", "http")
        try:
            parts = urlsplit(url)
            plain = url.isascii() and url.isprintable() and not set(url) & set(" \\")
            if plain and parts.scheme in schemes and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            pass
        raise Refused(f"The server's OAuth metadata gives {url[:200]!r}, which is no https URL.")

    async def document(self, url: str) -> dict[str, Any]:
        """Empty if there is none. Only here are redirects followed, as nothing secret is sent."""
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self.send("GET", url)
            if not (300 <= answer.status < 400 and answer.location):
                return answer.body if answer.status == 200 else {}
            url = joined(url, answer.location)
        return {}

    async def send(
        self, method: str, url: str, headers: dict[str, str] | None = None, **content: Any
    ) -> Answer:
        """Raises Refused."""
        import httpx

        host = urlsplit(self.check(url)).hostname
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                *others, last = await self._permitted(url)
                for address in others:
                    try:
                        return await _send(address, method, url, headers or {}, content)
                    except (httpx.ConnectError, httpx.ConnectTimeout):
                        continue
                return await _send(last, method, url, headers or {}, content)
        except (TimeoutError, httpx.TimeoutException):
            raise Refused(f"{host} did not answer in time.") from None
        except httpx.ConnectError as error:
            raise Refused(f"{host} cannot be reached: {error}.") from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise Refused(f"{host} gave no usable answer.") from None

    async def _permitted(self, url: str) -> list[Address]:
        parts = urlsplit(url)
        outermost = Zone.PUBLIC if parts.scheme == "https" else Zone.PRIVATE
        found = [a for a in await self._look_up(url) if outermost <= zone_of(a) <= self.zone]
        if not found:
            raise Refused(
                f"The server's OAuth metadata points to {parts.hostname}, which is further inside "
                "the network than the server itself, or is outside it without https."
            )
        return found

    async def _look_up(self, url: str) -> list[Address]:
        host = urlsplit(url).hostname or ""
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                self._addresses[host] = self._addresses.get(host) or await look_up(host)
        except (OSError, ValueError):
            raise Refused(f"The name {host} cannot be found.") from None
        return self._addresses[host]


def joined(url: str, reference: str) -> str:
    try:
        return urljoin(url, reference)
    except ValueError:
        raise Refused(f"The server points to {reference[:200]!r}, which is no URL.") from None


async def _send(
    address: Address, method: str, url: str, headers: dict[str, str], content: dict[str, Any]
) -> Answer:
    import httpx

    named = httpx.URL(url)
    headers = {"Accept": "application/json", "Accept-Encoding": "identity", **headers}
    timeout = httpx.Timeout(REQUEST_SECONDS, connect=CONNECT_SECONDS)
    tls = await asyncio.to_thread(_tls)
    async with (
        httpx.AsyncClient(verify=tls, trust_env=False, timeout=timeout) as client,
        client.stream(
            method,
            named.copy_with(host=str(address)),
            headers={**headers, "Host": named.netloc.decode()},
            extensions={"sni_hostname": named.raw_host.decode()},
            **content,
        ) as response,
    ):
        body, told = b"", response.headers.get
        if not told("Content-Type", "").startswith("text/event-stream"):
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_ANSWER_BYTES:
                    break
        challenge, location = told("WWW-Authenticate", ""), told("Location", "")
        return Answer(response.status_code, challenge, location, _object(body))


def _object(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}
