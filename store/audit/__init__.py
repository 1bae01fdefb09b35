"""The audit log. This module reads it: chosen records, or the chain in order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import pairwise
from time import monotonic
from typing import Any

import asyncpg
import msgspec
from msgspec import Struct

from remit.errors import NotFound
from remit.host.rests import Rests, arrivals
from remit.pdp.audit.search import Filter
from remit.pdp.audit.summary import COLUMNS
from remit.store.database import Connection, Database, Sql

BATCH = 1000
# One record can be a hundred times as long as another.
BATCH_BYTES, PART_BYTES = 2**18, 2**21
MAX_SEQ = 2**63 - 1
# Where no record may lie.
STRAYS = {
    "before the chain's start": "seq <= $1",
    "past the head": "seq > greatest($1, (SELECT seq FROM heads))",
}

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
    # Where its session's conversation began. It is looked up, and is no part of the chain.
    project: str = ""


_rests = Rests(parts=3)


@asynccontextmanager
async def giving_way() -> AsyncIterator[None]:
    """Around one of many reads. The database's processors may be the ones that calls need."""
    began = monotonic()
    yield
    if arrivals.has_neighbours(""):
        await asyncio.sleep(_rests.after(monotonic() - began))


async def get_record(db: Database, seq: int) -> Record:
    row = await db.fetchrow(f"{WITH_RESULTS} WHERE seq = $1", min(max(seq, 0), MAX_SEQ))
    if row is None:
        raise NotFound(f"There is no audit record {seq}.")
    return record_from(row)


async def positions_among(db: Database, seqs: list[int], wanted: Filter, limit: int) -> list[int]:
    """The columns are checked again, so that no summary decides whose records someone sees."""
    columns = wanted.columns()
    checks = "".join(f" AND {field} = ${n}" for n, field in enumerate(columns, start=5))
    found: list[int] = await db.fetchval(
        f"""SELECT ARRAY(
            SELECT found FROM unnest($1::bigint[]) s (found), LATERAL (
                SELECT FROM audit WHERE seq = found AND at >= $2 AND at < $3{checks} OFFSET 0
            ) fits LIMIT $4
        )""",
        *(seqs, *wanted.period(), limit, *columns.values()),
    )
    return found


async def records_at(db: Database, seqs: list[int]) -> AsyncIterator[list[Record]]:
    """Newest first, a few at a time."""
    left = sorted(seqs, reverse=True)
    while some := left[:BATCH]:
        async with giving_way():
            rows = await db.fetch(_first_of(WITH_RESULTS, "seq = ANY($1)", "seq DESC"), some)
        left = left[some.index(rows[-1][0]) + 1 if rows else BATCH :]
        if rows:
            yield [record_from(row) for row in rows]


def _first_of(select: str, condition: str, order: str) -> str:
    """A query for those of the records that begin within BATCH_BYTES of the first."""
    return f"""{select} WHERE seq = ANY(ARRAY(
        SELECT seq FROM (
            SELECT seq, sum(octet_length(body)) OVER (ORDER BY {order}) - octet_length(body) ahead
            FROM audit WHERE {condition}
        ) sized WHERE ahead < {BATCH_BYTES}
    )) ORDER BY {order}"""


async def sessions_and_times(connection: Connection, seqs: list[int]) -> list[asyncpg.Record]:
    return await connection.fetch("SELECT seq, session, at FROM audit WHERE seq = ANY($1)", seqs)


async def head(db: Database) -> tuple[int, bytes]:
    """The position and hash of the newest record."""
    [(seq, link)] = await db.fetch("SELECT seq, hash FROM heads")
    return seq, link


async def batches(db: Database, after: int, through: int) -> AsyncIterator[list[asyncpg.Record]]:
    """The chain in order. No connection is held between batches, so a slow reader costs nothing."""
    query = _first_of("SELECT seq, hash, body FROM audit", "seq > $1 AND seq <= $2", "seq")
    while after < through:
        # By range and not by LIMIT, so that the plan does not depend on fresh statistics.
        async with giving_way(), db.connection() as connection:
            rows = await connection.fetch(query, after, min(after + BATCH, through))
            following = "SELECT min(seq) - 1 FROM audit WHERE seq > $1"
            after = rows[-1][0] if rows else await connection.fetchval(following, after) or through
        if rows:
            yield rows


async def links_between(connection: Connection, after: int, through: int) -> list[asyncpg.Record]:
    query = "SELECT seq, hash, body FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq"
    return await connection.fetch(query, after, through)


async def hash_at(sql: Sql, seq: int) -> bytes | None:
    found: bytes | None = await sql.fetchval("SELECT hash FROM audit WHERE seq = $1", seq)
    return found


async def rows_between(
    sql: Sql, more_columns: str, first: int, last: int
) -> AsyncIterator[list[asyncpg.Record]]:
    """COLUMNS and more, in order, and about PART_BYTES of them at a time."""
    ends = await sql.fetchval(
        f"""SELECT ARRAY(SELECT max(seq) FROM (
            SELECT seq, sum(octet_length(body)) OVER (ORDER BY seq) / {PART_BYTES} AS part
            FROM audit WHERE seq BETWEEN $1 AND $2
        ) sized GROUP BY part ORDER BY 1)""",
        *(first, last),
    )
    query = f"SELECT {COLUMNS}, {more_columns} FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq"
    for after, end in pairwise([first - 1, *ends]):
        yield await sql.fetch(query, after, end)


async def first_stray(db: Database, where: str, bound: int) -> int | None:
    query = f"SELECT min(seq) FROM audit WHERE {STRAYS[where]}"
    found: int | None = await db.fetchval(query, bound)
    return found


async def latest_decisions(db: Database, most: int) -> AsyncIterator[list[tuple[int, str]]]:
    """Their positions and bodies, newest first and a few at a time. By range, as in `batches`."""
    within = "seq < $1 AND seq >= $2 AND kind = 'decision'"
    query = _first_of("SELECT seq, body FROM audit", within, "seq DESC")
    [(oldest, before)] = await db.fetch("SELECT (SELECT min(seq) FROM audit), seq + 1 FROM heads")
    while most > 0 and oldest is not None and before > oldest:
        async with giving_way():
            rows = (await db.fetch(query, before, before - BATCH))[:most]
        most, before = most - len(rows), rows[-1][0] if rows else before - BATCH
        if rows:
            yield [(seq, body) for seq, body in rows]


def record_from(row: asyncpg.Record) -> Record:
    seq, at, kind, link, body, result = row
    return Record(seq, at, kind, link.hex(), _fields(body), _fields(result) if result else None)


def _fields(body: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return {"damaged": body}
