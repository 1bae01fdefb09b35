"""Nothing is admitted under a state that has changed, or without a durable record."""

import asyncio

import pytest

from remit.errors import Unavailable
from remit.gateway.enforce import report
from remit.store import ledger
from remit.store.delegations import revoke
from tests.enforce.world import World, codes
from tests.support import require_module
from tests.support.databases import new_tenant


@pytest.fixture(params=["guarded", "unguarded"])
def guarded(request, monkeypatch):
    """Without the check at commit, each race below must go wrong: that shows it is a race."""

    async def append_unchecked(connection, epoch, states, drafts):
        records = [draft.record for draft in drafts if draft.record]
        return await connection.fetchval("SELECT append_records($1)", records)

    if request.param == "unguarded":
        monkeypatch.setattr(ledger, "_admit", append_unchecked)
    return request.param == "guarded"


async def test_a_revocation_binds_a_replica_that_never_heard(world, coder, deaf_replica, guarded):
    there = coder.at(deaf_replica)
    assert await there.outcome("echo") == "allow"
    await revoke(world.db, "owner", coder.id)
    assert await there.outcome("echo") == ("deny" if guarded else "allow")


async def test_a_new_forbid_binds_a_replica_that_never_heard(world, coder, deaf_replica, guarded):
    there = coder.at(deaf_replica)
    assert await there.outcome("echo") == "allow"
    await world.policy("forbid (principal, action, resource);")
    assert await there.outcome("echo") == ("deny" if guarded else "allow")


async def test_a_budget_raced_over_two_replicas_is_spent_exactly(world, deaf_replica, guarded):
    root = await world.session(budget={"calls": 100})
    holders = [root, (await world.child(root)).at(deaf_replica)] * 32

    async def client(holder, number):
        return [await holder.outcome("echo", n=[number, n]) for n in range(4)].count("allow")

    allowed = sum(await asyncio.gather(*map(client, holders, range(64))))
    assert (allowed == 100) if guarded else (allowed > 100)


async def test_a_daily_ceiling_raced_by_sessions_is_spent_exactly(world, deaf_replica):
    await world.agent(daily={"calls": 30})
    sessions = [await world.session() for _ in range(3)]
    holders = [*sessions, *(session.at(deaf_replica) for session in sessions)] * 10
    decisions = await asyncio.gather(*(h.call("echo", n=n) for n, h in enumerate(holders)))
    refused = [decision for decision in decisions if decision.outcome == "deny"]
    assert len(refused) == 30
    assert "00:00 UTC" in refused[0].message


async def test_ending_one_session_leaves_the_others_decisions_alone(world, deaf_replica):
    ending, other = [(await world.session()).at(deaf_replica) for _ in range(2)]
    await asyncio.gather(ending.call("echo"), other.call("echo"))
    await revoke(world.db, "owner", ending.id)
    settled = []

    def job(session):
        return deaf_replica.ledger.submit(
            [session], lambda states: settled.append(session) or ledger.Draft(None)
        )

    await asyncio.gather(job(ending.id), job(other.id))
    assert (settled.count(ending.id), settled.count(other.id)) == (2, 1)


async def test_each_decision_knows_its_place_in_the_chain(world, coder):
    decisions = await asyncio.gather(*(coder.call("read", path=f"f{n}") for n in range(300)))
    for decision in decisions:
        report(world.gateway, decision, "ok", 10)
    await coder.call("echo")
    bodies = dict(await world.db.pool.fetch("SELECT seq, body FROM audit"))
    assert all(f'/f{n}"' in bodies[d.position] for n, d in enumerate(decisions))
    results = await world.records("result")
    assert [result["decision"] for result in results] == [d.position for d in decisions]


async def test_a_refused_audit_write_fails_the_call_and_spends_nothing(world, superuser):
    coder = await world.session(budget={"calls": 1})
    name = f"refuse_{world.db.tenant}"
    await superuser.execute(
        f"ALTER TABLE audit ADD CONSTRAINT {name} CHECK (tenant <> '{world.db.tenant}') NOT VALID"
    )
    with pytest.raises(Unavailable, match="could not record"):
        await coder.call("echo")
    await superuser.execute(f"ALTER TABLE audit DROP CONSTRAINT {name}")
    assert await coder.outcome("echo") == "allow"
    assert codes(await coder.call("echo")) == {"budget"}


async def test_an_outage_fails_calls_and_loses_no_result(own_postgres, open_db):
    async with World() as world:
        await world.start(await open_db(await new_tenant(own_postgres)))
        coder = await world.session()
        before = await coder.call("echo")
        await asyncio.to_thread(own_postgres.stop)
        report(world.gateway, before, "ok", 10)
        with pytest.raises(Unavailable, match="cannot reach its database"):
            await coder.call("echo")
        await asyncio.to_thread(own_postgres.start)
        assert await coder.outcome("echo") == "allow"
        assert [result["decision"] for result in await world.records("result")] == [before.position]


async def test_no_argument_text_reaches_the_chain(world, coder):
    secret = "Zx81kQpL0aVw7mTn3RbY5uJc"
    await coder.call("write", path="a.txt", content=secret)
    await coder.call("read", path=f"secrets/{secret}")
    await coder.call("fetch", url=f"https://u:{secret}@hooks.example/T1/{secret}?key={secret}")
    await coder.call("bash", command=f"{secret} --token {secret}; git commit -m {secret}")
    await coder.call("query", sql=f"update users set password = '{secret}'")
    await coder.call("read", path={secret: secret})
    chain = await world.db.pool.fetchval("SELECT string_agg(audit::text, '') FROM audit")
    assert chain.count("app__") >= 6
    assert secret.lower() not in chain.lower()


async def test_a_reason_that_a_policy_computes_is_told_but_not_recorded(world, coder):
    require_module("regorus")
    rego = 'package p\ndeny contains sprintf("not %s", [input.context.arguments.text]) if true'
    await world.configure(policies=[{"name": "quoting", "rego": rego}])
    assert "not planted" in (await coder.call("echo", text="planted")).message
    [record] = await world.records("decision")
    assert "quoting" in str(record)
    assert "planted" not in str(record)
