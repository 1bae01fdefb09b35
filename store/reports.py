"""What callers that run tools themselves report: results and reused decisions."""

import msgspec

from remit.pdp.audit.records import DecisionRecord
from remit.store.audit.index import in_session
from remit.store.database import Database


class ReusedRecord(DecisionRecord, kw_only=True):
    """A call that the caller's outage cache allowed while the gateway was unreachable."""

    # The position of the decision that was used again.
    reuses: int
    # By the caller's clock. `at` is when the record joined the chain.
    reused_at: str
    use: str


async def has_result(db: Database, decision: int) -> bool:
    query = "SELECT EXISTS (SELECT FROM audit WHERE decision = $1 AND kind = 'result')"
    return bool(await db.fetchval(query, decision))


async def recorded_uses(db: Database, session: str, since: int) -> set[str]:
    """The `use` of each of the session's reused decisions, after a position in the chain."""
    async with db.connection() as connection:
        rows = await connection.fetch(
            "SELECT body FROM audit WHERE seq = ANY($1) AND session = $2 AND kind = 'decision'"
            """ AND body LIKE '%"reuses":%'""",
            await in_session(connection, session, since),
            session,
        )
    return {msgspec.json.decode(body).get("use", "") for (body,) in rows}


async def decision_at(db: Database, position: int) -> DecisionRecord:
    body = await db.fetchval("SELECT body FROM audit WHERE seq = $1", position)
    return msgspec.json.decode(body, type=DecisionRecord)
