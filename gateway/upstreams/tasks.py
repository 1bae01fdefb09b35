"""Background work that belongs to one object and ends with it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from gateway.upstreams.wire import Failure, RpcError
from store.errors import Unavailable

T = TypeVar("T")
log = logging.getLogger("remit.gateway")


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
