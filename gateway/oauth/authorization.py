"""The authorization endpoint: checks what a client asks, and hands it to the consent page."""

import re

from msgspec.structs import replace

from remit.auth.clients import Client, is_loopback
from remit.gateway.oauth.documents import fetch_document
from remit.gateway.oauth.protocol import OAuthError, Parameters, refusing_as
from remit.gateway.oauth.registration import client_in
from remit.gateway.state import Gateway
from remit.store.database import Database
from remit.store.oauth.clients import find_client
from remit.store.oauth.requests import AuthorizationRequest, ask

MAX_STATE = 2000


async def authorize(gateway: Gateway, origin: str, asked: Parameters) -> str:
    """Where to send the browser. Raises OAuthError if it must not go back to the client."""
    client = await _client(gateway.db, asked.required("client_id"))
    only = client.redirect_uris[0] if len(client.redirect_uris) == 1 else ""
    redirect_uri = asked["redirect_uri"] or only
    if not client.redirects_to(redirect_uri):
        raise OAuthError("invalid_request", "redirect_uri is not one that the client registered.")
    if len(asked["state"]) > MAX_STATE:
        raise OAuthError("invalid_request", f"state has {MAX_STATE} characters at most.")
    request = AuthorizationRequest(client, redirect_uri, asked["state"], origin)
    try:
        request = _completed(request, asked)
    except OAuthError as error:
        # Anyone can register a web address, and would then have a link that redirects to it.
        if client.source != "administrator" and not is_loopback(redirect_uri):
            raise
        return request.reply(error=error.code, error_description=str(error))
    return f"{gateway.installation.admin_url}/consent/{await ask(gateway.db, request)}"


async def _client(db: Database, client_id: str) -> Client:
    if "://" in client_id:
        with refusing_as("invalid_client"):
            return client_in(await fetch_document(client_id), client_id)
    if client := await find_client(db, client_id):
        return client
    message = "This client is not registered here. Make it forget its sign-in, and connect again."
    raise OAuthError("invalid_client", message)


def _completed(request: AuthorizationRequest, asked: Parameters) -> AuthorizationRequest:
    if asked.required("response_type") != "code":
        raise OAuthError("unsupported_response_type", "response_type must be code.")
    challenge = asked["code_challenge"]
    if asked["code_challenge_method"] != "S256" or not re.fullmatch("[A-Za-z0-9_-]{43}", challenge):
        message = "PKCE is required: send code_challenge, and S256 as code_challenge_method."
        raise OAuthError("invalid_request", message)
    upstream = asked.upstream(request.issuer)
    return replace(request, challenge=challenge, upstream=upstream, thumbprint=asked.thumbprint())
