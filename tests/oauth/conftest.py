from contextlib import AsyncExitStack

import pytest

from remit.saving import save
from tests.enforce.world import items
from tests.oauth.replica import CONFIG, Replica


@pytest.fixture
async def start_replica(db, open_db, tenant):
    await save(db, "owner", items(**CONFIG))
    async with AsyncExitStack() as stack:

        async def start(networked=False):
            return await Replica().start(await open_db(tenant), stack, networked)

        yield start


@pytest.fixture
async def local(start_replica):
    return await start_replica()


@pytest.fixture
async def networked(start_replica):
    return await start_replica(networked=True)
