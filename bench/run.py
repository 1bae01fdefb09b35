"""Measures Remit beside the fastest peer gateway.

Usage: python -m bench.run [SCENARIO ...]      (or `make bench ARGS="..."`)
Remit runs with its defaults: a token check, analysis, all three legs, and an audit record
committed with fsync before each call. Absolute figures move from run to run; the ratios less.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.analysis import analysis
from bench.audit_scale import audit
from bench.bridge import bridge
from bench.budget import budget
from bench.chart import chart
from bench.confinement import confinement
from bench.lock import lock
from bench.neighbours.run import neighbours
from bench.policies import conditions, containment, policies, shadow
from bench.relations import relations
from bench.resilience import crowd, faults, races, soak
from bench.rig import ERAS, READ_FILE, ROUTINE_AGENT, Rig, print_table, resident_megabytes
from bench.scale import scale
from bench.searches import searches
from bench.sessions import chain, dpop, sessions
from bench.surfaces import hook, sdk
from bench.undo import undo
from bench.year import year
from tests.support.running import PROGRAM, Remit

# What `compare` has measured, for the chart.
compared: list[tuple[str, float, float]] = []


def compare(rig: Rig, title: str, **options) -> None:
    rows = []
    for era in ERAS:
        peer, remit = rig.alternate(rig.peer, rig.remit, protocol=era, **options)
        compared.append((f"{title}, {era}", peer["calls_per_s"], remit["calls_per_s"]))
        for name, run in (("peer", peer), ("Remit", remit)):
            ratio = f"{run['calls_per_s'] / peer['calls_per_s']:.1f}"
            figures = ("calls_per_s", "p50_ms", "p99_ms", "cpu_us_per_call", "memory_mb")
            rows.append((era, name, ratio, *(run[figure] for figure in figures)))
    heading = ("Protocol", "Gateway", "Times the peer", "Calls/s", "p50 ms", "p99 ms")
    print_table((*heading, "CPU µs/call", "MB"), *rows)


def throughput(rig: Rig) -> None:
    """Calls per second from many clients. CPU and memory include Remit's Postgres."""
    compare(rig, "Headline")
    print(f"\nThe Remit process alone holds {resident_megabytes(rig.remit.pid)} MB.")


def routine(rig: Rig) -> None:
    """The same from an agent with routine. Each result is read, and needs a commit of its own."""
    rig.installation.apply({"agents": [ROUTINE_AGENT]})
    rig.remit = rig.remit._replace(token=rig.installation.session("routine")["token"])
    compare(rig, "With routine")


def ceiling(rig: Rig) -> None:
    """Calls per second beside the same HTTP libraries relaying bytes, with nothing checked."""
    targets = {"peer": rig.peer, "Remit": rig.remit, "bare relay": rig.relay}
    runs = dict(zip(targets, rig.alternate(*targets.values()), strict=True))
    peer = runs["peer"]["calls_per_s"]
    rows = [
        (name, f"{run['calls_per_s'] / peer:.1f}", run["calls_per_s"], run["cpu_us_per_call"])
        for name, run in runs.items()
    ]
    print_table(("Gateway", "Times the peer", "Calls/s", "CPU µs/call"), *rows)


def stdio(rig: Rig) -> None:
    """The same calls to a stdio upstream, whose CPU and memory count on both sides."""
    with rig.variant(stdio=True) as variant:
        compare(variant, "stdio")


def large(rig: Rig) -> None:
    """Results of 1 MB, to four clients."""
    compare(rig, "1 MB results", call=("large", READ_FILE[1]), clients=4)


def listing(rig: Rig) -> None:
    """One client lists 2,000 tools. Each call here is the whole list."""
    with rig.variant(tools=2000) as variant:
        compare(variant, "2,000 tools", list=2000, clients=1)


def latency(rig: Rig) -> None:
    """One client, one call at a time."""
    targets = {"none": rig.upstream, "peer": rig.peer, "Remit": rig.remit}
    rows = [
        (era, name, run["p50_ms"], run["p99_ms"])
        for era in ERAS
        for name, run in zip(
            targets, rig.alternate(*targets.values(), protocol=era, clients=1), strict=True
        )
    ]
    print_table(("Protocol", "Gateway", "p50 ms", "p99 ms"), *rows)


def start(rig: Rig) -> None:
    """From `remit up` to a ready gateway, and how long the command line takes to load."""
    runs = []
    with Remit(rig.folder / "restarted") as remit:
        for _ in range(1 + rig.rounds):
            began = time.perf_counter()
            remit.up("--config", rig.config)
            runs.append((time.perf_counter() - began, resident_megabytes(remit.process.pid)))
            remit.stop()
    warm = tuple(map(statistics.median, zip(*runs[1:], strict=True)))
    rows = [(name, f"{run[0]:.1f}", run[1]) for name, run in (("first", runs[0]), ("warm", warm))]
    print_table(("Start", "Seconds", "MB"), *rows)
    bare, ours = _seconds(sys.executable, "-c", "pass"), _seconds(*PROGRAM, "--help")
    print(f"\n`remit --help` takes {ours * 1e3:.0f} ms, {ours / bare:.1f} times `python -c pass`.")


def _seconds(*command: str) -> float:
    times = []
    for _ in range(11):
        began = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


# A scenario takes the rig and prints its figures. Its docstring is its heading.
SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        *(throughput, latency, ceiling, budget, lock, start),
        *(routine, stdio, large, listing, analysis, searches),
        *(chain, dpop, sessions, hook, undo, confinement, sdk, bridge),
        *(policies, relations, conditions, shadow, containment, audit, scale),
        *(faults, races, crowd, soak, neighbours, year),
    )
}
HEADLINE = ["throughput", "latency", "start"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scenario", nargs="*", help=f"all, or {', '.join(SCENARIOS)} (default: the first three)"
    )
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--rounds", type=int, default=5, help="runs to take the median of")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--records", type=int, default=300_000, help="in the log, for `audit`")
    parser.add_argument("--minutes", type=float, default=2, help="of `soak`")
    parser.add_argument("--seed", type=int, default=1, help="of `faults`, `races` and `neighbours`")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the comparisons in")
    options = parser.parse_args()
    if options.scenario == ["all"]:
        options.scenario = list(SCENARIOS)
    if unknown := set(options.scenario) - SCENARIOS.keys():
        parser.error(f"no scenario {unknown.pop()!r}; choose from {', '.join(SCENARIOS)}")
    if min(options.seconds, options.rounds, options.clients, options.records, options.minutes) <= 0:
        parser.error("--seconds, --rounds, --clients, --records and --minutes must be above zero")
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.scenario or HEADLINE:
        print(f"\n## {name}\n\n{SCENARIOS[name].__doc__}\n")
        began = time.monotonic()
        # A rig for each, so that no scenario's figures depend on those that ran before it.
        with Rig(options.seconds, options.rounds, options.clients) as rig:
            rig.records, rig.minutes, rig.seed = options.records, options.minutes, options.seed
            SCENARIOS[name](rig)
            if rig.relayed or rig.asked:
                print(f"\n{rig.check_audit()}")
        print(f"\nThat took {time.monotonic() - began:.0f} s.")
    if options.chart:
        options.chart.write_text(chart(compared))


if __name__ == "__main__":
    main()
