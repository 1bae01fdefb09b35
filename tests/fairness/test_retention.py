"""Pruning removes the sessions that ended long ago, and nothing that still counts."""

from datetime import UTC, datetime

from remit.gateway.conversations import in_conversation
from remit.store import delegations
from remit.store.retention import remove_ended
from tests.enforce.world import Holder, codes
from tests.support.year import live_through


async def count(world, table):
    return await world.db.pool.fetchval(f"SELECT count(*) FROM {table}")


async def expire(world, session):
    async with world.db.change("owner") as change:
        root = await delegations.get_delegation(change.connection, session)
        await delegations.set_expiry(world.db, change, root, datetime.now(UTC))


async def test_an_ended_session_goes_with_all_that_is_its_own(world, coder):
    ended = await world.session()
    child = await world.child(ended)
    assert await child.outcome("bash", command="rm -rf /srv/app/x") == "pending"
    earlier = datetime.now(UTC)
    await expire(world, ended.id)
    await remove_ended(world.db, earlier)
    assert await count(world, "delegations") == 3
    await remove_ended(world.db, datetime.now(UTC))
    assert [await count(world, t) for t in ("delegations", "books", "approvals")] == [1, 1, 0]
    assert await child.outcome("echo") == "deny"
    assert await coder.outcome("echo") == "allow"


async def test_a_pruned_conversation_begins_anew_and_a_revoked_one_does_not(world):
    gateway = world.gateway
    root = await delegations.start_session(
        world.db, "owner", gateway.rulebook, "owner", "coder", connects=True
    )
    caller = (await world.holder(root)).caller

    async def conversation(name):
        return Holder(gateway, await in_conversation(gateway, caller, name, "", ()))

    rested, revoked = await conversation("a"), await conversation("b")
    await expire(world, rested.id)
    await delegations.revoke(world.db, "owner", revoked.id)
    await remove_ended(world.db, datetime.now(UTC))
    again = await conversation("a")
    assert again.id != rested.id and await again.outcome("echo") == "allow"
    assert codes(await (await conversation("b")).call("echo")) == {"revoked"}


async def test_whatever_refers_to_a_delegation_goes_with_it(db):
    assert not await db.pool.fetch(
        "SELECT conname FROM pg_constraint WHERE confdeltype <> 'c'"
        " AND confrelid IN ('delegations'::regclass, 'approvals'::regclass)"
    )


async def test_rows_stop_growing(world, postgres, tmp_path):
    days = [day async for day in live_through(world, postgres.connect, tmp_path, 12, kept=3)]
    assert days[-1].rows == days[6].rows and days[0].rows != days[6].rows
