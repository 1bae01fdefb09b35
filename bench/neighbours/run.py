"""Runs each row beside a bystander. Usage: python -m bench.neighbours.run [ROW ...]"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from bench.cluster import Cluster, is_ready
from bench.neighbours.rows import FINITE, POLICIES, ROWS, SERVERS, Neighbour
from bench.neighbours.search import search
from bench.rig import Rig, print_table
from tests.support import ROOT, eventually
from tests.support.ports import free_port

UPSTREAM = [sys.executable, "-m", "bench.neighbours.upstream"]
TOOLS = {
    "echo": {"tier": "REASONING"},
    "large": {"tier": "REASONING"},
    "fetch": {"tier": "READ_ONLY", "untrusted_output": True},
    "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    "write_file": {"tier": "INTERNAL_MODIFY", "arguments": {"path": "path"}},
    "bash": {"tier": "REASONING", "arguments": {"command": "shell"}},
    "query": {"tier": "READ_ONLY", "arguments": {"sql": "sql"}},
}
COMMIT = "git commit -m '" + "A long message. " * 100 + "'"
TRIES = 150
P99_MS, LONGEST_MS, MEGABYTES, REVOKING_MS, PAUSED_MS = 50, 250, 500, 1000, 3000
HEADING = (
    "Neighbour",
    "p50 ms",
    "p99 ms",
    "Longest",
    "Longest turn",
    "MB",
    "Revoking ms",
    "Missed",
)


def neighbours(rig: Rig) -> None:
    """A bystander's calls while another party does its worst. Memory includes the workers."""
    found = list(search(rig.seed, TRIES))
    rows = ((each.name, f"{each.seconds * 1e3:.1f}", len(each.text)) for each in found)
    print_table(("Search", "Longest on the loop, CPU ms", "Characters"), *rows)
    print()
    _run(ROWS, rig.seconds, [each.text for each in found if each.name == "shell"])


def _run(rows: list, seconds: float, costly: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        os.chmod(folder, 0o755)
        cluster.program = (sys.executable, "-m", "bench.neighbours.gateway")
        cluster.env["TURNS"] = f"{folder}/turns"
        print_table(HEADING, *asyncio.run(_measure_all(cluster, rows, seconds, costly)))


async def _measure_all(cluster: Cluster, rows: list, seconds: float, costly: list[str]) -> list:
    await cluster.start()
    server = cluster.enter_context(
        subprocess.Popen([*UPSTREAM, str(port := free_port())], cwd=ROOT)
    )
    cluster.callback(server.kill)
    eventually(lambda: is_ready(port, "/count"))
    bad = {"name": "bad", "url": f"http://127.0.0.1:{port}/mcp", "tools": TOOLS, "cwd": "/srv"}
    own = {"command": [*UPSTREAM, "stdio"], "cwd": str(ROOT), "tools": TOOLS, "confine": False}
    # The bystander's commands are only decided, so that it shares no server with its neighbour.
    upstreams = [bad, *({"name": name, **own} for name in SERVERS)]
    upstreams.append({"name": "shell", "tools": TOOLS, "cwd": "/srv"})
    cluster.admin.apply({"upstreams": upstreams})
    table = []
    async with cluster.client() as client:
        for name in ("bad", *SERVERS):
            await client.until_allowed(session := await client.session(), 0, f"{name}__read_file")
            await client.revoke(session)
        for row in rows:
            if row in POLICIES:
                cluster.admin.apply({"policies": [POLICIES[row]]})
            connector = aiohttp.TCPConnector(limit=0)
            async with aiohttp.ClientSession(connector=connector) as http:
                neighbour = Neighbour(cluster, client, http)
                neighbour.session, neighbour.costly = await client.session(), costly
                table.append(await _measure(neighbour, row, seconds))
    return table


async def _measure(neighbour: Neighbour, row, seconds: float) -> tuple:
    cluster, client, turns = (
        neighbour.cluster,
        neighbour.client,
        Path(neighbour.cluster.env["TURNS"]),
    )
    bystander, gateway = await client.session(), psutil.Process(cluster.gateways[0].process.pid)
    await client.until_allowed(bystander, 0, "web__read_file")
    noted, times, failures, memory = len(turns.read_text().split()), [], 0, 0
    until = time.monotonic() + seconds
    work = asyncio.create_task(row(neighbour))
    while not work.done() if row in FINITE else time.monotonic() < until:
        began = time.perf_counter()
        if len(times) % 10 == 9:
            outcome = await client.decide(
                bystander, 0, "shell", "bash", command=COMMIT + f" # {began}"
            )
        else:
            outcome = (
                await client.call(bystander, 0, "web__read_file", cluster.next_path())
            ).outcome
        times.append((time.perf_counter() - began) * 1e3)
        failures += outcome != "allow"
        if len(times) % 10 == 1:
            memory = max(memory, _megabytes(gateway))
        await asyncio.sleep(0.005)
    began = time.perf_counter()
    await client.revoke(neighbour.session)
    revoking = (time.perf_counter() - began) * 1e3
    work.cancel()
    with suppress(asyncio.CancelledError):
        await work
    turn = max(map(float, turns.read_text().split()[noted:]), default=0) * 1e3
    times.sort()
    p50, p99, longest = times[len(times) // 2], times[len(times) * 99 // 100], times[-1]
    paused = row is Neighbour.paused_replica
    missed = {
        "p99": p99 > P99_MS and not paused,
        "longest": longest > (PAUSED_MS if paused else LONGEST_MS),
        "memory": memory > MEGABYTES,
        "revoking": revoking > REVOKING_MS,
        f"{failures} of the bystander's calls": failures,
        "its own calls": row is Neighbour.many_processes and neighbour.outcomes["ran"] < 100,
    }
    figures = (f"{figure:.0f}" for figure in (p50, p99, longest, turn, memory, revoking))
    # What the neighbour left behind is not the next one's.
    await asyncio.sleep(1)
    return row.__doc__, *figures, ", ".join(name for name in missed if missed[name])


def _megabytes(gateway: psutil.Process) -> float:
    total = gateway.memory_info().rss
    for child in gateway.children():
        with suppress(psutil.Error):
            total += child.memory_info().rss * ("remit.host.workers" in child.cmdline())
    return total / 1e6


if __name__ == "__main__":
    _run([row for row in ROWS if row.__name__ in sys.argv[1:] or not sys.argv[1:]], 3, [COMMIT])
