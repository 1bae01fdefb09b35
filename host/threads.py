"""Threads for work that must not run on the event loop, shared fairly among sessions."""

import asyncio
import atexit
import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from time import sleep, thread_time
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from remit.catalog.pacing import Overrun, current
from remit.errors import Unavailable
from remit.host.fairness import SERVED, FairSemaphore

T = TypeVar("T")
DISK_SECONDS = 10
MAX_STUCK_PER_SESSION = 16
WORK_SECONDS, REST_SECONDS = 0.001, 0.003
NO_ANSWER = "A disk or network mount that the call uses does not answer"

log = logging.getLogger(__name__)
_jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | SimpleQueue[threading.Thread]] = (
    SimpleQueue()
)
_idle = threading.Semaphore(0)


def start(job: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, a thread that hangs holds up neither other jobs nor the exit."""
    done: Future[T] = Future()
    _jobs.put((job, done))
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_serve, daemon=True).start()
    return done


def _serve() -> None:
    while isinstance(job := _jobs.get(), tuple):
        _do(*job)
        del job
    job.put(threading.current_thread())


@atexit.register
def _end_idle_threads() -> None:
    """A Rego engine must be freed by the thread that made it."""
    ended: SimpleQueue[threading.Thread] = SimpleQueue()
    while _idle.acquire(blocking=False):
        _jobs.put(ended)
        ended.get().join()


def _do(job: Callable[[], T], done: Future[T]) -> None:
    try:
        settle = partial(done.set_result, job())
    except BaseException as error:
        settle = partial(done.set_exception, error)
    _idle.release()
    settle()


def within(
    seconds: float,
    function: Callable[..., T],
    *arguments: object,
    gives_way: Callable[[], bool] = bool,
) -> T | None:
    """For a thread. None if the work may need more of the processor's time than that.

    While `gives_way`, it mostly rests, since the event loop is slow whenever a thread computes.
    """
    rested_at = thread_time()
    until = rested_at + seconds
    stopped = False

    def check(ahead: float) -> None:
        nonlocal stopped, rested_at
        now = thread_time()
        if stopped := stopped or now + ahead > until:
            raise Overrun
        if now - rested_at > WORK_SECONDS and gives_way():
            rested_at = now
            sleep(REST_SECONDS)

    current.check = check
    try:
        result = function(*arguments)
    except Overrun:
        return None
    finally:
        current.check = None
    return None if stopped else result


class Threads:
    def __init__(self, limit: int, share: int) -> None:
        self._limit, self._share = limit, share
        # A loop that has closed gives no turn back.
        self._turns: WeakKeyDictionary[asyncio.AbstractEventLoop, FairSemaphore] = (
            WeakKeyDictionary()
        )
        self._stuck: Counter[str] = Counter()

    async def run(
        self, function: Callable[..., T], *arguments: object, seconds: float | None = None
    ) -> T:
        """A job keeps its turn even if its asker leaves. After `seconds` it is given up."""
        session, loop = SERVED.get(), asyncio.get_running_loop()
        turns = self._turns.setdefault(loop, FairSemaphore(self._limit, self._share))
        await turns.take(session)
        if self._stuck[session] >= MAX_STUCK_PER_SESSION:
            turns.give_back(session)
            raise Unavailable(NO_ANSWER)
        answer: asyncio.Future[T] = loop.create_future()
        overdue = False

        def give_up() -> None:
            nonlocal overdue
            overdue = True
            self._stuck[session] += 1
            turns.give_back(session)
            log.warning("%s, in session %s", NO_ANSWER, session)
            if not answer.done():
                answer.set_exception(Unavailable(NO_ANSWER))

        def ended(done: asyncio.Future[T]) -> None:
            error = done.exception()
            if overdue:
                self._stuck -= Counter([session])
                return
            if timer:
                timer.cancel()
            turns.give_back(session)
            if answer.done():
                return
            if error:
                answer.set_exception(error)
            else:
                answer.set_result(done.result())

        timer = loop.call_later(seconds, give_up) if seconds else None
        asyncio.wrap_future(start(partial(function, *arguments))).add_done_callback(ended)
        return await answer


# Each of these takes turns with the event loop, so there are few.
computing = Threads(limit=3, share=1)
_reading = Threads(limit=32, share=2)


async def on_disk(function: Callable[..., T], *arguments: object, patience: int = 1) -> T:
    """For all that touches files which a caller chose. Raises Unavailable if they hang."""
    return await _reading.run(function, *arguments, seconds=patience * DISK_SECONDS)
