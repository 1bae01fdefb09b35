"""Agents, the log and readiness name one cause, and a call that was refused costs nothing."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from remit.database import open_database
from remit.errors import Refused, Unavailable
from remit.gateway import readiness
from remit.gateway.api import decisions
from remit.gateway.api.request import ApiRequest
from remit.host.undo.keeper import Kept
from remit.host.undo.scope import Scope
from remit.store import ledger
from remit.store.delegations import revoke
from remit.store.errors import FULL, SILENT
from remit.store.tenants import connected
from tests.enforce.world import codes


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(("code", "cause"), [("53100", FULL), ("P0001", ledger.REFUSING)])
async def test_a_database_that_answers_and_cannot_write(
    world, coder, postgres, caplog, code, cause
):
    gateway, name = world.gateway, f"fail_{code}"
    async with connected(postgres.connect) as owner:
        await owner.execute(
            f"""
            CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE USING ERRCODE = '{code}'; END $$;
            CREATE TRIGGER {name} BEFORE INSERT ON audit FOR EACH ROW
            WHEN (NEW.tenant = '{world.db.tenant}') EXECUTE FUNCTION {name}()
            """
        )
        try:
            with pytest.raises(Unavailable, match=cause):
                await coder.call("echo")
            await gateway.readiness.check(gateway.catch_up, gateway.catch_up)
            assert (gateway.ready, gateway.readiness.trouble) == (False, cause)
            assert caplog.text.count(cause) == 1
        finally:
            await owner.execute(f"DROP FUNCTION {name} CASCADE")
    await until(lambda: gateway.ready)
    assert await coder.outcome("echo") == "allow"
    assert not await world.records("trial") and not await world.records("result")


async def test_a_database_that_is_silent_is_not_ready(world, monkeypatch):
    monkeypatch.setattr(readiness, "SILENCE_SECONDS", 0)
    own = readiness.Readiness(world.gateway.ledger)
    check = asyncio.create_task(own.check(asyncio.Event().wait, world.gateway.catch_up))
    await until(lambda: own.trouble == SILENT)
    check.cancel()


@pytest.mark.parametrize("arrives", ["before the refusal", "after the retry"])
async def test_a_commit_that_outlives_its_refusal_costs_nothing(world, monkeypatch, arrives):
    await world.agent(daily={"calls": 1, "spend": 5})
    caller, admit, late = await world.session(budget={"calls": 1}), ledger._admit, []

    async def unanswered(connection, epoch, states, drafts):
        monkeypatch.setattr(ledger, "_admit", admit)
        entries = [stored.entry() for stored in states.values()]
        late.extend(("SELECT admit($1, $2, $3)", epoch, entries, [d.record for d in drafts]))
        if arrives == "before the refusal":
            assert await connection.fetchval(*late)
        raise TimeoutError

    monkeypatch.setattr(ledger, "_admit", unanswered)
    with pytest.raises(Unavailable, match="does not answer, so nothing was done"):
        await caller.call("refund", amount=4)
    retry = await caller.call("refund", amount=4)
    assert retry.outcome == "allow"
    assert await world.db.pool.fetchval(*late) is None
    assert codes(await caller.call("refund", amount=4)) == {"budget"}
    withdrawn = [(r["outcome"], r["decision"]) for r in await world.records("result")]
    assert withdrawn == [("not_run", retry.position - 2)] * (arrives == "before the refusal")


@pytest.mark.parametrize("failing", ["undo", "confinement"])
async def test_a_call_that_fails_between_its_allow_and_its_start_costs_nothing(
    world, monkeypatch, failing
):
    holder, gateway = await world.session(budget={"calls": 1}), world.gateway
    question = {"upstream": "app", "tool": "write", "arguments": {"path": "/srv/app/a"}}
    hub = SimpleNamespace(gateway=gateway, upstreams=SimpleNamespace(servers={}))
    request = ApiRequest(hub, holder.caller, question, None)
    monkeypatch.setattr(gateway.keeper, "before", AsyncMock(return_value=Kept("", Scope())))
    with monkeypatch.context() as broken:
        step = (gateway.keeper, "decided") if failing == "undo" else (decisions, "_with_terms")
        broken.setattr(*step, AsyncMock(side_effect=Unavailable("A disk hangs")))
        with pytest.raises(Unavailable, match="nothing was done"):
            await decisions.decide(request)
    retry = await decisions.decide(request)
    assert retry["outcome"] == "allow"
    assert (await decisions.decide(request))["outcome"] == "deny"
    withdrawn = [(r["outcome"], r["decision"]) for r in await world.records("result")]
    assert withdrawn == [("not_run", retry["record"] - 2)]


async def test_a_replica_that_stops_inside_a_change_loses_the_lock(world, coder, open_db, tenant):
    other, inside, woken = await open_db(tenant), asyncio.Event(), asyncio.Event()

    async def paused():
        async with other.change("owner"):
            inside.set()
            await woken.wait()

    change = asyncio.create_task(paused())
    await inside.wait()
    assert await coder.outcome("echo") == "allow"
    assert await revoke(world.db, "owner", coder.id)
    woken.set()
    with pytest.raises(Unavailable):
        await change


async def test_a_revocation_ends_only_the_idle_transaction_in_its_way(world, coder):
    holder, onlooker = [await world.db.connect() for _ in range(2)]
    for connection in (holder, onlooker):
        await connection.execute("SET idle_in_transaction_session_timeout = 0; BEGIN")
    await onlooker.execute("SELECT FROM heads")
    await holder.execute("SELECT FROM heads FOR NO KEY UPDATE")
    assert await revoke(world.db, "owner", coder.id)
    await until(holder.is_closed)
    assert await onlooker.fetchval("SELECT 1") == 1
    await onlooker.close()


async def test_a_missing_master_key_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("REMIT_SECRET_KEY", raising=False)
    (tmp_path / "postgres").mkdir()
    with pytest.raises(Refused, match=r"master\.key is missing"):
        async with open_database(tmp_path):
            pass
    assert not (tmp_path / "master.key").exists()
