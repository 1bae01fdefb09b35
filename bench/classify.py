"""How long analysis takes, and how long any one input holds the event loop.

Run from the repository: python -m bench.classify
"""

import asyncio
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

from catalog.analyse import MAX_TEXT, analyse
from catalog.profiles import profile_rows
from catalog.rows import Row
from catalog.setting import Setting
from catalog.tiers import ActionTier
from gateway.analysis import INLINE_LIMIT, analyse_call, prepare

CASES = Path(__file__).parents[1] / "tests/cases/calls.jsonl"
SETTING = Setting(upstream="bench", cwd="/srv/app", home="/home/dev")
TARGETS = {"shell": 150, "sql": 400}
STALL_TARGET_MS = 50
REPEATS = 30

# A role, then text as a start, a piece that is repeated to fill the size, and an end.
SHAPES = {
    "heredoc": ("shell", "cat > notes.md <<'EOF'\n", "a line of text\n", "EOF"),
    "command list": ("shell", "", "ls src; ", "ls"),
    "broken pipeline": ("shell", "", "a|", ""),
    "open substitutions": ("shell", "", "$(", ""),
    "braces": ("shell", "cat ", "{a,b}", ""),
    "rows": ("sql", "INSERT INTO t VALUES ", "(1, 'a'), ", "(2, 'b')"),
    "statements": ("sql", "/**/", "SELECT 1;", ""),
    "joins": ("sql", "/**/ SELECT * FROM t", " JOIN t", ""),
    "nested arrays": ("sql", "SELECT ", "ARRAY[" * 30 + "1" + "]" * 30 + ",", "1"),
    "patch": ("patch", "--- a/x\n+++ b/x\n", "+a\n", ""),
    "path": ("path", "", "a/../", "b"),
}


def medians() -> None:
    timings = defaultdict(list)
    for line in CASES.read_text().splitlines():
        case = json.loads(line)
        row = profile_rows(case["server"])[case["tool"]]
        call = (case["tool"], row, case["arguments"], SETTING)
        analyse(*call)
        start = time.process_time()
        for _ in range(REPEATS):
            analyse(*call)
        elapsed = time.process_time() - start
        kinds = [role for role in ("shell", "sql", "path", "url") if role in row.arguments.values()]
        timings[kinds[0] if kinds else "other"].append(elapsed / REPEATS * 1e6)
    print(f"{'cases':8}{'count':>6}{'median µs':>11}{'slowest':>9}{'target':>8}")
    for kind, values in timings.items():
        figures = f"{len(values):6}{statistics.median(values):11.0f}{max(values):9.0f}"
        print(f"{kind:8}{figures}{TARGETS.get(kind, ''):>8}")


async def stall(row: Row, text: str) -> tuple[float, float]:
    """The longest that the loop's thread computed without turning, and the whole wait."""
    started = time.perf_counter()
    call = asyncio.ensure_future(analyse_call("t", row, {"text": text}, SETTING, local_files=True))
    longest = 0.0
    while not call.done():
        before = time.process_time()
        await asyncio.sleep(0.002)
        longest = max(longest, time.process_time() - before)
    call.result()
    return longest * 1000, (time.perf_counter() - started) * 1000


async def stalls() -> None:
    print(f"\n{'input':20}{'characters':>11}{'stall ms':>10}{'answer ms':>11}")
    worst = 0.0
    for name, (role, start, piece, end) in SHAPES.items():
        row = Row(tier=ActionTier.REASONING, arguments={"text": role})
        prepare([row])
        for size in (INLINE_LIMIT - 1, 100_000, 5 * MAX_TEXT):
            text = start + piece * ((size - len(start + end)) // len(piece)) + end
            held, waited = await stall(row, text)
            worst = max(worst, held)
            print(f"{name:20}{len(text):11}{held:10.1f}{waited:11.0f}")
    print(f"longest stall: {worst:.1f} ms (target {STALL_TARGET_MS})")


if __name__ == "__main__":
    medians()
    asyncio.run(stalls())
