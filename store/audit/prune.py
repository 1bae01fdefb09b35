"""Removes the oldest records. It takes the schema's owner to delete, and Remit's key to sign."""

from datetime import datetime
from pathlib import Path

from remit.errors import Refused
from remit.store.audit.chain import Damage
from remit.store.audit.checking import check_through
from remit.store.audit.checkpoints import PRUNING, Checkpoints, follow, signed
from remit.store.audit.index import LOCK_KEY, catch_up
from remit.store.audit.summary import BLOCK
from remit.store.database import Connection, Database


async def check_may_prune(owner: Connection) -> None:
    if not await owner.fetchval("SELECT has_table_privilege('audit', 'DELETE')"):
        raise Refused(
            "This database role cannot delete audit records, as is right for a running Remit. "
            "Run `remit audit prune` with the REMIT_DATABASE_URL of the database's owner."
        )


async def prune(
    db: Database, owner: Connection, folder: Path, before: datetime, dry_run: bool = False
) -> range:
    """Remove the records up to the first that is not older than `before`, and give their positions.

    They are verified first, as far as the next checkpoint, so that no damage disappears with them.
    """
    await check_may_prune(owner)
    checkpoints = Checkpoints(db, folder)
    try:
        await checkpoints.advance()
        walk = checkpoints.walk_after(await checkpoints.pruning())
        doomed = range(walk.seq + 1, await _first_to_keep(db, before))
        if not doomed:
            return doomed
        kept = await checkpoints.read()
        vouching = next((each.seq for each in kept if each.seq >= doomed[-1]), kept[-1].seq)
        doomed = range(doomed.start, min(doomed.stop, vouching + 1))
        for checkpoint in kept:
            walk.expect(checkpoint)
        if max([latest async for latest in check_through(db, walk, doomed[-1])]) >= before:
            raise Damage(None, "The database passed off recent records as old ones.")
        link = walk.hash
        await follow(db, walk, vouching)
        if walk.signed < vouching:
            raise Damage(None, f"Records {walk.seq + 1} to {vouching} are missing.")
    except Damage as damage:
        raise Refused(f"Nothing was pruned, because the chain is damaged. {damage}") from None
    if not dry_run:
        # First, so that there is no pruning which the chain does not tell of.
        async with db.change("remit") as change:
            change.record("prune", first=doomed[0], last=doomed[-1], before=before)
        await _delete(db, owner, doomed[-1], signed(db, doomed[-1], link, PRUNING))
    return doomed


async def _first_to_keep(db: Database, before: datetime) -> int:
    extent = await catch_up(db)
    async with db.connection() as connection:
        query = "SELECT coalesce(min(block), $2) FROM audit_blocks WHERE latest >= $1"
        start = BLOCK * await connection.fetchval(query, before, extent.open)
        query = "SELECT min(seq) FROM audit WHERE seq >= $2 AND seq < $3 AND at >= $1"
        found = await connection.fetchval(query, before, start, start + BLOCK)
    return int(found or extent.newest + 1)


async def _delete(db: Database, owner: Connection, last: int, token: str) -> None:
    """In one transaction, which calls do not wait for."""
    async with db.connection() as connection:
        key = await connection.fetchval(LOCK_KEY)
    async with owner.transaction():
        await owner.execute("SELECT set_config('remit.pruned_tenant', $1, true)", db.tenant)
        await owner.execute("DELETE FROM audit WHERE tenant = $1 AND seq <= $2", db.tenant, last)
        await owner.execute(
            "INSERT INTO audit_prunings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            *(db.tenant, last, token),
        )
        await owner.execute("SELECT pg_advisory_xact_lock($1)", key)
        await owner.execute(
            "DELETE FROM audit_blocks WHERE tenant = $1 AND block <= $2", db.tenant, last // BLOCK
        )
