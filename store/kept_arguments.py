"""Copies of calls' arguments, encrypted, beside the audit chain."""

from collections.abc import Sequence

from remit.errors import Refused
from remit.store.database import Database


def _purpose(decision: int, digest: str) -> str:
    return f"arguments/{decision}/{digest}"


async def keep(db: Database, copies: Sequence[tuple[int, str, bytes]], days: int) -> None:
    """Each copy comes with its decision's position and digest."""
    sealed = [db.keys.seal(_purpose(decision, digest), data) for decision, digest, data in copies]
    await db.execute(
        "INSERT INTO kept_arguments (decision, sealed, expires_at)"
        " SELECT *, now() + make_interval(days => $3) FROM unnest($1::bigint[], $2::bytea[])"
        " ON CONFLICT DO NOTHING",
        *([copy[0] for copy in copies], sealed, days),
    )


async def find(db: Database, decision: int, digest: str) -> bytes | None:
    """Raises Refused if the copy was not made for a record with this position and digest."""
    sealed = await db.fetchval(
        "SELECT sealed FROM kept_arguments WHERE decision = $1 AND expires_at > now()", decision
    )
    try:
        return db.keys.unseal(_purpose(decision, digest), sealed) if sealed else None
    except ValueError:
        raise Refused(
            "The copy of the arguments does not match this record. One of them has been changed."
        ) from None


async def expire(db: Database, days: int) -> None:
    """A shorter period also applies to earlier copies. With none, they last as was promised."""
    await db.execute("DELETE FROM kept_arguments WHERE expires_at <= now()")
    if days:
        await db.execute(
            "DELETE FROM kept_arguments WHERE kept_at <= now() - make_interval(days => $1)",
            days,
        )
