"""Leads a walk through the stored chain. For a long one, worker processes check the blocks."""

import asyncio
import os
from bisect import bisect_left
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from datetime import datetime

from remit.audit.blocks import BlockChecker, Sound, Stretch, check
from remit.host.workers import WorkerFailed, started
from remit.pdp.audit.chain import Walk
from remit.pdp.audit.summary import BLOCK
from remit.store.audit.index import reading_much
from remit.store.database import Database

WORKERS = min(os.cpu_count() or 1, 4)
# Fewer are checked by the time that a worker has started.
MANY_BLOCKS = 16
PATIENCE_SECONDS = 60

# One check at a time has workers, so that many requests cannot start many processes.
_workers = asyncio.Lock()


async def check_through(db: Database, walk: Walk, last: int) -> AsyncGenerator[datetime, None]:
    """Go to a position, giving the time of each block's latest record. Raises Damage."""
    stretches = _stretches(walk, last)
    async with aclosing(_findings(db, stretches)) as findings:
        for stretch in stretches:
            sound = await anext(findings, None)
            if sound and sound.previous == walk.hash:
                for seq, link in zip(stretch.stops, sound.hashes, strict=True):
                    walk.reach(seq, link)
                yield sound.latest
            else:
                async with reading_much(db):
                    sound = await check(db, walk, stretch)
                yield sound.latest


def _stretches(walk: Walk, last: int) -> list[Stretch]:
    stretches, first, signed = [], walk.seq + 1, walk.expected()
    while first <= last:
        end = min((first // BLOCK + 1) * BLOCK - 1, last)
        stops = signed[bisect_left(signed, first) : bisect_left(signed, end)]
        stretches.append(Stretch(first, end, [*stops, end]))
        first = end + 1
    return stretches


async def _findings(db: Database, stretches: list[Stretch]) -> AsyncGenerator[Sound | None, None]:
    """What the workers say of each stretch in turn, for as long as there are workers."""
    if len(stretches) < MANY_BLOCKS or _workers.locked():
        return
    async with _workers, AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(started("audit")) for _ in range(WORKERS)]
        for worker in workers:
            worker.keep(BlockChecker, db.connect_options)
        sent = 0
        with suppress(WorkerFailed):
            for turn in range(len(stretches)):
                # Each has its next jobs already, so none waits for another.
                for stretch in stretches[sent : turn + 4 * WORKERS]:
                    workers[sent % WORKERS].send(BlockChecker.examine, stretch)
                    sent += 1
                yield await workers[turn % WORKERS].receive(PATIENCE_SECONDS)
