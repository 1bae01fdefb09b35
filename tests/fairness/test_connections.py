"""A burst of requests is read in turns, and a client that stalls is not waited for."""

import asyncio
import itertools
import socket
from contextlib import AsyncExitStack
from functools import partial

import pytest

from remit.server import bursts, web
from tests.relay.rig import until

HEAD = b"POST / HTTP/1.1\r\nhost: a\r\nauthorization: %b\r\ncontent-length: 2\r\n\r\n"


@pytest.fixture
async def site():
    """It notes each request's token, and answers with the body once `answering` is set."""

    async def app(scope, receive, send):
        if scope["type"] == "http":
            server.tokens.append(dict(scope["headers"])[b"authorization"])
            body = b""
            while (event := await receive()).get("more_body"):
                body += event["body"]
            await server.answering.wait()
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": body + event.get("body", b"")})

    async def connect(data=b""):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        stack.callback(writer.close)
        writer.write(data)
        return reader, writer

    async with AsyncExitStack() as stack:
        listener = socket.create_server(("127.0.0.1", 0))
        server = web.WebServer(web.Service(listener, app), ())
        server.tokens, server.answering, server.connect = [], asyncio.Event(), connect
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield server
        server.answering.set()
    server.should_exit = True
    await serving


async def test_a_request_behind_a_burst_goes_before_most_of_it(site, monkeypatch):
    for module, name in ((web, "MAX_READS"), (bursts, "MAX_READS"), (bursts, "MAX_LONE_READS")):
        monkeypatch.setattr(module, name, 4)
    monkeypatch.setattr(web, "WINDOW_SECONDS", 600)
    for _ in range(61):
        await site.connect()
    await until(lambda: len(site.server_state.connections) == 61)
    *crowd, last = site.server_state.connections
    for connection in crowd:
        connection.data_received(HEAD % b"many")
    last.data_received(HEAD % b"one")
    await until(lambda: len(site.tokens) == 61)
    assert site.tokens.index(b"one") == 5


async def test_what_arrives_while_a_head_waits_is_kept_in_order(site, monkeypatch):
    for module, name in ((web, "MAX_READS"), (bursts, "MAX_READS"), (bursts, "MAX_LONE_READS")):
        monkeypatch.setattr(module, name, 0)
    site.answering.set()
    reader, writer = await site.connect()
    await until(lambda: site.server_state.connections)
    [connection] = site.server_state.connections
    for byte in HEAD % b"a" + b"xy":
        connection.data_received(bytes([byte]))
    await reader.readuntil(b"\r\nxy\r\n")
    writer.write(HEAD % b"a" + b"zz")
    await reader.readuntil(b"\r\nzz\r\n")


async def test_only_a_client_that_stalls_is_hung_up_on(site, monkeypatch):
    waiting, _ = await site.connect(HEAD % b"a" + b"xy")
    await until(lambda: site.tokens)
    [connection] = site.server_state.connections
    await until(lambda: not connection.cycle.more_body)
    stalled = [await site.connect(data) for data in (b"", b"POST / HT", HEAD % b"b")]
    monkeypatch.setattr(web, "STALL_CHECK_TICKS", 1)
    monkeypatch.setattr(web, "TICK_SECONDS", web.KEEP_ALIVE_SECONDS / 3)
    async with asyncio.timeout(60):
        assert [await reader.read() for reader, _ in stalled] == [b""] * 3
    site.answering.set()
    await waiting.readuntil(b"\r\nxy\r\n")


async def test_pipelined_requests_are_parsed_only_as_they_are_answered(site):
    tokens = [b"%d" % number for number in range(3000)]
    reader, _ = await site.connect(b"".join(HEAD % token + b"xy" for token in tokens))
    await until(lambda: site.tokens)
    [connection], waiting = site.server_state.connections, []
    site.answering.set()
    for _ in tokens:
        waiting.append(len(connection.pipeline))
        await reader.readuntil(b"\r\nxy\r\n")
    assert site.tokens == tokens
    assert max(waiting) <= web.PIECE_BYTES // len(HEAD)


async def test_a_client_that_pipelines_without_end_is_not_read_ahead(site):
    await site.connect((HEAD % b"a" + b"xy") * 50_000)
    await until(lambda: site.tokens)
    [connection] = site.server_state.connections
    read = len(connection.flow.unparsed)
    site.answering.set()
    while len(site.tokens) < 50:
        await asyncio.sleep(0)
    assert 0 < len(connection.flow.unparsed) <= read


async def test_a_body_of_many_chunks_is_parsed_in_slices(site, monkeypatch):
    monkeypatch.setattr(web, "perf_counter", partial(next, itertools.count(0, 0.0006)))
    reader, _ = await site.connect()
    await until(lambda: site.server_state.connections)
    [connection] = site.server_state.connections
    head = (HEAD % b"a").replace(b"content-length: 2", b"transfer-encoding: chunked")
    connection.data_received(head + b"1\r\nx\r\n" * 20_000)
    assert len(connection.cycle.body) < web.PIECE_BYTES
    connection.data_received(b"1\r\ny\r\n0\r\n\r\n")
    site.answering.set()
    await reader.readuntil(b"\r\n%by\r\n" % (b"x" * 20_000))
