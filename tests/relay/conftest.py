from contextlib import AsyncExitStack

import pytest

from tests.relay.rig import Rig


@pytest.fixture
async def rig(db, tmp_path, caplog):
    async with AsyncExitStack() as stack:
        rig = Rig(db, tmp_path, stack)
        await rig.start()
        yield rig
        logged = [r for r in caplog.get_records("call") if r.name.startswith(("remit", "uvicorn"))]
        assert not [r.getMessage() for r in logged if r.exc_info], "the gateway logged an exception"
