"""Each DPoP proof works once, on whichever replica sees it first."""

import asyncio
import time

from remit.store.database import Database

SWEEP_SECONDS = 30


class SpentProofs:
    """Proofs that arrive while one statement runs share the next."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: dict[bytes, tuple[int, asyncio.Future[bool]]] = {}
        self._writer: asyncio.Task[None] | None = None
        self._swept_at = time.monotonic()

    async def spend(self, proof_id: bytes, keep_until: int) -> bool:
        """False if it was spent before. Raises Unavailable."""
        if proof_id in self._waiting:
            return False
        fresh: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[proof_id] = (keep_until, fresh)
        self._writer = self._writer or asyncio.create_task(self._write())
        return await fresh

    async def _write(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            try:
                fresh = await self._insert(list(batch), [until for until, _ in batch.values()])
                for proof_id, (_, answer) in batch.items():
                    if not answer.done():
                        answer.set_result(proof_id in fresh)
            except Exception as error:
                for _, answer in batch.values():
                    if not answer.done():
                        answer.set_exception(error)
        self._writer = None

    async def _insert(self, ids: list[bytes], times: list[int]) -> set[bytes]:
        if time.monotonic() > self._swept_at + SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            await self._db.execute(
                "DELETE FROM spent_proofs"
                " WHERE keep_until < (SELECT extract(epoch FROM now())::bigint - $1)",
                SWEEP_SECONDS,
            )
        return set(await self._db.fetchval("SELECT spend_proofs($1, $2)", ids, times))
