"""Sending a person to an upstream's provider, and taking the code that they come back with."""

import secrets
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from remit.errors import Refused
from remit.outbound.accounts import vault
from remit.outbound.accounts.client import PUBLIC, Client, description, register
from remit.outbound.accounts.discovery import Provider, discover
from remit.outbound.accounts.quirks import is_issuer
from remit.pdp.config.model import Upstream
from remit.store import accounts
from remit.store.database import Database

ATTEMPT_MINUTES = 15


class _Attempt(Struct):
    client: Client
    redirect: str
    verifier: str
    binding: bytes


def account_url(admin_url: str, upstream: str) -> str:
    return f"{admin_url}/accounts/{upstream}"


def redirect_uri(admin_url: str, upstream: str) -> str:
    """Each upstream has its own, so one provider's code is never taken to another."""
    return f"{account_url(admin_url, upstream)}/callback"


def client_document(admin_url: str, upstream: str) -> dict[str, Any]:
    own_url = f"{account_url(admin_url, upstream)}/client.json"
    return {"client_id": own_url, **description(redirect_uri(admin_url, upstream))}


async def _new_client(provider: Provider, admin_url: str, upstream: str, scope: str) -> Client:
    """Registering comes first, since a provider may be unable to reach the admin app."""
    try:
        return await register(provider, redirect_uri(admin_url, upstream), scope)
    except Refused:
        takes_documents = provider.metadata.client_id_metadata_document_supported
        if not (takes_documents and admin_url.startswith("https:")):
            raise
    return Client(provider, client_document(admin_url, upstream)["client_id"], "", PUBLIC)


async def begin(db: Database, person: str, upstream: Upstream, admin_url: str) -> str:
    """The provider's URL for this person's browser. Raises Refused."""
    oauth, redirect = upstream.oauth, redirect_uri(admin_url, upstream.name)
    assert oauth
    provider = await discover(upstream.url)
    scope = _scope(provider, oauth.scopes)
    if oauth.client_id:
        await _check_same_issuer(db, upstream, provider)
        client = Client(provider, oauth.client_id, "")
    else:
        client = await _new_client(provider, admin_url, upstream.name, scope)
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
    attempt = msgspec.json.encode(
        _Attempt(client, redirect, verifier, accounts.binding(db, upstream))
    )
    await accounts.begin_attempt(db, person, upstream, state, attempt, ATTEMPT_MINUTES)
    return client.authorization_url(redirect, scope, state, verifier)


async def finish(db: Database, person: str, upstream: Upstream, answer: Mapping[str, str]) -> None:
    """`answer` is the query that the provider sent this person's browser back with."""
    assert upstream.oauth
    attempt = await _claim(db, person, upstream, answer.get("state", ""))
    metadata = attempt.client.provider.metadata
    promised = metadata.authorization_response_iss_parameter_supported
    if not is_issuer(metadata.issuer, answer.get("iss", "" if promised else metadata.issuer)):
        raise Refused(f"This answer is not from {metadata.issuer}, so nothing was connected.")
    if "error" in answer or not answer.get("code"):
        why = answer.get("error_description") or answer.get("error") or "it sent no code"
        raise Refused(f"The provider did not connect the account: {why[:300].rstrip('.')}.")
    client = attempt.client.configured_as(upstream.oauth)
    tokens = await client.redeem(answer["code"], attempt.redirect, attempt.verifier)
    await vault.store(db, person, upstream, attempt.client, tokens)


async def _claim(db: Database, person: str, upstream: Upstream, state: str) -> _Attempt:
    stored = await accounts.claim_attempt(db, person, upstream, state)
    if stored is None:
        raise Refused(
            "This is not the connection that you last began, or it is finished, or it is over "
            f"{ATTEMPT_MINUTES} minutes old. Connect again from the Accounts page."
        )
    attempt = msgspec.json.decode(stored, type=_Attempt)
    if attempt.binding != accounts.binding(db, upstream):
        raise Refused("The server's settings changed meanwhile. Connect again.")
    return attempt


def _scope(provider: Provider, configured: tuple[str, ...]) -> str:
    scopes = list(configured or provider.scopes)
    # Some providers give no refresh token without it. Alone, it would displace their defaults.
    offered = "offline_access" in (provider.metadata.scopes_supported or ())
    if scopes and (provider.quirks.entra or (offered and not configured)):
        scopes.append("offline_access")
    return " ".join(dict.fromkeys(scopes))


async def _check_same_issuer(db: Database, upstream: Upstream, provider: Provider) -> None:
    """An upstream must not get a client's secret by naming a provider of its own."""
    now = provider.metadata.issuer
    for account in await accounts.list_accounts(db, upstream):
        if account.issuer != now:
            raise Refused(
                f"The server now names {now} as its provider, but its client belongs to "
                f"{account.issuer}. An administrator must give it another client, or disconnect "
                "all its accounts."
            )
