"""Minting, renewing, revoking and listing delegations."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.host.threads import computing
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Chain, Delegation
from remit.pdp.delegation.lifetimes import as_connection, renewed_until
from remit.pdp.delegation.minting import GrantRequest, check_live, child_grant, new_root
from remit.store.approvals import expire_within
from remit.store.database import Addition, Change, Database, Sql
from remit.store.sessions import DELEGATION_COLUMNS, delegation_from, new_id, touch

MAX_DELEGATIONS_PER_SESSION = 2000
# Each change to a session has all of them read again.
MAX_GRANT_BYTES_PER_SESSION = 2**22
AS_THE_AGENT_ALLOWS = GrantRequest()


async def start_session(
    db: Database,
    actor: str,
    rulebook: Rulebook,
    person: str,
    agent: str,
    requested: GrantRequest = AS_THE_AGENT_ALLOWS,
    client: str = "",
    *,
    connects: bool = False,
) -> Delegation:
    """With `connects`, it is a connection: each conversation of its client gets a session."""
    now = datetime.now(UTC)
    root = await asyncio.to_thread(new_root, rulebook, new_id("dlg"), person, agent, requested, now)
    if connects:
        root = as_connection(root, rulebook.config.agents[agent], requested.hours)
    async with db.addition(actor) as change:
        await insert_session(change, root, client)
    return root


async def insert_session(change: Addition, root: Delegation, client: str = "") -> None:
    await change.connection.execute("INSERT INTO books (name) VALUES ($1)", root.id)
    await insert(change, root)
    if client:
        await change.connection.execute(
            "INSERT INTO session_clients (session, name) VALUES ($1, $2)", root.id, client
        )


async def client_names(db: Database, sessions: list[str]) -> dict[str, str]:
    """For those of the sessions that were started for a client, what it called itself."""
    rows = await db.fetch(
        "SELECT session, name FROM session_clients WHERE session = ANY($1)", sessions
    )
    return {row["session"]: row["name"] for row in rows}


async def delegate(
    db: Database,
    rulebook: Rulebook,
    parent_id: str,
    agent: str,
    requested: GrantRequest = AS_THE_AGENT_ALLOWS,
) -> Delegation:
    """Mint a child, for whoever holds the parent."""
    now, chain = datetime.now(UTC), await load_chain(db, parent_id)
    grant, expires_at = await computing.run(child_grant, rulebook, chain, agent, requested, now)
    session, person = chain[-1].session, chain[-1].person
    child = Delegation(new_id("dlg"), session, parent_id, person, agent, grant, now, expires_at)
    async with db.change(parent_id) as change:
        check_live(await load_chain(change.connection, parent_id), now)
        await insert(change, child)
        count, size = await change.connection.fetchval(
            "SELECT (count(*), sum(octet_length(bounds))) FROM delegations WHERE session = $1",
            session,
        )
        if count > MAX_DELEGATIONS_PER_SESSION or size > MAX_GRANT_BYTES_PER_SESSION:
            raise Refused(
                f"A session has {MAX_DELEGATIONS_PER_SESSION} delegations at most, and their "
                f"grants come to {MAX_GRANT_BYTES_PER_SESSION >> 20} MiB at most."
            )
        await touch(db, change, [session])
    return child


async def select(sql: Sql, clauses: str, *values: object) -> list[Delegation]:
    rows = await sql.fetch(f"SELECT {DELEGATION_COLUMNS} FROM delegations {clauses}", *values)
    return list(map(delegation_from, rows))


async def load_chain(sql: Sql, leaf: str) -> Chain:
    """From the root down, without the rest of the session. Empty if there is no such delegation."""
    rows = await sql.fetch(
        f"""
        WITH RECURSIVE hops (hop, above, height) AS (
            SELECT id, parent, 0 FROM delegations WHERE id = $1
            UNION ALL SELECT id, parent, height + 1 FROM delegations JOIN hops ON id = above
        )
        SELECT {DELEGATION_COLUMNS} FROM delegations JOIN hops ON id = hop ORDER BY height DESC
        """,
        leaf,
    )
    return tuple(delegation_from(tuple(row)) for row in rows)


async def insert(change: Addition, new: Delegation) -> None:
    values = list(msgspec.structs.astuple(new))
    values[5] = msgspec.json.encode(new.grant).decode()
    await change.connection.execute(
        f"INSERT INTO delegations ({DELEGATION_COLUMNS})"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
        *values,
    )
    change.record(
        "delegation", **about(new), parent=new.parent, grant=new.grant, expires_at=new.expires_at
    )


async def renew(
    db: Database, actor: str, rulebook: Rulebook, session: str, hours: float | None = None
) -> Delegation:
    """Give a root a new expiry. Its token, budget and history stay as they are."""
    async with db.change(actor) as change:
        root = await get_delegation(change.connection, session)
        until = renewed_until(
            root, rulebook.config.agents.get(root.agent), hours, datetime.now(UTC)
        )
        return await set_expiry(db, change, root, until)


async def set_expiry(db: Database, change: Change, root: Delegation, when: datetime) -> Delegation:
    """No conversation outlasts its connection."""
    rows = await change.connection.fetch(
        "UPDATE delegations SET expires_at = $2"
        " WHERE id = $1 OR (connection = $1 AND expires_at > $2) RETURNING id",
        *(root.id, when),
    )
    await touch(db, change, [row["id"] for row in rows])
    change.record("renewal", **about(root), expires_at=when)
    return replace(root, expires_at=when)


async def revoke(db: Database, actor: str, delegation: str) -> list[str]:
    """Revoke a delegation and all below it. Returns the ids of those that were not yet revoked."""
    await get_delegation(db, delegation)
    async with db.revocation(actor) as change:
        return await revoke_within(db, change, id=delegation)


async def revoke_all(
    db: Database, actor: str, *, person: str | None = None, agent: str | None = None
) -> list[str]:
    """Revoke every delegation of a person, of an agent, or of that agent for that person."""
    if person is None and agent is None:
        raise Refused("Name a person or an agent.")
    async with db.revocation(actor) as change:
        return await revoke_within(db, change, person=person, agent=agent)


async def revoke_within(
    db: Database, change: Change, **equal: str | Sequence[str] | None
) -> list[str]:
    """Revoke the delegations whose columns have these values, and all below them."""
    wanted = {
        column: [value] if isinstance(value, str) else value
        for column, value in equal.items()
        if value is not None
    }
    condition = " AND ".join(f"{column} = ANY(${n})" for n, column in enumerate(wanted, 1))
    # Only when no column is named at all. One that is None must not widen a revocation.
    condition = condition if equal else "true"
    rows = await change.connection.fetch(
        f"""
        WITH RECURSIVE doomed (doomed_id, doomed_session) AS (
            SELECT id, session FROM delegations WHERE {condition} AND revoked_at IS NULL
            UNION
            SELECT id, session FROM delegations JOIN doomed
                ON (session = doomed_session AND parent = doomed_id) OR connection = doomed_id
        )
        UPDATE delegations SET revoked_at = now()
        WHERE id = ANY(array(SELECT doomed_id FROM doomed)) AND revoked_at IS NULL
        RETURNING id AS delegation, session, person, agent
        """,
        *wanted.values(),
    )
    for row in rows:
        change.record("revocation", **row)
    ids = [row["delegation"] for row in rows]
    await expire_within(db, change, delegations=ids)
    await touch(db, change, {row["session"] for row in rows})
    return ids


async def list_sessions(
    db: Database,
    *,
    person: str = "",
    agent: str = "",
    live: bool | None = None,
    before: datetime | None = None,
    limit: int | None = 50,
    sub_agents: bool = False,
) -> list[Delegation]:
    """Roots, newest first. `before` is the `created_at` of the last one on the page before.

    With `sub_agents`, the agent may be anywhere in the session.
    """
    return await select(
        db,
        """
        WHERE parent IS NULL AND ($1 = '' OR person = $1)
            AND ($2 = '' OR agent = $2
                OR $6 AND id IN (SELECT session FROM delegations WHERE agent = $2))
            AND ($3::boolean IS NULL OR $3 = (revoked_at IS NULL AND expires_at > now()))
            AND created_at < coalesce($4::timestamptz, 'infinity')
        ORDER BY created_at DESC LIMIT $5
        """,
        *(person, agent, live, before, limit, sub_agents),
    )


async def ending_sessions(db: Database, within: timedelta, limit: int) -> list[Delegation]:
    """Live roots that are in the last quarter of their life and end so soon, the soonest first."""
    return await select(
        db,
        """
        WHERE parent IS NULL AND revoked_at IS NULL AND expires_at > now()
            AND coalesce(connection, id) = id AND NOT extends
            AND expires_at - now() < least($1, (expires_at - created_at) / 4)
        ORDER BY expires_at LIMIT $2
        """,
        *(within, limit),
    )


async def get_delegation(sql: Sql, delegation: str) -> Delegation:
    if "\0" not in delegation and (found := await select(sql, "WHERE id = $1", delegation)):
        return found[0]
    raise NotFound(f"There is no delegation {delegation!r}.")


def about(delegation: Delegation) -> dict[str, str]:
    return {
        "delegation": delegation.id,
        "session": delegation.session,
        "person": delegation.person,
        "agent": delegation.agent,
    }
