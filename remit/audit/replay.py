"""Run candidate policies over recorded decisions, in another process."""

from collections.abc import Sequence

from msgspec.structs import replace

from remit.errors import Refused
from remit.host.workers import WorkerFailed, started
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config, Policy
from remit.pdp.workbench.candidates import for_policies
from remit.pdp.workbench.replay import Replay, Replayer
from remit.store.audit import latest_decisions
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
    tried = replace(for_policies(config), candidates={p.name: p for p in candidates})
    callers = Config(people=config.people, agents=config.agents, enclosing=config.enclosing)
    saved_at = await policies_saved_at(db)
    saved = {n: (config.versions.get(("policies", n), 0), at) for n, at in saved_at.items()}
    try:
        async with started("replay") as worker:
            worker.keep(Replayer, tried, installation, callers, saved)
            async for rows in latest_decisions(db, calls):
                for at in range(0, len(rows), BATCH):
                    await worker.run(Replayer.take, rows[at : at + BATCH], seconds=PATIENCE_SECONDS)
            return await worker.run(Replayer.report, seconds=PATIENCE_SECONDS)
    except WorkerFailed as failure:
        raise Refused(f"The replay {failure}. Simplify the candidates.") from None
