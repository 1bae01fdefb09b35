"""The conversation with the provider: discovery, the code flow, and checking its ID token."""

import asyncio
import time
from typing import Any, TypeVar
from urllib.parse import quote

import jwt
import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException

from remit.admin.oidc.claims import Claims, account_of
from remit.admin.oidc.settings import GOOGLE, Settings, is_protected, plain_issuer
from remit.auth.clients import authorization_url
from remit.outbound.network import client_for
from remit.outbound.openid import CLOCK_SKEW_SECONDS, DISCOVERY_PATH, SIGNING_ALGORITHMS, KeySet
from remit.pdp.config.identities import Account

T = TypeVar("T")
CALLBACK = "/oidc/callback"
ANSWER_SECONDS = 10
DISCOVERY_SECONDS = 300
USUAL_SCOPES = ("openid", "email", "profile")


class ProviderFailed(HTTPException):
    def __init__(self, why: str) -> None:
        super().__init__(502, f"Signing in through the identity provider failed. {why}")


class Metadata(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str = ""
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class Tokens(Struct):
    id_token: str
    access_token: str


class Provider:
    def __init__(self, settings: Settings, redirect_uri: str) -> None:
        self.settings = settings
        self.redirect_uri = redirect_uri
        self._discovered: tuple[float, Metadata] | None = None

    async def authorization_url(self, state: str, nonce: str, verifier: str) -> str:
        metadata = await self._metadata()
        groups = ["groups"] if "groups" in metadata.scopes_supported else []
        scopes = ["openid", *(self.settings.scopes or [*USUAL_SCOPES, *groups])]
        place = (metadata.authorization_endpoint, self.settings.client_id, self.redirect_uri)
        scope = " ".join(dict.fromkeys(scopes))
        return authorization_url(*place, state, verifier, scope=scope, nonce=nonce)

    async def account(self, code: str, nonce: str, verifier: str) -> Account:
        metadata = await self._metadata()
        tokens = await self._redeem(metadata, code, verifier)
        # Sign-ins are rare. With no cache, a new key works at once and a withdrawn one stops.
        keys = await _fetch(KeySet, metadata.jwks_uri)
        claims = verified(tokens.id_token, keys, metadata.issuer, self.settings.client_id, nonce)
        userinfo: Claims = {}
        # Okta, for one, leaves groups and the address out of the ID token in this flow.
        if metadata.userinfo_endpoint:
            bearer = {"authorization": f"Bearer {tokens.access_token}"}
            userinfo = await _fetch(dict[str, Any], metadata.userinfo_endpoint, headers=bearer)
            if userinfo.get("sub") != claims["sub"]:
                raise ProviderFailed("Its ID token and its user information name different people.")
        return account_of(self.settings, claims, userinfo)

    async def _redeem(self, metadata: Metadata, code: str, verifier: str) -> Tokens:
        client, secret = self.settings.client_id, self.settings.client_secret
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self.redirect_uri,
            "code_verifier": verifier,
        }
        if secret and "client_secret_basic" in metadata.token_endpoint_auth_methods_supported:
            basic = (quote(client, safe=""), quote(secret, safe=""))
            return await _fetch(Tokens, metadata.token_endpoint, "POST", data=form, auth=basic)
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        return await _fetch(Tokens, metadata.token_endpoint, "POST", data=form)

    async def _metadata(self) -> Metadata:
        if self._discovered and time.monotonic() < self._discovered[0]:
            return self._discovered[1]
        found = await _fetch(Metadata, self.settings.issuer + DISCOVERY_PATH)
        endpoints = (found.authorization_endpoint, found.token_endpoint, found.jwks_uri)
        if not all(map(is_protected, filter(None, (*endpoints, found.userinfo_endpoint)))):
            raise ProviderFailed("One of its endpoints is not an https:// address.")
        if not is_protected(found.issuer) or plain_issuer(found.issuer) != self.settings.issuer:
            raise ProviderFailed(
                f"It calls itself {found.issuer}, but REMIT_OIDC_ISSUER is {self.settings.issuer}."
            )
        self._discovered = (time.monotonic() + DISCOVERY_SECONDS, found)
        return found


def verified(id_token: str, keys: KeySet, issuer: str, client: str, nonce: str) -> Claims:
    """The claims of a current token that this provider signed for this very sign-in."""
    # Google writes its own name both ways.
    issuers = [issuer, issuer.removeprefix("https://")] if issuer == GOOGLE else [issuer]
    try:
        header = jwt.get_unverified_header(id_token)
        if header.get("alg") not in SIGNING_ALGORITHMS:
            raise ProviderFailed("Its ID token is not signed with a public-key algorithm.")
        claims = jwt.decode(
            id_token,
            jwt.PyJWK(_signing_key(keys, header), header["alg"]),
            SIGNING_ALGORITHMS,
            audience=client,
            issuer=issuers,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iat", "sub"]},
        )
    except jwt.PyJWTError as error:
        raise ProviderFailed(f"Its ID token is not valid: {error}.") from None
    sole_audience = claims["aud"] in (client, [client])
    if claims.get("azp", client if sole_audience else None) != client:
        raise ProviderFailed("Its ID token was issued to another application.")
    if claims.get("nonce") != nonce:
        raise ProviderFailed("Its ID token belongs to another sign-in.")
    return claims


def _signing_key(keys: KeySet, header: dict[str, Any]) -> dict[str, Any]:
    fitting = [
        key
        for key in keys.signing()
        if key.get("alg", header["alg"]) == header["alg"]
        and header.get("kid") in (None, key.get("kid"))
    ]
    if len(fitting) != 1:
        raise ProviderFailed("Its ID token does not name one of the keys that it publishes.")
    return fitting[0]


async def _fetch(shape: type[T], url: str, method: str = "GET", **request: Any) -> T:
    client = await client_for(url)
    import httpx

    try:
        async with asyncio.timeout(ANSWER_SECONDS), client:
            response = await client.request(method, url, **request)
        if response.status_code != 200:
            raise ProviderFailed(f"{url} answered {response.status_code}{_error_code(response)}.")
        return msgspec.json.decode(response.content, type=shape)
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise ProviderFailed(f"{url} cannot be reached: {str(error) or 'no answer'}") from None
    except msgspec.DecodeError as error:
        raise ProviderFailed(f"{url} gave an unexpected answer: {error}") from None


class _Failure(Struct):
    error: str


def _error_code(response: Any) -> str:
    """Only the code, since a description may quote the secret that was sent."""
    try:
        return f" ({msgspec.json.decode(response.content, type=_Failure).error[:50]})"
    except msgspec.DecodeError:
        return ""
