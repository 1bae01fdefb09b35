"""Admission: one writer per process decides whatever is waiting and commits it in one call.

Jobs are settled in order against the states in memory. The database accepts the batch only if the
epoch and the version of each state are still the ones used, which it checks under the tenant's
lock. So no call is admitted under a configuration, revocation, approval or count that has since
changed, whatever notices were lost.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, TypeVar

import asyncpg
from msgspec import Struct

from remit.errors import Unavailable
from remit.host.deadline import Deadline
from remit.pdp.audit.records import Entry, ResultRecord, change_entry
from remit.pdp.effects import Advance, Ask, Refund, SessionEffect, Spend
from remit.pdp.session.meters import Bill
from remit.store import approvals
from remit.store.database import LOCK, Connection, Database
from remit.store.errors import UNREACHABLE, cause_of
from remit.store.sessions import StoredState, load_states

MAX_BATCH = 128
MAX_WAITING = 16_384
MAX_WAITING_PER_SESSION = 1024
MAX_REMEMBERED_STATES = 16_384
MAX_FORGOTTEN_STATES = 4
COMMIT_SECONDS = 8
EPOCH_ATTEMPTS = 10
# Records that nobody waits for ride along with the next decision, or go after this long.
LINGER_SECONDS = 0.05
RETRY_SECONDS = 1
# How far back a decision whose commit was in doubt is looked for.
MAX_SEARCHED_RECORDS = 200_000
REFUSING = "Remit could not record the call, because its database refuses the write"

log = logging.getLogger(__name__)

States = Mapping[str, StoredState]
Result = TypeVar("Result", covariant=True)
# The effects that change a row of their own, and so need the tenant's lock.
_ON_APPROVALS = frozenset({Ask, Advance})


class Draft(Struct, Generic[Result], frozen=True):
    """What a job wants committed, and what its caller gets then."""

    result: Result
    record: Entry | None = None
    # On the first of the job's states, which is the session's.
    effects: Sequence[SessionEffect] = ()


class Job(Struct):
    states: Sequence[str]
    # It runs again, on fresh states, if they turn out to be stale.
    settle: Callable[[States], Draft[object]]
    done: "asyncio.Future[tuple[Any, int]] | None" = None
    # It joined a long queue, so it counts against its session's share.
    counted: bool = False
    # A posted job's record, after a commit that failed and yet may have gone through.
    doubtful: Entry | None = None
    # If that is a decision to allow, whose caller was told that nothing was done: what it cost.
    unearned: Spend | None = None
    # A position before that decision's.
    after: int = 0


class _TrialEnded(Exception):
    pass


class Ledger:
    def __init__(
        self, db: Database, epoch: Callable[[], int], catch_up: Callable[[], Awaitable[None]]
    ) -> None:
        """`epoch` gives the one that jobs decide by, and `catch_up` brings it up to date."""
        self._db = db
        self._epoch = epoch
        self._catch_up = catch_up
        self._states: dict[str, StoredState] = {}
        # Kept so that their long columns need not be read again.
        self._forgotten: deque[StoredState] = deque(maxlen=MAX_FORGOTTEN_STATES)
        self._waiting: list[Job] = []
        self._shares: Counter[str] = Counter()
        self._wake = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._connection: asyncpg.Connection[asyncpg.Record] | None = None
        self._closing = False
        self._drafts: list[Draft[object]] = []
        # Told of each commit: its drafts, and the seconds that deciding and writing took.
        self.on_commit: Callable[[list[Draft[object]], float], None] = lambda _drafts, _seconds: (
            None
        )
        # Told the cause of each write that fails.
        self.on_failure: Callable[[str], None] = lambda _cause: None
        # Of the last record that this process knows it has committed.
        self._position = 0
        # Callers who were turned away, or whose commit failed.
        self.unserved = 0

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def submit(
        self, states: Sequence[str], settle: Callable[[States], Draft[Result]]
    ) -> Awaitable[tuple[Result, int]]:
        """Gives the draft's result and its record's position, once both are durable.

        The first of the states is the session's.
        """
        if crowded := self._closing or len(self._waiting) >= MAX_BATCH:
            self._take_share(states[0])
        done: asyncio.Future[tuple[Result, int]] = asyncio.get_running_loop().create_future()
        self._waiting.append(Job(states, settle, done, crowded))
        self._wake.set()
        return done

    async def enter(self, session: str, *effects: SessionEffect) -> None:
        """Returns once the effects are durable."""
        await self.submit((session,), lambda _: Draft(None, None, effects))

    def _take_share(self, session: str) -> None:
        if self._closing:
            cause = "Remit is stopping"
        elif len(self._waiting) >= MAX_WAITING:
            cause = "Remit is overloaded"
        elif self._shares[session] >= MAX_WAITING_PER_SESSION:
            cause = "This session has too many calls waiting to be decided"
        else:
            self._shares[session] += 1
            return
        self.unserved += 1
        raise Unavailable(cause)

    def post(self, states: Sequence[str], settle: Callable[[States], Draft[None]]) -> None:
        """Queue a job that nobody waits for. It is settled before any job that comes later."""
        self._waiting.append(Job(states, settle))
        self._wake_after(LINGER_SECONDS)

    def withdraw(self, states: Sequence[str], bill: Bill, position: int) -> None:
        """Record that the call allowed at this position did not run, and give its charge back."""
        self.post(states, partial(_withdrawal, bill, position))

    def remembered(self, state: str) -> StoredState | None:
        return self._states.get(state)

    def forget(self, state: str) -> None:
        """Saves a refused commit when a state is known to have changed."""
        if stale := self._states.pop(state, None):
            self._forgotten.append(stale)

    def close(self) -> None:
        """Makes `run` return once all that is waiting has been tried."""
        self._closing = True
        self._wake.set()

    async def run(self) -> None:
        try:
            while self._waiting or not self._closing:
                await self._wake.wait()
                await self._let_batch_fill()
                taken, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
                if self._shares:
                    self._shares -= Counter(job.states[0] for job in taken if job.counted)
                if not self._waiting and not self._closing:
                    self._wake.clear()
                if batch := [job for job in taken if not (job.done and job.done.cancelled())]:
                    await self._write(batch)
        finally:
            self._disconnect()

    async def try_writing(self) -> None:
        """Raises Unavailable unless records can be appended. None is kept."""
        # Enough that it cannot fit in pages that the tables have already.
        entries = [change_entry(datetime.now(UTC), "trial", "remit", {"filler": "x" * 1000})] * 64
        try:
            async with self._db.connection() as connection:
                with suppress(_TrialEnded):
                    async with connection.transaction():
                        await connection.execute(LOCK)
                        await connection.execute("SELECT append_records($1)", entries)
                        raise _TrialEnded
        except asyncpg.PostgresError:
            raise Unavailable(REFUSING) from None

    async def _let_batch_fill(self) -> None:
        """A commit costs as much as several calls, so wait while each turn brings more."""
        seen = -1
        while seen < len(self._waiting) < MAX_BATCH // 2:
            seen = len(self._waiting)
            # A request is read in one turn and reaches the queue in the next.
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    def _wake_after(self, seconds: float) -> None:
        def ring() -> None:
            self._timer = None
            self._wake.set()

        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, ring)

    async def _write(self, batch: list[Job]) -> None:
        names = {name for job in batch for name in job.states}
        try:
            for _ in range(EPOCH_ATTEMPTS):
                with Deadline(COMMIT_SECONDS):
                    if await self._commit(batch, names):
                        return
                for name in names:
                    self.forget(name)
                await self._catch_up()
            raise Unavailable("The configuration keeps changing")
        except Exception as error:
            for name in names:
                self.forget(name)
            self._fail(batch, error)

    async def _commit(self, batch: list[Job], names: set[str]) -> bool:
        """False if the configuration has changed, and then nothing was committed."""
        self._drafts = []
        if not self._connection or self._connection.is_closed():
            self._connection = await self._db.connect()
        connection, began = self._connection, time.monotonic()
        if any(job.doubtful for job in batch):
            batch[:] = await _without_doubt(connection, batch)
        states = {name: self._states[name] for name in names if name in self._states}
        if len(states) < len(names):
            states |= await self._load(connection, names - states.keys())
        epoch = self._epoch()
        drafts = self._drafts = [_settled(job, states) for job in batch]

        first = None
        if _ON_APPROVALS.isdisjoint([type(e) for draft in drafts for e in draft.effects]):
            first = await _admit(connection, epoch, states, drafts)
        if first is None:
            # Deciding again under the lock means that a busy replica cannot starve this one.
            async with connection.transaction():
                if await connection.fetchval(LOCK) != epoch:
                    return False
                stale = await _stale_states(connection, batch, states)
                states |= await self._load(connection, stale)
                for index, job in enumerate(batch):
                    if not stale.isdisjoint(job.states):
                        drafts[index] = _settled(job, states)
                for effect in (effect for draft in drafts for effect in draft.effects):
                    if isinstance(effect, Ask):
                        await approvals.insert(self._db, connection, effect)
                    elif isinstance(effect, Advance):
                        await approvals.update(connection, effect.approval)
                first = await _admit(connection, epoch, states, drafts)
                if first is None:
                    raise RuntimeError("a state changed under the tenant's lock")

        for stored in states.values():
            stored.mark_stored()
        self._position = first - 1
        _answer(batch, drafts, first)
        self.on_commit(drafts, time.monotonic() - began)
        return True

    async def _load(self, connection: Connection, names: set[str]) -> dict[str, StoredState]:
        states = await load_states(connection, names) if names else {}
        if missing := names - states.keys():
            await connection.execute(
                "INSERT INTO books (name) SELECT unnest($1::text[]) ON CONFLICT DO NOTHING",
                sorted(missing),
            )
            states |= await load_states(connection, missing)
        self._states |= states
        while len(self._states) > MAX_REMEMBERED_STATES:
            self.forget(next(iter(self._states)))
        return states

    def _fail(self, batch: list[Job], error: Exception) -> None:
        self._disconnect()
        if isinstance(error, Unavailable):
            failure = error
        elif isinstance(error, UNREACHABLE):
            failure = Unavailable(cause_of(error, self._db.folder))
            self.on_failure(failure.cause)
        elif isinstance(error, asyncpg.PostgresError):
            log.error("The audit log refused a write: %s", error)
            failure = Unavailable(REFUSING)
            self.on_failure(REFUSING)
        else:
            log.error("The audit log refused a write", exc_info=error)
            failure = Unavailable("Remit could not record the call")
        for job in batch:
            if job.done and not job.done.done():
                job.done.set_exception(failure)
                self.unserved += 1
        doubts: list[Job] = []
        for job, draft in zip(batch, self._drafts, strict=False):
            if not job.done:
                job.doubtful = draft.record
            elif spend := next((e for e in draft.effects if isinstance(e, Spend)), None):
                doubts.append(
                    Job(job.states, job.settle, None, False, draft.record, spend, self._position)
                )
        if not self._closing and len(self._waiting) < MAX_WAITING // 2:
            self._waiting[:0] = doubts + [job for job in batch if not job.done]
        if not any(job.done for job in self._waiting) and not self._closing:
            self._wake.clear()
        self._wake_after(RETRY_SECONDS)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None


def _settled(job: Job, states: States) -> Draft[object]:
    """A fault in one job fails that job alone."""
    try:
        draft, session = job.settle(states), states[job.states[0]]
        for effect in draft.effects:
            effect.apply(session.state, session.approvals)
        return draft
    except Exception:
        log.exception("A call could not be decided")
        return Draft(Unavailable("Remit failed while deciding the call"))


async def _admit(
    connection: Connection, epoch: int, states: States, drafts: list[Draft[object]]
) -> int | None:
    first: int | None = await connection.fetchval(
        "SELECT admit($1, $2, $3)",
        epoch,
        [stored.entry() for stored in states.values()],
        [draft.record for draft in drafts if draft.record],
    )
    return first


async def _without_doubt(connection: Connection, batch: list[Job]) -> list[Job]:
    """Leaves out the results that are in the chain already, and withdraws such decisions."""
    doubted = [(job, job.doubtful) for job in batch if job.doubtful]
    async with connection.transaction():
        # Waits for a commit that is under way. One that has yet to begin will find itself stale.
        await connection.execute(LOCK)
        await connection.execute(
            "UPDATE books SET version = version + 1 WHERE name = ANY($1)",
            [job.states[0] for job, _ in doubted],
        )
    rows = await connection.fetch(
        "SELECT body, seq FROM audit WHERE decision = ANY($1) UNION ALL"
        " SELECT body, seq FROM audit WHERE cardinality($2::text[]) > 0 AND body = ANY($2)"
        " AND seq > greatest($3, (SELECT seq FROM heads) - $4)",
        [record[-2] for job, record in doubted if not job.unearned],
        [record[-1] for job, record in doubted if job.unearned],
        min((job.after for job, _ in doubted if job.unearned), default=0),
        MAX_SEARCHED_RECORDS,
    )
    recorded, left = {row["body"]: row["seq"] for row in rows}, []
    for job in batch:
        position = job.doubtful and recorded.get(job.doubtful[-1])
        if job.unearned and position:
            left.append(Job(job.states, partial(_withdrawal, job.unearned.bill, position)))
        elif not (job.unearned or position):
            left.append(job)
    return left


def _withdrawal(bill: Bill, position: int, states: States) -> Draft[None]:
    record = ResultRecord(datetime.now(UTC), position, "not_run", 0, 0).entry()
    daily = {name: stored.state for name, stored in states.items()}
    return Draft(None, record, () if bill.paid else (Refund(bill, daily),))


async def _stale_states(connection: Connection, batch: list[Job], states: States) -> set[str]:
    """The states that have changed, and every state that a job on one of those also wrote in."""
    rows = await connection.fetch("SELECT name, version FROM books WHERE name = ANY($1)", [*states])
    stale = states.keys() - {name for name, version in rows if states[name].version == version}
    while True:
        wider = stale.union(*(job.states for job in batch if not stale.isdisjoint(job.states)))
        if wider == stale:
            return stale
        stale = wider


def _answer(batch: list[Job], drafts: list[Draft[object]], position: int) -> None:
    for job, draft in zip(batch, drafts, strict=True):
        if job.done and not job.done.done():
            if isinstance(draft.result, Exception):
                job.done.set_exception(draft.result)
            else:
                job.done.set_result((draft.result, position))
        position += draft.record is not None
