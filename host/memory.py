"""Frees memory without long pauses."""

import asyncio
import ctypes
import gc
from time import monotonic

import psutil

from remit.host.rests import arrivals

REUSED_BYTES = 2**23
SPARE_BYTES = 2**25
CHECK_SECONDS = 1
# Nearly all that a call makes is freed when it ends. Collecting every 700 objects, as Python does,
# would visit the calls in flight again and again.
YOUNG_OBJECTS = 10_000
# A full collection stops everything. It is due after so many of the middle generation, and while
# sessions are calling it is made no more often than this.
MIDDLE_COLLECTIONS = 20
FULL_SECONDS = 60
_NEVER = 2**31 - 1
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3

# Other C libraries lack these.
_trim, _tune = (
    getattr(ctypes.CDLL(None), name, lambda *_: 0) for name in ("malloc_trim", "mallopt")
)


def give_back() -> None:
    """glibc keeps what is freed, for each thread apart, so a burst would stay in the process."""
    _trim(0)


async def keep_lean() -> None:
    """For a process that has finished starting."""
    # What exists now lives as long as the process, so collections need not visit it.
    gc.freeze()
    # The middle generation is collected before it can grow large.
    gc.set_threshold(YOUNG_OBJECTS, 0, _NEVER)
    # Smaller blocks are kept for reuse, or each large result would be copied into fresh pages.
    # Larger ones grow without being copied, and go back as soon as they are freed.
    _tune(_MMAP_THRESHOLD, REUSED_BYTES)
    _tune(_TRIM_THRESHOLD, 2 * REUSED_BYTES)
    process = psutil.Process()
    await asyncio.sleep(CHECK_SECONDS)
    enough, collected_at = process.memory_info().rss + SPARE_BYTES, monotonic()
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        may_pause = monotonic() - collected_at > FULL_SECONDS or not arrivals.has_neighbours("")
        if may_pause and gc.get_count()[2] >= MIDDLE_COLLECTIONS:
            gc.collect()
            collected_at = monotonic()
        if process.memory_info().rss > enough:
            await asyncio.to_thread(give_back)
