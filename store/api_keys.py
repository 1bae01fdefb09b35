"""Keys for the admin API. The database holds only their digests."""

import secrets
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from remit.errors import NotFound, Refused
from remit.store.database import Change, Database
from remit.store.sessions import new_id
from remit.store.signins import fingerprint

Scope = Literal["read", "stop", "sessions", "configure"]
# Lets secret scanners know one.
PREFIX = "remit_key_"
MAX_LIVE_PER_PERSON = 100
# The identity provider does not tell when someone leaves. They only stop signing in.
MAX_ABSENCE = timedelta(days=30)
_LIVE = "revoked_at IS NULL AND expires_at > now()"


class ApiKey(Struct, frozen=True):
    id: str
    person: str
    name: str
    scopes: list[Scope]
    # From `remit login`. It lies on disk, so its person confirms each change in a browser.
    login: bool
    created_at: datetime
    expires_at: datetime
    # To the minute.
    used_at: datetime | None


_COLUMNS = ", ".join(ApiKey.__struct_fields__)


def new_secret() -> str:
    return PREFIX + secrets.token_hex(24)


async def create(
    db: Database,
    person: str,
    digest: bytes,
    name: str,
    scopes: list[Scope],
    life: timedelta,
    *,
    login: bool = False,
    actor: str = "",
) -> ApiKey:
    async with db.change(actor or person) as change:
        connection = change.connection
        # Under the lock, or a key could slip in behind the change that disabled its owner.
        if not await connection.fetchval(
            "SELECT body::json ->> 'enabled' IS NULL FROM config"
            " WHERE kind = 'people' AND key = $1",
            person,
        ):
            raise Refused(f"{person} is disabled or gone.")
        held = f"SELECT count(*) FROM api_keys WHERE person = $1 AND {_LIVE}"
        if await connection.fetchval(held, person) >= MAX_LIVE_PER_PERSON:
            raise Refused(f"A person has {MAX_LIVE_PER_PERSON} keys at most. Revoke some.")
        row = await connection.fetchrow(
            "INSERT INTO api_keys (id, secret, person, name, scopes, login, expires_at)"
            " VALUES ($1, $2, $3, $4, $5, $6, now() + $7::interval)"
            f" ON CONFLICT DO NOTHING RETURNING {_COLUMNS}",
            *(new_id("key"), digest, person, name, scopes, login, life),
        )
        if row is None:
            raise Refused("This has been answered already.")
        key = ApiKey(*row)
        about = {"name": name, "scopes": scopes, "login": login, "expires_at": key.expires_at}
        change.record("api-key", key=key.id, person=person, **about)
    return key


async def authenticate(db: Database, secret: str) -> ApiKey | None:
    row = await db.fetchrow(
        f"""
        WITH used AS (
            UPDATE api_keys SET used_at = now() WHERE secret = $1 AND {_LIVE}
            AND coalesce(used_at, '-infinity') < now() - interval '1 minute'
        )
        SELECT {_COLUMNS} FROM api_keys WHERE secret = $1 AND {_LIVE}
        """,
        fingerprint(secret),
    )
    return ApiKey(*row) if row else None


async def owner_is_absent(db: Database, key: ApiKey) -> bool:
    """Whether it has been too long since the identity provider last vouched for the owner."""
    absent = "SELECT signed_in_at < now() - $2::interval FROM identities WHERE person = $1"
    return bool(await db.fetchval(absent, key.person, MAX_ABSENCE))


async def list_keys(
    db: Database, person: str | None, before: datetime | None, limit: int
) -> list[ApiKey]:
    """Those that still work, newest first."""
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM api_keys WHERE ($1::text IS NULL OR person = $1) AND {_LIVE}"
        " AND created_at < coalesce($2::timestamptz, 'infinity')"
        " ORDER BY created_at DESC LIMIT $3",
        *(person, before, limit),
    )
    return [ApiKey(*row) for row in rows]


async def get_key(db: Database, id_: str, person: str | None) -> ApiKey:
    """Given a person, anyone else's key is as good as missing."""
    row = await db.fetchrow(
        f"SELECT {_COLUMNS} FROM api_keys WHERE id = $1 AND ($2::text IS NULL OR person = $2)",
        id_,
        person,
    )
    if row is None:
        raise NotFound(f"There is no API key {id_!r}.")
    return ApiKey(*row)


async def revoke(db: Database, actor: str, key: ApiKey) -> None:
    async with db.revocation(actor) as change:
        await revoke_within(change, key.id)


async def revoke_within(change: Change, only: str | None = None) -> None:
    """Revoke the key with this id, or every key."""
    rows = await change.connection.fetch(
        f"UPDATE api_keys SET revoked_at = now() WHERE ($1::text IS NULL OR id = $1) AND {_LIVE}"
        " RETURNING id, person, name",
        only,
    )
    for key, person, name in rows:
        change.record("api-key-revoked", key=key, person=person, name=name)
