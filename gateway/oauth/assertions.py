"""Signed client assertions (RFC 7523): a service's own, and those that a CI system gives a job."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

import jwt

from remit.errors import Refused
from remit.outbound.openid import CLOCK_SKEW_SECONDS, SIGNING_ALGORITHMS, Issuer
from remit.pdp.config.model import Person, Service, Workload
from remit.store.database import Database
from remit.store.oauth.proofs import SpentProofs

JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
MAX_OWN_SECONDS = 3600
MAX_WORKLOAD_SECONDS = 24 * 3600

Claims = dict[str, Any]


class Assertions:
    def __init__(self, db: Database) -> None:
        self._spent = SpentProofs(db)
        self._issuers: dict[str, Issuer] = {}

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
            issuer = self._issuers.setdefault(said["iss"], Issuer(said["iss"]))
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
