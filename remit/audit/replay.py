"""Run candidate policies over recorded decisions, in another process."""

from collections.abc import Sequence

import msgspec

from remit.audit.replay_worker import Replay, Replayer, Start
from remit.errors import Refused
from remit.host.workers import WorkerFailed, started
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config, Policy
from remit.pdp.workbench.candidates import Setup
from remit.store.audit import decisions_before
from remit.store.config import policies_saved_at
from remit.store.database import Database

DEFAULT_CALLS = 5000
MAX_CALLS = 100_000
BATCH = 100
PATIENCE_SECONDS = 60


async def replay(
    db: Database,
    config: Config,
    installation: Installation,
    candidates: Sequence[Policy],
    calls: int = DEFAULT_CALLS,
) -> Replay:
    """Compare the live policies and the candidates on the latest decisions."""
    if not candidates:
        raise Refused("There is no candidate policy to replay.")
    tried = msgspec.structs.replace(config, candidates={p.name: p for p in candidates})
    start = Start(
        Setup.of(tried, installation),
        {person: config.groups_of(person) for person in config.people},
        {person.id: person.attributes for person in config.people.values()},
        {agent.name: agent.trust.rank for agent in config.agents.values()},
        {name: version for (kind, name), version in config.versions.items() if kind == "policies"},
        await policies_saved_at(db),
    )
    try:
        async with started("replay") as worker:
            worker.keep(Replayer, start)
            before = 2**63 - 1
            while calls > 0 and (rows := await decisions_before(db, before, min(calls, BATCH))):
                calls, before = calls - len(rows), rows[-1][0]
                await worker.run(Replayer.take, rows, seconds=PATIENCE_SECONDS)
            return await worker.run(Replayer.report, seconds=PATIENCE_SECONDS)
    except WorkerFailed as failure:
        raise Refused(f"The replay {failure}. Simplify the candidates.") from None
