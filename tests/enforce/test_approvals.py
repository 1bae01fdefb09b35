import asyncio
import typing

import pytest

from remit.errors import NotFound, Refused
from remit.gateway.enforce import suspend
from remit.pdp.approvals.model import LIFECYCLE, MAX_PENDING_PER_SESSION, Event, State
from remit.store import approvals
from remit.store.delegations import revoke
from tests.enforce.world import codes

URL = "https://docs.example/a"


async def held(holder, **arguments):
    """Start a call and wait until it is held. Gives its task and its pending decision."""
    pending = asyncio.Queue()
    task = asyncio.create_task(holder.call("fetch", on_hold=pending.put, **arguments))
    return task, await pending.get()


def test_only_a_persons_approval_leads_to_use():
    def reachable(state, events):
        onward = {LIFECYCLE[state, e] for e in events if (state, e) in LIFECYCLE}
        return onward.union(*(reachable(next_state, events) for next_state in onward))

    events = set(typing.get_args(Event))
    assert "used" in reachable("pending", events)
    assert "used" not in reachable("pending", events - {"approve"})
    assert [s for s in typing.get_args(State) if "used" in reachable(s, events)] == [
        "pending",
        "approved",
    ]


async def test_the_same_call_joins_one_approval_which_is_used_once(world, coder):
    first = await coder.call("fetch", url=URL, depth=1)
    assert (await coder.call("fetch", depth=1, url=URL)).approval == first.approval
    await world.answer(first)
    assert await coder.outcome("fetch", url=URL, depth=2) == "pending"
    assert await (await world.child(coder)).outcome("fetch", url=URL, depth=1) == "pending"
    assert await coder.outcome("fetch", url=URL, depth=1) == "allow"
    again = await coder.call("fetch", url=URL, depth=1)
    assert again.outcome == "pending"
    assert again.approval != first.approval


async def test_a_held_call_goes_on_when_approved(world, coder):
    await world.configure(settings=[{"hold_seconds": 60}])
    task, pending = await held(coder, url=URL)
    await world.answer(pending)
    assert ((await task).outcome, (await task).approval) == ("allow", pending.approval)


async def test_a_rejection_reaches_every_waiter_even_without_notices(world, coder, deaf_replica):
    await world.configure(settings=[{"hold_seconds": 60}])
    here, pending = await held(coder, url=URL)
    there, _ = await held(coder.at(deaf_replica), url=URL)
    await world.answer(pending, approve=False)
    assert [codes(await task) for task in (here, there)] == [{"rejected"}] * 2


async def test_a_rejection_waits_for_the_repeated_call(world, coder):
    await world.answer(await coder.call("fetch", url=URL), approve=False)
    assert codes(await coder.call("fetch", url=URL)) == {"rejected"}


async def test_a_cancelled_call_is_not_admitted_by_a_late_approval(world, coder):
    await world.configure(settings=[{"hold_seconds": 60}])
    task, pending = await held(coder, url=URL)
    task.cancel()
    await world.answer(pending)
    await coder.call("echo")
    assert [r["outcome"] for r in await world.records("decision") if "fetch" in r["tool"]] == [
        "pending"
    ]


async def test_the_legs_are_judged_again_after_approval(world, coder):
    await world.answer(await coder.call("fetch", url=URL))
    await world.policy('forbid (principal, action == Action::"app__fetch", resource);')
    assert codes(await coder.call("fetch", url=URL)) == {"forbidden"}


async def test_a_new_reason_means_a_new_question(world, coder):
    await world.answer(await coder.call("fetch", url=URL))
    await world.policy("@escalate forbid (principal, action, resource);")
    assert await coder.outcome("fetch", url=URL) == "pending"


async def test_one_approval_raced_over_two_replicas_admits_one_call(world, coder, deaf_replica):
    for round_ in range(5):
        pending = await coder.at(deaf_replica).call("fetch", url=URL, round=round_)
        await world.answer(pending)
        racers = [coder, coder.at(deaf_replica)] * 8
        outcomes = await asyncio.gather(
            *(r.outcome("fetch", url=URL, round=round_) for r in racers)
        )
        assert outcomes.count("allow") == 1


async def test_only_the_person_approves_and_an_administrator_may_reject(world, coder):
    theirs = await (await world.session("member")).call("fetch", url=URL)
    with pytest.raises(Refused, match="Only member"):
        await world.answer(theirs)
    with pytest.raises(NotFound):
        await world.answer(await coder.call("fetch", url=URL), approve=False, person="member")
    assert (await world.answer(theirs, approve=False)).state == "rejected"
    with pytest.raises(Refused, match="no longer waiting"):
        await world.answer(theirs, person="member")


async def test_arguments_are_encrypted_and_then_erased(world, coder):
    pending = await coder.call("fetch", url=f"{URL}?key=planted")
    approval = await approvals.get_approval(world.db, pending.approval)
    assert await approvals.arguments_of(world.db, approval) == {"url": f"{URL}?key=planted"}
    row = await world.db.pool.fetchrow("SELECT * FROM approvals")
    assert "planted" not in repr(tuple(row))
    await world.answer(pending)
    assert await world.db.pool.fetchval("SELECT arguments FROM approvals") is None


async def test_an_approval_expires(world, coder):
    await world.configure(settings=[{"hold_seconds": 0, "approval_seconds": 0.001}])
    first = await coder.call("fetch", url=URL)
    await asyncio.sleep(0.002)
    with pytest.raises(Refused, match="expired"):
        await world.answer(first)
    assert (await coder.call("fetch", url=URL)).approval != first.approval
    await asyncio.sleep(0.002)
    await approvals.expire_overdue(world.db)
    rows = await world.db.pool.fetch("SELECT state, arguments FROM approvals")
    assert [tuple(row) for row in rows] == [("expired", None)] * 2


async def test_revoking_ends_a_held_call(world, coder):
    await world.configure(settings=[{"hold_seconds": 60}])
    task, _ = await held(coder, url=URL)
    await revoke(world.db, "owner", coder.id)
    assert codes(await task) == {"revoked"}
    assert await approvals.list_approvals(world.db) == []


async def test_a_session_has_only_so_many_pending(coder):
    calls = (coder.call("fetch", url=URL, n=n) for n in range(MAX_PENDING_PER_SESSION + 1))
    *_, last_held, refused = await asyncio.gather(*calls)
    assert (last_held.outcome, codes(refused)) == ("pending", {"too_many_pending"})


async def test_a_further_round_needs_no_second_approval_and_cannot_be_replayed(world, coder):
    await world.answer(await coder.call("fetch", url=URL))
    ticket = await suspend(world.gateway, await coder.call("fetch", url=URL))
    assert codes(await coder.call("fetch", url=URL + "b", resumes=ticket)) == {"stale_round"}
    assert await coder.outcome("fetch", url=URL, resumes=ticket) == "allow"
    assert codes(await coder.call("fetch", url=URL, resumes=ticket)) == {"stale_round"}


async def test_opaque_code_and_a_guards_hold_cannot_stand(world, coder):
    for command in ("python -c 'print(1)'", "cat .env"):
        with pytest.raises(Refused, match="once at a time"):
            await world.answer(await coder.call("bash", command=command), lasts="session")


async def test_a_further_round_that_is_held_runs_once_it_is_approved(world, coder):
    await world.answer(await coder.call("fetch", url=URL))
    # The first round's output taints the session, so the second is another question.
    ticket = await suspend(world.gateway, await coder.call("fetch", url=URL, output="Which?"))
    await world.answer(await coder.call("fetch", url=URL, resumes=ticket))
    assert await coder.outcome("fetch", url=URL, resumes=ticket) == "allow"
    assert codes(await coder.call("fetch", url=URL, resumes=ticket)) == {"stale_round"}
