"""Removes sessions that ended long ago, with all that is theirs."""

import asyncio
import time
from datetime import datetime

from remit.store.database import Database

# Of delegations and approvals, which go with their session.
ROWS_AT_ONCE = 200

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
    """In short steps, since each holds the tenant's lock, and with as long a rest after each."""
    sizes = await db.fetch(
        "SELECT id, (SELECT count(*) FROM delegations d LEFT JOIN approvals ON delegation = d.id"
        f" WHERE d.session = ended.id) FROM ({_ENDED}) ended",
        before,
    )
    steps: dict[int, list[str]] = {}
    rows = 0
    for session, size in sizes:
        steps.setdefault(rows // ROWS_AT_ONCE, []).append(session)
        rows += size
    for sessions in steps.values():
        began = time.monotonic()
        async with db.change("remit") as change:
            # One may have been renewed since.
            await change.connection.execute(
                f"""
                WITH gone AS (
                    DELETE FROM delegations WHERE id IN ({_ENDED} AND id = ANY($2)) RETURNING id
                ), states AS (DELETE FROM books WHERE name = ANY(array(SELECT id FROM gone)))
                DELETE FROM conversations WHERE session = ANY(array(SELECT id FROM gone))
                """,
                *(before, sessions),
            )
        await asyncio.sleep(time.monotonic() - began)
    await db.execute(
        "DELETE FROM approvals WHERE created_at < $1 AND expires_at < $1"
        " AND state IN ('used', 'expired') AND NOT standing",
        before,
    )
