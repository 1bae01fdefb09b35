"""The stored configuration. A change to it is all or nothing, versioned and recorded."""

import asyncio
from datetime import datetime
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

import asyncpg
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.pacing import pace
from remit.host.slices import undelayed
from remit.host.threads import chores
from remit.pdp.config.defaults import administrators
from remit.pdp.config.model import KINDS, Config, Item, Person
from remit.pdp.config.plans import Edit, Key, Plan, config_of, make_plan, shown
from remit.store.access import end_access
from remit.store.database import Change, Connection, Database, Sql
from remit.store.delegations import revoke_within

_REVISION = "epoch - relation_epochs"
_OWN_REVISION = f"SELECT {_REVISION} FROM heads WHERE epoch_raised_by = pg_current_xact_id()"

_DECODERS = {kind: msgspec.json.Decoder(model) for kind, (model, _) in KINDS.items()}


class Version(Struct, frozen=True):
    version: int
    author: str
    saved_at: datetime
    # An `Item`, or None for a deletion.
    item: Any


class _Reading(Struct):
    """The latest one. Every open request meets a change at once, and only the first reads it."""

    turn: asyncio.Lock
    config: Config | None = None
    # The item that each row gave.
    items: dict[object, Item] = {}


# Without and with secrets.
_readings: WeakKeyDictionary[Database, dict[bool, _Reading]] = WeakKeyDictionary()


async def load_config(
    db: Database, previous: Config | None = None, secrets: bool = False
) -> Config:
    """The configuration now. That is `previous` itself if nothing has changed since."""
    if previous:
        [(epoch, revision)] = await db.fetch(f"SELECT epoch, {_REVISION} FROM heads")
        if revision == previous.revision:
            return _at(epoch, previous)
    reading = _readings.setdefault(db, {}).setdefault(secrets, _Reading(asyncio.Lock()))
    async with undelayed(), reading.turn:
        latest = previous and reading.config
        rows = await db.fetch(
            f"SELECT epoch, {_REVISION} AS revision, kind, key, version, body, sealed"
            f" FROM heads LEFT JOIN config ON {_REVISION} <> $1 ORDER BY kind, key",
            latest.revision if latest else -1,
        )
        if latest and latest.revision == rows[0]["revision"]:
            return _at(rows[0]["epoch"], latest)
        await db.load_keys()
        config, reading.items = await asyncio.to_thread(_decoded, db, rows, secrets, reading.items)
        reading.config = config
        return config


def _at(epoch: int, config: Config) -> Config:
    return config if config.epoch == epoch else replace(config, epoch=epoch)


def _decoded(
    db: Database, rows: list[asyncpg.Record], secrets: bool, known: dict[object, Item]
) -> tuple[Config, dict[object, Item]]:
    read, items, versions = dict[object, Item](), {}, {}
    for _, _, kind, key, version, body, sealed in rows:
        if kind:
            if (item := known.get(row := (kind, key, body, sealed))) is None:
                whole = db.keys.unseal(f"{kind}/{key}", sealed) if sealed and secrets else body
                item = _DECODERS[kind].decode(whole)
                # What was stored in clear may since have come to count as a secret.
                item = item if secrets else shown(item)
            read[row] = items[place := (kind, key)] = item
            versions[place] = version
    config = config_of(rows[0]["epoch"], items, versions)
    return replace(config, revision=rows[0]["revision"]), read


async def write_plan(db: Database, actor: str, plan: Plan, revision: int) -> bool:
    """False if the configuration is no longer the revision that the plan was made for."""
    writing = await chores.run(_prepared, db, plan, await _next_versions(db, plan))

    async def write(*, locked: bool) -> None:
        async with db.change(actor, locked=locked) as change:
            await _store(change, writing)
            if await change.connection.fetchval(_OWN_REVISION) != revision + 1:
                raise _Overtaken
            await _follow_up(db, change, writing)

    try:
        try:
            # Calls go on while the rows are written. The epoch rises when that statement ends.
            await write(locked=False)
        except asyncpg.LockNotAvailableError:
            await write(locked=True)
    except (_Overtaken, asyncpg.UniqueViolationError):
        return False
    return True


async def load_people(connection: Connection, ids: list[str]) -> dict[str, Person]:
    rows = await connection.fetch(
        "SELECT key, body FROM config WHERE kind = 'people' AND key = ANY($1)", ids
    )
    return {key: msgspec.json.decode(body, type=Person) for key, body in rows}


async def save_people(db: Database, change: Change, people: list[Person]) -> None:
    """Save within a larger change, reading only them and the administrators. Raises Invalid."""
    admins = await change.connection.fetchval(
        "SELECT array(SELECT key FROM config WHERE kind = 'people' AND body LIKE '%\"admin\"%')"
    )
    stored = await load_people(change.connection, [*admins, *(person.id for person in people)])
    current = Config(people=stored, versions={("people", id_): 0 for id_ in stored})
    put = [("people", person) for person in people if person != stored.get(person.id)]
    plan = make_plan(current, put, (), merge=False, prune=False, home=None)
    if plan.edits:
        writing = _prepared(db, plan, await _next_versions(change.connection, plan))
        await _store(change, writing)
        await _follow_up(db, change, writing)


class _Overtaken(Exception):
    pass


class _Writing(Struct):
    # Kinds, keys, versions, bodies and sealed items.
    columns: list[tuple[object, ...]]
    records: list[tuple[str, dict[str, Any]]]
    edits: list[Edit]


async def _next_versions(sql: Sql, plan: Plan) -> list[int]:
    versions: list[int] = await sql.fetchval(
        """SELECT ARRAY(
            SELECT 1 + coalesce(
                (SELECT max(version) FROM config_versions WHERE kind = e.kind AND key = e.key), 0
            ) FROM unnest($1::text[], $2::text[]) WITH ORDINALITY e (kind, key, place)
            ORDER BY place
        )""",
        [edit.kind for edit in plan.edits],
        [edit.key for edit in plan.edits],
    )
    return versions


def _prepared(db: Database, plan: Plan, versions: list[int]) -> _Writing:
    rows, records = [], []
    for edit, version in zip(plan.edits, versions, strict=True):
        pace()
        body = sealed = digest = None
        if (item := plan.items.get((edit.kind, edit.key))) is not None:
            public, whole = msgspec.json.encode(shown(item)), msgspec.json.encode(item)
            body, digest = public.decode(), sha256(public).hexdigest()
            sealed = db.keys.seal(f"{edit.kind}/{edit.key}", whole) if whole != public else None
        rows.append((edit.kind, edit.key, version, body, sealed))
        about = {"section": edit.kind, "key": edit.key, "version": version}
        change = {"action": edit.action, "fields": edit.fields, "sha256": digest}
        records.append(("config", about | change))
        if edit.widenings:
            records.append(("containment", about | {"widenings": edit.widenings}))
    return _Writing(list(zip(*rows, strict=True)), records, plan.edits)


async def _store(change: Change, writing: _Writing) -> None:
    await change.connection.execute(
        """
        WITH edit AS (
            SELECT * FROM unnest($1::text[], $2::text[], $3::int[], $4::text[], $5::bytea[])
                e (kind, key, version, body, sealed)
        ), deleted AS (
            -- As a join, this could be planned as a loop over all edits for each item.
            DELETE FROM config WHERE EXISTS (SELECT FROM edit WHERE body IS NULL)
                AND ((kind, key) IN (SELECT kind, key FROM edit WHERE body IS NULL)) IS TRUE
        ), stored AS (
            INSERT INTO config (kind, key, version, body, sealed)
            SELECT kind, key, version, body, sealed FROM edit WHERE body IS NOT NULL
            ON CONFLICT (tenant, kind, key) DO UPDATE
            SET version = excluded.version, body = excluded.body, sealed = excluded.sealed
        )
        INSERT INTO config_versions (kind, key, version, body, author)
        SELECT kind, key, version, body, $6 FROM edit
        """,
        *writing.columns,
        change.actor,
    )


async def _follow_up(db: Database, change: Change, writing: _Writing) -> None:
    for kind, fields in writing.records:
        change.record(kind, **fields)
    # Otherwise a later namesake would bring the old sessions back to life.
    for kind, column in (("people", "person"), ("agents", "agent")):
        if gone := [e.key for e in writing.edits if e.kind == kind and e.action == "delete"]:
            await revoke_within(db, change, **{column: gone})
    people = (edit for edit in writing.edits if edit.kind == "people")
    if barred := [e.key for e in people if not (e.after and e.after.get("enabled", True))]:
        await end_access(change, *barred)


async def history(db: Database, kind: str, key: str) -> list[Version]:
    """Every version of an item, newest first, without secrets."""
    rows = await db.fetch(
        "SELECT version, author, saved_at, body FROM config_versions"
        " WHERE kind = $1 AND key = $2 ORDER BY version DESC",
        kind,
        key,
    )
    return [
        Version(version, author, saved_at, body and shown(_DECODERS[kind].decode(body)))
        for version, author, saved_at, body in rows
    ]


async def deleted_policies(db: Database) -> dict[str, datetime]:
    """When each was deleted, latest first."""
    rows = await db.fetch(
        "SELECT key, max(saved_at) FROM config_versions WHERE kind = 'policies'"
        " AND key NOT IN (SELECT key FROM config WHERE kind = 'policies')"
        " GROUP BY key ORDER BY 2 DESC"
    )
    return dict(map(tuple, rows))


async def policies_saved_at(db: Database) -> dict[str, float]:
    rows = await db.fetch(
        "SELECT key, saved_at FROM config JOIN config_versions USING (kind, key, version)"
        " WHERE kind = 'policies'"
    )
    return {name: saved_at.timestamp() for name, saved_at in rows}


async def ever_saved(db: Database) -> tuple[dict[Key, int], set[str]]:
    """The last version of each policy and agent, and the policies that have had one text twice."""
    rows = await db.fetch(
        "SELECT kind, key, max(version), count(*) > count(DISTINCT body) FROM config_versions"
        " WHERE kind IN ('policies', 'agents') GROUP BY kind, key"
    )
    ever = {(kind, key): version for kind, key, version, _ in rows}
    return ever, {key for kind, key, _, repeated in rows if kind == "policies" and repeated}


async def first_administrator(db: Database, config: Config) -> str:
    """Of today's administrators, the one who was added first."""
    first = await db.fetchval(
        "SELECT key FROM config_versions WHERE kind = 'people' AND key = ANY($1)"
        " ORDER BY saved_at, ctid LIMIT 1",
        administrators(config),
    )
    return str(first)
