"""What a call costs in counts, which hold still on a busy machine.

Usage: python -m bench.budget [--python OTHER/.venv/bin/python] [--functions 60]
"""

import argparse
import asyncio
import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import aiohttp

from bench import load
from bench.rig import BENCH, ERAS, READ_FILE, ROUTINE_AGENT, Rig, print_table
from tests.support import eventually
from tests.support.running import Remit

# A file belongs to the first stage that matches it.
STAGES = {
    "Background": r"store/(audit|config|database|approvals)|audit/(?!rec)|outbound/|monitor",
    "Authenticate": r"gateway/(tokens|load)",
    "Relay": r"gateway/upstreams/(?!masking)|wire/sse",
    "Observe": r"masking|gateway/(results|metrics)|observe|session/(shown|mentions)",
    "MCP": r"gateway/(mcp|app|bodies)|wire/|server/",
    "Analyse": r"catalog/|gateway/analysis|host/(disk|links|mounts|secrets)",
    "Commit": r"store/|audit/records",
    "Decide": r"pdp/",
    "Enforce": r".",
    "HTTP server and loop": r"",
}
CALLS = 640


class Count(NamedTuple):
    """One function's share of a call. Resuming a coroutine or a generator enters it again."""

    stage: str
    function: str
    entries: float
    bytecodes: float


def count(rig: Rig, python: str = sys.executable) -> dict[str, list[Count]]:
    """For each era, and for an agent like the first run's, whose results are all read."""
    output = rig.folder / "counts.json"
    program = (python, "-P", str(BENCH / "tracer.py"), str(output))
    with Remit(rig.folder / "counted", program=program, cwd=rig.folder) as remit:
        remit.up("--config", rig.config)

        def calls(agent: str, era: str) -> list[Count]:
            made = asyncio.run(_call_in_waves(remit, agent, era, rig.clients))
            eventually(output.exists, 60)
            rows = json.loads(output.read_text())
            output.unlink()
            return [
                Count(_stage(owner), f"{_short(file)}:{name}", entries / made, bytecodes / made)
                for owner, file, name, entries, bytecodes in rows
            ]

        counts = {era: calls("coder", era) for era in ERAS}
        if python == sys.executable:
            remit.apply({"agents": [ROUTINE_AGENT]})
            counts["With routine"] = calls("routine", ERAS[0])
        return counts


async def _call_in_waves(remit: Remit, agent: str, era: str, clients: int) -> int:
    """Returns how many calls were counted. Handshakes and first calls are not."""
    session, (tool, arguments) = remit.session(agent), READ_FILE
    flags = [f"--tool=bench__{tool}", f"--arguments={json.dumps(arguments)}", f"--protocol={era}"]
    token = f"--header=Authorization: Bearer {session['token']}"
    options = load.command_line().parse_args([session["url"], token, *flags])
    async with aiohttp.ClientSession() as http:
        callers = [load.Client(http, options) for _ in range(clients)]
        await asyncio.gather(*(caller.open() for caller in callers))
        waves = CALLS // clients
        for then in (signal.SIGUSR1, signal.SIGUSR2):
            for _ in range(waves):
                if any(wrong := await asyncio.gather(*(caller.call() for caller in callers))):
                    raise SystemExit(f"Remit gave wrong answers: {wrong}")
            remit.process.send_signal(then)
    return waves * clients


def _stage(file: str) -> str:
    return next(stage for stage, pattern in STAGES.items() if re.search(pattern, file))


def _short(file: str) -> str:
    return "/".join(Path(file).parts[-2:])


def print_stages(counts: dict[str, list[Count]]) -> None:
    def cell(some: list[Count]) -> str:
        return f"{sum(c.bytecodes for c in some):,.0f} in {sum(c.entries for c in some):.0f}"

    rows = [
        (stage, *(cell([c for c in run if c.stage == stage]) for run in counts.values()))
        for stage in STAGES
    ]
    # The background's share grows with the time that counting takes.
    own = (cell([c for c in run if c.stage != "Background"]) for run in counts.values())
    print_table(("Stage", *counts), *rows, ("All but the background", *own))


def print_functions(run: list[Count], most: int) -> None:
    entries, bytecodes = Counter[str](), Counter[str]()
    for each in run:
        entries[each.function] += each.entries
        bytecodes[each.function] += each.bytecodes
    rows = [(name, f"{n:.0f}", f"{entries[name]:.1f}") for name, n in bytecodes.most_common(most)]
    print_table(("Function", "Bytecodes", "Entries"), *rows)


def budget(rig: Rig) -> None:
    """Bytecodes that the event loop runs for one call, in so many entries into functions."""
    print_stages(count(rig))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="that has the Remit to count")
    parser.add_argument("--functions", type=int, default=0, help="list so many of the dearest")
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    with Rig(1, 1, options.clients) as rig:
        counts = count(rig, options.python)
    print_stages(counts)
    for title, run in counts.items() if options.functions else ():
        print(f"\n{title}\n")
        print_functions(run, options.functions)


if __name__ == "__main__":
    main()
