"""Counts over the newest stretch of the audit log. Its fixed length keeps them quick."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from asyncpg import Record

from remit.store.audit import BATCH, giving_way
from remit.store.audit.index import FIRST_KEPT
from remit.store.database import Database

WINDOW_RECORDS = 100_000
WINDOW_DAYS = 30

# Of like decisions, each with what its rules did.
Counts = list[tuple[Record, dict[str, str]]]

# Cutting the text is several times quicker than parsing it. Inside a string, quotes are escaped.
_QUERY = """
SELECT outcome, agent, split_part(body, ',"rules":{', 2) AS rules,
    CASE WHEN outcome = 'deny' THEN date_trunc('minute', at) END AS minute,
    CASE WHEN outcome = 'deny' THEN split_part(
        split_part(split_part(body, ',"reasons":[', 2), '"code":"', 2), '"', 1
    ) END AS code,
    count(*), min(at), max(seq)
FROM audit
WHERE seq BETWEEN $1 AND $2 AND kind = 'decision' AND at > $3
GROUP BY 1, 2, 3, 4, 5
"""
# Records never change, so a batch is counted once. By its first and last position in the window.
_counted: WeakKeyDictionary[Database, tuple[asyncio.Lock, dict[tuple[int, int], Counts]]] = (
    WeakKeyDictionary()
)


async def recent_decisions(db: Database) -> Counts:
    turn, counted = _counted.setdefault(db, (asyncio.Lock(), {}))
    async with turn:
        [(kept, newest)] = await db.fetch(f"SELECT {FIRST_KEPT}, seq FROM heads")
        oldest = max(kept, newest - WINDOW_RECORDS + 1)
        since = datetime.now(UTC) - timedelta(WINDOW_DAYS)
        starts = range(oldest // BATCH * BATCH, newest + 1, BATCH)
        spans = [(max(start, oldest), min(start + BATCH - 1, newest)) for start in starts]
        for span, counts in list(counted.items()):
            if span not in spans or any(row["min"] <= since for row, _ in counts):
                del counted[span]
        for span in spans:
            if span not in counted:
                async with giving_way():
                    rows = await db.fetch(_QUERY, *span, since)
                counted[span] = [(row, _rules(row["rules"])) for row in rows]
        return [count for span in spans for count in counted[span]]


def _rules(text: str) -> dict[str, str]:
    try:
        return dict(json.JSONDecoder().raw_decode("{" + text)[0]) if text else {}
    except ValueError:
        return {}
