"""Provisioned users and groups."""

from datetime import datetime

from msgspec import Struct

from remit.store.database import Sql


class Stored(Struct, frozen=True):
    id: str
    kind: str
    body: str
    version: int
    created_at: datetime
    changed_at: datetime
    members: list[str]


async def find(
    sql: Sql,
    kinds: list[str],
    equal: tuple[str, str] | None = None,
    *,
    offset: int = 0,
    limit: int | None = None,
    among: list[str] | None = None,
) -> tuple[int, list[Stored]]:
    """How many there are, and a page of them. `equal` is a column of ours, and its value.

    With `among`, a group has only those of its members.
    """
    test = f"{equal[0]} = $2" if equal else "$2::text IS NULL"
    chosen = f"FROM scim_resources r WHERE kind = ANY($1) AND {test}"
    values = (kinds, equal and equal[1])
    rows = await sql.fetch(
        "SELECT id, kind, body, version, created_at, changed_at,"
        " array(SELECT body FROM scim_members WHERE parent = r.id"
        " AND ($5::text[] IS NULL OR member = ANY($5)) ORDER BY member)"
        f" {chosen} ORDER BY created_at, id OFFSET $3 LIMIT $4",
        *(*values, offset, limit, among),
    )
    total = await sql.fetchval(f"SELECT count(*) {chosen}", *values)
    return total, [Stored(*row) for row in rows]


async def person_for(sql: Sql, subject: str, address: str) -> str | None:
    """The provisioned person whom an account's subject names, or else its verified address."""
    person: str | None = await sql.fetchval(
        "SELECT person FROM scim_resources WHERE kind = 'User'"
        " AND (external_id = $1 OR $2 <> '' AND $2 IN (folded, address))"
        " ORDER BY external_id = $1 DESC, folded = $2 DESC, created_at LIMIT 1",
        subject,
        address,
    )
    return person


async def groups_of(sql: Sql, users: list[str]) -> dict[str, set[str]]:
    """By each user's id, the names and external ids of their groups, however deeply nested."""
    rows = await sql.fetch(
        """
        WITH RECURSIVE line (member, parent) AS (
            SELECT member, parent FROM scim_members WHERE member = ANY($1)
            UNION SELECT l.member, m.parent FROM line l JOIN scim_members m ON m.member = l.parent
        )
        SELECT member, name, external_id FROM line JOIN scim_resources ON id = parent
        """,
        users,
    )
    found: dict[str, set[str]] = {user: set() for user in users}
    for user, *names in rows:
        found[user].update(filter(None, names))
    return found


async def groups_given(sql: Sql, person: str) -> set[str]:
    user = await sql.fetchval("SELECT id FROM scim_resources WHERE person = $1", person)
    return (await groups_of(sql, [user]))[user]


async def users_within(sql: Sql, ids: list[str]) -> dict[str, str]:
    """The person of each user who is, or is somewhere in, one of these."""
    rows = await sql.fetch(
        """
        WITH RECURSIVE inside (id) AS (
            SELECT unnest($1::text[]) COLLATE "C"
            UNION SELECT member FROM inside JOIN scim_members ON parent = id
        )
        SELECT id, person FROM inside JOIN scim_resources USING (id) WHERE kind = 'User'
        """,
        ids,
    )
    return {row["id"]: row["person"] for row in rows}


async def group_names(sql: Sql) -> set[str]:
    rows = await sql.fetch("SELECT name, external_id FROM scim_resources WHERE kind = 'Group'")
    return {name for row in rows for name in row.values() if name}


async def activity(sql: Sql, person: str | None = None) -> dict[str, bool]:
    """Whether each provisioned person, or this one, is active."""
    rows = await sql.fetch(
        "SELECT person, active FROM scim_resources WHERE person = coalesce($1, person)", person
    )
    return {row["person"]: row["active"] for row in rows}
