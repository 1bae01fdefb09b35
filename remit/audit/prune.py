"""Removes the oldest records. It takes the schema's owner to delete, and Remit's key to sign."""

from datetime import datetime
from pathlib import Path

from remit.audit.checking import check_through
from remit.audit.checkpoints import PRUNING, Checkpoints, follow, signed
from remit.errors import Refused
from remit.pdp.audit.chain import Damage
from remit.store.audit.pruning import check_may_prune, delete_through, first_to_keep
from remit.store.database import Connection, Database
from remit.store.retention import remove_ended


async def prune(
    db: Database, owner: Connection, folder: Path, before: datetime, dry_run: bool = False
) -> range:
    """Remove the records up to the first that is not older than `before`, and give their positions.

    They are verified first, as far as the next checkpoint, so that no damage disappears with them.
    Sessions that had ended by then are removed too.
    """
    await check_may_prune(owner)
    if not dry_run:
        await remove_ended(db, before)
    checkpoints = Checkpoints(db, folder)
    try:
        await checkpoints.advance()
        walk = checkpoints.walk_after(await checkpoints.pruning())
        doomed = range(walk.seq + 1, await first_to_keep(db, before))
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
        await delete_through(db, owner, doomed[-1], signed(db, doomed[-1], link, PRUNING))
    return doomed
