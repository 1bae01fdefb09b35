"""Remit as an OAuth client of one provider: registering, and getting and giving up tokens."""

import base64
import re
import time
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from remit.auth.clients import authorization_url
from remit.errors import Refused
from remit.outbound.accounts.discovery import Provider
from remit.outbound.accounts.web import Answer, Web
from remit.pdp.config.model import UpstreamOAuth

# Ways to authenticate at the token endpoint.
PUBLIC, BASIC, POST = "none", "client_secret_basic", "client_secret_post"
# A token is renewed this long before it ends, or in the last tenth of a short life.
EARLY_SECONDS = 60
# The errors that refuse the grant itself. Any other may pass, or an administrator can mend it.
FINAL = (
    *("invalid_grant", "interaction_required", "consent_required", "login_required"),
    # GitHub's and Slack's.
    *("bad_refresh_token", "invalid_refresh_token", "token_revoked", "token_expired"),
)
_TOKEN = re.compile(r"[!-~]{1,16000}")


class Lapsed(Refused):
    """The provider has refused for good. Only connecting again helps."""


class Tokens(Struct, frozen=True):
    access: str
    refresh: str = ""
    # Seconds since 1970. None if the provider did not say.
    renew_at: float | None = None
    ends_at: float | None = None


class _Issued(Struct):
    access_token: str
    token_type: str | None = None
    refresh_token: str | None = None
    expires_in: float | None = None


class _Registered(Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


class Client(Struct, frozen=True):
    provider: Provider
    id: str
    secret: str
    # Empty for a client that was registered in advance.
    method: str = ""

    def authorization_url(self, redirect: str, scope: str, state: str, verifier: str) -> str:
        query = self.provider.audience | ({"scope": scope} if scope else {})
        query |= self.provider.quirks.parameters
        # OpenID providers ignore that scope otherwise. Entra ID would ask for an administrator.
        if "offline_access" in scope.split() and not self.provider.quirks.entra:
            query["prompt"] = "consent"
        endpoint = self.provider.metadata.authorization_endpoint
        return authorization_url(endpoint, self.id, redirect, state, verifier, **query)

    def configured_as(self, oauth: UpstreamOAuth) -> "Client":
        """With the secret as it is now, so that replacing it keeps everyone connected."""
        return self if self.method else Client(self.provider, self.id, oauth.client_secret)

    async def redeem(self, code: str, redirect: str, verifier: str) -> Tokens:
        grant = {"code": code, "redirect_uri": redirect, "code_verifier": verifier}
        return await self._tokens({"grant_type": "authorization_code", **grant})

    async def renew(self, refresh: str) -> Tokens:
        return await self._tokens({"grant_type": "refresh_token", "refresh_token": refresh})

    async def revoke(self, tokens: Tokens) -> None:
        if endpoint := self.provider.metadata.revocation_endpoint:
            await self._post(endpoint, {"token": tokens.refresh or tokens.access})

    async def _tokens(self, grant: dict[str, str]) -> Tokens:
        asked_at, form = time.time(), {**grant, **self.provider.audience}
        answer = await self._post(self.provider.metadata.token_endpoint, form)
        if answer.status != 200 or "access_token" not in answer.body:
            secrets = (self.secret, grant.get("refresh_token", ""), grant.get("code", ""))
            is_final = answer.status in (200, 400, 401, 403) and answer.body.get("error") in FINAL
            refusal = Lapsed if is_final else Refused
            raise refusal(f"The provider gave no token: {_complaint(answer, *secrets)}.")
        try:
            issued = msgspec.convert(answer.body, _Issued, strict=False)
        except msgspec.ValidationError as error:
            raise Refused(f"The provider's token is malformed: {error}.") from None
        if not _TOKEN.fullmatch(issued.access_token) or str(issued.token_type).lower() == "dpop":
            raise Refused("The provider's token is not a bearer token.")
        # Many providers leave the refresh token out when the old one stays good.
        refresh = issued.refresh_token or grant.get("refresh_token", "")
        if not (life := issued.expires_in):
            return Tokens(issued.access_token, refresh)
        ends_at = asked_at + life
        return Tokens(
            issued.access_token, refresh, ends_at - min(life / 10, EARLY_SECONDS), ends_at
        )

    async def _post(self, url: str, form: dict[str, str]) -> Answer:
        offered = self.provider.metadata.token_endpoint_auth_methods_supported or [BASIC]
        headers, form = {}, {**form, "client_id": self.id}
        if self.secret and (self.method or (POST if POST in offered else BASIC)) == BASIC:
            pair = f"{quote(self.id, safe='')}:{quote(self.secret, safe='')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        elif self.secret and self.method != PUBLIC:
            form["client_secret"] = self.secret
        return await Web(self.provider.zone).send("POST", url, headers, data=form)


def description(redirect: str, method: str = PUBLIC) -> dict[str, Any]:
    """Of Remit as a client, for a registration or a metadata document."""
    return {
        "client_name": "Remit",
        "application_type": "web" if redirect.startswith("https:") else "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }


async def register(provider: Provider, redirect: str, scope: str) -> Client:
    """RFC 7591. Done for each connection, since providers forget clients without saying so."""
    metadata = provider.metadata
    if not metadata.registration_endpoint:
        raise Refused(
            f"{metadata.issuer} does not let Remit register itself. An administrator must register "
            f"a client there with the redirect URI {redirect}, and give its id under Edit on the "
            "server's page."
        )
    offered = metadata.token_endpoint_auth_methods_supported or [BASIC]
    method = next((way for way in (PUBLIC, POST) if way in offered), BASIC)
    requested = description(redirect, method) | ({"scope": scope} if scope else {})
    answer = await Web(provider.zone).send("POST", metadata.registration_endpoint, json=requested)
    try:
        given = msgspec.convert(answer.body if answer.status < 300 else {}, _Registered)
    except msgspec.ValidationError:
        raise Refused(f"{metadata.issuer} did not register Remit: {_complaint(answer)}.") from None
    method = given.token_endpoint_auth_method or method
    return Client(provider, given.client_id, given.client_secret or "", method)


def _complaint(answer: Answer, *secrets: str) -> str:
    parts = [answer.body.get(key) for key in ("error", "error_description")]
    words = ", ".join(part for part in parts if isinstance(part, str) and part)
    for secret in filter(None, secrets):
        words = words.replace(secret, "[secret]")
    return words[:300].rstrip(".") or f"it answered HTTP {answer.status}"
