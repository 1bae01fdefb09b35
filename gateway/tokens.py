"""Who is calling: from a request's token, and its proof of a key, to its delegation."""

import asyncio
import time
from weakref import WeakValueDictionary

from msgspec import Struct

from remit.auth.tokens import TOKEN_AUDIENCE, Terms, require_key
from remit.errors import NotFound, Refused
from remit.gateway.load import too_much
from remit.gateway.oauth.limits import Peer, RateLimit, network_of
from remit.gateway.oauth.proofs import ALGORITHMS, BadProof, Proofs
from remit.gateway.oauth.urls import RESOURCE_METADATA, endpoint_path, origin_of, upstream_at
from remit.pdp.config.rulebook import Rulebook
from remit.sdk.dpop import hash_of
from remit.store.database import Database
from remit.store.delegations import get_delegation, load_chain

MAX_REMEMBERED_TOKENS = 32_768
# Allows for clocks that differ, and for a replica that hears of a new key late.
RETIREMENT_SLACK_SECONDS = 300
# Failed checks a second, and how many may come at once: of one token, and of one address.
SAME_TOKEN_RATE = (2, 100)
BAD_TOKEN_RATE = (50, 500)


class Caller(Struct, frozen=True):
    """Facts about a delegation that never change. Its rights are looked up for each call."""

    delegation: str
    session: str
    person: str
    agent: str
    # The agent of each hop, from the root down.
    agents: tuple[str, ...]
    # The connection whose token it holds, if any, and where its conversation began.
    connection: str = ""
    project: str = ""
    folders: tuple[str, ...] = ()
    # When the token that it came with ends, if it does.
    token_expires: int | None = None
    temporary: tuple[str, ...] = ()
    # The toolset at whose address this request came, if any.
    toolset: str = ""


class Verified(Struct, frozen=True):
    caller: Caller
    terms: Terms
    token_hash: str


class Unauthenticated(Exception):
    def __init__(self, message: str, challenge: str) -> None:
        super().__init__(message)
        self.challenge = challenge


class Tokens:
    """Checking a signature is slow, so tokens that passed are remembered."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._proofs = Proofs(db)
        self._verified: dict[bytes, Verified] = {}
        self._checking: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._same_token = RateLimit(*SAME_TOKEN_RATE)
        self._bad_tokens = RateLimit(*BAD_TOKEN_RATE)

    async def authenticate(
        self,
        rulebook: Rulebook,
        headers: dict[bytes, bytes],
        method: str,
        path: str,
        peer: Peer = None,
    ) -> Caller:
        """For a request that a proxy asks about, `path` is that request's whole URL."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        scheme, token = scheme.lower(), token.strip()
        if scheme not in (b"bearer", b"dpop") or not token:
            message = "Sign in with OAuth, or send a session's token in the Authorization header."
            raise Unauthenticated(message, _challenge(rulebook, headers, path, ""))
        try:
            verified = self._verified.get(token) or await self._first_sight(token, peer)
            check_terms(rulebook, verified)
            terms = verified.terms
            if terms.upstream and upstream_at(path) != terms.upstream:
                raise Refused(f"This token works only at {endpoint_path(terms.upstream)}.")
            if scheme != (b"dpop" if terms.thumbprint else b"bearer"):
                raise Refused(
                    "This token is bound to a key. Send it as `Authorization: DPoP`, with a proof."
                    if terms.thumbprint
                    else "This token is bound to no key. Send it as `Authorization: Bearer`."
                )
            if terms.thumbprint:
                origin = origin_of(rulebook.installation, headers.get(b"host", b""))
                url = origin + path if path.startswith("/") else path
                proof = headers.get(b"dpop", b"")
                await self._proofs.accept(proof, method, url, verified.token_hash, terms.thumbprint)
        except (Refused, BadProof) as error:
            code = "invalid_dpop_proof" if isinstance(error, BadProof) else "invalid_token"
            raise Unauthenticated(str(error), _challenge(rulebook, headers, path, code)) from None
        return verified.caller

    async def _first_sight(self, token: bytes, peer: Peer) -> Verified:
        """Only failures count, and a client that repeats a stale token shuts out only itself."""
        network = network_of(peer)
        if self._same_token.is_spent((network, hash(token))) or self._bad_tokens.is_spent(network):
            raise too_much("This address has sent too many tokens that are not valid")
        try:
            # Of the requests that a client begins with, one checks for all.
            async with self._checking.setdefault(token, asyncio.Lock()):
                return self._verified.get(token) or await self.verify(token)
        except Refused:
            self._same_token.spend((network, hash(token)))
            self._bad_tokens.spend(network)
            raise

    async def verify(self, token: bytes) -> Verified:
        """Whose token this is, if it is ours. Raises Refused."""
        keys = self._db.keys
        try:
            claims = keys.verify(token.decode(), TOKEN_AUDIENCE)
            delegation = await get_delegation(self._db, claims["sub"])
        except (ValueError, NotFound) as error:
            raise Refused(f"The token is not valid: {error}") from None
        # So a key that leaked is worth nothing once the sessions of its time have ended.
        retired_at = keys.retired_at(token.decode())
        if delegation.created_at.timestamp() > retired_at + RETIREMENT_SLACK_SECONDS:
            raise Refused("The token is signed with a key that is older than its delegation.")
        agents: tuple[str, ...] = (delegation.agent,)
        if delegation.parent:
            agents = tuple(hop.agent for hop in await load_chain(self._db, delegation.id))
        caller = Caller(
            delegation.id,
            delegation.session,
            delegation.person,
            delegation.agent,
            agents,
            delegation.connection or "",
            token_expires=claims.get("exp"),
        )
        if len(self._verified) >= MAX_REMEMBERED_TOKENS:
            del self._verified[next(iter(self._verified))]
        verified = self._verified[token] = Verified(caller, Terms.of(claims), hash_of(token))
        return verified


def check_terms(rulebook: Rulebook, verified: Verified) -> None:
    """What can change while a token is remembered. Raises Refused."""
    terms = verified.terms
    if terms.expires and time.time() >= terms.expires:
        raise Refused("The token has expired.")
    if rulebook.installation.networked and not terms.thumbprint:
        for agent in verified.caller.agents:
            require_key(rulebook, agent, "")
        if not terms.expires:
            raise Refused("On a network, a bearer token must be short-lived. Sign in with OAuth.")


def _challenge(rulebook: Rulebook, headers: dict[bytes, bytes], path: str, code: str) -> str:
    """Offers both schemes. The one that the client tried comes first, with the error."""
    origin = origin_of(rulebook.installation, headers.get(b"host", b""))
    # A client may insist that the metadata names the very URL that it used (RFC 9728, 3.3).
    endpoint = "/mcp" if upstream_at(path) is None else path
    where = f'resource_metadata="{origin}{RESOURCE_METADATA}{endpoint}"'
    error = code and f', error="{code}"'
    bearer, dpop = f"Bearer {where}", f'DPoP {where}, algs="{" ".join(ALGORITHMS)}"'
    if headers.get(b"authorization", b"").lower().startswith(b"dpop"):
        return f"{dpop}{error}, {bearer}"
    return f"{bearer}{error}, {dpop}"
