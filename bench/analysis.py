"""What it costs to understand a call, and how long any one call holds the event loop."""

import asyncio
import gc
import json
import statistics
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from bench.rig import Rig, print_table
from remit.catalog.analyse import analyse
from remit.catalog.analysis import Resource
from remit.catalog.findings import MAX_RESOURCES
from remit.catalog.profiles import profile_rows
from remit.catalog.setting import Setting
from remit.host.analysing import INLINE_LIMIT
from remit.host.postgres import EmbeddedPostgres
from remit.pdp.checks.targets import Targets
from remit.pdp.config.labels import Labels
from remit.pdp.config.model import Label
from remit.pdp.policy.policy_set import PolicySet
from remit.store.database import Database
from remit.wire.parsing import MAX_VALUES
from tests.enforce.world import World, label
from tests.support import MASTER_KEY, ROOT
from tests.support.databases import new_tenant

SETTING = Setting(upstream="bench", cwd="/srv/app", home="/home/dev")
MEDIAN_TARGETS = {"shell": 150, "sql": 400}
STALL_TARGET_MS = 50
RULES = 10_000
LEVELS = ("PUBLIC", "INTERNAL", "CONFIDENTIAL")

# A tool and its argument, then text as a start, a piece that is repeated, and an end.
SHAPES = {
    "heredoc": ("bash", "command", "cat > notes.md <<'EOF'\n", "a line of text\n", "EOF"),
    "command list": ("bash", "command", "", "ls src; ", "ls"),
    "broken pipeline": ("bash", "command", "", "a|", ""),
    "open substitutions": ("bash", "command", "", "$(", ""),
    "braces": ("bash", "command", "cat ", "{a,b}", ""),
    "rows": ("query", "sql", "INSERT INTO t VALUES ", "(1, 'a'), ", "(2, 'b')"),
    "statements": ("query", "sql", "/**/", "SELECT 1;", ""),
    "joins": ("query", "sql", "/**/ SELECT * FROM t", " JOIN t", ""),
    "nested arrays": ("query", "sql", "SELECT ", "ARRAY[" * 30 + "1" + "]" * 30 + ",", "1"),
    "path": ("read", "path", "", "a/../", "b"),
}


def analysis(rig: Rig) -> None:
    """Analysis of the labelled cases, label look-up, and whole calls with large arguments."""
    _medians()
    print()
    _lookups()
    print()
    with EmbeddedPostgres(rig.folder / "postgres") as postgres:
        asyncio.run(_stalls(postgres))


def _microseconds(work: Callable[[], object], repeats: int) -> float:
    work()
    return (
        min(timeit.repeat(work, timer=time.process_time, number=repeats, repeat=3)) / repeats * 1e6
    )


def _medians() -> None:
    timings = defaultdict(list)
    for line in (ROOT / "tests/cases/calls.jsonl").read_text().splitlines():
        case = json.loads(line)
        row = profile_rows(case["server"])[case["tool"]]
        for kind in MEDIAN_TARGETS.keys() & row.arguments.values():
            work = partial(analyse, case["tool"], row, case["arguments"], SETTING)
            timings[kind].append(_microseconds(work, 10))
    rows = [
        (kind, len(each), round(statistics.median(each)), round(max(each)), MEDIAN_TARGETS[kind])
        for kind, each in timings.items()
    ]
    print_table(("Cases", "Count", "Median µs", "Slowest µs", "Target µs"), *rows)


def _rules(count: int) -> list[dict[str, str]]:
    return [label(f"file:///srv/app/teams/{n}/data", LEVELS[n % 3]) for n in range(count)]


def _lookups() -> None:
    file = "file:///srv/app/teams/7/data/2026/report.csv"
    calls = {
        "all that one file is judged on": Resource(file, "read"),
        "a folder beside the rules": Resource("file:///srv/app/src", "read", "subtree"),
        "a folder above every rule": Resource("file:///srv/app", "read", "subtree"),
    }
    timings = defaultdict(list)
    for count in (10, RULES):
        labels = Labels((), msgspec.convert(_rules(count), list[Label]))
        targets = Targets(labels, PolicySet((), None), lambda _: ())
        timings["one file's label"].append(_microseconds(partial(labels.of, file), 2000))
        for name, resource in calls.items():
            timings[name].append(_microseconds(partial(targets.of, [resource]), 100))
    rows = [(name, f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}") for name, (a, b) in timings.items()]
    print_table(("Look-up", "10 rules, µs", f"{RULES:,} rules, µs", "Ratio"), *rows)


def _large_calls() -> Iterator[tuple[str, str, dict[str, object]]]:
    for name, (tool, argument, start, piece, end) in SHAPES.items():
        for size in (INLINE_LIMIT - 1, 100_000, 2**20):
            text = start + piece * ((size - len(start + end)) // len(piece)) + end
            yield name, tool, {argument: text}
    paths = [f"/srv/app/teams/{n}/data/Report.csv" for n in range(MAX_RESOURCES)]
    yield "1,000 paths", "read", {"path": paths}
    yield "1,000 paths, written", "write", {"path": paths}
    yield "1,000 paths, held", "bash", {"command": "rm " + " ".join(paths)}
    yield "1,000 folders", "search", {"path": [f"/srv/app/teams/{n}" for n in range(1000)]}
    yield "1,000 URLs", "fetch", {"url": [f"https://h{n}.example/a/b" for n in range(1000)]}
    items = [{"id": n} for n in range(MAX_VALUES // 2 - 10)]
    yield "the most JSON items", "echo", {"items": items}
    yield "the most JSON items, sent", "mail", {"to": "a@b.example", "items": items}
    yield (
        "the most JSON items, beside SQL",
        "query",
        {"sql": "SELECT 1" + " " * 2000, "items": items},
    )
    yield "the most arguments", "read", {"path": "a"} | {f"k{n}": n for n in range(MAX_VALUES - 10)}
    yield "recursive read", "bash", {"command": "grep -r x teams"}
    yield "recursive read, with exclusions", "bash", {"command": "rg -g '!data' -g '!b' x teams"}
    yield "glob above every rule", "bash", {"command": "cat teams/*/*.md"}
    globs = " ".join(f"teams/*/{n}.md" for n in range(500))
    yield "500 globs above every rule", "bash", {"command": f"cat {globs}"}


async def _longest_stall(call: asyncio.Future) -> float:
    """The most milliseconds that the loop's thread computed between two turns of the loop."""
    longest = 0.0
    while not call.done():
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    return longest * 1000


async def _stalls(postgres: EmbeddedPostgres) -> None:
    worst: dict[str, tuple[float, float, str]] = {}
    db = await Database.open(await new_tenant(postgres), MASTER_KEY)
    async with World() as world:
        world.push_async_callback(db.close)
        await world.start(db)
        await world.configure(labels=_rules(RULES))
        holder = await world.session()
        # As `remit up` does once it has started.
        gc.freeze()
        for name, tool, arguments in _large_calls():
            started = time.perf_counter()
            call = asyncio.ensure_future(holder.call(tool, **arguments))
            stall = await _longest_stall(call)
            figures = stall, (time.perf_counter() - started) * 1000, call.result().outcome
            worst[name] = max(figures, worst.get(name, figures))
    rows = [(name, f"{a:.1f}", round(b), outcome) for name, (a, b, outcome) in worst.items()]
    print_table((f"Call, under {RULES:,} label rules", "Stall ms", "Answer ms", "Outcome"), *rows)
    print(f"\nThe longest stall is {max(worst.values())[0]:.0f} ms. Target: {STALL_TARGET_MS}.")
