"""The log's upkeep, in a worker process. In this one it would take time from the calls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from remit.host.workers import Pool, WorkerFailed
from remit.pdp.audit.chain import Damage, Walk
from remit.store.audit import BATCH, links_between
from remit.store.audit.index import store_summary, unsummarised
from remit.store.connections import connect_to
from remit.store.database import Connection, Database
from remit.store.errors import UNREACHABLE

# At a time, so that no checkpoint waits long for the worker.
MAX_BLOCKS = 32
# Fewer are not worth a connection.
MIN_RECORDS = 4096
WALK_SECONDS = 5

T = TypeVar("T")
# Blocks come this often only under a load that leaves no time to start a process for each.
_pool = Pool(1, idle_seconds=5)


async def summarise_aside(db: Database) -> None:
    _, blocks = await unsummarised(db)
    if blocks:
        await _pool.run(_connected, db.connect_options, _summarise, blocks[-MAX_BLOCKS:])


async def follow_aside(db: Database, walk: Walk, last: int) -> None:
    """Moves the walk on only if every link holds. The caller follows whatever is left."""
    if last - walk.seq >= MIN_RECORDS and not walk.expected():
        with suppress(WorkerFailed, OSError):
            job = (db.connect_options, _last_hash, walk, last)
            if reached := await _pool.run(_connected, *job, seconds=WALK_SECONDS):
                walk.reach(last, reached)


def _connected(
    connect: dict[str, Any], work: Callable[..., Awaitable[T]], *arguments: object
) -> T | None:
    async def run() -> T:
        connection = await connect_to(**connect)
        try:
            return await work(connection, *arguments)
        finally:
            connection.terminate()

    try:
        return asyncio.run(run())
    except (Damage, *UNREACHABLE):
        return None


async def _summarise(connection: Connection, blocks: list[int]) -> None:
    for block in blocks:
        await store_summary(connection, block)


async def _last_hash(connection: Connection, walk: Walk, last: int) -> bytes | None:
    for after in range(walk.seq, last, BATCH):
        for seq, claimed, body in await links_between(connection, after, min(after + BATCH, last)):
            walk.step(seq, claimed, body.encode())
    return walk.hash if walk.seq == last else None
