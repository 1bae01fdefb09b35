"""Approvers who answer at once, or while they leave their group, against calls on two replicas."""

import asyncio
import json
import random
from contextlib import suppress
from functools import partial

import pytest

from remit.errors import NotFound, Refused
from remit.saving import save
from remit.store import approvals, ledger
from remit.store.config import load_config
from remit.store.database import Change
from tests.enforce.world import items

ROUNDS = 12
ON_CALL = ["first", "second"]


@pytest.fixture
async def race(world, open_db, tenant):
    far = await world.replica(await open_db(tenant), deaf=True)
    await world.agent(approvers={"groups": ["on-call"], "count": 2})
    await put_in(world, ON_CALL, ["on-call"])
    near = await world.session("member")
    return Race(world, near, near.at(far))


async def put_in(world, people, groups):
    await save(world.db, "owner", items(people=[{"id": id_, "groups": groups} for id_ in people]))


class Race:
    def __init__(self, world, near, far):
        self.world, self.holders, self.number, self.random = world, (near, far), 0, random.Random(1)

    async def ask(self):
        self.number += 1
        self.held = await self.call(self.holders[0])
        assert (await self.call(self.holders[1])).approval == self.held.approval

    def call(self, holder):
        return holder.call("mail", to=f"n{self.number}@example.com", body="")

    async def approve(self, person, config_now=None):
        db = self.world.db
        config_now = config_now or partial(load_config, db)
        who = (await config_now()).people[person]
        return await approvals.settle(db, who, self.held.approval, True, config_now=config_now)

    async def soon(self, step):
        await asyncio.sleep(self.random.random() * 0.02)
        with suppress(Refused, NotFound):
            return await step()

    async def run(self, *steps):
        """The steps at once, amid repeats of the call on both replicas, and one on each after."""
        calls = [partial(self.call, holder) for holder in self.holders]
        await asyncio.gather(*map(self.soon, (*steps, *calls, *calls)))
        await asyncio.gather(*(call() for call in calls))

    async def faults(self):
        """Replays the audit chain, which is the one order of events."""
        rows = await self.world.db.pool.fetch("SELECT body::json FROM audit ORDER BY seq")
        members, agreed, ran, found = set(), {}, set(), set()
        for record in (json.loads(row[0]) for row in rows):
            approval = record.get("approval")
            if record["kind"] == "config" and record["key"] in ON_CALL:
                members ^= {record["key"]}
            elif record["kind"] == "approval" and record["state"] in ("endorsed", "approved"):
                agreed.setdefault(approval, set()).add(record["actor"])
                found |= {"answered as an outsider"} if record["actor"] not in members else set()
            elif (record.get("outcome"), record.get("tool")) == ("allow", "app__mail"):
                found |= {"ran twice"} if approval in ran else set()
                found |= {"no quorum"} if len(agreed[approval] & members) < 2 else set()
                ran.add(approval)
        return found, len(ran)


async def two_approvers(race):
    for _ in range(ROUNDS):
        await race.ask()
        await race.run(*(partial(race.approve, person) for person in ON_CALL * 2))
    return await race.faults()


async def approval_against_removal(race):
    leave = partial(put_in, race.world, ["first"], [])
    for number in range(ROUNDS):
        await race.ask()
        await race.approve("second")
        if number == 0:
            await race.approve("first")
            await leave()
            await race.run()
        elif number == 1:
            # The removal commits between reading the groups and taking the lock.
            read = [await load_config(race.world.db)] * 2
            await leave()

            async def config_now(read=read):
                return read.pop() if read else await load_config(race.world.db)

            await race.run(partial(race.approve, "first", config_now))
        else:
            await race.run(partial(race.approve, "first"), leave)
        await put_in(race.world, ["first"], ["on-call"])
    return await race.faults()


async def test_two_approvers_let_each_call_run_exactly_once(race):
    assert await two_approvers(race) == (set(), ROUNDS)


async def test_no_call_runs_on_the_approval_of_someone_who_was_removed(race):
    assert (await approval_against_removal(race))[0] == set()


async def test_without_the_check_when_it_runs_a_call_lacks_its_quorum(race, monkeypatch):
    monkeypatch.setattr("remit.pdp.admit.unmet", lambda approval, config: [])
    assert "no quorum" in (await approval_against_removal(race))[0]


async def test_without_the_epoch_an_outsider_answers(race, monkeypatch):
    class AnyEpoch(int):
        def __ne__(self, other):
            return False

    begin = Change.__init__
    monkeypatch.setattr(Change, "__init__", lambda *a: begin(*a[:3], AnyEpoch(a[3])))
    assert "answered as an outsider" in (await approval_against_removal(race))[0]


async def test_without_versions_two_replicas_use_one_approval(race, monkeypatch):
    async def none_stale(connection, batch, states):
        for name, version in await connection.fetch("SELECT name, version FROM books"):
            if name in states:
                states[name].version = version
        return set()

    await race.ask()
    for person in ON_CALL:
        await race.approve(person)
    # Each replica reads the session, with the approval in it.
    for holder in race.holders:
        await holder.call("echo")
    monkeypatch.setattr(ledger, "_stale_states", none_stale)
    for holder in race.holders:
        await race.call(holder)
    assert "ran twice" in (await race.faults())[0]
