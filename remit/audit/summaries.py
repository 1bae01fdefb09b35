"""Summarises the log in a worker process. A thread would keep the GIL from the calls."""

import asyncio
from contextlib import suppress
from typing import Any

from remit.host.workers import Pool
from remit.store.audit.index import store_summary, unsummarised
from remit.store.connections import connect_to
from remit.store.database import Database
from remit.store.errors import UNREACHABLE

_pool = Pool(1)


async def summarise_aside(db: Database) -> None:
    _, blocks = await unsummarised(db)
    if blocks:
        await _pool.run(_work, db.connect_options, blocks)


def _work(connect: dict[str, Any], blocks: list[int]) -> None:
    # What is left is found missing again.
    with suppress(*UNREACHABLE):
        asyncio.run(_summarise(connect, blocks))


async def _summarise(connect: dict[str, Any], blocks: list[int]) -> None:
    connection = await connect_to(**connect)
    try:
        for block in blocks:
            await store_summary(connection, block)
    finally:
        connection.terminate()
