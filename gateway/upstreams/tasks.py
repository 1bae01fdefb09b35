"""Background work that belongs to one object and ends with it."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from remit.errors import Unavailable
from remit.wire.jsonrpc import Failure, RpcError

T = TypeVar("T")
log = logging.getLogger("remit.gateway")


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Until it is set or the time is up. In Python 3.11, asyncio's own can lose a cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Tasks:
    """Unlike in a TaskGroup, a task that fails leaves the others running."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, Failure | RpcError | Unavailable | TimeoutError):
            log.error("A background task failed", exc_info=error)
