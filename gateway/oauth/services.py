"""The client credentials grant, by which a service signs in."""

from typing import Any

from remit.auth.tokens import ACCESS_SECONDS, Terms, access_token, require_key
from remit.errors import Refused
from remit.gateway.oauth.assertions import JWT_BEARER, Assertions
from remit.gateway.oauth.protocol import OAuthError, Parameters, refusing_as
from remit.gateway.state import Gateway
from remit.outbound.openid import IssuerFailed
from remit.pdp.config.model import Person
from remit.store import api_keys
from remit.store.oauth.services import service_session

CLIENT_CREDENTIALS = "client_credentials"
AUTH_METHODS = ["private_key_jwt", "client_secret_basic", "client_secret_post"]


async def sign_in_service(
    gateway: Gateway, assertions: Assertions, origin: str, form: Parameters, key: str
) -> dict[str, Any]:
    """`key` is the thumbprint of the key that signed this request, if one did."""
    try:
        person, proof = await _authenticated(gateway, assertions, origin, form)
    except Refused as error:
        raise OAuthError("invalid_client", str(error), 401) from None
    except IssuerFailed as error:
        raise OAuthError("temporarily_unavailable", str(error), 503) from None
    assert person.service
    brief = Terms.brief(key, form.upstream(origin))
    with refusing_as("unauthorized_client"):
        require_key(gateway.rulebook, person.service.agent, key)
        root = await service_session(gateway.db, gateway.rulebook, person, proof)
    assert brief.expires
    cut = max(brief.expires - int(root.expires_at.timestamp()), 0)
    # Final, so that nothing made from it outlives a credential by more than it does.
    terms = Terms(key, brief.upstream, brief.expires - cut, final=True)
    return {
        "access_token": access_token(gateway.db.keys, root, terms),
        "token_type": "DPoP" if key else "Bearer",
        "expires_in": ACCESS_SECONDS - cut,
        "scope": " ".join(root.grant.tools),
        "delegation": root.id,
    }


async def _authenticated(
    gateway: Gateway, assertions: Assertions, origin: str, form: Parameters
) -> tuple[Person, str]:
    """The service, and how it proved that."""
    people, name = gateway.rulebook.config.people, form["client_id"].strip()
    secret, assertion = form["client_secret"].strip(), form["client_assertion"].strip()
    if bool(secret) == bool(assertion):
        raise Refused("A service sends either its secret or a client_assertion.")
    if secret:
        found, person = await api_keys.authenticate(gateway.db, secret), people.get(name)
        if not (found and found.person == name and person and person.service):
            raise Refused("This is not a service's id with a secret of its own that still works.")
        return person, f"secret {found.name}"
    if form["client_assertion_type"] != JWT_BEARER:
        raise Refused(f"client_assertion_type must be {JWT_BEARER}.")
    candidates = [people[name]] if name in people else () if name else people.values()
    audiences = (origin, f"{origin}/", f"{origin}/token")
    return await assertions.service_of(assertion, candidates, audiences), "signed assertion"
