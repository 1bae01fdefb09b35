"""Heavy requests take turns with each other, and leave the event loop to the rest in between."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from remit.gateway import bodies, conversations, load
from remit.gateway.load import Load, Share
from remit.gateway.tokens import Caller
from remit.host import rests, slices
from remit.host.slices import Slices, undelayed
from remit.wire.jsonrpc import RpcError


@pytest.fixture
def spend(monkeypatch):
    """Only the time that a test says it spends is counted, and no debt is paid off."""
    clock = [0.0]
    monkeypatch.setattr(slices, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(rests, "MAX_STEP_SECONDS", 600)
    monkeypatch.setattr(rests, "MAX_REST_SECONDS", 600)
    monkeypatch.setattr(slices, "rests", rests.Rests(3))
    monkeypatch.setattr(slices, "monotonic", lambda: 1.0)

    def spend(seconds=0.006):
        clock[0] += seconds

    return spend


async def rounds_of(loop_rounds):
    while True:
        loop_rounds.append(1)
        await asyncio.sleep(0)


async def test_no_two_long_steps_share_a_round_of_the_loop(spend):
    turns, rounds, ran_in = Slices(lambda _: False), [], []
    counter = asyncio.create_task(rounds_of(rounds))

    async def request():
        for _ in range(3):
            spend()
            ran_in.append(len(rounds))
            await asyncio.sleep(0)
        return "done"

    assert await asyncio.gather(*(turns.run("a", request()) for _ in range(20))) == ["done"] * 20
    counter.cancel()
    assert len(set(ran_in)) == 60


async def test_parties_alternate_and_a_modest_one_does_not_wait(spend):
    turns, order = Slices(lambda _: True), []

    async def request(party, seconds):
        spend(seconds)
        order.append(party)

    parties = [*"a" * 10, *"b" * 3, *"c" * 3]
    await asyncio.gather(*(turns.run(p, request(p, 0 if p == "c" else 0.006)) for p in parties))
    assert "".join(order[:9]) == "abcccabab"


async def test_parties_with_one_payer_share_its_credit(spend):
    turns, order = Slices(lambda _: True), []

    async def request(party):
        spend(0.002)
        order.append(party)

    pages = [turns.run(f"/{n}", request("page"), "readers") for n in range(20)]
    await asyncio.gather(*pages, turns.run("/revoke", request("revoke")))
    assert order.index("revoke") == 3


async def test_what_others_wait_for_is_not_held_through_a_rest(spend):
    turns, steps = Slices(lambda _: True), []

    async def request():
        async with undelayed():
            for _ in range(3):
                spend(600)
                await asyncio.sleep(0)
                steps.append("holding")
        steps.append("after")

    task = asyncio.create_task(turns.run("a", request()))
    for _ in range(20):
        await asyncio.sleep(0)
    assert steps == ["holding"] * 3
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_timeout_inside_a_request_that_waits_for_its_turn_is_its_own(spend):
    async def request():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                spend(600)
                await asyncio.sleep(0)
        raise KeyError

    with pytest.raises(KeyError):
        await Slices(lambda _: True).run("a", request())


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(rests, "monotonic", lambda: now[0])
    monkeypatch.setattr(load, "arrivals", rests.Arrivals())
    return now


def test_work_done_during_anothers_rest_adds_to_it(clock):
    shared = rests.Rests(parts=3)
    assert shared.after(0.01) == pytest.approx(0.02)
    clock[0] += 0.01
    assert shared.after(0.01) == pytest.approx(0.04)
    clock[0] += 60
    assert shared.after(60) == pytest.approx(2 * rests.MAX_STEP_SECONDS)


def test_a_hasty_session_crowds_only_those_that_call_at_their_ease(clock):
    arrivals = rests.Arrivals()
    assert not any(arrivals.crowds_others("a") for _ in range(30))
    assert not arrivals.has_neighbours("a") and not arrivals.crowds_others("b")
    assert arrivals.has_neighbours("a") and arrivals.crowds_others("a")
    for _ in range(2000):
        clock[0] += 0.001
        crowded = [arrivals.crowds_others(session) for session in "ab"]
    assert not any(crowded) and arrivals.are_several()
    assert not any(arrivals.crowds_others("c") for _ in range(30))
    clock[0] += 3
    assert not arrivals.has_neighbours("a") and not arrivals.crowds_others("a")


def test_a_conversation_is_a_neighbour_of_other_conversations_and_not_of_itself(clock, monkeypatch):
    monkeypatch.setattr(conversations, "arrivals", arrivals := rests.Arrivals())

    def call(conversation):
        arrivals.crowds_others("connection")
        conversations.in_session(Caller("connection", "connection", "", "", ()), conversation)
        return [arrivals.has_neighbours(party) for party in ("connection", conversation)]

    assert call("a") == call("a") == [False, False]
    arrivals.crowds_others("a")
    assert not arrivals.has_neighbours("a"), "its sub-agent is no neighbour either"
    assert call("b") == call("a") == [True, True]
    clock[0] += 3
    assert call("a") == [False, False]
    arrivals.crowds_others("other")
    assert call("a") == [True, True]


async def test_a_heavy_party_rests_only_beside_neighbours(spend):
    async def request():
        for _ in range(2):
            spend(600)
            await asyncio.sleep(0)

    beside = asyncio.create_task(Slices(lambda _: True).run("a", request()))
    await asyncio.sleep(0)
    await Slices(lambda _: False).run("a", request())
    assert not beside.done()
    beside.cancel()


def test_only_large_or_many_requests_are_heavy(clock):
    total, small = Load(None), {b"content-length": b"10"}
    shares = [Share(total, "a", "", small, None) for _ in range(41)]
    shares += [Share(total, "b", "", headers, None) for headers in (small, {})]
    for share in shares:
        share.__enter__()
    assert [share.is_heavy for share in shares] == [False] * 40 + [True, False, True]
    for _ in range(20):
        with (share := Share(total, "b", "", small, None)):
            pass
    assert share.is_heavy


async def test_a_sessions_large_requests_wait_unread_for_room(monkeypatch):
    monkeypatch.setattr(load, "SESSION_PARSED_BYTES", 5_000_000)
    total, headers = Load(AsyncMock(return_value=False)), {b"content-type": b"application/json"}
    parsed, finish = asyncio.Queue(), asyncio.Semaphore(0)

    async def request(session):
        pieces = [b"[", b"0," * 50_000, b"0]"]

        async def source():
            return {"body": pieces.pop(0), "more_body": bool(pieces)}

        share = Share(total, session, "", headers, source)
        with share as receive:
            assert len(await bodies.read_json(share, headers, receive)) == 50_001
            parsed.put_nowait(session)
            await finish.acquire()

    first = asyncio.create_task(request("a"))
    assert await parsed.get() == "a"
    rest = [asyncio.create_task(request(session)) for session in "ab"]
    assert await parsed.get() == "b"
    assert total.intakes["a"].turn.locked() and parsed.empty()
    for _ in range(3):
        finish.release()
    await asyncio.gather(first, *rest)
    assert await parsed.get() == "a" and not total.total


async def test_a_large_request_does_not_wait_for_room_for_ever(monkeypatch):
    monkeypatch.setattr(load, "INTAKE_SECONDS", 0)
    share = Share(Load(None), "a", "", {}, None)
    async with share.taking_in() as keep:
        keep(load.SESSION_PARSED_BYTES)
    with pytest.raises(RpcError, match="too many large requests"):
        async with asyncio.timeout(60), share.taking_in():
            pass


async def test_a_large_request_is_not_read_if_its_delegation_ended_while_it_waited():
    share = Share(Load(AsyncMock(return_value=True)), "a", "", {}, None)
    async with share.taking_in():
        second = asyncio.create_task(share.taking_in().__aenter__())
        await asyncio.sleep(0)
    with pytest.raises(RpcError, match="has ended"):
        await second
