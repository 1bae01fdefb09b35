import asyncio
import os
import time

import psutil
import pytest

from remit.host.workers import Pool, WorkerFailed


async def ended(pid):
    async with asyncio.timeout(30):
        while psutil.pid_exists(pid):
            await asyncio.sleep(0.01)


async def test_a_pool_is_bounded_and_outlives_errors_and_crashes():
    pool = Pool(2)
    assert len(set(await asyncio.gather(*(pool.run(os.getpid) for _ in range(20))))) <= 2
    assert await pool.run(str.upper, "a\ud800\n") == "A\ud800\n"
    with pytest.raises(ZeroDivisionError):
        await pool.run(divmod, 1, 0)
    jobs = [pool.run(os._exit, 1), pool.run(os._exit, 1), pool.run(abs, -3)]
    *crashes, result = await asyncio.gather(*jobs, return_exceptions=True)
    assert [type(crash) for crash in crashes] == [WorkerFailed] * 2 and result == 3


async def test_a_worker_ends_when_its_asker_leaves_or_it_is_idle():
    pool = Pool(1)
    first = await pool.run(os.getpid)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(pool.run(time.sleep, 600), 0.2)
    await ended(first)
    os.kill(idle := await pool.run(os.getpid), 9)
    await ended(idle)
    await asyncio.sleep(0.05)
    assert await pool.run(abs, -2) == 2
    pool = Pool(1, idle_seconds=0.05)
    await ended(await pool.run(os.getpid))
    assert await pool.run(abs, -1) == 1
