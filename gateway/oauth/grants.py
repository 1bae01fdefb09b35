"""Tokens for a code or a refresh token, and giving them up."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from remit.auth.tokens import ACCESS_SECONDS, Terms, access_token, require_key
from remit.errors import Refused
from remit.gateway.oauth.protocol import OAuthError, Parameters, refusing_as
from remit.gateway.state import Gateway
from remit.gateway.tokens import Tokens
from remit.pdp.delegation.grants import Delegation
from remit.sdk.dpop import hash_of
from remit.store import delegations
from remit.store.oauth import tokens as oauth_tokens
from remit.store.oauth.clients import find_client
from remit.store.oauth.tokens import Held
from remit.store.signins import fingerprint

CODE_LIFE = timedelta(minutes=5)


async def redeem_code(gateway: Gateway, origin: str, form: Parameters, key: str) -> dict[str, Any]:
    """`key` is the thumbprint of the key that signed this request, if one did."""
    await _require_registered(gateway, form["client_id"].strip())
    held = await oauth_tokens.held_by_code(gateway.db, form.required("code"))
    if held is None or held.request is None:
        raise _invalid("The code is not known.")
    verifier = form.required("code_verifier")
    well_formed = re.fullmatch(r"[A-Za-z0-9._~-]{43,128}", verifier)
    if not well_formed or hash_of(verifier.encode()) != held.request.challenge:
        raise _invalid("code_verifier must have 43 to 128 characters, and match the challenge.")
    if form["redirect_uri"] not in ("", held.request.redirect_uri):
        raise _invalid("redirect_uri is not the one that the code was sent to.")
    root = await _session(gateway, held, form, key)
    if held.refresh:
        raise await _reused(gateway, root, held, "code")
    if datetime.now(UTC) > root.created_at + CODE_LIFE:
        raise _invalid("The code has expired.")
    return await _issue(gateway, root, held, form.upstream(origin, held.upstream), key, None)


async def refresh(gateway: Gateway, origin: str, form: Parameters, key: str) -> dict[str, Any]:
    await _require_registered(gateway, form["client_id"].strip())
    token = form.required("refresh_token")
    held = await oauth_tokens.held_by_refresh_token(gateway.db, token)
    if held is None:
        raise _invalid("The refresh token is not known.")
    root = await _session(gateway, held, form, key)
    if held.refresh != fingerprint(token) and not await oauth_tokens.next_refresh_token(
        gateway.db, root.id, token
    ):
        raise await _reused(gateway, root, held, "refresh token")
    # A bearer token stays one. Bound to a thief's key, its owner's reuse could not revoke it.
    upstream = form.upstream(origin, held.upstream)
    return await _issue(gateway, root, held, upstream, held.thumbprint, token)


async def give_up(gateway: Gateway, tokens: Tokens, form: Parameters) -> None:
    """Revoke the delegation behind any token. An unknown one is no error (RFC 7009)."""
    token = form.required("token")
    if held := await oauth_tokens.held_by_refresh_token(gateway.db, token):
        await delegations.revoke(gateway.db, held.delegation, held.delegation)
        return
    with suppress(Refused):
        delegation = (await tokens.verify(token.encode())).caller.delegation
        await delegations.revoke(gateway.db, delegation, delegation)


async def _require_registered(gateway: Gateway, client_id: str) -> None:
    """Only this error makes a client register again. After any other it goes to a dead end."""
    if client_id and "://" not in client_id and not await find_client(gateway.db, client_id):
        raise OAuthError("invalid_client", "This client is not registered here. Register again.")


async def _session(gateway: Gateway, held: Held, form: Parameters, key: str) -> Delegation:
    """Comes before any test for reuse, so that a secret without its key cannot end a session."""
    if held.client and form.required("client_id") != held.client:
        raise _invalid("This was issued to another client.")
    if held.thumbprint not in ("", key):
        raise _invalid("This is bound to a key, and the request has no DPoP proof of that key.")
    return await delegations.get_delegation(gateway.db, held.delegation)


async def _issue(
    gateway: Gateway, root: Delegation, held: Held, upstream: str, key: str, spent: str | None
) -> dict[str, Any]:
    if not root.live(datetime.now(UTC)):
        raise _invalid("The session has been revoked or has expired.")
    with refusing_as("invalid_dpop_proof"):
        require_key(gateway.rulebook, root.agent, key)
    if spent:
        following = await oauth_tokens.next_refresh_token(gateway.db, root.id, spent)
    else:
        following = await oauth_tokens.first_refresh_token(gateway.db, root.id, key)
    if following is None:
        raise await _reused(gateway, root, held, "refresh token" if spent else "code")
    return {
        "access_token": access_token(gateway.db.keys, root, Terms.brief(key, upstream)),
        "token_type": "DPoP" if key else "Bearer",
        "expires_in": ACCESS_SECONDS,
        "refresh_token": following,
        "delegation": root.id,
    }


async def _reused(gateway: Gateway, root: Delegation, held: Held, what: str) -> OAuthError:
    await oauth_tokens.revoke_for_reuse(gateway.db, root, held.client, what)
    return _invalid(f"This {what} has been used before, so its session is revoked.")


def _invalid(description: str) -> OAuthError:
    return OAuthError("invalid_grant", description)
