"""Scenarios of faults, races, crowds and time. Each ends the run if a promise is broken."""

import asyncio
import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil

from bench.cluster import Cluster, modern_request
from bench.evidence import Granted, breaches
from bench.faults import storm
from bench.races import race_budget, race_changes
from bench.rig import Rig, print_table, resident_megabytes
from remit.pdp.approvals.model import MAX_PENDING_PER_SESSION
from tests.support import eventually

FAULTS = 204
RACES = 1000
CROWD = 1000
SOAK_WINDOWS = 10
LATE_CALL = 100_000
SAMPLE = 100


def faults(rig: Rig) -> None:
    """Two gateways under load through 204 faults, with approvals and budgets in play."""

    async def run(cluster: Cluster) -> Granted:
        traffic, injected = await storm(cluster, FAULTS, rig.seed)
        granted, seen = traffic.granted, set(cluster.seen())
        spent = Counter(granted.sessions.get(path) for path in seen)
        print_table(
            ("What", "Count"),
            *sorted(injected.items()),
            ("Notices lost", await cluster.value("SELECT last_value FROM lost_notices")),
            ("Writes refused", await cluster.value("SELECT last_value FROM refused_writes")),
            *((f"Answers: {name}", count) for name, count in sorted(traffic.outcomes.items())),
            ("Calls that an upstream saw", len(seen)),
            ("Of those, approved ones", len(seen & granted.held)),
            (
                "Budgets spent to the last call",
                sum(spent[s] == n for s, n in granted.budgets.items()),
            ),
        )
        return granted

    _on_cluster(rig, run)


def races(rig: Rig) -> None:
    """1,000 revocations and new forbids against calls, then a budget of 100 against 64 clients."""

    async def run(cluster: Cluster) -> Granted:
        tally = await race_changes(cluster, RACES, rig.seed)
        reached = await race_budget(cluster)
        print_table(("What", "Count"), *sorted(tally.items()), ("Budget of 100 let by", reached))
        if tally["allow after"] or reached != 100:
            raise SystemExit("A race was lost.")
        return Granted()

    _on_cluster(rig, run)


def _on_cluster(rig: Rig, run: Callable[[Cluster], Awaitable[Granted]]) -> None:
    with tempfile.TemporaryDirectory(dir=rig.folder) as folder, Cluster(Path(folder)) as cluster:
        asyncio.run(cluster.start())
        found = breaches(cluster, asyncio.run(run(cluster)))
    if found:
        raise SystemExit("\n".join(f"{len(c)} {name}: {c[:5]}" for name, c in found.items()))
    print(f"\nSeed {rig.seed}: the upstreams' own lists agree with the log, which verifies.")


def crowd(rig: Rig) -> None:
    """Calls alone, and beside 1,000 held calls and 1,000 idle clients with open streams."""
    rig.installation.apply({"settings": {"hold_seconds": 3600}})
    runs: dict[str, list[dict[str, float]]] = {"alone": [], "in the crowd": []}
    for _ in range(rig.rounds):
        runs["alone"].append(_measured(rig))
        with _crowded(rig):
            runs["in the crowd"].append(_measured(rig))

    def median(name: str, figure: str) -> float:
        return statistics.median(run[figure] for run in runs[name])

    figures = ("calls_per_s", "p99_ms", "cpu_us_per_call", "process_mb", "memory_mb")
    print_table(
        ("Load", "Share", "Calls/s", "p99 ms", "CPU µs/call", "Remit MB", "With Postgres"),
        *(
            (
                name,
                f"{median(name, 'calls_per_s') / median('alone', 'calls_per_s'):.0%}",
                *(round(median(name, figure)) for figure in figures),
            )
            for name in runs
        ),
    )


def _measured(rig: Rig, **options) -> dict[str, float]:
    return rig.load(rig.remit, **options) | {"process_mb": resident_megabytes(rig.remit.pid)}


@contextmanager
def _crowded(rig: Rig) -> Iterator[None]:
    remit = rig.installation
    holders = [remit.session("coder") for _ in range(CROWD // MAX_PENDING_PER_SESSION)]
    with ExitStack() as stack:
        streams = []
        for number in range(CROWD):
            removal = {"name": "bench__bash", "arguments": {"command": f"rm /srv/app/{number}"}}
            held = modern_request(holders[number % len(holders)]["token"], "tools/call", **removal)
            changes = {"notifications": {"toolsListChanged": True}}
            idle = modern_request(
                remit.session("coder")["token"], "subscriptions/listen", **changes
            )
            for request in (held, idle):
                streams.append(HTTPConnection(rig.remit.url.split("/")[2]))
                stack.callback(streams[-1].close)
                _send(streams[-1], request)
        eventually(lambda: len(remit.pending()) == CROWD, 60)
        yield
        for stream in streams[1::2]:
            if stream.getresponse().status != 200:
                raise SystemExit("An idle client was turned away.")
        if len(remit.pending()) != CROWD:
            raise SystemExit("The held calls did not stay held.")
    for holder in holders:
        remit.api("POST", f"/v1/delegations/{holder['delegation']}/revoke", {}).raise_for_status()


def _send(connection: HTTPConnection, request: dict) -> None:
    headers = request["headers"] | {"content-type": "application/json"}
    connection.request("POST", "/mcp", json.dumps(request["json"]).encode(), headers)


def soak(rig: Rig) -> None:
    """One session calls for --minutes. Then it takes turns with a new session's first calls."""
    rows, calls = [], 0
    for window in range(1, SOAK_WINDOWS + 1):
        before = rig.relayed
        run = _measured(rig, seconds=rig.minutes * 60 / SOAK_WINDOWS)
        calls += rig.relayed - before
        figures = (run["calls_per_s"], run["cpu_us_per_call"], run["process_mb"])
        rows.append((f"{rig.minutes * window / SOAK_WINDOWS:.2g}", calls, *figures))
    print_table(("Minute", "Calls so far", "Calls/s", "CPU µs/call", "Remit MB"), *rows)
    print(f"\nMemory changed by {rows[-1][-1] - rows[0][-1]:+} MB after the first tenth.\n")
    _compare_ages(rig, calls)
    if calls < LATE_CALL:
        print(f"\nThe session did not reach call {LATE_CALL:,}. Give more --minutes.")


def _compare_ages(rig: Rig, calls: int) -> None:
    remit, process = rig.installation, psutil.Process(rig.remit.pid)
    old = {"url": rig.remit.url, "token": rig.remit.token}
    young = remit.session("coder")
    seconds: dict[str, list[float]] = {"young": [], "old": []}
    grown = Counter[str]()
    for number in range(-SAMPLE // 2, SAMPLE):
        for name, session in (("young", young), ("old", old)):
            memory = process.memory_info().rss
            began = time.perf_counter()
            answer = remit.call(session, "bench__read_file", path=f"/srv/app/late/{number}.py")
            if answer["result"]["isError"]:
                raise SystemExit(f"A call failed: {answer}")
            rig.relayed += 1
            if number >= 0:
                seconds[name].append(time.perf_counter() - began)
                grown[name] += process.memory_info().rss - memory
    print_table(
        ("Around call", "p50 ms", "Bytes gained per call"),
        *(
            (
                f"{at:,}",
                f"{statistics.median(seconds[name]) * 1e3:.2f}",
                grown[name] // len(seconds[name]),
            )
            for name, at in (("young", SAMPLE), ("old", calls))
        ),
    )
