"""Counts over the newest stretch of the audit log. Its fixed length keeps them quick."""

import asyncio
import json
from weakref import WeakKeyDictionary

from asyncpg import Record

from remit.host.rests import MAX_REST_SECONDS
from remit.store.database import Database

WINDOW_RECORDS = 100_000
WINDOW_DAYS = 30

# Cutting the text is several times quicker than parsing it. Inside a string, quotes are escaped.
_QUERY = """
SELECT outcome, agent, split_part(body, ',"rules":{', 2) AS rules,
    CASE WHEN outcome = 'deny' THEN date_trunc('minute', at) END AS minute,
    CASE WHEN outcome = 'deny' THEN split_part(
        split_part(split_part(body, ',"reasons":[', 2), '"code":"', 2), '"', 1
    ) END AS code,
    count(*), min(at), max(seq)
FROM audit
WHERE seq > (SELECT seq FROM heads) - $1 AND kind = 'decision'
    AND at > now() - make_interval(days => $2)
GROUP BY 1, 2, 3, 4, 5
"""
# It can take seconds, so reloading a page must use up neither connections nor processors.
_turns: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()


async def recent_decisions(db: Database) -> list[tuple[Record, dict[str, str]]]:
    """Counts of like decisions, each with what its rules did."""
    turn, loop = _turns.setdefault(db, asyncio.Lock()), asyncio.get_running_loop()
    await turn.acquire()
    began = loop.time()
    try:
        rows = await db.fetch(_QUERY, WINDOW_RECORDS, WINDOW_DAYS)
    finally:
        loop.call_later(min(2 * (loop.time() - began), MAX_REST_SECONDS), turn.release)
    return [(row, _rules(row["rules"])) for row in rows]


def _rules(text: str) -> dict[str, str]:
    try:
        return dict(json.JSONDecoder().raw_decode("{" + text)[0]) if text else {}
    except ValueError:
        return {}
