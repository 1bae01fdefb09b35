"""The relations that the API keeps. A change raises the epoch, so it binds every next call."""

import asyncio
from collections.abc import Sequence

from remit.pdp.config.model import Relation
from remit.pdp.relations import Relations
from remit.store.database import Database

PER_RECORD = 200
_GROUPED = """
SELECT subject, relation, array_agg(prefix) FILTER (WHERE held),
    array_agg(prefix) FILTER (WHERE NOT held)
FROM relations WHERE {} GROUP BY subject, relation
"""


async def load_relations(db: Database, known: Relations | None = None, epoch: int = 0) -> Relations:
    """All of them. Given those `known` at an epoch, it reads only what has changed since."""
    if known is None:
        return await _changed(db, Relations(), "held")
    return await _changed(db, known, "epoch > $1", epoch)


async def relations_of(db: Database, subjects: list[str]) -> Relations:
    return await _changed(db, Relations(), "held AND subject = ANY($1)", subjects)


async def _changed(db: Database, known: Relations, which: str, *values: object) -> Relations:
    rows = await db.fetch(_GROUPED.format(which), *values)
    updates = ((who, name, gained or (), lost or ()) for who, name, gained, lost in rows)
    return await asyncio.to_thread(known.changed, updates) if rows else known


async def change_relations(
    db: Database, actor: str, add: Sequence[Relation], remove: Sequence[Relation]
) -> tuple[int, int]:
    """All or nothing. Says how many were really added, and how many removed."""
    async with db.change(actor) as change:
        connection, counts = change.connection, []
        for action, given, statement in (("add", add, _ADD), ("remove", remove, _REMOVE)):
            columns = (
                [getattr(each, name) for each in given] for name in Relation.__struct_fields__
            )
            rows = list(map(tuple, await connection.fetch(statement, *columns, change.epoch + 1)))
            counts.append(len(rows))
            for start in range(0, len(rows), PER_RECORD):
                change.record("relations", action=action, relations=rows[start:][:PER_RECORD])
        if any(counts):
            await connection.execute(
                "UPDATE heads SET epoch = epoch + 1, relation_epochs = relation_epochs + 1"
            )
            await db.notices.send(connection, "config")
    return counts[0], counts[1]


_GIVEN = "unnest($1::text[], $2::text[], $3::text[]) given (prefix, relation, subject)"
_ADD = f"""
INSERT INTO relations (prefix, relation, subject, held, epoch)
SELECT DISTINCT *, true, $4::bigint FROM {_GIVEN}
ON CONFLICT (tenant, subject, relation, prefix) DO UPDATE SET held = true, epoch = $4
WHERE NOT relations.held RETURNING prefix, relation, subject
"""
_REMOVE = f"""
UPDATE relations r SET held = false, epoch = $4 FROM {_GIVEN}
WHERE held AND (r.subject, r.relation, r.prefix) = (given.subject, given.relation, given.prefix)
RETURNING r.prefix, r.relation, r.subject
"""


async def list_relations(
    db: Database, prefixes: list[str] | None, subject: str, offset: int, limit: int
) -> list[Relation]:
    tests = ["prefix = ANY($1)" if prefixes else "$1::text[] IS NULL"]
    tests.append("subject = $2" if subject else "$2::text = ''")
    rows = await db.fetch(
        f"SELECT prefix, relation, subject FROM relations WHERE held AND {' AND '.join(tests)}"
        " ORDER BY subject, relation, prefix OFFSET $3 LIMIT $4",
        *(prefixes, subject, offset, limit),
    )
    return [Relation(*row) for row in rows]
