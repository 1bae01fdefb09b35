"""Who is calling: from a request's token to its delegation."""

import math
import time

from msgspec import Struct

from pdp.rulebook import Rulebook
from store.database import Database
from store.delegations import TOKEN_AUDIENCE, get_delegation
from store.errors import NotFound
from store.sessions import load_session

MAX_REMEMBERED_TOKENS = 32_768


class Caller(Struct, frozen=True):
    """Facts about a delegation that never change. Its rights are looked up for each call."""

    delegation: str
    session: str
    person: str
    agent: str
    # The agent of each hop, from the root down.
    agents: tuple[str, ...]


class Unauthenticated(Exception):
    def __init__(self, message: str, challenge: str = 'Bearer error="invalid_token"') -> None:
        super().__init__(message)
        self.challenge = challenge


class Tokens:
    """Checking a signature is slow, so tokens that passed are remembered until they expire."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._verified: dict[bytes, tuple[Caller, float]] = {}

    async def authenticate(
        self, rulebook: Rulebook, headers: dict[bytes, bytes], method: str, path: str
    ) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not token:
            raise Unauthenticated("Send `Authorization: Bearer` with a session's token.", "Bearer")
        known = self._verified.get(token)
        caller = known[0] if known and time.time() < known[1] else await self._verify(token)
        if rulebook.installation.networked:
            agent = rulebook.config.agents.get(caller.agent)
            if not agent or not agent.allow_bearer:
                raise Unauthenticated(f"Agent {caller.agent} may not use bearer tokens here.")
        return caller

    async def _verify(self, token: bytes) -> Caller:
        try:
            claims = self._db.keys.verify(token.decode().strip(), TOKEN_AUDIENCE)
            delegation = await get_delegation(self._db, claims["sub"])
        except (ValueError, NotFound) as error:
            raise Unauthenticated(f"The token is not valid: {error}") from None
        agents: tuple[str, ...] = (delegation.agent,)
        if delegation.parent:
            stored = await load_session(self._db, delegation.session)
            agents = tuple(hop.agent for hop in stored.chain(delegation.id))
        caller = Caller(
            delegation.id, delegation.session, delegation.person, delegation.agent, agents
        )
        if len(self._verified) >= MAX_REMEMBERED_TOKENS:
            del self._verified[next(iter(self._verified))]
        self._verified[token] = (caller, claims.get("exp", math.inf))
        return caller
