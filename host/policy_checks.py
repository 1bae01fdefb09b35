"""Check and compare policies in a subprocess, since some inputs crash or stall the parsers."""

import time
from collections.abc import Iterable

from remit.host.workers import WorkerFailed, started
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Config, Policy
from remit.pdp.config.names import Names
from remit.pdp.config.problems import Problem
from remit.pdp.policy.checking import Checker, Surroundings
from remit.pdp.policy.containment import Containment, compare
from remit.pdp.policy.languages import known_homes
from remit.pdp.policy.schema import OPEN_RECORD

# For each policy, and on top of a solver's own limit.
PATIENCE_SECONDS = 20.0
SOLVER_SECONDS = 10.0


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
    problems: list[Problem] = []
    earlier = stored.policies | stored.candidates if stored else {}
    async with started("policies") as worker:
        worker.keep(Checker, _surroundings(config, home), names)
        for policy in checked:
            job = (kind, policy, earlier.get(policy.name))
            try:
                problems += await worker.run(Checker.problems, *job, seconds=PATIENCE_SECONDS)
            except WorkerFailed as failure:
                message = f"the parser {failure} on this policy: simplify it"
                return [*problems, Problem(kind, policy.name, (policy.language,), message)]
    return problems


async def check_containment(
    candidate: Iterable[Policy], baseline: Iterable[Policy], config: Config, home: str | None
) -> Containment:
    """Whether the candidate set lets through anything that the baseline denies or holds."""
    job = (list(candidate), list(baseline), _homes(config, home), time.time(), SOLVER_SECONDS)
    async with started("policies") as worker:
        try:
            return await worker.run(compare, *job, seconds=SOLVER_SECONDS + PATIENCE_SECONDS)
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
