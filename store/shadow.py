"""What shadow runs have found."""

from collections.abc import Collection
from datetime import datetime

import msgspec
from msgspec import Struct

from remit.pdp.config.model import Config
from remit.pdp.workbench.candidates import Flip, trial_of
from remit.store.database import Database

MAX_SORTS = 500


class Findings(Struct):
    # Give it back to promote exactly the candidates that these findings are about.
    trial: str
    candidates: list[str]
    since: datetime | None = None
    judged: int = 0
    differing: int = 0
    # Calls that went by unjudged, because judging fell behind or failed.
    skipped: int = 0
    flips: list[Flip] = []
    # The live policies that have changed since their candidates were saved, with their versions.
    overtaken: dict[str, int] = {}


async def add_findings(
    db: Database, config: Config, judged: int, skipped: int, flips: Collection[Flip]
) -> None:
    trial = trial_of(config)
    async with db.connection() as connection, connection.transaction():
        await connection.execute(
            """
            WITH outdated AS (DELETE FROM shadow_tallies WHERE trial <> $1 AND epoch < $2)
            INSERT INTO shadow_tallies AS t (trial, epoch, judged, differing, skipped)
            VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (tenant, trial) DO UPDATE SET
                judged = t.judged + $3, differing = t.differing + $4, skipped = t.skipped + $5
            """,
            *(trial, config.epoch, judged, sum(flip.calls for flip in flips), skipped),
        )
        if not flips:
            return
        await connection.executemany(
            """
            INSERT INTO shadow_flips AS f (trial, sort, calls, record, body)
            VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (tenant, trial, sort) DO UPDATE SET
                calls = f.calls + $3, record = $4, body = $5
            """,
            [(trial, f.sort, f.calls, f.record, msgspec.json.encode(f).decode()) for f in flips],
        )
        await connection.execute(
            "DELETE FROM shadow_flips WHERE (trial, sort) IN"
            " (SELECT trial, sort FROM shadow_flips ORDER BY record DESC OFFSET $1)",
            MAX_SORTS,
        )


async def findings(db: Database, config: Config) -> Findings:
    trial = trial_of(config)
    tally = await db.fetchrow(
        "SELECT since, judged, differing, skipped FROM shadow_tallies WHERE trial = $1", trial
    )
    rows = await db.fetch(
        "SELECT calls, body FROM shadow_flips WHERE trial = $1 ORDER BY record DESC", trial
    )
    flips = [
        msgspec.structs.replace(msgspec.json.decode(body, type=Flip), calls=calls)
        for calls, body in rows
    ]
    late = await overtaken(db)
    return Findings(
        trial, sorted(config.candidates), **dict(tally or {}), flips=flips, overtaken=late
    )


async def overtaken(db: Database) -> dict[str, int]:
    rows = await db.fetch(
        "SELECT live.key, max(live.version)"
        " FROM config JOIN config_versions tried USING (kind, key, version)"
        " JOIN config_versions live ON live.kind = 'policies' AND live.key = tried.key"
        " WHERE tried.kind = 'candidates' AND live.saved_at > tried.saved_at GROUP BY live.key"
    )
    return dict(map(tuple, rows))
