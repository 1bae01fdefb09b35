"""Keeps a gateway's copies, in threads and worker processes, around each call that needs them."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from msgspec import Struct

from remit.catalog.analysis import Analysis
from remit.catalog.workspace import Workspace
from remit.errors import Unavailable
from remit.host.threads import on_disk, within
from remit.host.undo import journal
from remit.host.undo.copies import Shelf
from remit.host.undo.journal import FAILURES, Entry, cause
from remit.host.undo.scope import Scope, scope_of, worth_preparing
from remit.host.undo.snapshot import Extent
from remit.host.workers import Pool, WorkerFailed

T = TypeVar("T")
PRUNE_SECONDS = 3600
# How long a call's answer waits for the look that follows it. A file's clock ticks faster, so
# what changes after this is known to be later work.
ANSWER_SECONDS = 0.015
MAX_RUNNING = 4096
WORKERS = 3
WALK_SECONDS = 120
# A walk this short is over long before another worker could start.
SHORT_WALK_SECONDS = 0.02
# Long, since a worker that has watched a folder need not walk it again.
IDLE_SECONDS, SPARE_SECONDS = 3600, 5
_FAILURES = (*FAILURES, WorkerFailed)

log = logging.getLogger(__name__)


class Kept(Struct):
    session: str
    scope: Scope
    entries: list[Entry] = []
    # Why the call cannot be undone. It finishes "…, because".
    problem: str = ""
    # Whether any target is a folder.
    walks: bool = False
    # Whether it writes to a file that is too large to keep.
    overwrites: bool = False


class Keeper:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        # By record: the session, and whether there are folders to walk.
        self._running: dict[int, tuple[str, bool]] = {}
        self._chores: dict[asyncio.Task[None], str] = {}
        # By project, until when it needs no preparing.
        self._prepared: dict[str, float] = {}
        self._preparing: set[asyncio.Task[None]] = set()
        self._workers = Pool(WORKERS, IDLE_SECONDS, spare_seconds=SPARE_SECONDS)

    def prepare(self, workspace: Workspace) -> None:
        """Begin to copy a large project while its agent still reads, and so spare it the wait."""
        now = time.monotonic()
        if workspace.project and now >= self._prepared.get(workspace.project, now):
            self._prepared = {name: until for name, until in self._prepared.items() if until > now}
            self._prepared[workspace.project] = now + IDLE_SECONDS
            self._preparing.add(task := asyncio.create_task(self._logged(self._prepare(workspace))))
            task.add_done_callback(self._preparing.discard)

    async def before(
        self, session: str, analysis: Analysis, workspace: Workspace, cwd: str
    ) -> Kept:
        """Keep what the call could change in the workspace. The decision depends on this."""
        # Each call's end is looked at before the next call begins.
        await self.idle(session)
        try:
            scope = await on_disk(scope_of, analysis, workspace, cwd)
        except OSError as error:
            scope = Scope(problem=cause(error))
        kept = Kept(session, scope, problem=scope.problem)
        for targets, checkpoint in ((scope.named, False), (scope.checkpoint, True)):
            if targets:
                entry = await self._keep(kept, 0, targets, checkpoint)
                kept.problem = kept.problem or entry.problem or entry.gap
        kept.overwrites = 0 < self._shelf.max_snapshot_bytes < scope.largest_replaced
        return kept

    async def decided(self, kept: Kept, record: int) -> None:
        """`record` is zero if the call will not run.

        What lies outside the workspace is kept only now, so that a refused call copies none of it.
        """
        if not record:
            if kept.entries:
                self._start("", asyncio.to_thread(journal.discard, self._shelf, kept.entries))
            return
        for entry in kept.entries:
            entry.record = record
        try:
            if kept.entries:
                await asyncio.to_thread(journal.add, self._shelf, kept.entries)
        except FAILURES as error:
            # The call may have been allowed only because it could be undone.
            if not kept.problem:
                raise Unavailable(f"Remit cannot keep its copies, because {cause(error)}") from None
        if kept.scope.outside:
            await self._keep(kept, record, kept.scope.outside, False)
        if any(entry.targets for entry in kept.entries):
            if len(self._running) >= MAX_RUNNING:
                del self._running[next(iter(self._running))]
            self._running[record] = (kept.session, kept.walks)

    async def ended(self, record: int) -> None:
        if running := self._running.pop(record, None):
            session, walks = running
            look = self._run(walks, journal.finish, self._shelf, record, session, time.time_ns())
            await asyncio.wait([self._start(session, look)], timeout=ANSWER_SECONDS)

    async def run(self) -> None:
        """Erase what has grown too old, until cancelled."""
        try:
            while True:
                if os.path.exists(self._shelf.file):
                    await self._logged(self._workers.run(journal.prune, self._shelf))
                await asyncio.sleep(PRUNE_SECONDS)
        finally:
            for task in self._preparing:
                task.cancel()
            await self.idle()

    async def idle(self, session: str = "") -> None:
        """Wait for the looks that are under way, or only for one session's."""
        if chores := [chore for chore, owner in self._chores.items() if session in ("", owner)]:
            await asyncio.wait(chores)

    async def _keep(self, kept: Kept, record: int, targets: list[Extent], whole: bool) -> Entry:
        entry = Entry(0, record, kept.session, time.time_ns(), 0, targets, whole)
        try:
            walks = whole or await on_disk(_has_folders, targets)
            kept.walks |= walks
            entry = await self._run(walks, journal.keep, self._shelf, entry)
        except _FAILURES as error:
            entry.problem, entry.targets = cause(error), []
        kept.entries.append(entry)
        return entry

    async def _prepare(self, workspace: Workspace) -> None:
        if targets := await on_disk(worth_preparing, workspace):
            await self._workers.run(
                journal.prepare, self._shelf, targets, True, seconds=WALK_SECONDS
            )

    async def _run(self, walks: bool, job: Callable[..., T], *arguments: object) -> T:
        """A walk in a thread would take turns with the event loop at every system call."""
        if walks and self._workers.is_taken:
            done: list[T] = []
            await on_disk(
                within, SHORT_WALK_SECONDS, lambda: done.append(job(*arguments)), patience=6
            )
            if done:
                return done[0]
        if walks:
            return await asyncio.shield(
                self._workers.run(job, *arguments, True, seconds=WALK_SECONDS)
            )
        return await on_disk(job, *arguments, patience=6)

    def _start(self, session: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        chore = asyncio.create_task(self._logged(work))
        self._chores[chore] = session
        chore.add_done_callback(self._chores.pop)
        return chore

    @staticmethod
    async def _logged(work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except (*_FAILURES, Unavailable) as error:
            log.warning("Could not update the copies for undo: %s", error)


def _has_folders(targets: list[Extent]) -> bool:
    return any(os.path.isdir(target.path) for target in targets)
