"""Remit with stand-ins for a hung mount and a pause, and a note of the event loop's long turns.

Each turn that takes much of the processor's time is added to the file that TURNS names.
"""

import asyncio
import os
import threading
import time

from bench.tether import end_with_parent
from remit.__main__ import main
from remit.host import mounts
from remit.store import approvals

HUNG = "/hung-mount"
PAUSING = "/srv/pause"
PAUSE_SECONDS = 4
NOTED_SECONDS = 0.005


def hanging(real):
    def call(path=".", *more, **options):
        if isinstance(path, str) and path.startswith(HUNG):
            threading.Event().wait()
        return real(path, *more, **options)

    return call


def pausing(insert):
    """An approval is inserted under the tenant's lock."""

    def call(db, connection, ask):
        if ask.arguments.get("path") == PAUSING:
            time.sleep(PAUSE_SECONDS)
        return insert(db, connection, ask)

    return call


async def time_turns() -> None:
    with open(os.environ["TURNS"], "a", buffering=1) as turns:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            if (spent := time.thread_time() - before) > NOTED_SECONDS:
                turns.write(f"{spent}\n")


def serve() -> None:
    end_with_parent()
    os.lstat, os.stat, os.scandir = map(hanging, (os.lstat, os.stat, os.scandir))
    mounts.remote, mounts.refresh, mounts.watch = frozenset({HUNG}), bool, time_turns
    approvals.insert = pausing(approvals.insert)
    main()


if __name__ == "__main__":
    serve()
