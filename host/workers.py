"""Subprocesses that take jobs and give answers, each as one line of JSON, alone or in a pool."""

import asyncio
import os
import pickle
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_MAX_ANSWER_BYTES = 2**26


class WorkerFailed(Exception):
    """Its text finishes the sentence "The process …"."""


class Worker:
    def __init__(self, jobs: asyncio.StreamWriter, answers: asyncio.StreamReader) -> None:
        self._jobs, self._answers = jobs, answers

    @property
    def has_ended(self) -> bool:
        return self._answers.at_eof()

    def send(self, job: object) -> None:
        self._jobs.write(msgspec.json.encode(job) + b"\n")

    async def receive(self, kind: type[T], seconds: float | None) -> T:
        try:
            line = await asyncio.wait_for(self._answers.readline(), seconds)
        except TimeoutError:
            raise WorkerFailed(f"took over {seconds:g} seconds") from None
        except ValueError:
            raise WorkerFailed("gave too long an answer") from None
        if not line.endswith(b"\n"):
            raise WorkerFailed("crashed")
        return msgspec.json.decode(line, type=kind)


@asynccontextmanager
async def started(module: str) -> AsyncIterator[Worker]:
    paths = (str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH"))
    # A worker needs none of Remit's settings, and `ps e` would show its secrets.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("REMIT_")}
    process = await asyncio.create_subprocess_exec(
        # -P: nothing is imported from the working folder, which an agent may write to.
        *(sys.executable, "-P", "-m", module),
        env={**inherited, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MAX_ANSWER_BYTES,
    )
    assert process.stdin and process.stdout
    try:
        yield Worker(process.stdin, process.stdout)
    finally:
        process.stdin.close()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


class Pool:
    """Runs functions in up to `size` workers, which start when needed and end when idle."""

    def __init__(self, size: int, idle_seconds: float = 120) -> None:
        self._size, self._idle_seconds = size, idle_seconds
        self._waiting: deque[tuple[bytes, asyncio.Future[bytes]]] = deque()
        self._workers: set[asyncio.Task[None]] = set()
        self._idle: list[asyncio.Event] = []

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        """Raises what the function does, or WorkerFailed. Cancelling this kills its worker."""
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting.append((pickle.dumps((function, arguments)), answer))
        self._dispatch()
        result: T
        result, error = pickle.loads(await answer)
        if error:
            raise error
        return result

    def _dispatch(self) -> None:
        if self._idle:
            # The one that worked last, so that spare ones get to end.
            self._idle.pop().set()
        elif len(self._workers) < self._size:
            self._workers.add(task := asyncio.create_task(self._work()))
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._workers.remove(task)
        if self._waiting and not task.cancelled():
            self._dispatch()

    async def _next(self) -> tuple[bytes, asyncio.Future[bytes]] | None:
        """The job whose turn it is, or None once there has long been none."""
        while True:
            while self._waiting:
                if not (job := self._waiting.popleft())[1].done():
                    return job
            self._idle.append(woken := asyncio.Event())
            try:
                async with asyncio.timeout(self._idle_seconds):
                    await woken.wait()
            except TimeoutError:
                return None
            finally:
                if not woken.is_set():
                    self._idle.remove(woken)

    async def _work(self) -> None:
        job = await self._next()
        try:
            async with started(__name__) as worker:
                while job and await _answered(worker, *job):
                    if (job := await self._next()) and worker.has_ended:
                        self._waiting.appendleft(job)
                        return
        except (WorkerFailed, OSError) as failure:
            if job and not job[1].done():
                job[1].set_exception(failure)


async def _answered(worker: Worker, call: bytes, answer: asyncio.Future[bytes]) -> bool:
    """False if the asker has left, and the worker is still at it."""
    worker.send(call)
    reading = asyncio.create_task(worker.receive(bytes, None))
    try:
        await asyncio.wait([reading, answer], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reading.cancel()
    if not answer.done():
        answer.set_result(reading.result())
    return not answer.cancelled()


def _outcome(call: bytes) -> Iterator[bytes]:
    function, arguments = pickle.loads(call)
    try:
        yield pickle.dumps((function(*arguments), None))
    except Exception as error:
        yield pickle.dumps((None, error))


def serve(jobs: Any, answers: Callable[[Any], Iterable[object]]) -> None:
    """The other end. `jobs` is their type."""
    # Calls in flight come first.
    os.nice(5)
    with suppress(KeyboardInterrupt):
        for line in sys.stdin.buffer:
            for answer in answers(msgspec.json.decode(line, type=jobs)):
                sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(bytes, _outcome)
