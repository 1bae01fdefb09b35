"""Conversations: where each began, and the session that a connection gives it."""

from datetime import UTC, datetime, timedelta

from asyncpg import Record
from msgspec import Struct

from remit.catalog.workspace import Workspace
from remit.errors import Refused
from remit.pdp.config.model import Agent
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.lifetimes import conversation_of, prolonged
from remit.store.database import Change, Database, Sql
from remit.store.delegations import about, get_delegation, insert, set_expiry
from remit.store.sessions import new_id

MAX_NEW_PER_DAY = 2000
MAX_ANNOUNCED = 32


class Conversation(Struct, frozen=True):
    session: str
    project: str
    folders: tuple[str, ...]
    temporary: tuple[str, ...] = ()


def _from(row: Record | None) -> Conversation | None:
    return Conversation(row[0], row[1], tuple(row[2]), tuple(row[3])) if row else None


async def find(sql: Sql, holder: str, id_: str) -> Conversation | None:
    row = await sql.fetchrow(
        "SELECT session, project, folders, temp_folders FROM conversations"
        " WHERE holder = $1 AND id = $2",
        *(holder, id_),
    )
    return _from(row)


async def begin(
    db: Database,
    holder: str,
    id_: str,
    where: Workspace,
    joins: str = "",
    continues: tuple[str, ...] = (),
) -> Conversation:
    """Store it, unless it is known. `joins` names one whose session and workspace it shares.

    It starts with the history that it had under an earlier connection, or else with that of the
    first known one that it `continues`.
    """
    project, folders = where.project, where.folders
    async with db.change(holder) as change:
        sql = change.connection
        if known := await find(sql, holder, id_):
            return known
        recent = await sql.fetchval(
            "SELECT count(*) FROM conversations"
            " WHERE holder = $1 AND created_at > now() - interval '1 day'",
            holder,
        )
        if recent >= MAX_NEW_PER_DAY:
            raise Refused(f"A session can begin {MAX_NEW_PER_DAY} conversations a day at most.")
        hop = await get_delegation(sql, holder)
        new = await find(sql, holder, joins) if joins else None
        if new is None:
            own = id_ and hop.is_connection
            session = await _start(change, hop, project, (id_, *continues)) if own else hop.session
            new = Conversation(session, project, folders, where.temporary)
            change.record(
                "conversation",
                **about(hop) | {"session": session},
                project=project,
                folders=folders,
            )
        await sql.execute(
            "INSERT INTO conversations (holder, id, session, project, folders, temp_folders)"
            " VALUES ($1, $2, $3, $4, $5, $6)",
            *(holder, id_, new.session, new.project, new.folders, new.temporary),
        )
    return new


async def _start(change: Change, connection: Delegation, project: str, ids: tuple[str, ...]) -> str:
    session = new_id("dlg")
    earlier = await change.connection.fetchval(
        """
        SELECT session FROM conversations WHERE id = ANY($2) AND holder = ANY(array(
            SELECT id FROM delegations WHERE person = $1 AND parent IS NULL AND connection = id
        )) ORDER BY array_position($2, id), created_at DESC LIMIT 1
        """,
        *(connection.person, ids),
    )
    # What the connection itself has read, before an upgrade say, may be in this conversation.
    # That holds for the first day on which conversations are told apart.
    await change.connection.execute(
        """
        INSERT INTO books (name, counts, resources, traces)
        SELECT $1, counts, resources, traces FROM (SELECT) AS one
        LEFT JOIN books ON name = coalesce($3, $2) AND ($3 IS NOT NULL OR NOT EXISTS (
            SELECT FROM conversations WHERE holder = $2 AND created_at < now() - interval '1 day'
        ))
        """,
        *(session, connection.id, earlier),
    )
    await insert(change, conversation_of(connection, session, project, datetime.now(UTC)))
    await change.connection.execute(
        "INSERT INTO session_clients (session, name)"
        " SELECT $1, name FROM session_clients WHERE session = $2",
        *(session, connection.id),
    )
    return session


async def prolong(db: Database, connection: str, session: str, agent: Agent | None) -> None:
    async with db.change("remit") as change:
        root, used = [await get_delegation(change.connection, id_) for id_ in (connection, session)]
        now = datetime.now(UTC)
        for each, end in prolonged(root, used, agent, now, timedelta()) if root.live(now) else ():
            await set_expiry(db, change, each, end)


async def announce(db: Database, holder: str, id_: str, digest: bytes) -> None:
    await db.execute(
        "UPDATE conversations SET used_at = now(), announced = $3::bytea || announced[:$4]"
        " WHERE holder = $1 AND id = $2",
        *(holder, id_, digest, MAX_ANNOUNCED - 1),
    )


async def announcer(db: Database, holder: str, digest: bytes) -> Conversation | None:
    """The conversation that last announced such a call or, failing that, the latest live one."""
    row = await db.fetchrow(
        """
        SELECT c.session, c.project, c.folders, c.temp_folders
        FROM conversations c JOIN delegations d ON d.id = c.session
        WHERE holder = $1 AND c.id <> '' AND expires_at > now()
            AND ($2 = ANY(announced) OR revoked_at IS NULL)
        ORDER BY $2 = ANY(announced) DESC, used_at DESC LIMIT 1
        """,
        *(holder, digest),
    )
    return _from(row)


async def projects_of(db: Database, sessions: list[str]) -> dict[str, str]:
    rows = await db.fetch(
        "SELECT id, project FROM delegations WHERE id = ANY($1) AND project <> ''", sessions
    )
    return {row["id"]: row["project"] for row in rows}
