"""Daily use with retention set. A day is as long as its work takes."""

import asyncio
from datetime import UTC, datetime
from typing import NamedTuple

from remit.audit.prune import prune
from remit.store.delegations import revoke
from remit.store.tenants import connected
from tests.fairness.inputs import page

TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relrowsecurity"


class Day(NamedTuple):
    rows: dict[str, int]
    bytes: int


async def live_through(world, owner, folder, days, kept, calls=10):
    """Each day a session reads a page, makes calls, delegates, is asked about, and ends."""
    mornings = []
    async with connected(owner) as connection:
        tables = [row[0] for row in await connection.fetch(TABLES)]
        for day in range(days):
            mornings.append(datetime.now(UTC))
            session = await world.session()
            await session.call("read", path="/srv/app/a", output="")
            held = await session.call("fetch", url="https://example.com/")
            await world.answer(held)
            await session.call("fetch", url="https://example.com/", output=page(30_000, day))
            child = await world.child(session)
            await asyncio.gather(
                *(child.call("read", path=f"/srv/app/{n}", output="") for n in range(calls))
            )
            await child.call("echo")
            await revoke(world.db, "owner", session.id)
            if day >= kept:
                await prune(world.db, connection, folder, mornings[day - kept])
            # As autovacuum would, given a real day.
            await connection.execute(f"VACUUM {', '.join(tables)}")
            rows = {t: await world.db.pool.fetchval(f"SELECT count(*) FROM {t}") for t in tables}
            size = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relrowsecurity"
            yield Day(rows, int(await connection.fetchval(size)))
