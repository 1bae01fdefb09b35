"""Checks one block of the stored chain: its links, its columns and its summary."""

import asyncio
import gc
from datetime import datetime
from typing import Any

import asyncpg
import msgspec
from msgspec import Struct

from remit.catalog.pacing import pace
from remit.host.threads import chores
from remit.pdp.audit.chain import Damage, Walk
from remit.pdp.audit.summary import BLOCK, Gathered, summarise
from remit.store.audit import hash_at, rows_between
from remit.store.audit.index import stored
from remit.store.connections import connect_to
from remit.store.database import Connection, Sql
from remit.store.errors import UNREACHABLE

# More than a block has, so that only garbage sets the collector off.
GC_OBJECTS = 200_000


class Stretch(Struct, frozen=True):
    """Positions within one block."""

    first: int
    last: int
    # Those whose hashes are wanted, in order, ending with `last`.
    stops: list[int]


class Sound(Struct, frozen=True):
    """A stretch holds together. It is part of the chain only if the chain leads to `previous`."""

    previous: bytes
    # At each of its stops.
    hashes: list[bytes]
    latest: datetime


class Searchable(Struct, gc=False):
    """The fields of a record that the table repeats as columns."""

    at: datetime
    kind: str
    session: str | None = None
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    outcome: str | None = None
    decision: int | None = None


_searchable = msgspec.json.Decoder(Searchable).decode


async def check(sql: Sql, walk: Walk, stretch: Stretch) -> Sound:
    """Lead the walk through the stretch. Raises Damage."""
    first, last, block = stretch.first, stretch.last, stretch.last // BLOCK
    previous, hashes, gathered = walk.hash, list[bytes](), Gathered()
    # Only a stretch that goes to its block's end is compared with a summary.
    summary = await stored(sql, block) if (last + 1) % BLOCK == 0 else None
    async for rows in rows_between(sql, "body, hash", first, last):
        hashes += await chores.run(_follow, walk, rows, gathered)
    if walk.seq < last:
        raise Damage(walk.seq + 1, f"Records {walk.seq + 1} to {last} are missing.")
    if summary and summary != await chores.run(summarise, block, gathered):
        raise Damage(
            first,
            f"The summary of records {first} to {last} was changed, so searches may miss them. "
            f"Remit makes it again once block {block} is deleted from the table audit_blocks.",
        )
    latest = max(at for _, at, *_ in gathered.rows) if summary is None else summary.latest
    return Sound(previous, [hashes[seq - first] for seq in stretch.stops], latest)


def _follow(walk: Walk, rows: list[asyncpg.Record], gathered: Gathered) -> list[bytes]:
    """Gives their hashes."""
    for seq, at, kind, session, person, agent, tool, outcome, decision, body, claimed in rows:
        pace()
        walk.step(seq, claimed, encoded := body.encode())
        columns = Searchable(at, kind, session, person, agent, tool, outcome, decision)
        try:
            agrees = _searchable(encoded) == columns
        except msgspec.DecodeError:
            agrees = False
        if not agrees:
            raise Damage(seq, f"Record {seq} was changed: its columns differ from its content.")
    gathered.add(rows)
    return [row["hash"] for row in rows]


class BlockChecker:
    """In a worker, it checks blocks from the stored hash before each."""

    def __init__(self, connect: dict[str, Any]) -> None:
        gc.set_threshold(GC_OBJECTS)
        self._run = asyncio.Runner().run
        self._connection = self._run(connect_to(**connect))

    def examine(self, stretch: Stretch) -> Sound | None:
        """None leaves it to the asker to find out what is wrong."""
        try:
            return self._run(self._examine(self._connection, stretch))
        except (Damage, *UNREACHABLE):
            return None

    async def _examine(self, connection: Connection, stretch: Stretch) -> Sound | None:
        before = stretch.first - 1
        previous = await hash_at(connection, before)
        if previous is None:
            return None
        return await check(connection, Walk(before, previous), stretch)
