"""What a client reads to find its way from a bare URL (RFC 9728 and RFC 8414)."""

from typing import Any

from remit.gateway.oauth.exchange import TOKEN_EXCHANGE
from remit.gateway.oauth.proofs import ALGORITHMS
from remit.gateway.oauth.services import AUTH_METHODS, CLIENT_CREDENTIALS
from remit.outbound.openid import SIGNING_ALGORITHMS
from remit.pdp.config.rulebook import Rulebook

GRANT_TYPES = ["authorization_code", "refresh_token", TOKEN_EXCHANGE, CLIENT_CREDENTIALS]


def resource_metadata(rulebook: Rulebook, origin: str, path: str) -> dict[str, Any]:
    """The same for any upstream's name, so that it does not tell which exist."""
    exempt = any(agent.allow_bearer for agent in rulebook.config.agents.values())
    return {
        "resource": origin + path,
        "resource_name": "Remit",
        "authorization_servers": [origin],
        "bearer_methods_supported": ["header"],
        "dpop_signing_alg_values_supported": ALGORITHMS,
        "dpop_bound_access_tokens_required": rulebook.installation.networked and not exempt,
    }


def server_metadata(origin: str) -> dict[str, Any]:
    return {
        "issuer": origin,
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "revocation_endpoint": f"{origin}/revoke",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none", *AUTH_METHODS],
        "token_endpoint_auth_signing_alg_values_supported": SIGNING_ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": ["none"],
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
        "dpop_signing_alg_values_supported": ALGORITHMS,
    }
