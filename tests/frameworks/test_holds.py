"""A hold ends while its client can still use the answer."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from remit.auth.tokens import Terms, access_token
from remit.gateway.holds import TOKEN_MARGIN_SECONDS
from remit.pdp.config.model import Settings
from tests.relay.rig import BASICS, HELD, LEGACY, said, until


@pytest.mark.parametrize("bound", ["agent", "session", "token"])
async def test_a_hold_ends_early_and_the_repeated_call_runs_once(rig, bound):
    name = await rig.add("json", tools={"echo": HELD})
    agent = replace(BASICS[1], hold_seconds=0.1 if bound == "agent" else None)
    await rig.put(Settings(hold_seconds=3600), agent)
    token = brief = await rig.new_token(hold_seconds=0.1 if bound == "session" else None)
    if bound == "token":
        terms = Terms(expires=int(time.time()) + TOKEN_MARGIN_SECONDS + 1)
        brief = access_token(rig.db.keys, rig.session, terms)
    async with asyncio.timeout(50), rig.client(LEGACY, name, brief) as client:
        assert "/approvals/" in said(await client.call_tool("echo", {"value": "ran"}))
    await rig.approve()
    async with rig.client(LEGACY, name, token) as client:
        assert said(await client.call_tool("echo", {"value": "ran"})) == "ran"
    assert len(rig.received(name)) == 1


async def test_an_agent_may_wait_longer_than_the_rest(rig):
    name = await rig.add("json", tools={"echo": HELD})
    await rig.put(Settings(hold_seconds=0), replace(BASICS[1], hold_seconds=60))
    held = asyncio.create_task((await rig.raw(LEGACY, name)).call("echo", value="ran"))
    await until(rig.pending)
    await rig.approve()
    assert said(await held) == "ran"
