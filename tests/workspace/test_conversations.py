"""A connection gives each conversation a session of its own."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from remit.errors import Refused
from remit.gateway.conversations import announce
from remit.gateway.enforce import Attempt, enforce
from remit.pdp.config.model import Budget
from remit.pdp.delegation.minting import GrantRequest
from remit.store import delegations
from remit.store.sessions import load_session
from tests.enforce.world import codes


async def age(desk, **time):
    await desk.db.pool.execute(
        "UPDATE delegations SET expires_at = expires_at - $1::interval", timedelta(**time)
    )
    await desk.db.pool.execute("UPDATE books SET version = version + 1")


async def outcome(talk, command="ls"):
    return (await talk.call("Bash", command=command)).outcome


async def test_conversations_share_no_approval_and_no_budget(desk):
    project, holder = desk.project(), await desk.connect(GrantRequest(budget=Budget(calls=2)))
    one, two = (desk.talk(project, id, holder=holder) for id in "12")
    await desk.answer(await one.call("Bash", command="touch ~/a"))
    assert await outcome(two, "touch ~/a") == "pending"
    assert await outcome(one, "touch ~/a") == "allow"
    assert [await outcome(talk) for talk in (one, one, two)] == ["allow", "deny", "allow"]


async def test_a_fork_keeps_the_history_and_so_does_a_new_connection(desk):
    async def programs(talk, *continues):
        stored = await load_session(desk.db, (await talk.enter(continues)).session)
        return stored.state.counts.history.programs

    project = desk.project()
    first, fork, other = (desk.talk(project, id) for id in ("first", "fork", "other"))
    await desk.answer(await first.call("Bash", command="touch ~/a"))
    assert await outcome(first, "ls") == await outcome(other, "pwd") == "allow"
    assert await programs(fork, "made no call", "first", "other") == {"ls"}
    assert [await outcome(fork, line) for line in ("touch ~/a", "date")] == ["pending", "allow"]
    assert await programs(first) == {"ls"}
    assert await programs(desk.talk(project, "fork", holder=await desk.connect())) == {"ls", "date"}
    assert await programs(desk.talk(project, "new")) == set()


async def test_only_a_connection_gets_new_sessions(desk):
    project, plain = desk.project(), await desk.connect(connects=False)
    child = await delegations.delegate(
        desk.db, desk.gateway.rulebook, desk.connection.session, "free"
    )
    for holder in (plain, (await desk.holder(child)).caller):
        talk = desk.talk(project, "fresh", holder=holder)
        assert (await talk.enter()).session == holder.session
        assert await outcome(talk, "touch a") == "allow"


async def test_parallel_first_calls_make_one_session(desk):
    talk = desk.talk(desk.project())
    assert (
        len({caller.session for caller in await asyncio.gather(*(talk.enter() for _ in range(8)))})
        == 1
    )


async def test_an_mcp_call_counts_for_the_conversation_that_announced_it(desk):
    project = desk.project()
    callers = [await desk.talk(project, id).enter() for id in "12"]
    for id in "12":
        await announce(desk.gateway, desk.connection, id, {"path": f"/srv/{id}"})
    for path, caller in (("/srv/1", callers[0]), ("/srv/2", callers[1]), ("/srv/3", callers[1])):
        attempt = Attempt("claude-code", "LS", {"path": path})
        assert (await enforce(desk.gateway, desk.connection, attempt)).caller == caller


async def test_revoking_the_connection_ends_every_conversation(desk):
    one, two, later = (desk.talk(desk.project(id), id) for id in "123")
    first, second = await one.enter(), await two.enter()
    await delegations.revoke(desk.db, "owner", first.session)
    assert [await outcome(one), await outcome(two)] == ["deny", "allow"]
    assert second.session in await delegations.revoke(desk.db, "owner", desk.connection.session)
    for talk in (two, later):
        assert codes(await talk.call("Bash", command="ls")) == {"revoked"}


async def test_a_connection_lapses_only_after_thirty_days_without_use(desk):
    talk = desk.talk(desk.project())
    session = (await talk.enter()).session
    for _ in range(3):
        await age(desk, days=29, hours=20)
        decision = await talk.call("Bash", command="ls")
        assert (decision.outcome, decision.caller.session) == ("allow", session)
    await age(desk, days=30, minutes=1)
    refused = await talk.call("Bash", command="ls")
    assert codes(refused) == {"expired"}
    assert desk.connection.session in refused.message
    with pytest.raises(Refused, match="as long as its connection"):
        await delegations.renew(desk.db, "owner", desk.gateway.rulebook, session)
    await delegations.renew(desk.db, "owner", desk.gateway.rulebook, desk.connection.session)
    assert (await talk.call("Bash", command="ls")).caller.session == session


async def test_a_stated_length_is_not_extended(desk):
    holder = await desk.connect(GrantRequest(hours=2))
    talk = desk.talk(desk.project(), holder=holder)
    for expected in ("allow", "deny"):
        await age(desk, minutes=70)
        assert await outcome(talk) == expected
    await desk.agent(name="free", caps="none", max_session_hours=8)
    root = await delegations.get_delegation(desk.db, (await desk.connect()).session)
    assert not root.extends
    assert root.expires_at < datetime.now(UTC) + timedelta(hours=8)
