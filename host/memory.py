"""glibc keeps what is freed, for each thread apart, so a burst would stay in the process."""

import asyncio
import ctypes

import psutil

REUSED_BYTES = 2**23
SPARE_BYTES = 2**26
CHECK_SECONDS = 1

_trim = getattr(ctypes.CDLL(None), "malloc_trim", bool)


def give_back() -> None:
    _trim(0)


async def keep_lean() -> None:
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each
    # large result is copied into fresh pages.
    bytes(REUSED_BYTES)
    process = psutil.Process()
    await asyncio.sleep(CHECK_SECONDS)
    enough = process.memory_info().rss + SPARE_BYTES
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if process.memory_info().rss > enough:
            await asyncio.to_thread(give_back)
