"""Approvals in the database. Their arguments are encrypted, and erased once they are answered."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import msgspec

from remit.errors import Refused
from remit.pdp.approvals import settling
from remit.pdp.approvals.model import Approval, State
from remit.pdp.config.model import Person
from remit.pdp.effects import Ask
from remit.store.database import Change, Connection, Database
from remit.store.sessions import APPROVAL_COLUMNS, approval_from, touch

OPEN = "state IN ('pending', 'approved', 'rejected')"


async def list_approvals(
    db: Database,
    person: str | None = None,
    *,
    pending: bool = True,
    after: datetime | None = None,
    limit: int = 1000,
) -> list[Approval]:
    """Those waiting for an answer, oldest first; or else the answered ones, newest first."""
    which = (
        "state = 'pending' AND expires_at > now() ORDER BY created_at"
        if pending
        else "state <> 'pending' ORDER BY created_at DESC"
    )
    async with db.connection() as connection:
        rows = await connection.fetch(
            f"SELECT {APPROVAL_COLUMNS} FROM approvals"
            " WHERE ($1::text IS NULL OR person = $1)"
            f" AND created_at > coalesce($3::timestamptz, '-infinity') AND {which} LIMIT $2",
            *(person, limit, after),
        )
    return [approval_from(tuple(row)) for row in rows]


async def get_approval(db: Database, approval_id: str) -> Approval:
    async with db.connection() as connection:
        return await _approval(connection, approval_id)


async def arguments_of(db: Database, approval: Approval) -> dict[str, Any] | None:
    """None once the approval has been answered or has expired."""
    async with db.connection() as connection:
        sealed = await connection.fetchval(
            "SELECT arguments FROM approvals WHERE id = $1 AND expires_at > now()", approval.id
        )
    return msgspec.json.decode(db.keys.unseal(approval.id, sealed), type=dict) if sealed else None


async def settle(
    db: Database, person: Person, approval_id: str, approve: bool, standing: bool = False
) -> Approval:
    async with db.change(person.id) as change:
        approval, now = await _approval(change.connection, approval_id), datetime.now(UTC)
        effects = settling.settle(approval, person, now, approve=approve, standing=standing)
        await _store_and_record(db, change, [effect.approval for effect in effects])
    return effects[0].approval


async def revoke_standing(db: Database, actor: str, approval_id: str) -> None:
    async with db.change(actor) as change:
        approval = await _approval(change.connection, approval_id)
        if not approval.standing:
            raise Refused("This is not a standing approval.")
        approval = msgspec.structs.replace(approval, standing=False)
        await update(change.connection, approval)
        await touch(db, change, [approval.session])
        _record(change, approval, "withdrawn")


async def expire_overdue(db: Database) -> None:
    async with db.connection() as connection:
        due = f"SELECT true FROM approvals WHERE {OPEN} AND expires_at <= now() LIMIT 1"
        if not await connection.fetchval(due):
            return
    async with db.change("remit") as change:
        await expire_within(db, change)


async def expire_within(db: Database, change: Change, delegations: Collection[str] = ()) -> None:
    """Close the approvals that are overdue, and all open ones of these delegations."""
    rows = await change.connection.fetch(
        f"SELECT {APPROVAL_COLUMNS} FROM approvals"
        f" WHERE {OPEN} AND (expires_at <= now() OR delegation = ANY($1))",
        list(delegations),
    )
    if rows:
        await _store_and_record(db, change, [approval_from(tuple(r)).after("expire") for r in rows])


async def answers(db: Database, approval_ids: Collection[str]) -> dict[str, State]:
    """The state of each of these approvals that is no longer pending."""
    async with db.connection() as connection:
        rows = await connection.fetch(
            "SELECT id, state FROM approvals WHERE id = ANY($1) AND state <> 'pending'",
            list(approval_ids),
        )
    return {row["id"]: row["state"] for row in rows}


async def insert(db: Database, connection: Connection, asked: Ask) -> None:
    approval, arguments = asked.approval, msgspec.json.encode(asked.arguments)
    values = list(msgspec.structs.astuple(approval))
    values[7] = msgspec.json.encode(approval.question).decode()
    await connection.execute(
        f"INSERT INTO approvals ({APPROVAL_COLUMNS}, arguments)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        *values,
        db.keys.seal(approval.id, arguments),
    )
    await db.notices.send(connection, "approvals", approval.id)


async def update(connection: Connection, approval: Approval) -> None:
    """Store an approval that is past pending. The caller holds the tenant's lock."""
    await connection.execute(
        "UPDATE approvals SET state = $2, standing = $3, settled_by = $4, arguments = NULL"
        " WHERE id = $1",
        *(approval.id, approval.state, approval.standing, approval.settled_by),
    )


async def _store_and_record(db: Database, change: Change, approvals: list[Approval]) -> None:
    for approval in approvals:
        await update(change.connection, approval)
        await db.notices.send(change.connection, "approvals", approval.id)
        if approval.state != "refused":
            _record(change, approval, approval.state)
    await touch(db, change, {approval.session for approval in approvals})


def _record(change: Change, approval: Approval, state: str) -> None:
    change.record(
        "approval",
        approval=approval.id,
        state=state,
        standing=approval.standing,
        session=approval.session,
        person=approval.person,
        agent=approval.question.agent,
        tool=approval.question.tool,
    )


async def _approval(connection: Connection, approval_id: str) -> Approval:
    row = "\0" not in approval_id and await connection.fetchrow(
        f"SELECT {APPROVAL_COLUMNS} FROM approvals WHERE id = $1", approval_id
    )
    if not row:
        raise settling.missing(approval_id)
    return approval_from(tuple(row))
