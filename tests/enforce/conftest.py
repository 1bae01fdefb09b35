import pytest

from tests.enforce.world import World


@pytest.fixture
async def world(open_db, db):
    async with World() as world:
        yield await world.start(db)


@pytest.fixture
async def coder(world):
    return await world.session()


@pytest.fixture
async def deaf_replica(open_db, tenant, world):
    return await world.replica(await open_db(tenant), deaf=True)
