"""Whether the database stops growing once records are pruned."""

import asyncio
from pathlib import Path

from bench.rig import Rig, print_table
from remit.host.postgres import EmbeddedPostgres
from remit.store.database import Database
from tests.enforce.world import World
from tests.support import MASTER_KEY
from tests.support.databases import new_tenant
from tests.support.year import Day, live_through

DAYS, KEPT, MONTH = 365, 30, 30
# With the second, blocks of the log fill, and are summarised, in the first month.
CALLS = (10, 100)


def year(rig: Rig) -> None:
    """A simulated year of a session a day, with 30 days kept."""
    for calls in CALLS:
        folder = rig.folder / str(calls)
        folder.mkdir()
        with EmbeddedPostgres(folder / "postgres") as postgres:
            days = asyncio.run(_lived(postgres, folder, calls))
        rows = [
            (day, sum(days[day - 1].rows.values()), days[day - 1].bytes // 1024)
            for day in (*range(MONTH, DAYS - MONTH, MONTH), DAYS)
        ]
        print_table((f"Day, at {calls} calls", "Rows", "KiB"), *rows)
        print()


async def _lived(postgres: EmbeddedPostgres, folder: Path, calls: int) -> list[Day]:
    db = await Database.open(await new_tenant(postgres), MASTER_KEY)
    async with World() as world:
        world.push_async_callback(db.close)
        await world.start(db)
        return [
            day async for day in live_through(world, postgres.connect, folder, DAYS, KEPT, calls)
        ]
