"""The stored configuration. A change to it is all or nothing, versioned and recorded."""

import asyncio
import threading
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

import asyncpg
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.pdp.config.defaults import administrators
from remit.pdp.config.model import KINDS, Config, Item, Person
from remit.pdp.config.plans import Edit, Key, Plan, config_of, make_plan, shown
from remit.store.access import end_access
from remit.store.database import Change, Connection, Database
from remit.store.delegations import revoke_within

_REVISION = "epoch - relation_epochs"

_DECODERS = {kind: msgspec.json.Decoder(model) for kind, (model, _) in KINDS.items()}


class Version(Struct, frozen=True):
    version: int
    author: str
    saved_at: datetime
    # An `Item`, or None for a deletion.
    item: Any


# Without and with secrets: the item that each row gave when it was last read.
_items: WeakKeyDictionary[Database, dict[bool, dict[object, Item]]] = WeakKeyDictionary()
_decoding = {False: threading.Lock(), True: threading.Lock()}


async def load_config(
    db: Database, previous: Config | None = None, secrets: bool = False
) -> Config:
    """The configuration now. That is `previous` itself if nothing has changed since."""
    rows = await db.fetch(
        f"SELECT epoch, {_REVISION} AS revision, kind, key, version, body, sealed"
        f" FROM heads LEFT JOIN config ON {_REVISION} <> $1 ORDER BY kind, key",
        previous.revision if previous else -1,
    )
    if previous and previous.revision == rows[0]["revision"]:
        epoch = rows[0]["epoch"]
        return previous if previous.epoch == epoch else replace(previous, epoch=epoch)
    await db.load_keys()
    return await asyncio.to_thread(_decoded_once, db, rows, secrets)


def _decoded_once(db: Database, rows: list[asyncpg.Record], secrets: bool) -> Config:
    """Every open request meets a change at once. All but the first find its items decoded."""
    with _decoding[secrets]:
        return _decoded(db, rows, secrets)


def _decoded(db: Database, rows: list[asyncpg.Record], secrets: bool) -> Config:
    known = _items.setdefault(db, {}).get(secrets, {})
    read, items, versions = dict[object, Item](), {}, {}
    for _, _, kind, key, version, body, sealed in rows:
        if kind:
            if (item := known.get(row := (kind, key, body, sealed))) is None:
                whole = db.keys.unseal(f"{kind}/{key}", sealed) if sealed and secrets else body
                item = _DECODERS[kind].decode(whole)
                # What was stored in clear may since have come to count as a secret.
                item = item if secrets else shown(item)
            read[row] = items[kind, key] = item
            versions[kind, key] = version
    _items[db][secrets] = read
    return replace(config_of(rows[0]["epoch"], items, versions), revision=rows[0]["revision"])


async def write_plan(db: Database, actor: str, plan: Plan, revision: int) -> bool:
    """False if the configuration is no longer the revision that the plan was made for."""
    async with db.change(actor) as change:
        if revision != await change.connection.fetchval(f"SELECT {_REVISION} FROM heads"):
            return False
        await _write(db, change, plan)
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
        await _write(db, change, plan)


async def _write(db: Database, change: Change, plan: Plan) -> None:
    rows = [_row(db, edit, plan.items.get((edit.kind, edit.key))) for edit in plan.edits]
    saved = await change.connection.fetch(
        """
        WITH edit AS (
            SELECT *, 1 + coalesce(
                (SELECT max(version) FROM config_versions WHERE kind = e.kind AND key = e.key), 0
            ) AS version
            FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[]) e (kind, key, body, sealed)
        ), deleted AS (
            DELETE FROM config WHERE (kind, key) IN (SELECT kind, key FROM edit WHERE body IS NULL)
        ), stored AS (
            INSERT INTO config (kind, key, version, body, sealed)
            SELECT kind, key, version, body, sealed FROM edit WHERE body IS NOT NULL
            ON CONFLICT (tenant, kind, key) DO UPDATE
            SET version = excluded.version, body = excluded.body, sealed = excluded.sealed
        )
        INSERT INTO config_versions (kind, key, version, body, author)
        SELECT kind, key, version, body, $5 FROM edit
        RETURNING kind, key, version, sha256(convert_to(body, 'UTF8')) AS hash
        """,
        *zip(*rows, strict=True),
        change.actor,
    )
    versions = {(row["kind"], row["key"]): row for row in saved}
    for edit in plan.edits:
        row = versions[edit.kind, edit.key]
        about = {"section": edit.kind, "key": edit.key, "version": row["version"]}
        body_hash = row["hash"] and row["hash"].hex()
        change.record("config", **about, action=edit.action, fields=edit.fields, sha256=body_hash)
        if edit.widenings:
            change.record("containment", **about, widenings=edit.widenings)
    # Otherwise a later namesake would bring the old sessions back to life.
    for kind, column in (("people", "person"), ("agents", "agent")):
        if gone := [e.key for e in plan.edits if e.kind == kind and e.action == "delete"]:
            await revoke_within(db, change, **{column: gone})
    people = (edit for edit in plan.edits if edit.kind == "people")
    if barred := [e.key for e in people if not (e.after and e.after.get("enabled", True))]:
        await end_access(change, *barred)


def _row(db: Database, edit: Edit, item: Item | None) -> tuple[str, str, str | None, bytes | None]:
    if item is None:
        return edit.kind, edit.key, None, None
    body, whole = msgspec.json.encode(shown(item)), msgspec.json.encode(item)
    sealed = db.keys.seal(f"{edit.kind}/{edit.key}", whole) if whole != body else None
    return edit.kind, edit.key, body.decode(), sealed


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
