"""Remit with a stand-in for a hung mount, and a note of the event loop's longest turn.

Each turn that takes much of the processor's time is added to the file that TURNS names.
"""

import asyncio
import os
import threading
import time

from remit.__main__ import main
from remit.host import mounts

HUNG = "/hung-mount"
NOTED_SECONDS = 0.005


def hanging(real):
    def call(path=".", *more, **options):
        if isinstance(path, str) and path.startswith(HUNG):
            threading.Event().wait()
        return real(path, *more, **options)

    return call


async def time_turns() -> None:
    with open(os.environ["TURNS"], "a", buffering=1) as turns:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            if (spent := time.thread_time() - before) > NOTED_SECONDS:
                turns.write(f"{spent}\n")


if __name__ == "__main__":
    os.lstat, os.stat, os.scandir = map(hanging, (os.lstat, os.stat, os.scandir))
    mounts.remote, mounts.refresh, mounts.watch = frozenset({HUNG}), bool, time_turns
    main()
