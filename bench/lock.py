"""The tenant's lock, which all gateways share, and so the most calls that any number can admit."""

import asyncio
import statistics
import time
from datetime import UTC, datetime

from bench.rig import Rig, print_table
from remit.catalog.analysis import Evidence, Resource
from remit.host.postgres import EmbeddedPostgres
from remit.pdp.audit.records import DecisionRecord, Entry, ResultRecord
from remit.store.database import Database
from remit.store.tenants import embedded_runtime
from tests.support import MASTER_KEY
from tests.support.running import tenant_env

BATCHES = (1, 8, 32, 64)


def lock(rig: Rig) -> None:
    """One commit of so many calls' two records, each from another session. The lock is within."""
    with EmbeddedPostgres(rig.folder / "lock") as postgres:
        seconds = asyncio.run(_commits(postgres, tenant_env(postgres)["REMIT_TENANT"], rig.seconds))
    rows = [(size, f"{took * 1e3:.2f}", round(size / took)) for size, took in seconds.items()]
    print_table(("Calls in a commit", "ms", "Calls/s at most"), *rows)


async def _commits(postgres: EmbeddedPostgres, tenant: str, seconds: float) -> dict[int, float]:
    db = await Database.open(await embedded_runtime(postgres.connect, tenant), MASTER_KEY)
    connection, medians = await db.connect(), {}
    try:
        epoch = await connection.fetchval("SELECT epoch FROM heads")
        for size in BATCHES:
            names = [f"dlg_{size:010}{number:010}" for number in range(size)]
            await connection.execute("INSERT INTO books (name) SELECT unnest($1::text[])", names)
            records = [record for name in names for record in _records(name)]
            times: list[float] = []
            while sum(times) < seconds:
                states = [(name, len(times), bytes(250), None, None) for name in names]
                began = time.perf_counter()
                if not await connection.fetchval("SELECT admit($1,$2,$3)", epoch, states, records):
                    raise SystemExit("A commit was refused.")
                times.append(time.perf_counter() - began)
            medians[size] = statistics.median(times)
        return medians
    finally:
        connection.terminate()
        await db.close()


def _records(session: str) -> tuple[Entry, Entry]:
    now, file = datetime.now(UTC), "file:///srv/app/src/12345.py"
    who = ("owner", "coder", session, session)
    decision = DecisionRecord(now, "allow", *who, "bench__read_file", "0" * 32, 1)
    decision.resources = (Resource(file, "read"),)
    decision.evidence = (Evidence("reads", "path", file),)
    decision.policies, decision.rules = {"teams": 1}, {"teams/1": "permit"}
    return decision.entry(), ResultRecord(now, 1, "ok", 1.5, 120).entry()
