"""What a client says of itself, when it registers (RFC 7591) or in its metadata document."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from remit.auth.clients import Client, new_client
from remit.errors import Refused
from remit.gateway.oauth.protocol import OAuthError, refusing_as
from remit.store.database import Database
from remit.store.oauth import clients as oauth_clients


class Metadata(Struct):
    redirect_uris: list[str] = []
    client_name: str | None = None
    client_id: str | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] = []


async def register(db: Database, body: bytes) -> dict[str, Any]:
    """A client that asks for a secret is told that it has none, as RFC 7591 allows."""
    metadata = _parsed(body)
    with refusing_as("invalid_redirect_uri"):
        client = new_client(metadata.client_name or "", metadata.redirect_uris, "dynamic")
    await oauth_clients.register(db, client)
    return {
        "client_id": client.id,
        "client_id_issued_at": int(time.time()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    }


def client_in(document: bytes, url: str) -> Client:
    metadata = _parsed(document.removeprefix(b"\xef\xbb\xbf"))
    if metadata.client_id != url:
        raise Refused("The client_id in the client's metadata is not the URL that it came from.")
    usual = metadata.token_endpoint_auth_method or "none"
    if "none" not in (usual, *metadata.token_endpoint_auth_methods_supported):
        raise Refused("The client's metadata must allow the token_endpoint_auth_method `none`.")
    return new_client(metadata.client_name or "", metadata.redirect_uris, "document", url)


def _parsed(body: bytes) -> Metadata:
    try:
        return msgspec.json.decode(body, type=Metadata)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        message = f"The client's metadata is malformed: {error}"
        raise OAuthError("invalid_client_metadata", message) from None
