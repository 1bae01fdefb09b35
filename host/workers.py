"""A subprocess that takes jobs and gives answers, each as one line of JSON."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable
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

    def send(self, job: object) -> None:
        self._jobs.write(msgspec.json.encode(job) + b"\n")

    async def receive(self, kind: type[T], seconds: float) -> T:
        try:
            line = await asyncio.wait_for(self._answers.readline(), seconds)
        except TimeoutError:
            raise WorkerFailed(f"took over {seconds:g} seconds") from None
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


def serve(jobs: Any, answers: Callable[[Any], Iterable[object]]) -> None:
    """The other end. `jobs` is their type."""
    # Calls in flight come first.
    os.nice(5)
    with suppress(KeyboardInterrupt):
        for line in sys.stdin.buffer:
            for answer in answers(msgspec.json.decode(line, type=jobs)):
                sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
                sys.stdout.buffer.flush()
