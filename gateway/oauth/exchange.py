"""Token exchange (RFC 8693): whoever holds a delegation mints a narrower one for a sub-agent."""

import time
from typing import Any

import msgspec

from remit.auth.tokens import Terms, access_token, require_key
from remit.gateway.oauth.protocol import OAuthError, Parameters, refusing_as
from remit.gateway.oauth.urls import endpoint_path
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller, Tokens, Verified, check_terms
from remit.host.fairness import SERVED
from remit.host.rests import MAX_STEP_SECONDS
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import GrantRequest
from remit.store.delegations import delegate

TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
TOKEN_TYPES = (ACCESS_TOKEN, "urn:ietf:params:oauth:token-type:jwt")
PLAIN_BOUNDS = ("max_tier", "escalate_at", "hours", "hold_seconds")
JSON_BOUNDS = ("caps", "constraints", "budget")
PARAMETERS = (
    *("grant_type", "subject_token", "subject_token_type", "requested_token_type", "client_id"),
    *("resource", "dpop_jkt", "agent", "scope", "routine", *PLAIN_BOUNDS, *JSON_BOUNDS),
)


async def exchange(
    gateway: Gateway, tokens: Tokens, origin: str, form: Parameters, key: str
) -> dict[str, Any]:
    """`key` is the thumbprint of the key that signed this request, if one did."""
    requested = _requested(form)
    parent = await _parent(gateway, tokens, form, key)
    # Or a stolen ten-minute token could be traded for a lasting one.
    final = parent.terms.final or (gateway.installation.networked and not parent.terms.thumbprint)
    terms = Terms(
        thumbprint=form.thumbprint() or key,
        upstream=form.upstream(origin, parent.terms.upstream),
        expires=parent.terms.expires if final else None,
        final=final,
    )
    agent = form["agent"].strip() or parent.caller.agent
    with refusing_as("invalid_request"):
        require_key(gateway.rulebook, agent, terms.thumbprint)
        child = await _minted(gateway, parent.caller, agent, requested)
    ends = min(child.expires_at.timestamp(), terms.expires or float("inf"))
    return {
        "access_token": access_token(gateway.db.keys, child, terms),
        "issued_token_type": ACCESS_TOKEN,
        "token_type": "DPoP" if terms.thumbprint else "Bearer",
        "expires_in": max(int(ends - time.time()), 0),
        "scope": " ".join(child.grant.tools),
        "delegation": child.id,
        "expires_at": child.expires_at,
        "resource": origin + endpoint_path(terms.upstream),
    }


async def _minted(
    gateway: Gateway, parent: Caller, agent: str, requested: GrantRequest
) -> Delegation:
    """Each takes the tenant's lock, so a session's are made one at a time."""
    SERVED.set(parent.session)
    async with gateway.large_calls.turn(parent.session) as took:
        began = time.monotonic()
        try:
            return await delegate(gateway.db, gateway.rulebook, parent.delegation, agent, requested)
        finally:
            took(min(time.monotonic() - began, MAX_STEP_SECONDS))


async def _parent(gateway: Gateway, tokens: Tokens, form: Parameters, key: str) -> Verified:
    types = (form.required("subject_token_type"), form["requested_token_type"] or ACCESS_TOKEN)
    if not all(kind in TOKEN_TYPES for kind in types):
        raise OAuthError("invalid_request", f"Both token types must be {ACCESS_TOKEN}.")
    with refusing_as("invalid_request", "subject_token: "):
        parent = await tokens.verify(form.required("subject_token").encode())
        check_terms(gateway.rulebook, parent)
    if parent.terms.thumbprint not in ("", key):
        message = "subject_token is bound to a key, and the request has no DPoP proof of that key."
        raise OAuthError("invalid_dpop_proof", message)
    return parent


def _requested(form: Parameters) -> GrantRequest:
    # Ignoring a misspelt bound would give the child more than was meant.
    if unknown := sorted(form.keys() - PARAMETERS):
        message = f"{unknown[0][:50]!a} is not a parameter. These are: {', '.join(PARAMETERS)}."
        raise OAuthError("invalid_request", message)
    bounds: dict[str, Any] = {name: form[name] for name in PLAIN_BOUNDS if form[name]}
    if "scope" in form:
        bounds["tools"] = form["scope"].split()
    if "routine" in form:
        bounds["routine"] = [] if form["routine"] == "none" else form["routine"].split()
    for name in filter(form.get, JSON_BOUNDS):
        try:
            bounds[name] = "none" if form[name] == "none" else msgspec.json.decode(form[name])
        except (msgspec.DecodeError, RecursionError):
            raise OAuthError("invalid_request", f"{name} must be a JSON object.") from None
    try:
        return msgspec.convert(bounds, GrantRequest, strict=False)
    except msgspec.ValidationError as error:
        raise OAuthError("invalid_request", f"A bound is malformed: {error}") from None
