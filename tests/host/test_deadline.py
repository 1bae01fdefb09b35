import asyncio

import pytest

from remit.host.deadline import Deadline


async def test_it_ends_what_takes_too_long_and_the_task_goes_on():
    with pytest.raises(TimeoutError), Deadline(0.01):
        await asyncio.Future()
    assert not asyncio.current_task().cancelling()


async def test_it_leaves_alone_what_comes_after():
    with Deadline(0.01):
        pass
    assert await asyncio.sleep(0.03, "slept") == "slept"


@pytest.mark.parametrize("seconds", [0, 60])
async def test_a_cancellation_from_outside_is_no_timeout(seconds):
    async def wait():
        with Deadline(seconds):
            asyncio.get_running_loop().call_later(0, task.cancel)
            await asyncio.Future()

    task = asyncio.create_task(wait())
    await asyncio.wait([task])
    assert task.cancelled()
