"""Searches and counts the audit log through its summaries, reading only the records to show."""

import asyncio
import math
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from datetime import UTC, datetime
from functools import reduce
from itertools import islice, pairwise
from operator import and_
from typing import Any, get_args

from msgspec import Struct

from remit.pdp.audit.phrases import folded, matching, pieces
from remit.pdp.audit.records import Status
from remit.pdp.audit.summary import BLOCK, LISTED, Summary, bits_of, minute_runs, positions
from remit.pdp.audit.summary import term as term_of
from remit.store.audit import WITH_RESULTS, Record, record_from
from remit.store.audit.index import Terms, catch_up, fresh, terms_in
from remit.store.database import Connection, Database

FIELDS = ("person", "agent", "tool", "session", "kind")
# A call that was allowed and then got no answer counts as failed, and not as allowed.
SERIES = ("allow", "pending", "deny", "failed")
# Most searches end in the first few blocks, so those are read in smaller steps.
FIRST_STEP = 2
LARGEST_STEP = 64
EVERY_PLACE = (1 << BLOCK) - 1
FOREVER = (datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC))

# The phrases and places of each block.
Texts = dict[int, tuple[str, bytes]]


class Filter(Struct, frozen=True):
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    session: str | None = None
    # Of the decision (allow, deny, pending) or of the call (ok, error, failed, cancelled).
    outcome: str | None = None
    kind: str | None = None
    text: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Found(Struct, frozen=True):
    # Newest first.
    records: list[Record]
    # If time ran out, the `before` or `after` from which to go on.
    resume: int | None = None


class SessionCalls(Struct, frozen=True):
    last_at: datetime
    allowed: int
    denied: int
    held: int


async def search(
    db: Database,
    wanted: Filter,
    before: int | None = None,
    after: int | None = None,
    limit: int = 50,
    seconds: float = math.inf,
) -> Found:
    """A page next to `before` or `after`. Results join their decisions."""
    deadline = time.monotonic() + seconds
    extent = await catch_up(db)
    lowest = max(extent.first, (after or 0) + 1)
    highest = extent.newest if before is None else min(extent.newest, before - 1)
    if lowest > highest or any("\0" in term for term in _terms(wanted)):
        return Found([])
    records: list[Record] = []
    resume, rising = None, after is not None
    async with aclosing(_candidates(db, wanted, extent.open, lowest, highest, rising)) as blocks:
        async for block, bits in blocks:
            if bits:
                seqs = [seq for seq in positions(block, bits) if lowest <= seq <= highest]
                records += await _read(db, wanted, seqs, limit - len(records), rising)
            edge = (block + 1) * BLOCK - 1 if rising else block * BLOCK
            if len(records) == limit:
                break
            if time.monotonic() > deadline and lowest < edge < highest:
                resume = edge
                break
    return Found(sorted(records, key=lambda record: -record.seq), resume)


async def count_calls(
    db: Database, wanted: Filter, first_minute: int, minutes: int, buckets: int
) -> list[dict[str, int]]:
    """Each of SERIES in each span of so many minutes. Only the filter's FIELDS apply."""
    counts = [dict.fromkeys(SERIES, 0) for _ in range(buckets)]
    only = [term_of(field, value) for field in FIELDS if (value := getattr(wanted, field))]
    series = [*(term_of("outcome", outcome) for outcome in SERIES[:3]), "status:failed"]
    since, until = (
        datetime.fromtimestamp(60 * (first_minute + n * minutes), UTC) for n in (0, buckets)
    )
    extent = await catch_up(db)
    async with db.connection() as connection:
        tail = await fresh(connection, extent.open, text=False)
        rows = await connection.fetch(
            "SELECT block, minutes FROM audit_blocks WHERE latest >= $1 AND earliest < $2",
            since,
            until,
        )
        runs = {row[0]: row[1] for row in rows} | ({extent.open: tail.minutes} if tail else {})
        terms = await terms_in(connection, {*only, *series}, runs, tail)
    for block, packed in runs.items():
        chosen = _having(terms, only, block)
        allowed, held, denied, failed = (terms[name, block] & chosen for name in series)
        for bucket, places in _spans(packed, first_minute, minutes):
            if 0 <= bucket < buckets:
                for name, bits in zip(
                    SERIES, (allowed & ~failed, held, denied, failed), strict=True
                ):
                    counts[bucket][name] += (bits & places).bit_count()
    return counts


async def calls_by_session(db: Database, sessions: list[str]) -> dict[str, SessionCalls]:
    """For those of the sessions that have a call in the log."""
    by_term = {term_of("session", session): session for session in sessions}
    decided, outcomes = "kind:decision", ("outcome:allow", "outcome:deny", "outcome:pending")
    extent = await catch_up(db)
    async with db.connection() as connection:
        tail = await fresh(connection, extent.open, text=False)
        theirs = await terms_in(connection, by_term, (0, extent.open), tail)
        blocks = [block for name, block in theirs if name in by_term]
        terms = await terms_in(connection, (decided, *outcomes), blocks, tail)
        counts: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(outcomes))
        last: dict[str, int] = {}
        for (name, block), bits in sorted(theirs.items()):
            if name in by_term and (calls := bits & terms[decided, block]):
                last[by_term[name]] = block * BLOCK + calls.bit_length() - 1
                for index, outcome in enumerate(outcomes):
                    counts[by_term[name]][index] += (calls & terms[outcome, block]).bit_count()
        rows = await connection.fetch(
            "SELECT session, at FROM audit WHERE seq = ANY($1)", list(last.values())
        )
    return {session: SessionCalls(at, *counts[session]) for session, at in rows}


def _spans(packed: bytes, first_minute: int, minutes: int) -> Iterator[tuple[int, int]]:
    """Each run of a block's places that falls in one bucket."""
    starts: list[tuple[int, int]] = []
    for minute, place in minute_runs(packed):
        bucket = (minute - first_minute) // minutes
        if not starts or starts[-1][0] != bucket:
            starts.append((bucket, place))
    for (bucket, start), (_, end) in pairwise([*starts, (0, BLOCK)]):
        yield bucket, (1 << end) - (1 << start)


def _terms(wanted: Filter) -> list[str]:
    terms = [term_of(field, value) for field in FIELDS if (value := getattr(wanted, field))]
    if outcome := wanted.outcome:
        terms.append(term_of("status" if outcome in get_args(Status) else "outcome", outcome))
    return terms or [LISTED]


def _needles(text: str) -> list[str]:
    """Each word, and each phrase in double quotes. A record must hold them all."""
    found = re.findall(r'"([^"]+)"|([^ ]+)', folded(text))
    return list(dict.fromkeys(phrase or word for phrase, word in found))


def _having(terms: Terms, names: Iterable[str], block: int) -> int:
    return reduce(and_, (terms.get((name, block), 0) for name in names), EVERY_PLACE)


def _period(wanted: Filter) -> tuple[datetime, datetime]:
    return wanted.since or FOREVER[0], wanted.until or FOREVER[1]


async def _candidates(
    db: Database, wanted: Filter, open_block: int, lowest: int, highest: int, rising: bool
) -> AsyncGenerator[tuple[int, int], None]:
    """Each block of the period, in the order of the search, with the places that fit."""
    names, needles = _terms(wanted), _needles(wanted.text or "")
    async with db.connection() as connection:
        blocks: list[int] = await connection.fetchval(
            "SELECT ARRAY(SELECT block FROM audit_blocks"
            " WHERE block BETWEEN $1 AND $2 AND latest >= $3 AND earliest < $4 ORDER BY block)",
            *(lowest // BLOCK, min(highest // BLOCK, open_block - 1), *_period(wanted)),
        )
        tail = await fresh(connection, open_block, text=bool(needles))
    if highest // BLOCK == open_block:
        blocks.append(open_block)

    async def look_up(some: list[int]) -> tuple[dict[int, int], Texts]:
        async with db.connection() as connection:
            terms = await terms_in(connection, names, some, tail)
            fitting = {block: _having(terms, names, block) for block in some}
            texts = await _texts(connection, fitting, needles, open_block, tail) if needles else {}
        return fitting, texts

    # The database is at work on the next step while this one is looked through.
    steps = (asyncio.create_task(look_up(some)) for some in _steps(blocks[:: 1 if rising else -1]))
    started = deque(islice(steps, 1))
    try:
        while started:
            started.extend(islice(steps, 1))
            fitting, texts = await started.popleft()
            for block, bits in fitting.items():
                for needle in needles:
                    if bits:
                        bits &= bits_of(matching(*texts[block], needle)) if block in texts else 0
                yield block, bits
    finally:
        await asyncio.gather(*started, return_exceptions=True)


def _steps(blocks: list[int]) -> Iterator[list[int]]:
    step = FIRST_STEP
    while blocks:
        yield blocks[:step]
        blocks, step = blocks[step:], min(step * 2, LARGEST_STEP)


async def _texts(
    connection: Connection,
    fitting: dict[int, int],
    needles: list[str],
    open_block: int,
    tail: Summary | None,
) -> Texts:
    rows = await connection.fetch(
        "SELECT block, phrases, places FROM audit_blocks WHERE block = ANY($1)"
        " AND 0 < ALL(SELECT strpos(phrases, piece) FROM unnest($2::text[]) piece)",
        [block for block, bits in fitting.items() if bits],
        [piece for needle in needles for piece in pieces(needle)],
    )
    texts = {block: (phrases, places) for block, phrases, places in rows}
    return texts | ({open_block: (tail.phrases, tail.places)} if tail else {})


async def _read(
    db: Database, wanted: Filter, seqs: list[int], limit: int, rising: bool
) -> list[Record]:
    """The columns are checked again, so that no summary decides whose records someone sees."""
    values: dict[str, Any] = {f: value for f in FIELDS if (value := getattr(wanted, f))}
    checks = "".join(f" AND {field} = ${n}" for n, field in enumerate(values, start=5))
    async with db.connection() as connection:
        rows = await connection.fetch(
            f"""{WITH_RESULTS} WHERE seq = ANY(ARRAY(
                SELECT found FROM unnest($1::bigint[]) s (found), LATERAL (
                    SELECT FROM audit WHERE seq = found AND at >= $2 AND at < $3{checks} OFFSET 0
                ) fits LIMIT $4
            ))""",
            *(seqs if rising else seqs[::-1], *_period(wanted), limit, *values.values()),
        )
    return [record_from(row) for row in rows]
