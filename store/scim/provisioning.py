"""Changes to users and groups. Each commits together with what it does to people."""

import asyncpg
from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.pdp.config.identities import (
    RoleRules,
    Stated,
    after_leaving,
    in_groups,
    provisioned,
)
from remit.pdp.config.model import Person
from remit.store.access import shut_out
from remit.store.config import load_people, save_people
from remit.store.database import Change, Connection, Database
from remit.store.delegations import revoke_within
from remit.store.identities import list_identities
from remit.store.scim.resources import group_names, groups_of, users_within

ACTOR = "provisioning"
SAVED_AT_ONCE = 250


class Taken(Refused):
    pass


class Stale(Refused):
    pass


async def put(db: Database, stated: Stated, version: int | None, rules: RoleRules) -> None:
    """Create it, or replace the given version of it."""
    async with db.change(ACTOR) as change:
        connection = change.connection
        old = await _current(connection, stated.id, version) if version else None
        is_user = stated.kind == "User"
        person = old["person"] if old else await _person(connection, stated) if is_user else None
        gone, new = stated.against({} if is_user else await _members(connection, stated))
        renamed = not old or (old["name"], old["external_id"]) != (stated.name, stated.external_id)
        users = await users_within(connection, [*gone, *new] + [stated.id] * renamed)
        before = await groups_of(connection, [*users])
        was_active = old["active"] if old else True
        active = was_active if stated.active is None else stated.active
        await _write(connection, stated, person, active, gone, new)
        people = await _regrouped(connection, users, before, rules)
        if person:
            stored = (await load_people(connection, [person])).get(person, Person(person))
            if old:
                given = (await groups_of(connection, [stated.id]))[stated.id]
                stored = in_groups(stored, await group_names(connection) - given, given)
            people[person] = provisioned(stored, stated, active, was_active)
        await _save(db, change, people)
        _record(change, "update" if old else "create", stated.kind, stated.name)


async def delete(db: Database, id_: str, version: int, rules: RoleRules) -> None:
    """A user's person stays, disabled, since records and policies name them."""
    async with db.change(ACTOR) as change:
        connection = change.connection
        old = await _current(connection, id_, version)
        users = await users_within(connection, [id_])
        before = await groups_of(connection, [*users])
        await connection.execute("DELETE FROM scim_resources WHERE id = $1", id_)
        people = await _regrouped(connection, users, before, rules)
        if (person := old["person"]) in people:
            people[person] = replace(people[person], enabled=False)
            await revoke_within(db, change, person=person)
        await _save(db, change, people)
        _record(change, "delete", old["kind"], old["name"])


async def _members(connection: Connection, group: Stated) -> dict[str, str]:
    query = "SELECT member, body FROM scim_members WHERE parent = $1"
    among = " AND ($2::text[] IS NULL OR member = ANY($2))"
    return dict(map(tuple, await connection.fetch(query + among, group.id, group.among)))


def _record(change: Change, action: str, kind: str, name: str) -> None:
    change.record("provisioning", action=action, resource=kind.lower(), name=name)


async def _current(connection: Connection, id_: str, version: int) -> asyncpg.Record:
    row = await connection.fetchrow("SELECT * FROM scim_resources WHERE id = $1", id_)
    if row is None:
        raise NotFound(f"There is no resource {id_}.")
    if row["version"] != version:
        raise Stale("It has changed meanwhile.")
    return row


async def _person(connection: Connection, user: Stated) -> str:
    """Whoever has signed in with this account, is listed by its name or address, or is new."""
    name = user.name.lower() if user.name.isascii() else user.name
    wanted = [each for each in (name, user.address) if each]
    listed = await connection.fetch(
        """
        SELECT person, 0 AS place FROM identities WHERE subject = $1
        UNION SELECT key, array_position($2, lower(key COLLATE "C")) FROM config
        WHERE kind = 'people' AND lower(key COLLATE "C") = ANY($2) ORDER BY place, person
        """,
        user.external_id,
        [*wanted, f"oidc:{user.external_id.lower()}"],
    )
    new = ("_".join(each.split()) for each in reversed(wanted))
    options = [*(row["person"] for row in listed), *new]
    taken = await connection.fetchval(
        """
        SELECT array(
            SELECT lower(person) FROM scim_resources WHERE person = ANY($1)
            UNION SELECT lower(key) FROM config
            WHERE kind = 'people' AND key = ANY($1) AND body::json -> 'service' IS NOT NULL
        )
        """,
        options,
    )
    for option in options:
        if option.lower() not in taken:
            return str(option)
    raise Taken(f"Another user already is {options[0]}.")


async def _write(
    connection: Connection,
    stated: Stated,
    person: str | None,
    active: bool,
    gone: list[str],
    new: dict[str, str],
) -> None:
    try:
        await connection.execute(
            """
            INSERT INTO scim_resources
                (id, kind, name, folded, external_id, address, active, body, person)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (tenant, id) DO UPDATE SET
                name = $3, folded = $4, external_id = $5, address = $6, active = $7, body = $8,
                version = scim_resources.version + 1, changed_at = now()
            """,
            *(stated.id, stated.kind, stated.name, stated.folded, stated.external_id),
            *(stated.address, active, stated.body, person),
        )
    except asyncpg.UniqueViolationError:
        raise Taken(f"Another {stated.kind.lower()} is called {stated.name}.") from None
    await connection.execute(
        "DELETE FROM scim_members WHERE parent = $1 AND member = ANY($2)", stated.id, gone
    )
    # An unknown member is left out. Refusing it would also refuse a removal that came with it.
    await connection.execute(
        """
        INSERT INTO scim_members (parent, member, body)
        SELECT $1, id, new.body FROM unnest($2::text[], $3::text[]) new (id, body)
        JOIN scim_resources USING (id)
        ON CONFLICT (tenant, parent, member) DO UPDATE SET body = excluded.body
        """,
        *(stated.id, [*new], [*new.values()]),
    )


async def _regrouped(
    connection: Connection, users: dict[str, str], before: dict[str, set[str]], rules: RoleRules
) -> dict[str, Person]:
    """These users' people in the groups that they have now, without roles that rested on others."""
    after = await groups_of(connection, [*users])
    people = await load_people(connection, [*users.values()])
    linked = await list_identities(connection, [*people])
    for user, id_ in users.items():
        if id_ in people:
            lost = before[user] - after[user]
            people[id_] = in_groups(people[id_], lost, after[user])
            if id_ in linked:
                people[id_] = after_leaving(people[id_], lost, linked[id_], rules)
    return people


async def _save(db: Database, change: Change, people: dict[str, Person]) -> None:
    everyone = [*people.values()]
    # In parts, since a transaction that idles loses the tenant's lock.
    for start in range(0, len(everyone), SAVED_AT_ONCE):
        await save_people(db, change, everyone[start : start + SAVED_AT_ONCE])
    if roleless := [person.id for person in everyone if not person.roles]:
        await shut_out(db, change, *roleless)
