"""Requests to addresses that an upstream chose. None reaches further inside than the upstream."""

import asyncio
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import msgspec

from remit.errors import Refused
from remit.outbound.addresses import Address, Zone, zone_of
from remit.outbound.fetch import Inside, fetch, zone_around
from remit.pdp.config.validation import is_web_address

REQUEST_SECONDS = 10
MAX_ANSWER_BYTES = 2**18
MAX_REDIRECTS = 3


class Answer(NamedTuple):
    status: int
    challenge: str
    location: str
    # Empty unless it is a JSON object.
    body: dict[str, Any]


class Web:
    def __init__(self, zone: Zone) -> None:
        self.zone = zone

    @classmethod
    async def around(cls, url: str) -> "Web":
        """As far inside as this URL, which an administrator gave."""
        web = cls(await zone_around(url))
        try:
            web.check(url)
        except Refused:
            raise Refused("For OAuth, the server needs an https URL in plain ASCII.") from None
        return web

    def check(self, url: str) -> str:
        """The URL, if it is fit for credentials and for a browser."""
        plain = url.isascii() and url.isprintable() and not set(url) & set(" \\")
        schemes = ("https",) if self.zone is Zone.PUBLIC else ("https", "http")
        if plain and is_web_address(url) and urlsplit(url).scheme in schemes:
            return url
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
        parts = urlsplit(self.check(url))
        outermost = Zone.PUBLIC if parts.scheme == "https" else Zone.PRIVATE

        def permitted(address: Address) -> bool:
            return outermost <= zone_of(address) <= self.zone

        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                status, told, body = await fetch(
                    method, url, permitted, MAX_ANSWER_BYTES, headers or {}, **content
                )
        except TimeoutError:
            raise Refused(f"{parts.hostname} did not answer in time.") from None
        except Inside:
            raise Refused(
                f"The server's OAuth metadata points to {parts.hostname}, which is further inside "
                "the network than the server itself, or is outside it without https."
            ) from None
        challenge, location = told.get("WWW-Authenticate", ""), told.get("Location", "")
        return Answer(status, challenge, location, _object(body))


def joined(url: str, reference: str) -> str:
    try:
        return urljoin(url, reference)
    except ValueError:
        raise Refused(f"The server points to {reference[:200]!r}, which is no URL.") from None


def _object(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}
