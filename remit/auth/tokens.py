"""Access tokens and their terms, and the refresh token that follows another."""

import base64
import secrets
import time
from typing import Annotated, Any

from msgspec import Meta, Struct

from remit.auth.keys import Keys
from remit.errors import Refused
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Delegation

TOKEN_AUDIENCE = "remit-gateway"
ACCESS_SECONDS = 600
# A DPoP key's SHA-256 thumbprint (RFC 7638), or nothing.
Thumbprint = Annotated[str, Meta(pattern=r"^([A-Za-z0-9_-]{43})?\Z")]


class Terms(Struct, frozen=True):
    """Where and how a token works. What it may do is always looked up."""

    # The key that must sign each request.
    thumbprint: str = ""
    # The only upstream or toolset whose URL takes it.
    upstream: str = ""
    expires: int | None = None
    # Every token that is exchanged for this one expires with it.
    final: bool = False

    @classmethod
    def brief(cls, thumbprint: str = "", upstream: str = "") -> "Terms":
        return cls(thumbprint, upstream, int(time.time()) + ACCESS_SECONDS)

    @classmethod
    def of(cls, claims: dict[str, Any]) -> "Terms":
        thumbprint = claims.get("cnf", {}).get("jkt", "")
        return cls(thumbprint, claims.get("upstream", ""), claims.get("exp"), "final" in claims)


def require_key(rulebook: Rulebook, agent_name: str, thumbprint: str) -> None:
    """On a network a token is bound to a key, unless its agent is exempt. Raises Refused."""
    if rulebook.installation.networked and not thumbprint:
        agent = rulebook.config.agents.get(agent_name)
        if not agent or not agent.allow_bearer:
            raise Refused(
                f"On a network, agent {agent_name} needs a token bound to a DPoP key. Use a client "
                "that has DPoP, or have an administrator allow bearer tokens for this agent."
            )


LASTING = Terms()


def access_token(keys: Keys, delegation: Delegation, terms: Terms = LASTING) -> str:
    """The session's claim comes first, where a proxy can route by it."""
    claims = {
        "sid": delegation.session,
        "sub": delegation.id,
        "jti": secrets.token_urlsafe(9),
        "cnf": terms.thumbprint and {"jkt": terms.thumbprint},
        "upstream": terms.upstream,
        "exp": terms.expires,
        "final": terms.final,
    }
    return keys.sign({name: value for name, value in claims.items() if value}, TOKEN_AUDIENCE)


def successor(keys: Keys, token: str) -> str:
    """Derived, so that it can be given again though only its digest is stored."""
    halves = (keys.digest(f"\0refresh {half} {token}".encode()) for half in (1, 2))
    secret = base64.urlsafe_b64encode(b"".join(halves)).decode().rstrip("=")
    return f"{token.partition('.')[0]}.{secret}"
