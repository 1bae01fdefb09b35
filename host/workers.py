"""Subprocesses that run functions for this one, alone or in a pool."""

import asyncio
import io
import math
import os
import pickle
import sys
from asyncio.subprocess import Process, SubprocessStreamProtocol
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, TypeVar, cast

import psutil

from remit.catalog.pacing import pace
from remit.host import memory
from remit.host.fairness import SERVED, FairSemaphore
from remit.host.threads import computing, within

T = TypeVar("T")
Job = tuple[list[bytes], asyncio.Future[bytes]]
# Calls in flight come first.
NICENESS = 5
MAX_IDLE_BYTES = 2**27
# A worker that has grown past this is kept only while its jobs come this often.
GROWN_BYTES, GROWN_SECONDS = 88 * 2**20, 10
_BUFFER_BYTES = 2**26
_PIECE_BYTES = 2**18
_INLINE_SECONDS = 0.002
# A process that waits for a hung mount may not die.
_DYING_SECONDS = 1

_kept: list[object] = []


class WorkerFailed(Exception):
    """Its text finishes the sentence "The process …"."""


class Worker:
    def __init__(self, jobs: asyncio.StreamWriter, answers: asyncio.StreamReader) -> None:
        self._jobs, self._answers = jobs, answers
        self._making: Callable[[], object] | None = None

    @property
    def has_ended(self) -> bool:
        return self._answers.at_eof()

    def keep(self, make: Callable[..., object], *arguments: object) -> None:
        """It makes this object, which is the first argument of all that it runs from now on."""
        self._making = partial(make, *arguments)

    def send(self, function: Callable[..., object], *arguments: object) -> None:
        call, self._making = _pickled(_with_kept, (self._making, function, *arguments)), None
        self._jobs.writelines([b"%d\n" % sum(map(len, call)), *call])

    async def receive(self, seconds: float) -> Any:
        """What the oldest unanswered function returned."""
        try:
            outcome, _ = await asyncio.wait_for(self._outcome(), seconds)
        except TimeoutError:
            raise WorkerFailed(f"took over {seconds:g} seconds") from None
        result, error = pickle.loads(outcome)
        if error:
            raise WorkerFailed("crashed") from error
        return result

    async def run(self, function: Callable[..., T], *arguments: object, seconds: float) -> T:
        self.send(function, *arguments)
        return cast(T, await self.receive(seconds))

    async def exchange(self, call: list[bytes]) -> tuple[bytes, int]:
        """With a pool's worker: the call's outcome, and the memory that it then holds."""
        try:
            self._jobs.write(b"%d\n" % sum(map(len, call)))
            for part in call:
                for at in range(0, len(part), _PIECE_BYTES):
                    self._jobs.write(part[at : at + _PIECE_BYTES])
                    await self._jobs.drain()
        except (ConnectionError, RuntimeError):
            raise WorkerFailed("crashed") from None
        return await self._outcome()

    async def _outcome(self) -> tuple[bytes, int]:
        try:
            size, resident = map(int, (await self._answers.readline()).split())
            return await self._answers.readexactly(size), resident
        except (EOFError, ConnectionError, ValueError):
            raise WorkerFailed("crashed") from None


@asynccontextmanager
async def started(purpose: str) -> AsyncIterator[Worker]:
    """`purpose` is for whoever lists processes."""
    paths = (str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH"))
    # A worker needs none of Remit's settings, and `ps e` would show its secrets.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("REMIT_")}
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.subprocess_exec(
        lambda: SubprocessStreamProtocol(_BUFFER_BYTES, loop),
        # -P: nothing is imported from the working folder, which an agent may write to.
        *(sys.executable, "-P", "-m", __name__, purpose),
        env={**inherited, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stderr=None,
    )
    process = Process(transport, protocol, loop)
    assert process.stdin and process.stdout
    try:
        yield Worker(process.stdin, process.stdout)
    finally:
        process.stdin.close()
        with suppress(ProcessLookupError):
            process.kill()
        with closing(transport), suppress(TimeoutError):
            async with asyncio.timeout(_DYING_SECONDS):
                await process.wait()


class Pool:
    """Runs functions in up to `size` workers, which start when needed and end when idle.

    One session gets half of them. While it waits for more, a spare one stands ready for others.
    """

    def __init__(
        self,
        size: int,
        idle_seconds: float = 120,
        warm_up: Callable[[], object] = bool,
        spare_seconds: float = math.inf,
    ) -> None:
        """A worker ends after `spare_seconds` already, if another is idle too."""
        self._spare_seconds = min(spare_seconds, idle_seconds)
        self._size, self._idle_seconds, self._warm_up = size, idle_seconds, warm_up
        self._turns = FairSemaphore(size, max(1, size // 2))
        self._waiting: deque[Job] = deque()
        self._workers: set[asyncio.Task[None]] = set()
        self._idle: list[asyncio.Event] = []
        self._running = 0

    @property
    def is_taken(self) -> bool:
        """Whether other sessions' jobs have every worker that is ready."""
        return bool(self._running) and not self._idle and self._turns.has_turn(SERVED.get())

    async def run(
        self, function: Callable[..., T], *arguments: object, seconds: float | None = None
    ) -> T:
        """Raises what the function does, or WorkerFailed. Cancelling this kills its worker.

        `seconds` count from the job's turn.
        """
        session = SERVED.get()
        if not self._turns.has_turn(session):
            self._start(self._running + 1, spare=True)
        await self._turns.take(session)
        self._running += 1
        result: T
        try:
            answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
            self._waiting.append((await _paced(_pickled, function, arguments), answer))
            async with asyncio.timeout(seconds):
                self._dispatch()
                result, error = await _paced(_unpickled, await answer)
        except TimeoutError:
            raise WorkerFailed(f"took over {seconds:g} seconds") from None
        finally:
            self._running -= 1
            self._turns.give_back(session)
        if error:
            raise error
        return result

    def _dispatch(self) -> None:
        if self._idle:
            # The one that worked last, so that spare ones get to end.
            self._idle.pop().set()
        else:
            self._start(self._running)

    def _start(self, wanted: int, *, spare: bool = False) -> None:
        if len(self._workers) < min(wanted, self._size):
            self._workers.add(task := asyncio.create_task(self._work(spare)))
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._workers.remove(task)
        if self._waiting and not task.cancelled():
            self._dispatch()

    async def _next(self, resident: int) -> Job | None:
        """The job whose turn it is, or None once there has long been none."""
        idled, most = 0.0, self._idle_seconds
        if resident > GROWN_BYTES:
            most = min(most, GROWN_SECONDS)
        while True:
            while self._waiting:
                if not (job := self._waiting.popleft())[1].done():
                    return job
            self._idle.append(woken := asyncio.Event())
            try:
                async with asyncio.timeout(self._spare_seconds):
                    await woken.wait()
            except TimeoutError:
                idled += self._spare_seconds
                if not woken.is_set() and (len(self._idle) > 1 or idled >= most):
                    return None
            finally:
                if not woken.is_set():
                    self._idle.remove(woken)

    async def _work(self, spare: bool) -> None:
        if not spare and all(answer.done() for _, answer in self._waiting):
            self._waiting.clear()
            return
        job, warm, resident = None, False, 0
        try:
            async with started("pool") as worker:
                await worker.exchange(_pickled(self._warm_up, ()))
                warm = True
                while job := await self._next(resident):
                    if worker.has_ended:
                        self._waiting.appendleft(job)
                        return
                    if not 0 < (resident := await _answered(worker, *job)) <= MAX_IDLE_BYTES:
                        return
                    job = None
        except (WorkerFailed, OSError) as failure:
            if not warm and self._waiting:
                job = self._waiting.popleft()
            if job and not job[1].done():
                job[1].set_exception(failure)


def _pickled(function: Callable[..., object], arguments: tuple[object, ...]) -> list[bytes]:
    """In parts, of which a large argument is one, and so is not copied."""
    parts: list[bytes] = []

    def write(part: bytes) -> None:
        pace()
        parts.append(part)

    pickle.dump((function, arguments), SimpleNamespace(write=write))
    return parts


class _PacedReader(io.BytesIO):
    def read(self, size: int | None = -1) -> bytes:
        pace()
        return super().read(size)


def _unpickled(outcome: bytes) -> Any:
    return pickle.load(_PacedReader(outcome))


async def _paced(convert: Callable[..., T], *arguments: object) -> T:
    """Pickle pauses every 64 KiB to read or write, so long work can move to a thread."""
    return within(_INLINE_SECONDS, convert, *arguments) or await computing.run(convert, *arguments)


async def _answered(worker: Worker, call: list[bytes], answer: asyncio.Future[bytes]) -> int:
    """The memory that the worker then holds, or 0 if it must end because its asker has left."""
    reading = asyncio.create_task(worker.exchange(call))
    try:
        either: list[asyncio.Future[Any]] = [reading, answer]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        reading.cancel()
    if answer.done():
        return 0
    outcome, resident = reading.result()
    answer.set_result(outcome)
    return resident


def _with_kept(make: Callable[[], object] | None, function: Callable[..., T], *given: object) -> T:
    if make:
        _kept[:] = [make()]
    return function(*_kept, *given)


def _outcome(jobs: BinaryIO, size: int) -> bytes:
    try:
        function, arguments = pickle.loads(jobs.read(size))
        return pickle.dumps((function(*arguments), None))
    except Exception as error:
        return pickle.dumps((None, error))


def _serve() -> None:
    os.nice(NICENESS)
    jobs, answers, process = sys.stdin.buffer, sys.stdout.buffer, psutil.Process()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while size := jobs.readline():
            outcome = _outcome(jobs, int(size))
            if len(outcome) + int(size) > _PIECE_BYTES:
                memory.give_back()
            answers.write(b"%d %d\n%b" % (len(outcome), process.memory_info().rss, outcome))
            answers.flush()


if __name__ == "__main__":
    _serve()
