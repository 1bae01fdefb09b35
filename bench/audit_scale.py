"""The audit log at size: how fast its pages and queries answer, and how fast it verifies."""

import asyncio
import random
import statistics
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil

from bench.rig import Rig, print_table, resident_megabytes, signed_in
from remit.audit.checkpoints import Checkpoints
from remit.catalog.analysis import Evidence, Resource
from remit.catalog.tiers import ActionTier
from remit.host.postgres import EmbeddedPostgres
from remit.pdp.audit.records import DecisionRecord, ResultRecord
from remit.pdp.verdict import Reason
from remit.store.audit.index import catch_up
from remit.store.database import Database
from remit.store.tenants import embedded_runtime
from tests.support import MASTER_KEY
from tests.support.running import PROGRAM, Remit, tenant_env

DAYS = 29
CALLS_PER_COMMIT = 2000
REPEATS = 5
FOLDERS = ("billing", "search", "checkout", "mobile", "platform", "reports", "identity", "docs")
DENIED = (Reason("principal", "no_permit", "No policy permits this.", "policies/base"),)
HELD = (Reason("delegation", "threshold", "The agent asks before sending.", "agents/coder"),)


def audit(rig: Rig) -> None:
    """Pages, queries and verification over a long audit log (--records), whose paths all differ."""
    with EmbeddedPostgres(rig.folder / "long-log") as postgres:
        env = tenant_env(postgres) | {"REMIT_SECRET_KEY": MASTER_KEY.decode()}
        with Remit(rig.folder / "long-log-home", env) as remit:
            asyncio.run(_prepare(postgres, remit, rig.records))
            remit.up()
            _time_requests(remit, rig.records)
            _time_verifying(remit, rig.records)


async def _prepare(postgres: EmbeddedPostgres, remit: Remit, records: int) -> None:
    connect = await embedded_runtime(postgres.connect, remit.env["REMIT_TENANT"])
    db = await Database.open(connect, MASTER_KEY)
    try:
        chance, written = random.Random(1), 0
        while written < records:
            entries = [record.entry() for record in _calls(chance, written, records)]
            await db.pool.execute("SELECT append_records($1)", entries)
            written += len(entries)
        began, cpu = time.perf_counter(), time.process_time()
        await catch_up(db)
        wall = (time.perf_counter() - began) / written * 1e6
        cpu = (time.process_time() - cpu) / written * 1e6
        print(f"Summarising takes {wall:.1f} µs a record, {cpu:.1f} of them Remit's own CPU.")
        sizes = await db.pool.fetchrow(
            "SELECT pg_total_relation_size('audit'),"
            " pg_total_relation_size('audit_blocks') + pg_total_relation_size('audit_terms')"
        )
        print(f"The log takes {sizes[0] / 1e6:,.0f} MB, its summaries {sizes[1] / 1e6:,.0f} MB.\n")
        await Checkpoints(db, remit.home).advance()
    finally:
        await db.close()


def _calls(chance: random.Random, written: int, records: int) -> list:
    """200 people, each at work in a session of one of 8 agents, use 60 tools."""
    made, now = [], datetime.now(UTC)
    for _ in range(CALLS_PER_COMMIT):
        seq = written + len(made) + 1
        at = now - timedelta(DAYS) * max(1 - seq / records, 0)
        who, luck, rare = chance.randrange(200), chance.random(), seq == 1
        outcome = "deny" if luck < 0.02 else "pending" if luck < 0.03 else "allow"
        path = f"file:///srv/{FOLDERS[who % 8]}/src/{chance.getrandbits(32):x}.py"
        if seq % 10_000 < 2:
            path = "file:///etc/seldom.conf"
        session = f"dlg_{who:08}{seq // 100_000:08}"
        made.append(
            DecisionRecord(
                *(at, outcome, "rare" if rare else f"person{who}@example.com"),
                *("rare" if rare else f"agent{who % 8}", session, session),
                "rare__tool" if rare else f"server__tool{chance.randrange(60)}",
                *(f"{chance.getrandbits(128):032x}", 1, ActionTier.READ_ONLY, frozenset({"reads"})),
                resources=(Resource("file:///srv/needle.txt" if rare else path, "read"),),
                evidence=(Evidence("reads", "path", path),),
                reasons={"deny": DENIED, "pending": HELD}.get(outcome, ()),
                policies={"base": 1},
            )
        )
        if outcome == "allow":
            status = "cancelled" if rare else "failed" if luck > 0.999 else "ok"
            made.append(ResultRecord(at, seq, status, 1.5, 900))
    return made


def _time_requests(remit: Remit, records: int) -> None:
    day = (datetime.now(UTC) - timedelta(DAYS - 2)).date()
    filters = [
        *("", "person=rare", "agent=rare", "tool=rare__tool", "session=dlg_0000000700000000"),
        *("outcome=cancelled", "outcome=failed", "outcome=deny", "kind=config"),
        "person=person7@example.com&tool=server__tool3&outcome=deny",
        # Each is in every block, but they never meet.
        "person=person7@example.com&agent=agent1",
        *("text=needle.txt", "text=seldom", "text=nowhere", "text=zq", "text=src"),
        "text=/billing/&person=person7@example.com",
    ]
    pages = [f"/activity?{query}" for query in filters]
    pages += [f"/activity?from={day}&to={day}", f"/activity?before={records // 2}"]
    pages += ["/activity?period=month", "/activity?period=month&agent=agent1", "/activity/1"]
    pages += ["/", "/approvals", "/sessions"]
    queries = [f"/v1/audit?{query}" for query in filters]
    queries += [f"/v1/audit?since={day}T10:00:00Z&until={day}T10:05:00Z", "/v1/audit?after=1"]
    queries += ["/v1/audit/counts?minutes=1440&spans=30"]
    with signed_in(remit) as browser:
        rows = [_timed(path, browser.get) for path in pages]
    rows += [_timed(path, lambda p: remit.api("GET", p)) for path in queries]
    print_table(("Request", "Median ms", "Slowest ms", "CPU ms", "Complete"), *rows)


def _timed(path: str, get) -> tuple[object, ...]:
    times, cpu = [], _cpu_seconds()
    for _ in range(REPEATS):
        began = time.perf_counter()
        text = get(path).raise_for_status().text
        times.append((time.perf_counter() - began) * 1000)
    complete = "no" if "Search further back" in text else "yes"
    cpu = (_cpu_seconds() - cpu) / REPEATS * 1000
    return path, round(statistics.median(times)), round(max(times)), round(cpu), complete


def _cpu_seconds() -> float:
    """Of Remit, its commands and Postgres together."""
    total = sum(psutil.Process().cpu_times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _time_verifying(remit: Remit, records: int) -> None:
    server = psutil.Process(remit.process.pid)
    _time_command(remit, records, server, "audit", "verify")
    export, key = remit.home.parent / "audit.jsonl", remit.home.parent / "key.json"
    for path, command in ((export, "export"), (key, "key")):
        with path.open("wb") as file:
            subprocess.run([*PROGRAM, "audit", command], env=remit.env, stdout=file, check=True)
    _time_command(remit, records, None, "audit", "verify", str(export), "--key", str(key))


def _time_command(remit: Remit, records: int, server: psutil.Process | None, *words: str) -> None:
    """The memory is that of the server with its workers, or else of the command."""
    memory, began, cpu = [], time.perf_counter(), _cpu_seconds()
    with psutil.Popen([*PROGRAM, *words], env=remit.env, stdout=subprocess.PIPE) as command:
        while command.poll() is None:
            with suppress(psutil.NoSuchProcess):
                holder = server or command
                family = (holder, *holder.children())
                memory.append(sum(resident_megabytes(each.pid) for each in family))
            time.sleep(0.1)
        verdict = command.stdout.read().decode().strip()
    if command.returncode:
        raise SystemExit(verdict)
    rates = records / (time.perf_counter() - began), records / (_cpu_seconds() - cpu)
    early = max(memory[: len(memory) // 4 + 1])
    print(f"\n{'The database' if server else 'An export'}: {verdict}")
    print("That is {:,.0f} records a second, and {:,.0f} a second of CPU.".format(*rates))
    print(f"MB: {memory[0]} before, up to {early} in the first quarter, {max(memory)} in all.")
