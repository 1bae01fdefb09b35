"""Approvals in the database. What quotes the arguments is encrypted, and erased when done with."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.errors import Refused, Unavailable
from remit.pdp.approvals import settling
from remit.pdp.approvals.acts import Act
from remit.pdp.approvals.model import Approval, Lasts, State
from remit.pdp.approvals.quorum import is_approver
from remit.pdp.config.model import GROUP_PREFIX, Config, Person
from remit.pdp.effects import Advance, Ask
from remit.store.database import Change, Connection, Database, Sql
from remit.store.long_columns import Row
from remit.store.sessions import APPROVAL_COLUMNS, QUESTIONS, approval_from, touch

SETTLE_ATTEMPTS = 20
OPEN = "state IN ('pending', 'approved', 'rejected')"
# One that stands "once" was given when scopes were wider than they are now.
LAPSED = "standing AND (lasts = 'once' OR lasts_until <= now())"


async def list_approvals(
    db: Database,
    person: str | None = None,
    *,
    pending: bool = True,
    after: datetime | None = None,
    limit: int = 1000,
    config: Config | None = None,
) -> list[Approval]:
    """Those waiting for an answer, oldest first; or else the answered ones, newest first.

    With `config`, a person's include other people's of which they are an approver.
    """
    names = []
    if config and person and person in config.people:
        names = [person, *(GROUP_PREFIX + group for group in config.groups_of(person))]
    which = (
        "state = 'pending' AND expires_at > now() ORDER BY created_at"
        if pending
        else "state <> 'pending' ORDER BY created_at DESC"
    )
    rows = await db.fetch(
        f"SELECT {QUESTIONS.columns}, acts FROM approvals"
        " WHERE ($1::text IS NULL OR person = $1 OR asked_of && $4::text[])"
        f" AND created_at > coalesce($3::timestamptz, '-infinity') AND {which} LIMIT $2",
        *(person, limit, after, names),
    )
    found = await _unsealed(db, db, rows)
    if not (config and person):
        return found
    return [each for each in found if each.person == person or is_approver(each, person, config)]


async def list_standing(db: Database, person: str | None = None) -> list[Approval]:
    """The answers that are in force, newest first."""
    rows = await db.fetch(
        f"""
        SELECT {QUESTIONS.columns}, acts FROM approvals
        WHERE standing AND ($1::text IS NULL OR person = $1) AND CASE lasts
            WHEN 'always' THEN lasts_until > now()
            WHEN 'session' THEN
                (SELECT expires_at > now() FROM delegations WHERE id = approvals.delegation)
        END ORDER BY created_at DESC
        """,
        person,
    )
    return await _unsealed(db, db, rows)


async def arguments_of(db: Database, approval: Approval) -> dict[str, Any] | None:
    """None once the approval has been answered or has expired."""
    sealed = await db.fetchval(
        "SELECT arguments FROM approvals WHERE id = $1 AND expires_at > now()", approval.id
    )
    return msgspec.json.decode(db.keys.unseal(approval.id, sealed), type=dict) if sealed else None


async def settle(
    db: Database,
    person: Person,
    approval_id: str,
    approve: bool,
    lasts: Lasts | None = "once",
    *,
    config_now: Callable[[], Awaitable[Config]],
    add_folder: bool = False,
    reason: str = "",
    through: str = "",
) -> Approval:
    """Without `lasts`, it lasts as long as is usual for the question.

    `config_now` says who is an approver. `through` is the credential, for the record.
    """
    for _ in range(SETTLE_ATTEMPTS):
        config = await config_now()
        async with db.change(person.id) as change:
            approval = await get_approval(db, approval_id, change.connection)
            if approval.question.approvers and config.epoch != change.epoch:
                continue
            lasts = lasts or approval.question.usual
            known = await _bearing_on(change.connection, approval) if lasts != "once" else []
            now = datetime.now(UTC)
            effects = settling.settle(
                approval, person, known, config, now, approve=approve, lasts=lasts, reason=reason
            )
            await _apply(db, change, effects, [approval, *known], "replaced", through)
            if add_folder:
                await _add_folder(db, change, approval)
            return effects[0].approval
    raise Unavailable("The configuration keeps changing")


async def _add_folder(db: Database, change: Change, approval: Approval) -> None:
    if not (folder := approval.question.outside):
        raise Refused("This call names no folder that can be added to the workspace.")
    await change.connection.execute(
        "UPDATE delegations SET folders = array_remove(folders, $2) || $2::text WHERE id = $1",
        *(approval.session, folder),
    )
    await touch(db, change, [approval.session])
    whose = {"session": approval.session, "person": approval.person}
    change.record("folder_added", **whose, agent=approval.question.agent, folder=folder)


async def revoke_standing(db: Database, actor: str, approval_id: str) -> int:
    """Gives the number of standing approvals that ended: all that overlap with this one do."""
    async with db.change(actor) as change:
        approval = await get_approval(db, approval_id, change.connection)
        known = await _bearing_on(change.connection, approval)
        effects = settling.withdraw(approval, known)
        await _apply(db, change, effects, known, "withdrawn")
    ended = {effect.approval.id for effect in effects}
    return sum(each.standing and each.id in ended for each in known)


async def expire_overdue(db: Database) -> None:
    due = f"SELECT true FROM approvals WHERE {OPEN} AND expires_at <= now() OR {LAPSED} LIMIT 1"
    if not await db.fetchval(due):
        return
    async with db.change("remit") as change:
        await expire_within(db, change)


async def expire_within(db: Database, change: Change, delegations: Collection[str] = ()) -> None:
    """Close what is overdue, and all that is open or lasts a session in these delegations."""
    closes = f"{OPEN} AND (expires_at <= now() OR delegation = ANY($1))"
    lapses = f"{LAPSED} OR standing AND lasts = 'session' AND delegation = ANY($1)"
    rows = await change.connection.fetch(
        f"SELECT {QUESTIONS.columns}, {closes}, {lapses} FROM approvals WHERE {closes} OR {lapses}",
        list(delegations),
    )
    before, effects = [], []
    for row, question in await QUESTIONS.read(change.connection, rows):
        closed, lapsed = row[-2:]
        before.append(approval := approval_from(row, question))
        approval = approval.after("expire") if closed else approval
        effects.append(Advance(replace(approval, standing=approval.standing and not lapsed)))
    if effects:
        await _apply(db, change, effects, before, "lapsed")


async def answers(db: Database, approval_ids: Collection[str]) -> dict[str, State]:
    """The state of each of these approvals that is no longer pending."""
    rows = await db.fetch(
        "SELECT id, state FROM approvals WHERE id = ANY($1) AND state <> 'pending'",
        list(approval_ids),
    )
    return {row["id"]: row["state"] for row in rows}


async def insert(db: Database, connection: Connection, asked: Ask) -> None:
    approval, arguments = asked.approval, msgspec.json.encode(asked.arguments)
    *values, acts = msgspec.structs.astuple(approval)
    values[7], values[13] = _json(approval.question), _json(approval.votes)
    await connection.execute(
        f"INSERT INTO approvals ({APPROVAL_COLUMNS}, asked_of, acts, arguments)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
        *values,
        [name for each in approval.question.approvers for name in each.names],
        db.keys.seal(f"{approval.id}/acts", msgspec.json.encode(acts)),
        db.keys.seal(approval.id, arguments),
    )
    QUESTIONS.held[approval.id] = approval.question
    await db.notices.send(connection, "approvals", approval.id)


async def update(connection: Connection, *approvals: Approval) -> None:
    """Store approvals that have moved on. The caller holds the tenant's lock."""
    await connection.executemany(
        "UPDATE approvals SET state = $2, standing = $3, settled_by = $4, lasts = $5,"
        " lasts_until = $6, votes = $7, acts = CASE WHEN $3 THEN acts END,"
        " arguments = CASE WHEN $2 = 'pending' THEN arguments END WHERE id = $1",
        [
            (a.id, a.state, a.standing, a.settled_by, a.lasts, a.lasts_until, _json(a.votes))
            for a in approvals
        ],
    )


async def _apply(
    db: Database,
    change: Change,
    effects: list[Advance],
    before: Iterable[Approval],
    ending: str,
    through: str = "",
) -> None:
    """`ending` is the record's word for an answer that stands no longer."""
    earlier, approvals = {each.id: each for each in before}, [each.approval for each in effects]
    sessions = {approval.session for approval in approvals}
    await update(change.connection, *approvals)
    await db.notices.send_each(change.connection, "approvals", [each.id for each in approvals])
    for approval in approvals:
        if approval.votes != earlier[approval.id].votes:
            state = "endorsed" if approval.state == "pending" else approval.state
            _record(change, approval, state, reason=approval.votes[-1].reason, through=through)
        elif approval.state not in ("refused", earlier[approval.id].state):
            early = approval.state == "expired" and datetime.now(UTC) < approval.expires_at
            cause = "withdrawn" if ending == "withdrawn" else "revoked"
            _record(change, approval, approval.state, cause=cause if early else "")
        if earlier[approval.id].standing and not approval.standing:
            _record(change, approval, ending)
    if people := [approval.person for approval in approvals if approval.lasts == "always"]:
        rows = await change.connection.fetch(
            "SELECT id FROM delegations"
            " WHERE person = ANY($1) AND parent IS NULL AND revoked_at IS NULL",
            people,
        )
        sessions.update(row["id"] for row in rows)
    await touch(db, change, sessions)


def _record(change: Change, approval: Approval, state: str, **said: str) -> None:
    scope, rule = approval.question.scope, {}
    if scope and approval.lasts != "once":
        rule = {"lasts": approval.lasts, "until": approval.lasts_until, "project": scope.project}
    change.record(
        "approval",
        approval=approval.id,
        state=state,
        standing=approval.standing,
        session=approval.session,
        person=approval.person,
        agent=approval.question.agent,
        tool=approval.question.tool,
        **rule,
        **{name: text for name, text in said.items() if text},
    )


async def _bearing_on(connection: Connection, approval: Approval) -> list[Approval]:
    """The person's approvals that are open or stand, and the rejections of sessions that wait."""
    rows = await connection.fetch(
        f"""
        SELECT {QUESTIONS.columns} FROM approvals WHERE person = $1 AND ({OPEN} OR standing)
        UNION SELECT {QUESTIONS.columns} FROM approvals WHERE state = 'refused'
        AND session IN (SELECT session FROM approvals WHERE person = $1 AND state = 'pending')
        """,
        approval.person,
    )
    return [approval_from(*each) for each in await QUESTIONS.read(connection, rows)]


async def get_approval(
    db: Database, approval_id: str, within: Connection | None = None
) -> Approval:
    sql, query = within or db, f"SELECT {QUESTIONS.columns}, acts FROM approvals WHERE id = $1"
    rows = [] if "\0" in approval_id else await sql.fetch(query, approval_id)
    if not (found := await _unsealed(db, sql, rows)):
        raise settling.missing(approval_id)
    return found[0]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


async def _unsealed(db: Database, sql: Sql, rows: Sequence[Row]) -> list[Approval]:
    found = []
    for row, question in await QUESTIONS.read(sql, rows):
        plain = db.keys.unseal(f"{row[0]}/acts", row[-1]) if row[-1] else b"[]"
        acts = msgspec.json.decode(plain, type=tuple[Act, ...])
        found.append(replace(approval_from(row, question), acts=acts))
        await asyncio.sleep(0)
    return found
