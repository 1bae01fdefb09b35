"""Results count against their session until they are read, and floods give way."""

import asyncio
from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest

from remit.gateway import load
from remit.gateway.upstreams import http
from remit.gateway.upstreams.floods import SLICE_BYTES
from remit.gateway.upstreams.stdio import Stdio
from remit.pdp.config.model import Upstream
from remit.store.delegations import revoke
from remit.wire.jsonrpc import MODERN
from remit.wire.sse import EventReader
from tests.relay.conftest import rig
from tests.relay.rig import said, until

__all__ = ["rig"]
SIZE, CALLS = 12_000_000, 8


@pytest.fixture
def gateway_load(rig, monkeypatch):
    monkeypatch.setattr(load, "SESSION_RESULT_BYTES", SIZE // 2)
    return rig.replica.gateway.load


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_unread_results_are_bounded_and_freed_by_revoking(rig, gateway_load, transport):
    name = await rig.add(transport)
    greedy, other = [await rig.raw(MODERN, name, await rig.new_token()) for _ in "ab"]
    message = greedy.message("tools/call", {"name": "big", "arguments": {"size": SIZE}})
    async with AsyncExitStack() as stack:
        for _ in range(CALLS):
            stack.callback(
                asyncio.create_task(stack.enter_async_context(greedy.post(message))).cancel
            )
        await until(lambda: gateway_load.result_bytes > SIZE)
        [session] = gateway_load.results
        assert len(said(await other.call("big", size=SIZE))) == SIZE
        assert gateway_load.result_bytes < 3 * SIZE
        await revoke(rig.db, "owner", session)
        await until(lambda: not gateway_load.results and not gateway_load.total)
    assert not gateway_load.result_bytes


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_results_that_are_read_all_arrive(rig, gateway_load, transport):
    client = await rig.raw(MODERN, await rig.add(transport))
    results = await asyncio.gather(*(client.call("big", size=SIZE) for _ in range(4)))
    assert [len(said(result)) for result in results] == [SIZE] * 4


async def test_a_flood_of_lines_is_read_over_many_turns_and_loses_nothing():
    stray, receiver = [], Mock()
    stdio = Stdio(Upstream(name="a", command=("a",)), None, stray.append, receiver)
    stdio.pipe_data_received(1, b"x\n" * 5000 + b'{"jsonrpc":"2.0","id":1,')
    stdio.pipe_data_received(1, b'"result":{}}\n')
    assert len(stray) < 5000
    await until(lambda: receiver.receive.called)
    assert len(stray) == 5000


async def test_a_flood_of_comments_is_read_with_rests_and_loses_nothing(monkeypatch):
    async def content():
        yield b":\n\n" * 5000 + b'data: {"jsonrpc":"2.0","id":1,"result":{}}\n\n'

    rests, receiver = [], Mock()
    monkeypatch.setattr(http, "SLICE_SECONDS", -1)
    monkeypatch.setattr(http, "rest_after", lambda spent: rests.append(spent) or 0)
    stream = http.Http(None, "http://a.example/", None, receiver)
    assert await stream._read_events(Mock(content=content()), EventReader(), 1)
    assert len(rests) == 15_000 // SLICE_BYTES and receiver.receive.call_count == 1
