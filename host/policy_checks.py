"""Check and compare policies in a subprocess, since some inputs crash or stall the parsers."""

import time
from collections.abc import Iterable

from remit.host.policy_worker import Check, Compare, Finding
from remit.host.workers import WorkerFailed, started
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Config, Policy
from remit.pdp.config.names import Names
from remit.pdp.config.problems import Problem, Unmatched
from remit.pdp.policy.checking import Surroundings
from remit.pdp.policy.containment import Containment
from remit.pdp.policy.languages import known_homes
from remit.pdp.policy.schema import OPEN_RECORD

# For each policy, and on top of a solver's own limit.
PATIENCE_SECONDS = 20.0
SOLVER_SECONDS = 10.0
_WORKER = "remit.host.policy_worker"


async def check_policies(
    policies: Iterable[Policy],
    config: Config,
    home: str | None,
    kind: str = "policies",
    names: Names | None = None,
    stored: Config | None = None,
) -> list[Problem]:
    """What is wrong with these policies, given the pinned tools and hierarchies of `config`.

    With `names`, also what matches nothing. Those that are `Unmatched` do not stop a save.
    """
    checked = list(policies)
    if not checked:
        return []
    faults: list[list[Finding]] = []
    earlier = stored.policies | stored.candidates if stored else {}
    replaced = {p.name: earlier[p.name] for p in checked if p.name in earlier}
    async with started(_WORKER) as worker:
        worker.send(Check(checked, _surroundings(config, home), names, replaced))
        try:
            for _ in checked:
                faults.append(await worker.receive(list[Finding], PATIENCE_SECONDS))
        except WorkerFailed as failure:
            faults.append([(f"the parser {failure} on this policy: simplify it", None, True)])
    return [
        (Problem if refused else Unmatched)(kind, policy.name, (policy.language,), message, line)
        for policy, found in zip(checked, faults, strict=False)
        for message, line, refused in found
    ]


async def check_containment(
    candidate: Iterable[Policy], baseline: Iterable[Policy], config: Config, home: str | None
) -> Containment:
    """Whether the candidate set lets through anything that the baseline denies or holds."""
    job = Compare(
        list(candidate), list(baseline), _homes(config, home), time.time(), SOLVER_SECONDS
    )
    async with started(_WORKER) as worker:
        worker.send(job)
        try:
            return await worker.receive(Containment, SOLVER_SECONDS + PATIENCE_SECONDS)
        except WorkerFailed as failure:
            return Containment("unknown", f"The analysis {failure}.")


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
