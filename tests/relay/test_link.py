import gc
import weakref

import msgspec
import pytest

from remit.gateway.upstreams.link import Link
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import Message


class Answering:
    def __init__(self, link):
        self.link = link

    async def send(self, body, headers, request_id):
        self.link.receive(Message(request_id, result={}))


class Client:
    log_level = ""

    def __init__(self, modern):
        self.modern, self.capabilities, self.heard = modern, {}, []

    def notify(self, method, params):
        self.heard.append(params)


@pytest.fixture
async def link():
    upstream = msgspec.convert({"name": "a", "url": "http://127.0.0.1:1/mcp"}, Upstream)
    return Link(upstream, Answering, private=True)


async def test_a_modern_call_is_not_kept_once_it_is_answered(link):
    client = Client(modern=True)
    await link.request("tools/call", {}, client)
    kept = weakref.ref(client)
    del client
    gc.collect()
    assert kept() is None


async def test_a_late_log_line_goes_to_the_last_caller_and_to_no_earlier_one(link):
    legacy = Client(modern=False)
    for number, client in enumerate((legacy, Client(modern=True))):
        await link.request("tools/call", {}, client)
        link.receive(Message(method="notifications/message", params={"data": number}))
    assert legacy.heard == [{"data": 0}]
