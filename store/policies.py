"""Check and compare policies in a subprocess, since some inputs crash or stall the parsers."""

import asyncio
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from pdp.config import Config, Policy
from pdp.labels import ranks_of
from pdp.policy.checking import Surroundings
from pdp.policy.containment import Containment
from pdp.policy.languages import known_homes
from pdp.policy.schema import OPEN_RECORD
from pdp.problems import Problem
from store.policy_worker import Check, Compare

# For each policy, and on top of a solver's own limit.
PATIENCE_SECONDS = 20.0
SOLVER_SECONDS = 10.0
_MAX_ANSWER_BYTES = 2**26


async def check_policies(
    policies: Iterable[Policy], config: Config, home: str | None, kind: str = "policies"
) -> list[Problem]:
    """What is wrong with these policies, given the pinned tools and hierarchies of `config`."""
    checked = list(policies)
    if not checked:
        return []
    job = Check(checked, _surroundings(config, home))
    lines, failure = await _run(job, len(checked), PATIENCE_SECONDS)
    faults = [msgspec.json.decode(line, type=list[tuple[str, int | None]]) for line in lines]
    if failure:
        faults.append([(f"the parser {failure} on this policy: simplify it", None)])
    return [
        Problem(kind, policy.name, (policy.language,), message, line)
        for policy, found in zip(checked, faults, strict=False)
        for message, line in found
    ]


async def check_containment(
    candidate: Iterable[Policy], baseline: Iterable[Policy], config: Config, home: str | None
) -> Containment:
    """Whether the candidate set lets through anything that the baseline denies or holds."""
    job = Compare(
        list(candidate), list(baseline), _homes(config, home), time.time(), SOLVER_SECONDS
    )
    lines, failure = await _run(job, 1, SOLVER_SECONDS + PATIENCE_SECONDS)
    if failure:
        return Containment("unknown", f"The analysis {failure}.")
    return msgspec.json.decode(lines[0], type=Containment)


def _homes(config: Config, home: str | None) -> tuple[str, ...]:
    upstreams = config.upstreams.values()
    return known_homes(home, *(upstream.home or upstream.env.get("HOME") for upstream in upstreams))


def _surroundings(config: Config, home: str | None) -> Surroundings:
    tools = {
        upstream: {
            name: schema if isinstance(schema := tool.get("inputSchema"), dict) else OPEN_RECORD
            for name, tool in pins.tools.items()
        }
        for upstream, pins in config.pins.items()
    }
    ranks = ranks_of(config.hierarchies.values())
    return Surroundings(_homes(config, home), tools, {name: tuple(ranks[name]) for name in ranks})


async def _run(job: Check | Compare, count: int, seconds: float) -> tuple[list[bytes], str]:
    """The answers that came, and what became of the worker if any is missing."""
    worker = await asyncio.create_subprocess_exec(
        # -P: nothing is imported from the working folder, which an agent may write to.
        *(sys.executable, "-P", "-m", "store.policy_worker"),
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MAX_ANSWER_BYTES,
    )
    assert worker.stdin and worker.stdout
    lines: list[bytes] = []
    try:
        worker.stdin.write(msgspec.json.encode(job))
        worker.stdin.close()
        while len(lines) < count:
            line = await asyncio.wait_for(worker.stdout.readline(), seconds)
            if not line.endswith(b"\n"):
                return lines, "crashed"
            lines.append(line)
        return lines, ""
    except TimeoutError:
        return lines, f"took over {seconds:g} seconds"
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
