"""The client's side: lines in, lines out, and the work that is under way for it."""

import asyncio
import json
import os
import select
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from remit.api import printable
from remit.gateway.upstreams.tasks import Tasks
from remit.wire import jsonrpc, methods
from remit.wire.jsonrpc import Json, RpcError

# How long answers are still awaited after the input has ended, if somebody reads them.
LAST_ANSWERS_SECONDS = 5
CLEAN_UP_SECONDS = 1.5
# Each takes a connection, and macOS gives a process 256 descriptors. Further ones wait.
MAX_OPEN_REQUESTS = 200

RequestId = int | str
Work = Coroutine[Any, Any, Any]


def log(text: str) -> None:
    print(printable(f"remit: {text}"), file=sys.stderr, flush=True)


def is_modern(params: Json) -> bool:
    return jsonrpc.VERSION_KEY in jsonrpc.object_at(params, "_meta")


def refusal(method: str, params: Json, text: str, meta: Json | None = None) -> Json | RpcError:
    try:
        return methods.refusal(method, is_modern(params), text, meta)
    except RpcError as error:
        return error


def id_in(line: bytes) -> RequestId | None:
    """Of a request that is refused as malformed, so that its client does not wait in vain."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        message = json.loads(line.decode(errors="replace"))
        if "method" in message and type(request_id := message["id"]) in (int, str):
            jsonrpc.encode(request_id)
            return cast(RequestId, request_id)
    return None


class StdioServer(ABC):
    def __init__(self) -> None:
        self._tasks = Tasks()
        # Some clients give several requests the same id.
        self._requests: dict[RequestId, set[asyncio.Task[None]]] = {}
        self._input_ended = False
        self._ending = asyncio.Event()
        self.slots = asyncio.Semaphore(MAX_OPEN_REQUESTS)

    @abstractmethod
    def take(self, line: bytes) -> None:
        """Start on one line from the client."""

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self.stop)
        try:
            await self.open()
            threading.Thread(target=self._read, args=(loop,), daemon=True).start()
            await self._ending.wait()
            deadline = time.monotonic() + LAST_ANSWERS_SECONDS
            while self._input_ended and self._requests and time.monotonic() < deadline:
                if _reader_has_left():
                    break
                await asyncio.sleep(0.02)
        finally:
            for request_id in list(self._requests):
                self.cancel(request_id)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tasks.wait(), CLEAN_UP_SECONDS)
            await self.close()

    def stop(self) -> None:
        self._input_ended = False
        self._ending.set()

    def write(self, message: bytes) -> None:
        """Blocks while the client does not read, which holds back whatever writes to it."""
        # In JSON a line break is only ever white space, but here it would end the message.
        rest = memoryview(message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n")
        try:
            while rest:
                try:
                    rest = rest[os.write(1, rest) :]
                except BlockingIOError:
                    select.select((), (1,), ())
        except OSError:
            self.stop()

    def start(self, work: Work, request_id: RequestId | None = None) -> asyncio.Task[Any]:
        """With a `request_id`, the client can cancel the work."""
        task = self._tasks.start(work)
        if request_id is not None:
            self._requests.setdefault(request_id, set()).add(task)
            task.add_done_callback(lambda _: self._finished(task, request_id))
        return task

    def cancel(self, request_id: object) -> None:
        for task in self._requests.pop(request_id, ()) if isinstance(request_id, int | str) else ():
            task.cancel()

    def _finished(self, task: asyncio.Task[None], request_id: RequestId) -> None:
        if request_id in self._requests:
            self._requests[request_id].discard(task)
            if not self._requests[request_id]:
                del self._requests[request_id]
        if not task.cancelled() and (error := task.exception()):
            message = f"`remit mcp` failed ({type(error).__name__}). Its log says more."
            self.write(jsonrpc.answer(request_id, RpcError(jsonrpc.INTERNAL_ERROR, message)))

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        """In a thread, since the input may be a pipe, a socket, a terminal or a file."""

        def hand_over(action: Callable[..., None], *arguments: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(action, *arguments)

        limit = jsonrpc.MAX_MESSAGE_BYTES
        too_long = RpcError(jsonrpc.INVALID_REQUEST, f"A line is longer than {limit >> 20} MiB.")
        with suppress(OSError), open(0, "rb", closefd=False) as source:
            while line := source.readline(limit):
                if len(line) < limit or line.endswith(b"\n"):
                    hand_over(self._take, line)
                    continue
                while line and not line.endswith(b"\n"):
                    line = source.readline(2**20)
                hand_over(self.write, jsonrpc.answer(None, too_long))
        hand_over(self._end_input)

    def _take(self, line: bytes) -> None:
        if not self._ending.is_set() and (message := line.removeprefix(jsonrpc.BOM).strip()):
            self.take(message)

    def _end_input(self) -> None:
        self._input_ended = not self._ending.is_set()
        self._ending.set()


def _reader_has_left() -> bool:
    watch = select.poll()
    watch.register(1, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))
