"""Accounts at upstreams, sealed, and the attempts to connect one."""

import secrets
from datetime import datetime
from urllib.parse import urlsplit

import asyncpg
import msgspec
from msgspec import Struct

from remit.errors import NotFound
from remit.pdp.config.model import Upstream
from remit.store.database import Change, Database
from remit.store.signins import fingerprint


class Account(Struct, frozen=True):
    upstream: str
    holder: str
    issuer: str
    connected_by: str
    connected_at: datetime
    # The provider no longer renews it.
    lapsed: bool


def binding(db: Database, upstream: Upstream) -> bytes:
    """Tokens are used only under the settings that they were issued for."""
    oauth, place = upstream.oauth, urlsplit(upstream.url)
    terms = oauth and (oauth.account, oauth.client_id)
    return db.keys.digest(msgspec.json.encode((*place[:2], place.path.rstrip("/"), terms)))


async def list_accounts(db: Database, upstream: Upstream) -> list[Account]:
    """Oldest first."""
    columns = ("upstream", "holder", "issuer", "connected_by", "connected_at")
    rows = await rows_of(db, upstream)
    return [Account(**{c: row[c] for c in columns}, lapsed=not row["sealed"]) for row in rows]


async def save(
    db: Database, person: str, upstream: Upstream, holder: str, issuer: str, sealed: bytes
) -> None:
    async with db.change(person) as change:
        bound = binding(db, upstream)
        await change.connection.execute(
            "DELETE FROM accounts WHERE upstream = $1 AND (holder = $2 OR binding <> $3)",
            *(upstream.name, holder, bound),
        )
        try:
            await change.connection.execute(
                "INSERT INTO accounts (upstream, holder, id, binding, issuer, connected_by, sealed)"
                " VALUES ($1, $2, $3, $4, $5, $6, $7)",
                *(upstream.name, holder, secrets.token_hex(16), bound, issuer, person, sealed),
            )
        except asyncpg.ForeignKeyViolationError:
            raise NotFound from None
        await _announce(db, change, "connect", upstream.name, holder)


async def remove(db: Database, actor: str, upstream: Upstream, holder: str) -> asyncpg.Record:
    async with db.change(actor) as change:
        row = await change.connection.fetchrow(
            "DELETE FROM accounts WHERE upstream = $1 AND holder = $2 RETURNING *",
            *(upstream.name, holder),
        )
        if row is None:
            raise NotFound("That account is not connected.")
        await _announce(db, change, "disconnect", upstream.name, holder)
    return row


async def forget_holder(db: Database, change: Change, holder: str) -> None:
    """For when someone else is about to become this person."""
    gone = "DELETE FROM accounts WHERE holder = $1 RETURNING upstream"
    for (upstream,) in await change.connection.fetch(gone, holder):
        await _announce(db, change, "disconnect", upstream, holder)


async def lease(db: Database, account_id: str, version: int, seconds: float) -> bool:
    """Not a row lock, which would keep a pooled connection for as long as a provider takes."""
    return await _update(
        db,
        "renewing_until = now() + $3 * interval '1 second' WHERE id = $1 AND version = $2"
        " AND sealed NOTNULL AND coalesce(renewing_until < now(), true)",
        *(account_id, version, seconds),
    )


async def release(db: Database, account_id: str) -> None:
    await _update(db, "renewing_until = NULL WHERE id = $1", account_id)


async def renewed(db: Database, account_id: str, sealed: bytes) -> bool:
    changes = "sealed = $2, version = version + 1, renewing_until = NULL WHERE id = $1"
    return await _update(db, changes, account_id, sealed)


async def _update(db: Database, clauses: str, *values: object) -> bool:
    return bool(await db.fetchval(f"UPDATE accounts SET {clauses} RETURNING 1", *values))


async def lapse(db: Database, upstream: Upstream, holder: str, account_id: str) -> None:
    async with db.change("gateway") as change:
        query = "UPDATE accounts SET sealed = NULL WHERE id = $1 RETURNING 1"
        if await change.connection.fetchval(query, account_id):
            await _announce(db, change, "lapse", upstream.name, holder)


async def _announce(db: Database, change: Change, action: str, upstream: str, holder: str) -> None:
    """Gateways keep accounts for one epoch, and admit no call under an old one."""
    change.record("account", action=action, upstream=upstream, person=holder)
    await change.connection.execute("UPDATE heads SET epoch = $1", change.epoch + 1)
    await db.notices.send(change.connection, "config")


async def rows_of(
    db: Database, upstream: Upstream, holder: str | None = None
) -> list[asyncpg.Record]:
    return await db.fetch(
        "SELECT * FROM accounts WHERE upstream = $1 AND binding = $2"
        " AND holder = coalesce($3, holder) ORDER BY connected_at",
        *(upstream.name, binding(db, upstream), holder),
    )


async def begin_attempt(
    db: Database, person: str, upstream: Upstream, state: str, attempt: bytes, minutes: int
) -> None:
    await db.execute("DELETE FROM account_attempts WHERE expires_at < now()")
    await db.execute(
        "INSERT INTO account_attempts (upstream, person, state, sealed, expires_at)"
        " VALUES ($1, $2, $3, $4, now() + $5 * interval '1 minute')"
        " ON CONFLICT (tenant, upstream, person)"
        " DO UPDATE SET state = $3, sealed = $4, expires_at = excluded.expires_at",
        *(upstream.name, person, fingerprint(state), db.keys.seal("account attempt", attempt)),
        minutes,
    )


async def claim_attempt(db: Database, person: str, upstream: Upstream, state: str) -> bytes | None:
    sealed = await db.fetchval(
        "DELETE FROM account_attempts WHERE upstream = $1 AND person = $2 AND state = $3"
        " AND expires_at > now() RETURNING sealed",
        *(upstream.name, person, fingerprint(state)),
    )
    return db.keys.unseal("account attempt", sealed) if sealed else None
