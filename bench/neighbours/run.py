"""Runs each row beside a bystander. Usage: python -m bench.neighbours.run [ROW ...]"""

import asyncio
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import aiohttp
import psutil

from bench.cluster import Client, Cluster, is_ready
from bench.neighbours import people  # noqa: F401 (it adds its rows)
from bench.neighbours.bystander import stand_by
from bench.neighbours.neighbour import SCIM_TOKEN, Neighbour, without_end
from bench.neighbours.rows import ROWS, SERVERS, STDIO, UPSTREAM, Row
from bench.neighbours.search import Costliest, search
from bench.rig import TOOLS as FOLDERS
from bench.rig import Rig, print_table, signed_in
from remit.admin.signin import KEY_HEADER
from tests.support import ROOT, eventually
from tests.support.ports import free_port

PROGRAM = (sys.executable, "-m", "bench.neighbours.gateway")
TOOLS = {
    "echo": {"tier": "REASONING"},
    "large": {"tier": "REASONING"},
    "fetch": {"tier": "READ_ONLY", "untrusted_output": True},
    "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    "write_file": {"tier": "INTERNAL_MODIFY", "arguments": {"path": "path"}},
    "send": {"tier": "EXTERNAL_COMMS", "arguments": {"path": "path"}},
    "bash": {"tier": "REASONING", "arguments": {"command": "shell"}},
    "query": {"tier": "READ_ONLY", "arguments": {"sql": "sql"}},
    "resources/read": {"tier": "READ_ONLY", "arguments": {"uri": "uri"}},
}
# Like the agent that a first run makes, whose results cost the most to take in.
BUILDER = {
    "name": "builder",
    "trust": "PLATFORM_TRUSTED",
    "caps": "none",
    "allow_bearer": True,
    "routine": ["workspace", "confined", "remote_reads", "localhost", "dependencies"],
}
P99_MS, LONGEST_MS, MEGABYTES, REVOKING_MS, PAUSED_MS = 50, 250, 500, 1000, 3000
# Less gives too few calls for a 99th percentile.
SECONDS = 4
ROW_SECONDS = 60
SETTLING_SECONDS = 4
HEADING = ("Calls", "p50 ms", "p99 ms", "Longest", "Turn", "MB", "Revoking", "Missed")


def neighbours(rig: Rig) -> None:
    """A bystander's calls while another party does its worst, under `remit up`.

    "Turn" is the event loop's longest, in processor time. Memory includes what the workers add.
    """
    found = list(search(rig.seed))
    rows = ((each.name, f"{each.seconds * 1e3:.1f}", len(each.text)) for each in found)
    print_table(("Search", "Longest step on the loop, CPU ms", "Characters"), *rows)
    print()
    run(list(ROWS), max(rig.seconds, SECONDS), found)


def run(names: list[str], seconds: float, costly: list[Costliest]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    FOLDERS.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=FOLDERS) as folder,
        Cluster(Path(folder), together=True) as cluster,
    ):
        os.chmod(folder, 0o755)
        cluster.program = PROGRAM
        cluster.env |= {"TURNS": f"{folder}/turns", "REMIT_SCIM_TOKEN": SCIM_TOKEN}
        pipe, far_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        context.Process(target=stand_by, args=(far_end,), daemon=True).start()
        missed = asyncio.run(_measure_all(cluster, pipe, names, seconds, costly))
    print(f"\n{missed} of {len(names)} rows missed a bar.")


async def _start(cluster: Cluster) -> None:
    await cluster.start()
    port = free_port()
    server = cluster.enter_context(subprocess.Popen([*UPSTREAM, str(port)], cwd=ROOT))
    cluster.callback(server.kill)
    eventually(lambda: is_ready(port, "/count"))
    upstreams = [
        {"name": "bad", "url": f"http://127.0.0.1:{port}/mcp", "tools": TOOLS, "cwd": "/srv"},
        *({"name": n, "command": [*UPSTREAM, "stdio"], "tools": TOOLS, **STDIO} for n in SERVERS),
        {"name": "shell", "tools": TOOLS, "cwd": "/srv"},
        {"name": "claude-code", "profile": "claude-code"},
    ]
    cluster.admin.apply({"upstreams": upstreams, "agents": [BUILDER]})


async def _measure_all(
    cluster: Cluster,
    bystander: Connection,
    names: list[str],
    seconds: float,
    costly: list[Costliest],
) -> int:
    await _start(cluster)
    with signed_in(cluster.admin) as browser:
        cookies = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
        headers = {"cookie": cookies, KEY_HEADER: browser.headers[KEY_HEADER]}
    width, missed = max(len(ROWS[name].run.__doc__ or "") for name in names), 0
    async with cluster.client() as client:
        session = await client.session()
        for name in ("bad", *SERVERS):
            await client.until_allowed(session, 0, f"{name}__read_file")
        await client.revoke(session)
        print_table(("Neighbour".ljust(width), *HEADING))
        for name in names:
            connector = aiohttp.TCPConnector(limit=0)
            async with aiohttp.ClientSession(connector=connector) as http:
                neighbour = Neighbour(cluster, client, http)
                neighbour.costly, neighbour.browser = costly, headers
                neighbour.session = await neighbour.new_session()
                if prepare := ROWS[name].prepare:
                    await prepare(neighbour)
                await _until_settled(cluster)
                async with asyncio.timeout(ROW_SECONDS + seconds):
                    figures = await _measure(neighbour, bystander, ROWS[name], seconds)
                if tidy := ROWS[name].tidy:
                    await tidy(neighbour)
            cells = map(str.ljust, figures, map(len, HEADING))
            print(f"| {ROWS[name].run.__doc__:{width}} | {' | '.join(cells)} |", flush=True)
            missed += bool(figures[-1])
    return missed


async def _measure(it: Neighbour, bystander: Connection, row: Row, seconds: float) -> list[str]:
    cluster, client = it.cluster, it.client
    gateway, turns = psutil.Process(cluster.admin.process.pid), Path(cluster.env["TURNS"])
    # Made beforehand, or a neighbour that stalls minting would never meet a revocation.
    memory, revoking, spare = [], [], [await client.session()]

    async def weigh() -> None:
        memory.append(_megabytes(gateway))
        await asyncio.sleep(0.05)

    async def revoke_another() -> None:
        await asyncio.sleep(0.3)
        revoking.append(await _revoking(client, spare.pop()))
        spare.append(await client.session())

    bystander.send((cluster.ports[0], (await client.session())["token"]))
    await asyncio.to_thread(bystander.recv)
    noted = len(turns.read_text().split())
    async with asyncio.TaskGroup() as group:
        watching = group.create_task(without_end(weigh, revoke_another))
        work = group.create_task(row.run(it) if row.once else without_end(partial(row.run, it)))
        await asyncio.wait([work], timeout=None if row.once else seconds)
        revoking.append(await _revoking(client, it.session))
        bystander.send("stop")
        watching.cancel(), work.cancel()
    times, failures = await asyncio.to_thread(bystander.recv)
    turn = max(map(float, turns.read_text().split()[noted:]), default=0) * 1e3
    for session in it.sessions:
        await client.revoke(session)
    p50, p99, longest = times[len(times) // 2], times[len(times) * 99 // 100], times[-1]
    paused, crowded = row is ROWS["paused_replica"], row is ROWS["many_processes"]
    missed = {
        "p99": p99 > P99_MS and not paused,
        "longest": longest > (PAUSED_MS if paused else LONGEST_MS),
        "memory": max(memory) > MEGABYTES,
        "revoking": max(revoking) > REVOKING_MS,
        f"{failures} of the bystander's calls": failures,
        "its own calls": crowded and it.outcomes["ran"] < 100,
    }
    figures = (len(times), p50, p99, longest, turn, max(memory), max(revoking))
    return [*(f"{figure:.0f}" for figure in figures), ", ".join(filter(missed.get, missed))]


async def _revoking(client: Client, session: dict) -> float:
    began = time.perf_counter()
    try:
        await client.revoke(session)
    except aiohttp.ClientError:
        return math.inf
    return (time.perf_counter() - began) * 1e3


async def _until_settled(cluster: Cluster) -> None:
    """What one neighbour left behind is not the next one's."""
    gateway = psutil.Process(cluster.admin.process.pid)

    def used() -> float:
        total = 0.0
        for process in (gateway, *gateway.children()):
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    for _ in range(SETTLING_SECONDS * 4):
        before = used()
        await asyncio.sleep(0.25)
        if abs(used() - before) < 0.05:
            return


def _megabytes(gateway: psutil.Process) -> float:
    """The libraries that a worker shares with the gateway count once."""
    total = gateway.memory_info().rss
    for child in gateway.children():
        with suppress(psutil.Error):
            if "remit.host.workers" in child.cmdline():
                memory = child.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
    return total / 1e6


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - ROWS.keys():
        sys.exit(f"There is no row {unknown.pop()}. Choose from {', '.join(ROWS)}.")
    chosen = sys.argv[1:] or list(ROWS)
    run(chosen, SECONDS, list(search(1)) if any("found" in name for name in chosen) else [])
