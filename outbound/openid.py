"""The keys that an OpenID issuer publishes, and what every check of its tokens shares."""

import asyncio
import time
from typing import Any, TypeVar
from urllib.parse import urlsplit

import jwt
import msgspec
from msgspec import Struct

from remit.errors import Refused
from remit.outbound.addresses import zone_of
from remit.outbound.fetch import fetch, zone_around

DISCOVERY_PATH = "/.well-known/openid-configuration"
SIGNING_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
CLOCK_SKEW_SECONDS = 60
KEYS_SECONDS = 300
# However many tokens name unknown keys, an issuer is asked no more often than this.
REFETCH_SECONDS = 5
FETCH_SECONDS = 10
MAX_DOCUMENT_BYTES = 1024 * 1024

T = TypeVar("T")


class IssuerFailed(Exception):
    pass


class _Metadata(Struct):
    issuer: str
    jwks_uri: str


class KeySet(Struct):
    keys: list[dict[str, Any]]

    def signing(self) -> list[dict[str, Any]]:
        return [key for key in self.keys if key.get("use", "sig") == "sig"]


class Issuer:
    """One that the configuration names. A token cannot lead to any other address."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._failure = ""
        self._turn = asyncio.Lock()

    async def keys(self, key_id: object) -> list[Any]:
        if not self._current(key_id):
            async with self._turn:
                if time.monotonic() > self._tried_at + REFETCH_SECONDS:
                    await self._fetch()
            if self._failure:
                raise IssuerFailed(f"The keys of {self._url} cannot be read. {self._failure}")
        return self._current(key_id)

    def _current(self, key_id: object) -> list[Any]:
        fresh = time.monotonic() < self._fetched_at + KEYS_SECONDS
        return [each.key for each in self._keys if fresh and key_id in (None, each.key_id)]

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                discovery = f"{self._url.rstrip('/')}{DISCOVERY_PATH}"
                found = await self._document(discovery, _Metadata)
                if found.issuer != self._url:
                    raise Refused("It calls itself something else.")
                if urlsplit(found.jwks_uri).scheme not in ("https", urlsplit(self._url).scheme):
                    raise Refused("Its jwks_uri is not an https:// address.")
                signing = (await self._document(found.jwks_uri, KeySet)).signing()
            self._keys, self._fetched_at = jwt.PyJWKSet(signing).keys, time.monotonic()
            self._failure = ""
        except (Refused, TimeoutError, ValueError, msgspec.DecodeError, jwt.PyJWTError) as error:
            self._failure = str(error) or "It gave no answer that Remit may use."
        self._tried_at = time.monotonic()

    async def _document(self, url: str, shape: type[T]) -> T:
        zone = await zone_around(self._url)
        answer = await fetch("GET", url, lambda at: zone_of(at) <= zone, MAX_DOCUMENT_BYTES)
        if answer.status != 200:
            raise Refused(f"It answered {answer.status}.")
        return msgspec.json.decode(answer.body, type=shape)
