"""Removes sessions that ended long ago, with all that is theirs."""

from datetime import datetime

from remit.store.database import Database

BATCH = 50

# A revoked conversation stays while its connection does, or resuming it would start it anew.
_ENDED = """
SELECT id FROM delegations root
WHERE parent IS NULL AND created_at < $1 AND least(expires_at, revoked_at) < $1
    AND NOT EXISTS (
        SELECT FROM approvals WHERE session = root.session AND standing AND lasts_until > now()
    )
    AND NOT EXISTS (
        SELECT FROM delegations WHERE id = root.connection AND root.revoked_at IS NOT NULL
            AND least(expires_at, revoked_at) >= $1
    )
"""


async def remove_ended(db: Database, before: datetime) -> None:
    """In short steps, since each holds the tenant's lock."""
    found = [row["id"] for row in await db.fetch(_ENDED, before)]
    for at in range(0, len(found), BATCH):
        async with db.change("remit") as change:
            # One may have been renewed since.
            await change.connection.execute(
                f"""
                WITH gone AS (
                    DELETE FROM delegations WHERE id IN ({_ENDED} AND id = ANY($2)) RETURNING id
                ), states AS (DELETE FROM books WHERE name = ANY(array(SELECT id FROM gone)))
                DELETE FROM conversations WHERE session = ANY(array(SELECT id FROM gone))
                """,
                *(before, found[at : at + BATCH]),
            )
    await db.execute(
        "DELETE FROM approvals WHERE created_at < $1 AND expires_at < $1"
        " AND state IN ('used', 'expired') AND NOT standing",
        before,
    )
