"""How far each webhook has got, and whose turn it is to take it further."""

from datetime import datetime

from asyncpg import Record
from msgspec import Struct

from remit.store.database import Database

# Longer than one delivery may take. If the process dies, another goes on after this.
TURN_SECONDS = 15
MAX_REMEMBERED = 500


class Cursor(Struct):
    name: str
    seq: int
    due_at: datetime
    sent: list[str]
    # In a row.
    failures: int
    error: str
    delivered_at: datetime | None
    # The last one that was delivered.
    checkpoint: int
    checkpoint_at: datetime | None


class TurnLost(Exception):
    """The webhook was deleted, or this process was so slow that another took over."""


_COLUMNS = ", ".join(Cursor.__struct_fields__)


async def list_cursors(db: Database, *, due: bool = False) -> dict[str, Cursor]:
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM webhook_cursors WHERE due_at <= now() OR NOT $1", due
    )
    return {row["name"]: Cursor(*row) for row in rows}


async def take_turn(db: Database, name: str) -> Cursor:
    row = await db.fetchrow(
        "UPDATE webhook_cursors SET due_at = now() + make_interval(secs => $2)"
        f" WHERE name = $1 AND due_at <= now() RETURNING {_COLUMNS}",
        *(name, TURN_SECONDS),
    )
    if row is None:
        raise TurnLost
    return Cursor(*row)


async def store_cursor(db: Database, cursor: Cursor, due_in: float) -> None:
    """Keep the turn with TURN_SECONDS, or give it up with how long everyone is to wait."""
    del cursor.sent[:-MAX_REMEMBERED]
    due_at = await db.fetchval(
        "UPDATE webhook_cursors SET seq = $2, sent = $4, failures = $5, error = $6,"
        " delivered_at = $7, checkpoint = $8, checkpoint_at = $9,"
        " due_at = now() + make_interval(secs => $10)"
        " WHERE name = $1 AND due_at = $3 RETURNING due_at",
        *(getattr(cursor, field) for field in Cursor.__struct_fields__),
        due_in,
    )
    if due_at is None:
        raise TurnLost
    cursor.due_at = due_at


async def notable_records(db: Database, after: int, through: int, kinds: list[str]) -> list[Record]:
    """Those of these kinds, and the decisions that allowed nothing."""
    return await db.fetch(
        "SELECT seq, at, kind, body FROM audit WHERE seq > $1 AND seq <= $2"
        " AND (kind = ANY($3) OR kind = 'decision' AND outcome <> 'allow') ORDER BY seq",
        *(after, through, kinds),
    )


async def still_waiting(db: Database, approvals: list[str]) -> list[Record]:
    return await db.fetch(
        "SELECT id, created_at, asked_of FROM approvals"
        " WHERE id = ANY($1) AND state = 'pending' AND expires_at > now()",
        approvals,
    )
