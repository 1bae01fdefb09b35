"""The queries of a pruning."""

from datetime import datetime

import asyncpg

from remit.errors import Refused
from remit.pdp.audit.summary import BLOCK
from remit.store.audit.index import LOCK_KEY, catch_up
from remit.store.database import Connection, Database


async def last_pruning(db: Database) -> asyncpg.Record | None:
    return await db.fetchrow("SELECT seq, token FROM audit_prunings ORDER BY 1 DESC")


async def check_may_prune(owner: Connection) -> None:
    if not await owner.fetchval("SELECT has_table_privilege('audit', 'DELETE')"):
        raise Refused(
            "This database role cannot delete audit records, as is right for a running Remit. "
            "Run `remit audit prune` with the REMIT_DATABASE_URL of the database's owner."
        )


async def first_to_keep(db: Database, before: datetime) -> int:
    extent = await catch_up(db)
    async with db.connection() as connection:
        query = "SELECT coalesce(min(block), $2) FROM audit_blocks WHERE latest >= $1"
        start = BLOCK * await connection.fetchval(query, before, extent.open[0])
        query = "SELECT min(seq) FROM audit WHERE seq >= $2 AND seq < $3 AND at >= $1"
        found = await connection.fetchval(query, before, start, start + len(extent.open) * BLOCK)
    return int(found or extent.newest + 1)


async def delete_through(db: Database, owner: Connection, last: int, token: str) -> None:
    """In one transaction, which calls do not wait for."""
    key = await db.fetchval(LOCK_KEY)
    async with owner.transaction():
        await owner.execute("SELECT set_config('remit.pruned_tenant', $1, true)", db.tenant)
        await owner.execute("DELETE FROM audit WHERE tenant = $1 AND seq <= $2", db.tenant, last)
        await owner.execute(
            "DELETE FROM audit_prunings WHERE tenant = $1 AND seq < $2", db.tenant, last
        )
        await owner.execute(
            "INSERT INTO audit_prunings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            *(db.tenant, last, token),
        )
        await owner.execute("SELECT pg_advisory_xact_lock($1)", key)
        await owner.execute(
            "DELETE FROM audit_blocks WHERE tenant = $1 AND block <= $2", db.tenant, last // BLOCK
        )
