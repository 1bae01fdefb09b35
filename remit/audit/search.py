"""Searches and counts the audit log through its summaries, reading only the records to show."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from remit.pdp.audit.phrases import pieces
from remit.pdp.audit.search import (
    SERIES_TERMS,
    SESSION_TERMS,
    Filter,
    Text,
    count_by_session,
    count_by_span,
    having,
    holding,
)
from remit.pdp.audit.summary import BLOCK, positions, term
from remit.store.audit import Record, index, positions_among, records_at, sessions_and_times
from remit.store.database import Database

# Most searches end in the first few blocks, so those are read in smaller steps.
FIRST_STEP = 2
LARGEST_STEP = 64
LOCATED_AT_ONCE = 4096


class Page(NamedTuple):
    """The records next to `before` or `after`, as far as they are found in `seconds`."""

    limit: int = 50
    before: int | None = None
    after: int | None = None
    seconds: float = math.inf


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


async def search(db: Database, wanted: Filter, page: Page) -> Found:
    """Results join their decisions."""
    seqs, resume = await locate(db, wanted, page)
    return Found([record async for some in records_at(db, seqs) for record in some], resume)


async def every(db: Database, wanted: Filter) -> AsyncIterator[list[Record]]:
    """Newest first, a few at a time."""
    before = None
    while seqs := (await locate(db, wanted, Page(LOCATED_AT_ONCE, before)))[0]:
        async for records in records_at(db, seqs):
            yield records
        before = min(seqs)


async def locate(db: Database, wanted: Filter, page: Page) -> tuple[list[int], int | None]:
    """The positions of a page's records, and its `resume`."""
    limit, before, after, seconds = page
    deadline = time.monotonic() + seconds
    extent = await index.catch_up(db)
    lowest = max(extent.first, (after or 0) + 1)
    highest = extent.newest if before is None else min(extent.newest, before - 1)
    if lowest > highest or any("\0" in name for name in wanted.terms()):
        return [], None
    found: list[int] = []
    resume, rising = None, after is not None
    async with aclosing(_candidates(db, wanted, extent.open, lowest, highest, rising)) as blocks:
        async for block, bits in blocks:
            if bits:
                seqs = [seq for seq in positions(block, bits) if lowest <= seq <= highest]
                ordered = seqs if rising else seqs[::-1]
                found += await positions_among(db, ordered, wanted, limit - len(found))
            edge = (block + 1) * BLOCK - 1 if rising else block * BLOCK
            if len(found) == limit:
                break
            if time.monotonic() > deadline and lowest < edge < highest:
                resume = edge
                break
    return found, resume


async def count_calls(
    db: Database, wanted: Filter, first_minute: int, minutes: int, spans: int
) -> list[dict[str, int]]:
    """The calls in each span of so many minutes. Only the filter's columns apply."""
    since, until = (
        datetime.fromtimestamp(60 * (first_minute + n * minutes), UTC) for n in (0, spans)
    )
    extent = await index.catch_up(db)
    tail = await index.tail(db, extent.open, text=False)
    async with db.connection() as connection:
        runs = await index.minutes_during(connection, since, until)
        runs |= {block: summary.minutes for block, summary in tail.items()}
        names = {*wanted.column_terms(), *SERIES_TERMS}
        terms = await index.terms_in(connection, names, runs, tail)
    return count_by_span(terms, wanted, runs, first_minute, minutes, spans)


async def calls_by_session(db: Database, sessions: list[str]) -> dict[str, SessionCalls]:
    """For those of the sessions that have a call in the log."""
    names = {term("session", session) for session in sessions}
    extent = await index.catch_up(db)
    tail = await index.tail(db, extent.open, text=False)
    async with db.connection() as connection:
        found = await index.terms_in(connection, names, (0, extent.open[-1]), tail)
        theirs = {key: bits for key, bits in found.items() if key[0] in names}
        blocks = [block for _, block in theirs]
        terms = await index.terms_in(connection, SESSION_TERMS, blocks, tail)
        counts = {count.last: count for count in count_by_session(theirs, terms)}
        latest = await sessions_and_times(connection, list(counts))
    return {
        session: SessionCalls(at, counts[seq].allowed, counts[seq].denied, counts[seq].held)
        for seq, session, at in latest
    }


async def _candidates(
    db: Database, wanted: Filter, open_blocks: range, lowest: int, highest: int, rising: bool
) -> AsyncGenerator[tuple[int, int], None]:
    """Each block of the period, in the order of the search, with the places that fit."""
    names, needles = wanted.terms(), wanted.needles()
    parts = [piece for needle in needles for piece in pieces(needle)]
    async with db.connection() as connection:
        last = min(highest // BLOCK, open_blocks[0] - 1)
        blocks = await index.blocks_during(connection, lowest // BLOCK, last, *wanted.period())
    tail = await index.tail(db, open_blocks, text=bool(needles))
    blocks += [block for block in open_blocks if lowest // BLOCK <= block <= highest // BLOCK]

    async def look_up(some: list[int]) -> tuple[dict[int, int], dict[int, Text]]:
        texts = {block: (summary.phrases, summary.places) for block, summary in tail.items()}
        async with db.connection() as connection:
            terms = await index.terms_in(connection, names, some, tail)
            fitting = {block: having(terms, names, block) for block in some}
            if needles:
                likely = [block for block in some if fitting[block]]
                texts = await index.texts_with(connection, likely, parts) | texts
        return fitting, texts

    # The database is at work on the next step while this one is looked through.
    steps = (asyncio.create_task(look_up(some)) for some in _steps(blocks[:: 1 if rising else -1]))
    started = deque(islice(steps, 1))
    try:
        while started:
            started.extend(islice(steps, 1))
            fitting, texts = await started.popleft()
            for block, bits in fitting.items():
                yield block, holding(bits, texts.get(block), needles)
    finally:
        await asyncio.gather(*started, return_exceptions=True)


def _steps(blocks: list[int]) -> Iterator[list[int]]:
    step = FIRST_STEP
    while blocks:
        yield blocks[:step]
        blocks, step = blocks[step:], min(step * 2, LARGEST_STEP)
