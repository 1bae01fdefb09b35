from contextlib import AsyncExitStack

import pytest

from remit.saving import ensure_defaults
from tests.admin.office import Office
from tests.enforce.world import World


@pytest.fixture
async def office(db, tmp_path):
    async with AsyncExitStack() as stack:
        yield await Office(db, stack).open(tmp_path)


@pytest.fixture
async def first_run(db):
    await ensure_defaults(db)


@pytest.fixture
async def world(db):
    async with World() as world:
        yield await world.start(db)


@pytest.fixture
async def page(page):
    """Fails the test on a script error, or on anything that the content security policy blocks."""
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_default_timeout(15_000)
    yield page
    assert not faults
