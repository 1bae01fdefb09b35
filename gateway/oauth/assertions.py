"""Signed client assertions (RFC 7523): a service's own, and those that a CI system gives a job."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import urlsplit

import jwt
import msgspec
from msgspec import Struct

from remit.errors import Refused
from remit.outbound.addresses import zone_of
from remit.outbound.fetch import fetch, zone_around
from remit.pdp.config.model import Person, Service, Workload
from remit.store.database import Database
from remit.store.oauth.proofs import SpentProofs

JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
SIGNING_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
CLOCK_SKEW_SECONDS = 60
MAX_OWN_SECONDS = 3600
MAX_WORKLOAD_SECONDS = 24 * 3600
KEYS_SECONDS = 300
# However many tokens name unknown keys, an issuer is asked no more often than this.
REFETCH_SECONDS = 5
FETCH_SECONDS = 10
MAX_DOCUMENT_BYTES = 1024 * 1024

T = TypeVar("T")
Claims = dict[str, Any]


class IssuerFailed(Exception):
    pass


class Assertions:
    def __init__(self, db: Database) -> None:
        self._spent = SpentProofs(db)
        self._issuers: dict[str, _Issuer] = {}

    async def service_of(
        self, token: str, candidates: Iterable[Person], audiences: Sequence[str]
    ) -> Person:
        """Raises Refused, or IssuerFailed."""
        try:
            header = jwt.get_unverified_header(token)
            said = jwt.decode(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise Refused("client_assertion is not a JWT.") from None
        fitting = [p for p in candidates if p.service and _fits(said, p.id, p.service)]
        if len(fitting) > 1:
            raise Refused("This token fits several services. Send client_id.")
        if not fitting:
            raise Refused("No service takes a token with this issuer, subject and claims.")
        [person] = fitting
        assert person.service
        if said["iss"] == said["sub"] == person.id:
            claims = _verified(token, person.service.public_keys, audiences, MAX_OWN_SECONDS)
            await self._spend(person.id, claims)
        else:
            # A job is often given one token for its whole run, so that may come again.
            issuer = self._issuers.setdefault(said["iss"], _Issuer(said["iss"]))
            keys = await issuer.keys(header.get("kid"))
            _verified(token, keys, audiences, MAX_WORKLOAD_SECONDS)
        return person

    async def _spend(self, service: str, claims: Claims) -> None:
        if not claims.get("jti"):
            raise Refused("The assertion needs a jti, so that it works only once.")
        name = sha256(ascii(("assertion", service, claims["jti"])).encode()).digest()[:16]
        if not await self._spent.spend(name, int(claims["exp"]) + CLOCK_SKEW_SECONDS + 1):
            raise Refused("This assertion has been used before. Sign a new one.")


def _fits(said: Claims, name: str, service: Service) -> bool:
    if said.get("iss") == said.get("sub") == name:
        return bool(service.public_keys)
    return any(_is_of(said, workload) for workload in service.workloads)


def _is_of(said: Claims, workload: Workload) -> bool:
    """GitLab writes true as "true", and a file's author may write either."""
    named = (said.get("iss"), said.get("sub")) == (workload.issuer, workload.subject)
    return named and all(_text(said.get(name)) == _text(v) for name, v in workload.claims.items())


def _text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


def _verified(token: str, keys: Iterable[Any], audiences: Sequence[str], longest: int) -> Claims:
    for key in keys:
        try:
            # A key of another type than the token's algorithm raises any of the last three.
            with suppress(
                jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError, AttributeError
            ):
                claims = jwt.decode(
                    token,
                    key,
                    SIGNING_ALGORITHMS,
                    audience=audiences,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "aud"]},
                )
                if int(claims["exp"]) > time.time() + longest + CLOCK_SKEW_SECONDS:
                    raise Refused(f"The assertion must expire within {longest // 3600} h.")
                return claims
        except jwt.InvalidAudienceError:
            raise Refused(f"The assertion's audience must be {audiences[0]}.") from None
        except (jwt.PyJWTError, OverflowError) as error:
            raise Refused(f"The assertion is not valid: {error}.") from None
    raise Refused("The assertion is not signed with a key that Remit knows for it.")


class _Metadata(Struct):
    issuer: str
    jwks_uri: str


class _KeySet(Struct):
    keys: list[dict[str, Any]]


class _Issuer:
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
                discovery = f"{self._url.rstrip('/')}/.well-known/openid-configuration"
                found = await self._document(discovery, _Metadata)
                if found.issuer != self._url:
                    raise Refused("It calls itself something else.")
                if urlsplit(found.jwks_uri).scheme not in ("https", urlsplit(self._url).scheme):
                    raise Refused("Its jwks_uri is not an https:// address.")
                listed = (await self._document(found.jwks_uri, _KeySet)).keys
            signing = [key for key in listed if key.get("use", "sig") == "sig"]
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
