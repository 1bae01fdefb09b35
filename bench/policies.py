"""Scenarios with many policies, with candidates in shadow, and with the solver at work."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from bench.rig import Endpoint, Rig, print_table
from tests.support.running import Remit

TOOLS = ("read_file", "write_file", "bash", "query", "echo")
FIGURES = ("calls_per_s", "p50_ms", "p99_ms", "cpu_us_per_call")
HEADING = ("Share of the headline", "Calls/s", "p50 ms", "p99 ms", "CPU µs/call")


def spread(count: int, highest_tier: int = 2) -> list[dict[str, str]]:
    """Over 5 tools, 50 groups (one is the caller's) and 200 folders (one is the calls')."""
    found = []
    for n in range(count):
        group = f"team-{n % 50}" if n % 50 else "engineering"
        folder = f"/srv/app/area-{n % 199}" if n % 199 else "/srv/app/src"
        effect, test = ("forbid", ">") if n % 4 == 3 else ("permit", "<=")
        rule = (
            f'{effect} (principal in Group::"{group}",'
            f' action == Action::"bench__{TOOLS[n // 50 % 5]}", resource in Resource::"{folder}")'
            f" when {{ context.tier {test} {highest_tier} }};"
        )
        found.append({"name": f"spread-{n}", "cedar": rule})
    return found


class Variant:
    """A second installation of the reference workload, with more configuration."""

    def __init__(self, rig: Rig, remit: Remit, **sections) -> None:
        self._rig, self.remit = rig, remit.up("--config", rig.config)
        remit.apply(sections)
        self._session = session = remit.session("coder")
        # With no token of its own, the rig does not look for these calls in its own audit log.
        self._target = Endpoint(session["url"], remit.process.pid, "bench__")
        self._header = f"Authorization: Bearer {session['token']}"

    def outcome(self) -> str:
        """Of one call like those of the load."""
        answer = self.remit.call(self._session, "bench__read_file", path="/srv/app/src/0.py")
        return "deny" if answer["result"].get("isError") else "allow"

    def load(self) -> dict[str, float]:
        return self._rig.load(self._target, header=self._header)


def print_beside(name: str, rounds: list[tuple[dict[str, float], ...]]) -> None:
    plain, other = (
        {figure: round(statistics.median(run[figure] for run in runs), 1) for figure in FIGURES}
        for runs in zip(*rounds, strict=True)
    )
    rows = [
        (label, f"{run['calls_per_s'] / plain['calls_per_s']:.0%}", *run.values())
        for label, run in (("reference", plain), (name, other))
    ]
    print_table(("Configuration", *HEADING), *rows)


def policies(rig: Rig) -> None:
    """1,000 more Cedar policies, spread over tools, groups and folders."""
    with Remit(rig.folder / "policies") as remit:
        variant = Variant(rig, remit, policies=spread(1000))
        rounds = [(rig.load(rig.remit), variant.load()) for _ in range(rig.rounds)]
    print_beside("1,000 policies", rounds)


def conditions(rig: Rig) -> None:
    """A rule that reads an argument, so that its engine must run anew for every call."""
    cedar = (
        "forbid (principal, action, resource)"
        ' when { context.arguments has text && context.arguments.text like "*DROP*" };'
    )
    rego = 'package p\ndeny if contains(input.context.arguments.text, "DROP")'
    for language, rule in (("cedar", cedar), ("rego", rego)):
        with Remit(rig.folder / language) as remit:
            variant = Variant(rig, remit, policies=[{"name": "condition", language: rule}])
            rounds = [(rig.load(rig.remit), variant.load()) for _ in range(rig.rounds)]
        print_beside(language, rounds)


def shadow(rig: Rig) -> None:
    """A candidate in shadow, which disagrees on about a tenth of the calls."""
    rule = 'forbid (principal, action, resource) when { resource.id like "*7.py" };'
    with Remit(rig.folder / "shadow") as remit:
        variant = Variant(rig, remit, candidates=[{"name": "trial", "cedar": rule}])
        rounds = [(rig.load(rig.remit), variant.load()) for _ in range(rig.rounds)]
        time.sleep(3)
        found = remit.api("GET", "/v1/shadow").json()
        decided = len(remit.records("decision"))
    print_beside("shadow", rounds)
    print(
        f"\nOf {decided:,} calls, {found['judged']:,} were judged within 3 s of the last,"
        f" {found['differing']:,} differently, and {found['skipped']:,} were skipped."
    )


def containment(rig: Rig) -> None:
    """`POST /v1/containment` on 100 policies that all change, idle and with calls in flight."""

    def ask(highest_tier: int, expected: str) -> float:
        body = {"candidate": {"policies": spread(100, highest_tier)}}
        began = time.perf_counter()
        answer = remit.api("POST", "/v1/containment", body).json()
        if answer.get("verdict") != expected:
            raise SystemExit(f"Expected {expected}, got {answer}")
        return time.perf_counter() - began

    questions = ((1, "contained"), (3, "not_contained"))
    with Remit(rig.folder / "containment") as remit, ThreadPoolExecutor(1) as pool:
        variant = Variant(rig, remit, policies=spread(100))
        idle = [statistics.median(ask(*q) for _ in range(rig.rounds)) for q in questions]
        rounds, busy = [], []
        for _ in range(rig.rounds):
            quiet, running = variant.load(), pool.submit(variant.load)
            while not running.done():
                busy.append(ask(*questions[len(busy) % 2]))
            rounds.append((quiet, running.result()))
    print_beside("while solving", rounds)
    print(
        f"\nContained takes {idle[0]:.2f} s and not contained {idle[1]:.2f} s."
        f" Under full load, an answer takes {statistics.median(busy):.2f} s."
    )
