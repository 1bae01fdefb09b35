"""The codes and refresh tokens that lead to access tokens."""

import secrets
from typing import Literal

import msgspec
from msgspec import Struct

from remit.auth.tokens import successor
from remit.pdp.delegation.grants import Delegation
from remit.store.database import Database
from remit.store.delegations import revoke_within
from remit.store.oauth.requests import AuthorizationRequest
from remit.store.signins import fingerprint

# A client with several calls under way refreshes once for each. So soon, a repeat is not theft.
GRACE_SECONDS = 10
MAX_REFRESHES_IN_GRACE = 64


class Held(Struct, frozen=True):
    """A client's hold on a delegation, as found by a code or refresh token."""

    delegation: str
    client: str
    upstream: str
    thumbprint: str
    request: AuthorizationRequest | None
    # The digest of the one refresh token that works. None until the code is redeemed.
    refresh: bytes | None


async def grant_without_client(db: Database, session: str, upstream: str) -> str | None:
    """The first refresh token of a session that no OAuth client asked for."""
    await db.execute(
        "INSERT INTO oauth_grants (delegation, client, upstream, thumbprint)"
        " VALUES ($1, '', $2, '')",
        *(session, upstream),
    )
    return await first_refresh_token(db, session, "")


async def held_by_code(db: Database, code: str) -> Held | None:
    return await _held(db, "code", code)


async def held_by_refresh_token(db: Database, token: str) -> Held | None:
    """Finds it by a spent token too."""
    return await _held(db, "family", token.partition(".")[0])


async def first_refresh_token(db: Database, delegation: str, thumbprint: str) -> str | None:
    """It fixes the key that all later ones are bound to. None if it has been issued already."""
    family = secrets.token_urlsafe(24)
    token = f"{family}.{secrets.token_urlsafe(32)}"
    issued = await db.fetchval(
        "UPDATE oauth_grants SET family = $2, refresh = $3, thumbprint = $4"
        " WHERE delegation = $1 AND refresh IS NULL RETURNING true",
        *(delegation, fingerprint(family), fingerprint(token), thumbprint),
    )
    return token if issued else None


async def next_refresh_token(db: Database, delegation: str, spent: str) -> str | None:
    """Within the grace time, a spent token leads to the newest. After it, to None."""
    token = successor(db.keys, spent)
    if await db.fetchval(
        "UPDATE oauth_grants SET refresh = $3, spent_at = now() || spent_at[:$4]"
        " WHERE delegation = $1 AND refresh = $2 RETURNING true",
        *(delegation, fingerprint(spent), fingerprint(token), MAX_REFRESHES_IN_GRACE - 1),
    ):
        return token
    newest, recent = await db.fetchval(
        "SELECT (refresh, (SELECT count(*) FROM unnest(spent_at) AS at"
        " WHERE at > now() - make_interval(secs => $2)))"
        " FROM oauth_grants WHERE delegation = $1",
        *(delegation, GRACE_SECONDS),
    )
    for _ in range(recent):
        if fingerprint(token) == newest:
            return token
        token = successor(db.keys, token)
    return None


async def revoke_for_reuse(db: Database, root: Delegation, client: str, what: str) -> None:
    """Two parties hold the same secret and one is a thief, so neither keeps the session."""
    async with db.change("remit") as change:
        if await revoke_within(db, change, id=root.id):
            who = {"session": root.id, "person": root.person, "agent": root.agent}
            change.record("token_reuse", **who, client=client, reused=what)


async def _held(db: Database, column: Literal["code", "family"], secret: str) -> Held | None:
    row = await db.fetchrow(
        "SELECT delegation, client, upstream, thumbprint, request, refresh"
        f" FROM oauth_grants WHERE {column} = $1",
        fingerprint(secret),
    )
    if row is None:
        return None
    request = row["request"] and msgspec.json.decode(row["request"], type=AuthorizationRequest)
    return Held(**{**row, "request": request})
