"""Candidate policies judge each call too, afterwards and in another process.

A call pays only for a copy of what the policies saw. A slow or crashing candidate makes calls go
unjudged, which is counted, and can do nothing else.
"""

import asyncio
import logging
import time
from collections import deque
from contextlib import AsyncExitStack, suppress
from itertools import groupby

import msgspec
from msgspec import Struct

from remit.errors import Unavailable
from remit.gateway.decision import Decision
from remit.host.links import other_names
from remit.host.workers import Worker, WorkerFailed, started
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.decide import request_of
from remit.pdp.facts import Call, Facts
from remit.pdp.session.meters import Bill
from remit.pdp.verdict import Verdict
from remit.pdp.workbench.candidates import Asked, Comparison, for_policies
from remit.store.database import Database
from remit.store.shadow import add_findings

PAUSE_SECONDS = 1
PATIENCE_SECONDS = 30
BATCH = 1000
MAX_BACKLOG_BYTES = 2**24
# A decision that is not durable by then never will be.
COMMIT_SECONDS = 30

log = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


class _Noted(Struct):
    rulebook: Rulebook
    decision: Decision
    verdict: Verdict
    at: float
    asked: bytes


class Shadow:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._backlog: deque[_Noted] = deque()
        self._bytes = 0
        self._skipped = 0
        # Of the latest call, while there are candidates.
        self._latest: Rulebook | None = None
        self._busy = asyncio.Event()
        self._process = AsyncExitStack()
        self._worker: Worker | None = None
        self._prepared: Config | None = None

    def note(
        self, decision: Decision, call: Call, facts: Facts, bill: Bill, verdict: Verdict
    ) -> None:
        """Call this before the call is entered in the states. It counts once it has a position."""
        self._latest = facts.rulebook
        self._busy.set()
        if self._bytes < MAX_BACKLOG_BYTES:
            with suppress(Exception):
                request = request_of(call, facts, bill, verdict.provenance, verdict.routine)
                resources = call.analysis.resources
                relations = facts.rulebook.holdings(request.person).near(resources)
                asked = _encode(Asked(request, resources, relations))
                self._backlog.append(_Noted(facts.rulebook, decision, verdict, request.now, asked))
                self._bytes += len(asked)
                return
        self._skipped += 1

    def configured(self, rulebook: Rulebook) -> None:
        """With no candidates left, what waits is moot and the process can go."""
        if self._latest and not rulebook.config.candidates:
            self._latest = None
            self._busy.set()

    async def run(self) -> None:
        async with self._process:
            while await self._busy.wait():
                await asyncio.sleep(PAUSE_SECONDS)
                self._busy.clear()
                try:
                    await self._catch_up()
                except Unavailable:
                    pass
                except Exception:
                    log.exception("A shadow run failed")

    async def _catch_up(self) -> None:
        while self._latest and (taken := self._take()):
            for rulebook, batch in groupby(taken, key=lambda noted: noted.rulebook):
                await self._judge(rulebook, list(batch))
            if len(self._backlog) < BATCH:
                break
        skipped, self._skipped = self._skipped, 0
        if self._latest is None:
            self._backlog.clear()
            self._bytes = 0
            await self._stop()
        elif skipped:
            await add_findings(self._db, self._latest.config, 0, skipped, [])
        if self._backlog:
            self._busy.set()

    def _take(self) -> list[_Noted]:
        taken, cutoff = [], time.time() - COMMIT_SECONDS
        for _ in range(min(BATCH, len(self._backlog))):
            noted = self._backlog.popleft()
            if noted.decision.position:
                taken.append(noted)
            elif noted.at > cutoff:
                self._backlog.append(noted)
                continue
            self._bytes -= len(noted.asked)
        return taken

    async def _judge(self, rulebook: Rulebook, batch: list[_Noted]) -> None:
        calls = [
            (n.decision.position, n.verdict.outcome, n.decision.outcome, n.asked) for n in batch
        ]
        try:
            worker = await self._ready(rulebook)
            judged, flips = await worker.run(Comparison.flips, calls, seconds=PATIENCE_SECONDS)
        except (WorkerFailed, OSError) as failure:
            log.warning("The process that judges candidate policies failed: %s", failure)
            await self._stop()
            judged, flips = 0, []
        await add_findings(self._db, rulebook.config, judged, len(batch) - judged, flips)

    async def _ready(self, rulebook: Rulebook) -> Worker:
        if self._worker is None:
            self._worker = await self._process.enter_async_context(started("shadow"))
        if (config := for_policies(rulebook.config)) != self._prepared:
            self._worker.keep(Comparison, config, rulebook.installation, other_names)
            self._prepared = config
        return self._worker

    async def _stop(self) -> None:
        self._worker = self._prepared = None
        await self._process.aclose()
