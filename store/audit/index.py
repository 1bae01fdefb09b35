"""The stored summaries of the chain's blocks: making them, and reading them back."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import nullcontext
from datetime import datetime
from weakref import WeakKeyDictionary

import asyncpg
from msgspec import Struct

from remit.host.threads import chores
from remit.pdp.audit.search import Terms, Text
from remit.pdp.audit.summary import BLOCK, COLUMNS, Gathered, Summary, positions, summarise, term
from remit.store.audit import rows_between
from remit.store.database import Connection, Database, Sql

# Keeps two processes from one block, and both from a pruning. Other tenants cannot guess it.
LOCK_KEY = "SELECT hashtextextended(channel, 0) FROM heads"
FIRST_KEPT = "(SELECT coalesce(max(seq), 0) + 1 FROM audit_prunings)"
# The summaries of the open blocks that have records.
Tail = dict[int, Summary]

_reading: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()


class Extent(Struct, frozen=True):
    """The chain at one moment. Every block before the `open` ones has its summary."""

    first: int
    newest: int

    @property
    def open(self) -> range:
        """The last block, or both if pruning leaves too few records to be worth a summary."""
        last = (self.newest + 1) // BLOCK
        is_short = self.newest - self.first < BLOCK // 2
        return range(self.first // BLOCK if is_short else last, last + 1)


def reading_much(db: Database) -> asyncio.Lock:
    """Held to go through thousands of records at once. Those who wait hold no connection."""
    return _reading.setdefault(db, asyncio.Lock())


async def catch_up(db: Database) -> Extent:
    """Summarise each full block that lacks it."""
    extent, missing = await unsummarised(db)
    for block in missing:
        async with reading_much(db), db.connection() as connection:
            await store_summary(connection, block)
    return extent


async def unsummarised(db: Database) -> tuple[Extent, list[int]]:
    [(first, newest, missing)] = await db.fetch(
        f"""SELECT first, seq, ARRAY(
            SELECT generate_series(first / $1, (seq + 1) / $1 - 1)
            EXCEPT SELECT block FROM audit_blocks ORDER BY 1
        ) FROM heads, {FIRST_KEPT} kept (first)""",
        BLOCK,
    )
    extent = Extent(first, newest)
    return extent, [block for block in missing if block not in extent.open]


async def store_summary(connection: Connection, block: int) -> None:
    """Unless another process has."""
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock(({LOCK_KEY}))")
        done = await connection.fetchval("SELECT true FROM audit_blocks WHERE block = $1", block)
        if not done and (summary := await _fresh(connection, block, text=True)):
            await _store(connection, block, summary)


async def tail(db: Database, blocks: range, *, text: bool) -> Tail:
    async with reading_much(db) if text else nullcontext():
        return {block: made for block in blocks if (made := await _fresh(db, block, text=text))}


async def _fresh(sql: Sql, block: int, *, text: bool) -> Summary | None:
    """A summary made now from the block's records, if it has any."""
    first, last, gathered = block * BLOCK, (block + 1) * BLOCK - 1, Gathered()
    if text:
        body = "CASE WHEN kind <> 'result' THEN body END"
        async for rows in rows_between(sql, body, first, last):
            await chores.run(gathered.add, rows)
    else:
        query = f"SELECT {COLUMNS} FROM audit WHERE seq BETWEEN $1 AND $2 ORDER BY seq"
        gathered.rows += await sql.fetch(query, first, last)
    return await chores.run(summarise, block, gathered) if gathered.rows else None


async def stored(sql: Sql, block: int) -> Summary | None:
    row = await sql.fetchrow(
        "SELECT earliest, latest, minutes, phrases, places, ARRAY("
        " SELECT (term, t.block, bits) FROM audit_terms t WHERE source = $1"
        ") FROM audit_blocks WHERE block = $1",
        block,
    )
    if row is None:
        return None
    terms = {(name, of): int.from_bytes(bits) for name, of, bits in row[5]}
    return Summary(row[0], row[1], row[2], row[3], row[4], terms)


async def terms_in(
    connection: Connection, names: Collection[str], blocks: Collection[int], tail: Tail
) -> Terms:
    rows: list[asyncpg.Record] = await connection.fetch(
        "SELECT term, block, bits FROM audit_terms"
        " WHERE term = ANY($1) AND block BETWEEN $2 AND $3",
        list(names),
        min(blocks, default=0),
        max(blocks, default=-1),
    )
    found: Terms = defaultdict(int)
    for summary in tail.values():
        for key, bits in summary.terms.items():
            found[key] |= bits
    for name, block, bits in rows:
        found[name, block] |= int.from_bytes(bits)
    return found


async def blocks_during(
    connection: Connection, first: int, last: int, since: datetime, until: datetime
) -> list[int]:
    blocks: list[int] = await connection.fetchval(
        "SELECT ARRAY(SELECT block FROM audit_blocks"
        " WHERE block BETWEEN $1 AND $2 AND latest >= $3 AND earliest < $4 ORDER BY block)",
        *(first, last, since, until),
    )
    return blocks


async def minutes_during(
    connection: Connection, since: datetime, until: datetime
) -> dict[int, bytes]:
    query = "SELECT block, minutes FROM audit_blocks WHERE latest >= $1 AND earliest < $2"
    return {row[0]: row[1] for row in await connection.fetch(query, since, until)}


async def texts_with(
    connection: Connection, blocks: list[int], pieces: list[str]
) -> dict[int, Text]:
    rows = await connection.fetch(
        "SELECT block, phrases, places FROM audit_blocks WHERE block = ANY($1)"
        " AND 0 < ALL(SELECT strpos(phrases, piece) FROM unnest($2::text[]) piece)",
        *(blocks, pieces),
    )
    return {block: (phrases, places) for block, phrases, places in rows}


async def in_session(connection: Connection, session: str, after: int) -> list[int]:
    """The positions of a session's later records. It makes no summary, so a gateway may ask."""
    [(last, unsummarised)] = await connection.fetch(
        f"SELECT seq / {BLOCK}, ARRAY(SELECT generate_series($1::bigint, seq / {BLOCK})"
        " EXCEPT SELECT block FROM audit_blocks WHERE block >= $1) FROM heads",
        after // BLOCK,
    )
    found = await connection.fetchval(
        "SELECT ARRAY(SELECT seq FROM unnest($1::bigint[]) block, LATERAL ("
        f" SELECT seq FROM audit WHERE seq >= block * {BLOCK} AND seq < (block + 1) * {BLOCK}"
        " AND session = $2 OFFSET 0) records)",
        unsummarised,
        session,
    )
    terms = await terms_in(connection, [term("session", session)], (after // BLOCK, last), {})
    summarised = (seq for (_, block), bits in terms.items() for seq in positions(block, bits))
    return sorted(seq for seq in {*found, *summarised} if seq > after)


async def _store(connection: Connection, block: int, summary: Summary) -> None:
    await connection.execute(
        "INSERT INTO audit_blocks (block, earliest, latest, minutes, phrases, places)"
        " VALUES ($1, $2, $3, $4, $5, $6)",
        *(block, summary.earliest, summary.latest),
        *(summary.minutes, summary.phrases, summary.places),
    )
    await connection.execute(
        "INSERT INTO audit_terms (source, term, block, bits)"
        " SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::bytea[])",
        block,
        *zip(*summary.terms, strict=True),
        [bits.to_bytes((bits.bit_length() + 7) // 8) for bits in summary.terms.values()],
    )
