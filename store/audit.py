"""Reading the audit log: searches for people, and the whole chain in order for checks."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, get_args

import asyncpg
import msgspec
from msgspec import Struct

from store.database import Database
from store.errors import NotFound
from store.records import Status

BATCH = 1000
MAX_SEQ = 2**63 - 1

_WITH_RESULTS = """
SELECT seq, at, kind, hash, body,
    (SELECT body FROM audit result WHERE result.decision = a.seq AND kind = 'result' LIMIT 1)
FROM audit a
"""
_CONDITIONS = {
    "person": "person = {}",
    "agent": "agent = {}",
    "tool": "tool = {}",
    "session": "session = {}",
    "outcome": "outcome = {}",
    "kind": "kind = {}",
    "text": "strpos(lower(body), lower({})) > 0",
    "since": "at >= {}",
    "until": "at < {}",
    "before": "seq < {}",
    "after": "seq > {}",
    "status": "seq IN (SELECT decision FROM audit WHERE kind = 'result' AND outcome = {})",
}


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


class Record(Struct, frozen=True):
    seq: int
    at: datetime
    kind: str
    hash: str
    body: dict[str, Any]
    # How an allowed call ended, once it has.
    result: dict[str, Any] | None


async def search(
    db: Database,
    wanted: Filter,
    before: int | None = None,
    after: int | None = None,
    limit: int = 50,
) -> list[Record]:
    """A page next to `before` or `after`, newest first. Results join their decisions."""
    terms = {name: value for name, value in msgspec.structs.asdict(wanted).items() if value}
    if any("\0" in value for value in terms.values() if isinstance(value, str)):
        return []
    if wanted.outcome in get_args(Status):
        terms["status"] = terms.pop("outcome")
    if wanted.text:
        terms["text"] = msgspec.json.encode(wanted.text).decode()[1:-1]
    for name, seq in (("before", before), ("after", after)):
        if seq is not None:
            terms[name] = _position(seq)
    conditions = [_CONDITIONS[name].format(f"${n}") for n, name in enumerate(terms, start=2)]
    where = " AND ".join(["kind <> 'result'", *conditions])
    order = "DESC" if after is None else "ASC"
    async with db.connection() as connection:
        rows = await connection.fetch(
            f"{_WITH_RESULTS} WHERE {where} ORDER BY seq {order} LIMIT $1", limit, *terms.values()
        )
    return sorted(map(_record, rows), key=lambda record: -record.seq)


async def get_record(db: Database, seq: int) -> Record:
    async with db.connection() as connection:
        row = await connection.fetchrow(f"{_WITH_RESULTS} WHERE seq = $1", _position(seq))
    if row is None:
        raise NotFound(f"There is no audit record {seq}.")
    return _record(row)


async def head(db: Database) -> tuple[int, bytes]:
    """The position and hash of the newest record."""
    async with db.connection() as connection:
        [(seq, link)] = await connection.fetch("SELECT seq, hash FROM heads")
    return seq, link


async def batches(
    db: Database, after: int, through: int, columns: str = "seq, hash, body"
) -> AsyncIterator[list[asyncpg.Record]]:
    """The chain in order. No connection is held between batches, so a slow reader costs nothing."""
    query = f"SELECT {columns} FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT {BATCH}"
    while after < through:
        async with db.connection() as connection:
            rows = await connection.fetch(query, after, through)
        if not rows:
            return
        yield rows
        after = rows[-1]["seq"]


def _position(seq: int) -> int:
    return min(max(seq, 0), MAX_SEQ)


def _record(row: asyncpg.Record) -> Record:
    seq, at, kind, link, body, result = row
    return Record(seq, at, kind, link.hex(), _fields(body), _fields(result) if result else None)


def _fields(body: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return {"damaged": body}
