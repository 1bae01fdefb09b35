"""Connected accounts at rest, and renewing each once however many processes need it."""

import asyncio
import secrets
from contextlib import suppress
from datetime import datetime
from urllib.parse import urlsplit

import asyncpg
import msgspec
from msgspec import Struct

from remit.errors import NotFound, Refused
from remit.outbound.accounts.client import Client, Lapsed, Tokens
from remit.outbound.accounts.web import REQUEST_SECONDS
from remit.pdp.config.model import Config, Upstream
from remit.store.database import Change, Database

# The holder of a shared account.
EVERYONE = ""
LEASE_SECONDS = 2 * REQUEST_SECONDS
LEASE_POLL_SECONDS = 0.05


class Account(Struct, frozen=True):
    upstream: str
    holder: str
    issuer: str
    connected_by: str
    connected_at: datetime
    # The provider no longer renews it.
    lapsed: bool


class ConnectedAccount(Struct, frozen=True):
    """A working account, with its secrets."""

    holder: str
    id: str
    version: int
    client: Client
    tokens: Tokens


def holder_for(upstream: Upstream, person: str) -> str:
    return person if upstream.per_person else EVERYONE


def lender(config: Config, upstream: Upstream, holders: list[str]) -> str | None:
    """Whose account Remit lists tools and checks health with. It runs nobody else's calls."""
    if not upstream.per_person:
        return EVERYONE if holders else None
    people = (config.people.get(holder) for holder in holders)
    return next((p.id for p in people if p and p.enabled and "admin" in p.roles), None)


def binding(db: Database, upstream: Upstream) -> bytes:
    """Tokens are used only under the settings that they were issued for."""
    oauth, place = upstream.oauth, urlsplit(upstream.url)
    terms = oauth and (oauth.account, oauth.client_id)
    return db.keys.digest(msgspec.json.encode((*place[:2], place.path.rstrip("/"), terms)))


async def list_accounts(db: Database, upstream: Upstream) -> list[Account]:
    """Oldest first."""
    columns = ("upstream", "holder", "issuer", "connected_by", "connected_at")
    rows = await _rows(db, upstream)
    return [Account(**{c: row[c] for c in columns}, lapsed=not row["sealed"]) for row in rows]


async def load_grants(db: Database, upstream: Upstream) -> dict[str, ConnectedAccount]:
    """By holder, oldest first."""
    return {row["holder"]: _grant(db, row) for row in await _rows(db, upstream) if row["sealed"]}


async def store(
    db: Database, person: str, upstream: Upstream, client: Client, tokens: Tokens
) -> None:
    holder, issuer = holder_for(upstream, person), client.provider.metadata.issuer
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
                *(upstream.name, holder, secrets.token_hex(16), bound, issuer, person),
                _seal(db, upstream.name, holder, client, tokens),
            )
        except asyncpg.ForeignKeyViolationError:
            raise NotFound from None
        await _announce(db, change, "connect", upstream.name, holder)


async def disconnect(db: Database, actor: str, upstream: Upstream, holder: str) -> None:
    """No call that is admitted afterwards uses the account. The provider is told, if it listens."""
    async with db.change(actor) as change:
        row = await change.connection.fetchrow(
            "DELETE FROM accounts WHERE upstream = $1 AND holder = $2 RETURNING *",
            *(upstream.name, holder),
        )
        if row is None:
            raise NotFound("That account is not connected.")
        await _announce(db, change, "disconnect", upstream.name, holder)
    if row["sealed"] and upstream.oauth and row["binding"] == binding(db, upstream):
        grant = _grant(db, row)
        with suppress(Refused):
            await grant.client.configured_as(upstream.oauth).revoke(grant.tokens)


async def forget_holder(db: Database, change: Change, holder: str) -> None:
    """For when someone else is about to become this person."""
    gone = "DELETE FROM accounts WHERE holder = $1 RETURNING upstream"
    for (upstream,) in await change.connection.fetch(gone, holder):
        await _announce(db, change, "disconnect", upstream, holder)


async def renew(
    db: Database, upstream: Upstream, spent: ConnectedAccount
) -> ConnectedAccount | None:
    """What follows `spent`, from another process or from the provider. None if nothing does.

    Raises Refused if the provider cannot say now. Must not be cancelled: a refresh token may be
    good only once.
    """
    assert upstream.oauth
    while not await _lease(db, spent):
        rows = await _rows(db, upstream, spent.holder)
        if not rows or not rows[0]["sealed"]:
            return None
        if (rows[0]["id"], rows[0]["version"]) != (spent.id, spent.version):
            return _grant(db, rows[0])
        await asyncio.sleep(LEASE_POLL_SECONDS)
    try:
        if not spent.tokens.refresh:
            raise Lapsed
        tokens = await spent.client.configured_as(upstream.oauth).renew(spent.tokens.refresh)
    except Lapsed:
        await _lapse(db, upstream, spent)
        return None
    except Refused:
        await _update(db, "renewing_until = NULL WHERE id = $1", spent.id)
        raise
    sealed = _seal(db, upstream.name, spent.holder, spent.client, tokens)
    changes = "sealed = $2, version = version + 1, renewing_until = NULL WHERE id = $1"
    stored = await _update(db, changes, spent.id, sealed)
    return (
        ConnectedAccount(spent.holder, spent.id, spent.version + 1, spent.client, tokens)
        if stored
        else None
    )


async def _lease(db: Database, grant: ConnectedAccount) -> bool:
    """Not a row lock, which would keep a pooled connection for as long as a provider takes."""
    return await _update(
        db,
        "renewing_until = now() + $3 * interval '1 second' WHERE id = $1 AND version = $2"
        " AND sealed NOTNULL AND coalesce(renewing_until < now(), true)",
        *(grant.id, grant.version, LEASE_SECONDS),
    )


async def _update(db: Database, clauses: str, *values: object) -> bool:
    async with db.connection() as connection:
        return bool(
            await connection.fetchval(f"UPDATE accounts SET {clauses} RETURNING 1", *values)
        )


async def _lapse(db: Database, upstream: Upstream, grant: ConnectedAccount) -> None:
    async with db.change("gateway") as change:
        query = "UPDATE accounts SET sealed = NULL WHERE id = $1 RETURNING 1"
        if await change.connection.fetchval(query, grant.id):
            await _announce(db, change, "lapse", upstream.name, grant.holder)


async def _announce(db: Database, change: Change, action: str, upstream: str, holder: str) -> None:
    """Gateways keep accounts for one epoch, and admit no call under an old one."""
    change.record("account", action=action, upstream=upstream, person=holder)
    await change.connection.execute("UPDATE heads SET epoch = $1", change.epoch + 1)
    await db.notices.send(change.connection, "config")


async def _rows(
    db: Database, upstream: Upstream, holder: str | None = None
) -> list[asyncpg.Record]:
    async with db.connection() as connection:
        return await connection.fetch(
            "SELECT * FROM accounts WHERE upstream = $1 AND binding = $2"
            " AND holder = coalesce($3, holder) ORDER BY connected_at",
            *(upstream.name, binding(db, upstream), holder),
        )


def _seal(db: Database, upstream: str, holder: str, client: Client, tokens: Tokens) -> bytes:
    return db.keys.seal(f"account/{upstream}/{holder}", msgspec.json.encode((client, tokens)))


def _grant(db: Database, row: asyncpg.Record) -> ConnectedAccount:
    plain = db.keys.unseal(f"account/{row['upstream']}/{row['holder']}", row["sealed"])
    client, tokens = msgspec.json.decode(plain, type=tuple[Client, Tokens])
    return ConnectedAccount(row["holder"], row["id"], row["version"], client, tokens)
