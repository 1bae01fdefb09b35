"""The audit log. This module reads it: one record, or the chain in order."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

import asyncpg
import msgspec
from msgspec import Struct

from remit.errors import NotFound
from remit.store.database import Database

BATCH = 1000
MAX_SEQ = 2**63 - 1

WITH_RESULTS = """
SELECT seq, at, kind, hash, body,
    (SELECT body FROM audit result WHERE result.decision = a.seq AND kind = 'result' LIMIT 1)
FROM audit a
"""


class Record(Struct, frozen=True):
    seq: int
    at: datetime
    kind: str
    hash: str
    body: dict[str, Any]
    # How an allowed call ended, once it has.
    result: dict[str, Any] | None


async def get_record(db: Database, seq: int) -> Record:
    async with db.connection() as connection:
        row = await connection.fetchrow(f"{WITH_RESULTS} WHERE seq = $1", min(max(seq, 0), MAX_SEQ))
    if row is None:
        raise NotFound(f"There is no audit record {seq}.")
    return record_from(row)


async def head(db: Database) -> tuple[int, bytes]:
    """The position and hash of the newest record."""
    async with db.connection() as connection:
        [(seq, link)] = await connection.fetch("SELECT seq, hash FROM heads")
    return seq, link


async def batches(db: Database, after: int, through: int) -> AsyncIterator[list[asyncpg.Record]]:
    """The chain in order. No connection is held between batches, so a slow reader costs nothing."""
    query = "SELECT seq, hash, body FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq"
    while after < through:
        # By range and not by LIMIT, so that the plan does not depend on fresh statistics.
        async with db.connection() as connection:
            rows = await connection.fetch(query, after, min(after + BATCH, through))
            following = "SELECT min(seq) - 1 FROM audit WHERE seq > $1"
            after = rows[-1][0] if rows else await connection.fetchval(following, after) or through
        if rows:
            yield rows


def record_from(row: asyncpg.Record) -> Record:
    seq, at, kind, link, body, result = row
    return Record(seq, at, kind, link.hex(), _fields(body), _fields(result) if result else None)


def _fields(body: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return {"damaged": body}
