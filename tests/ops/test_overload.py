"""One session, or one address, gets a share and no more."""

import asyncio
import logging
import socket

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from remit.auth.tokens import access_token
from remit.errors import Unavailable
from remit.gateway import load, tokens
from remit.gateway.enforce import report
from remit.gateway.load import Load, Share
from remit.gateway.oauth.limits import network_of
from remit.gateway.tokens import Unauthenticated
from remit.host.fairness import FairSemaphore
from remit.server import proxies, web
from remit.store import ledger
from remit.store.delegations import get_delegation
from remit.wire.jsonrpc import RpcError
from tests.enforce.world import World

SMALL = {b"content-length": b"100"}


@pytest.fixture
async def world(db):
    async with World() as world:
        yield await world.start(db)


async def test_a_session_that_floods_the_ledger_is_refused_and_others_are_not(world):
    noisy, quiet = await world.session(), await world.session()
    queue = noisy.gateway.ledger

    def submit(holder):
        return queue.submit([holder.caller.session], lambda states: ledger.Draft(None))

    for _ in range(2):
        waiting = [submit(noisy) for _ in range(ledger.MAX_BATCH + ledger.MAX_WAITING_PER_SESSION)]
        with pytest.raises(Unavailable, match="This session has too many"):
            submit(noisy)
        await asyncio.gather(submit(quiet), *waiting)


async def test_a_result_whose_commit_was_not_acknowledged_is_recorded_once(world, monkeypatch):
    coder, admit, lost = await world.session(), ledger._admit, asyncio.Event()
    decision = await coder.call("echo")

    async def lose_the_answer(*arguments):
        monkeypatch.undo()
        await admit(*arguments)
        lost.set()
        raise ConnectionResetError

    monkeypatch.setattr(ledger, "_admit", lose_the_answer)
    report(coder.gateway, decision, "ok", 10)
    await lost.wait()
    assert await coder.outcome("echo") == "allow"
    assert len(await world.records("result")) == 1


def test_open_requests_are_bounded_for_a_session_and_in_all():
    total, each = Load(None), load.MAX_SESSION_BYTES // load.REQUEST_BYTES
    shares = []
    for session in "abcd":
        shares += [Share(total, session, "", SMALL, None) for _ in range(each)]
        for share in shares[-each:]:
            share.__enter__()
        with pytest.raises(RpcError, match="This session"), Share(total, session, "", SMALL, None):
            pass
    with pytest.raises(RpcError, match="Remit has"), Share(total, "e", "", SMALL, None):
        pass
    for share in shares:
        share.__exit__()
    assert (total.total, total.by_session) == (0, {})


async def test_large_bodies_count_as_they_arrive():
    total = Load(None)

    async def endless():
        return {"body": bytes(2**20), "more_body": True}

    with pytest.raises(RpcError) as refusal, Share(total, "a", "", {}, endless) as receive:
        for _ in range(load.MAX_SESSION_BYTES >> 20):
            await receive()
    assert (refusal.value.status, total.total, total.by_session) == (429, 0, {})


async def test_an_upstreams_turns_are_shared():
    turns, served = FairSemaphore(4), []

    async def take(session):
        await turns.take(session)
        served.append(session)

    async def settled():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return "".join(served)

    tasks = [asyncio.create_task(take(session)) for session in "aaaaaabc"]
    assert await settled() == "aaab"
    turns.give_back("a")
    assert await settled() == "aaabc"
    # One leaves the line, and one leaves just as its turn comes.
    tasks[3].cancel()
    turns.give_back("b")
    tasks[4].cancel()
    await settled()
    assert await settled() == "aaabca"
    for session in "aaac":
        turns.give_back(session)
    assert (turns._free, turns._running, turns._lines) == (4, {}, {})


async def test_bad_tokens_shut_out_neither_other_addresses_nor_known_tokens(world, monkeypatch):
    known = await world.session()
    delegation = await get_delegation(world.db, known.id)
    monkeypatch.setattr("time.monotonic", lambda: 1.0)

    async def status(token, address="192.0.2.1"):
        headers = {b"authorization": b"Bearer " + token.encode()}
        try:
            await known.gateway.authenticate(headers, "POST", "/mcp", (address, 0))
        except Unauthenticated:
            return 401
        except RpcError as error:
            return error.status
        return 200

    assert [await status("stale") for _ in range(1000)].count(401) == tokens.SAME_TOKEN_RATE[1]
    remembered = access_token(world.db.keys, delegation)
    assert await status(remembered) == 200
    assert [await status(f"bad{n}") for n in range(tokens.BAD_TOKEN_RATE[1])][-1] == 429
    assert await status(remembered) == 200
    assert await status(access_token(world.db.keys, delegation)) == 429
    assert await status(access_token(world.db.keys, delegation), "192.0.2.2") == 200


def test_an_ipv6_subscriber_is_one_address():
    hosts = ("2001:db8::1", "2001:db8::2:3", "2001:db8:0:1::1", "::ffff:192.0.2.1", "192.0.2.1")
    one, same, other, mapped, plain = (network_of((host, 0)) for host in hosts)
    assert one == same != other and mapped == plain


async def test_signing_in_is_limited_and_other_pages_are_not(monkeypatch):
    monkeypatch.setattr(proxies, "SIGN_IN_RATE", (0.001, 2))
    transport = httpx.ASGITransport(proxies.limiting_sign_in(Response()))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as browser:
        answers = [await browser.get(p) for p in ("/sign-in/x", "/oidc/start", "/sign-in/y", "/")]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 200]
    assert answers[2].headers["retry-after"]


async def test_headers_without_end_are_cut_off_and_a_large_body_is_not():
    async def measure(request):
        return Response(str(len(await request.body())))

    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    app = Starlette(routes=[Route("/", measure, methods=["POST"])])
    async with web.serving([web.Service(listener, app)]):
        async with httpx.AsyncClient(trust_env=False) as client:
            answer = await client.post(f"http://{host}:{port}", content=bytes(2**22))
        assert answer.text == str(2**22)
        _, writer = await asyncio.open_connection(host, port)
        writer.write(b"POST / HTTP/1.1\r\nendless: ")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                writer.write(b"x" * 2**15)
                await writer.drain()
    logging.getLogger("uvicorn.error").setLevel(logging.NOTSET)
