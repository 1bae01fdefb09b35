"""Threads for work that must not run on the event loop, shared fairly among sessions."""

import asyncio
import atexit
import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic, sleep, thread_time
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from remit.catalog.pacing import Overrun, current
from remit.errors import Unavailable
from remit.host.fairness import SERVED, FairSemaphore
from remit.host.rests import arrivals, rests
from remit.host.slices import Credit

T = TypeVar("T")
DISK_SECONDS = 10
KEPT_THREADS, SPARE_SECONDS = 2, 2
MAX_STUCK_PER_SESSION = 16
WORK_SECONDS = 0.001
# Pays for the work of all servers and people, or each would take a modest share of its own.
UPKEEP = "upkeep"
NO_ANSWER = "A disk or network mount that the call uses does not answer"

log = logging.getLogger(__name__)
# A thread's next job, or else where it is to say that it ends.
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | SimpleQueue[threading.Thread]]
# The thread that worked last goes first, so that spare ones get to end and free their memory.
_idle: list[_Inbox] = []
# Enough for the jobs of an ordinary call with a checkpoint.
_credit = Credit(seconds=0.015, rate=0.1)


def start(job: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, a thread that hangs holds up neither other jobs nor the exit."""
    done: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(inbox := _Inbox(),), daemon=True).start()
    inbox.put((job, done))
    return done


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            job = inbox.get(timeout=SPARE_SECONDS)
        except Empty:
            # It fails if a job has just come.
            with suppress(ValueError):
                if len(_idle) > KEPT_THREADS:
                    _idle.remove(inbox)
                    return
            continue
        if not isinstance(job, tuple):
            job.put(threading.current_thread())
            return
        _do(*job, inbox)
        del job


@atexit.register
def _end_idle_threads() -> None:
    """A Rego engine must be freed by the thread that made it."""
    ended: SimpleQueue[threading.Thread] = SimpleQueue()
    with suppress(IndexError):
        while True:
            _idle.pop().put(ended)
            ended.get().join()


def _do(job: Callable[[], T], done: Future[T], inbox: _Inbox) -> None:
    try:
        settle = partial(done.set_result, job())
    except BaseException as error:
        settle = partial(done.set_exception, error)
    _idle.append(inbox)
    settle()


def within(
    seconds: float, function: Callable[..., T], *arguments: object, step: float = math.inf
) -> T | None:
    """None if the work may need more of the processor's time than that, or than `step` at once."""
    until, stopped, give_way = thread_time() + seconds, False, current.check

    def check(ahead: float) -> None:
        nonlocal stopped
        if stopped := stopped or ahead > step or thread_time() + ahead > until:
            raise Overrun
        if give_way:
            give_way(ahead)

    current.check = check
    try:
        result = function(*arguments)
    except Overrun:
        return None
    finally:
        current.check = give_way
    return None if stopped else result


def _giving_way(party: str, payer: str, job: Callable[[], T], seconds: float | None) -> T:
    """The event loop is slow while a thread computes, so the job rests at `pace()` and its end.

    It does so only for half of its `seconds`, which are meant to tell that it hangs.
    """
    rested_at, until = thread_time(), monotonic() + (seconds or math.inf) / 2
    due = 0.0

    def check(_ahead: float) -> None:
        nonlocal rested_at, due
        # Unlike this clock, the thread's takes a system call.
        if (now := monotonic()) < due:
            return
        due = now + WORK_SECONDS / 4
        if (spent := thread_time() - rested_at) > WORK_SECONDS:
            _credit.charge(payer, spent)
            if not _credit.is_modest(payer) and now < until and arrivals.has_neighbours(party):
                sleep(rests.after(spent))
            rested_at = thread_time()

    current.check = check
    try:
        result = job()
    finally:
        current.check = None
    check(0)
    return result


class Threads:
    def __init__(self, limit: int, share: int, payer: str = "") -> None:
        """Jobs rest once their session has used up its credit, or else `payer` has."""
        self._limit, self._share, self._payer = limit, share, payer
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
        job = partial(
            _giving_way, session, self._payer or session, partial(function, *arguments), seconds
        )
        asyncio.wrap_future(start(job)).add_done_callback(ended)
        return await answer


# Each of these takes turns with the event loop, so there are few.
computing = Threads(limit=3, share=1)
# For long work that is no call's, so that no call waits for a turn behind it.
chores = Threads(limit=16, share=8, payer=UPKEEP)
_reading = Threads(limit=32, share=2)


async def on_disk(function: Callable[..., T], *arguments: object, patience: int = 1) -> T:
    """For all that touches files which a caller chose. Raises Unavailable if they hang."""
    return await _reading.run(function, *arguments, seconds=patience * DISK_SECONDS)
