"""Connected accounts at rest, and renewing each once however many processes need it."""

import asyncio
from contextlib import suppress

import asyncpg
import msgspec
from msgspec import Struct

from remit.errors import Refused
from remit.outbound.accounts.client import Client, Lapsed, Tokens
from remit.outbound.accounts.web import REQUEST_SECONDS
from remit.pdp.config.model import Config, Upstream
from remit.store import accounts
from remit.store.database import Database

# The holder of a shared account.
EVERYONE = ""
LEASE_SECONDS = 2 * REQUEST_SECONDS
LEASE_POLL_SECONDS = 0.05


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


async def load_accounts(db: Database, upstream: Upstream) -> dict[str, ConnectedAccount]:
    """By holder, oldest first."""
    return {
        row["holder"]: _unsealed(db, row)
        for row in await accounts.rows_of(db, upstream)
        if row["sealed"]
    }


async def store(
    db: Database, person: str, upstream: Upstream, client: Client, tokens: Tokens
) -> None:
    holder, issuer = holder_for(upstream, person), client.provider.metadata.issuer
    sealed = _seal(db, upstream.name, holder, client, tokens)
    await accounts.save(db, person, upstream, holder, issuer, sealed)


async def disconnect(db: Database, actor: str, upstream: Upstream, holder: str) -> None:
    """No call that is admitted afterwards uses the account. The provider is told, if it listens."""
    row = await accounts.remove(db, actor, upstream, holder)
    if row["sealed"] and upstream.oauth and row["binding"] == accounts.binding(db, upstream):
        account = _unsealed(db, row)
        with suppress(Refused):
            await account.client.configured_as(upstream.oauth).revoke(account.tokens)


async def renew(
    db: Database, upstream: Upstream, spent: ConnectedAccount
) -> ConnectedAccount | None:
    """What follows `spent`, from another process or from the provider. None if nothing does.

    Raises Refused if the provider cannot say now. Must not be cancelled: a refresh token may be
    good only once.
    """
    assert upstream.oauth
    while not await accounts.lease(db, spent.id, spent.version, LEASE_SECONDS):
        rows = await accounts.rows_of(db, upstream, spent.holder)
        if not rows or not rows[0]["sealed"]:
            return None
        if (rows[0]["id"], rows[0]["version"]) != (spent.id, spent.version):
            return _unsealed(db, rows[0])
        await asyncio.sleep(LEASE_POLL_SECONDS)
    try:
        if not spent.tokens.refresh:
            raise Lapsed
        tokens = await spent.client.configured_as(upstream.oauth).renew(spent.tokens.refresh)
    except Lapsed:
        await accounts.lapse(db, upstream, spent.holder, spent.id)
        return None
    except Refused:
        await accounts.release(db, spent.id)
        raise
    sealed = _seal(db, upstream.name, spent.holder, spent.client, tokens)
    if not await accounts.renewed(db, spent.id, sealed):
        return None
    return ConnectedAccount(spent.holder, spent.id, spent.version + 1, spent.client, tokens)


def _seal(db: Database, upstream: str, holder: str, client: Client, tokens: Tokens) -> bytes:
    return db.keys.seal(f"account/{upstream}/{holder}", msgspec.json.encode((client, tokens)))


def _unsealed(db: Database, row: asyncpg.Record) -> ConnectedAccount:
    plain = db.keys.unseal(f"account/{row['upstream']}/{row['holder']}", row["sealed"])
    client, tokens = msgspec.json.decode(plain, type=tuple[Client, Tokens])
    return ConnectedAccount(row["holder"], row["id"], row["version"], client, tokens)
