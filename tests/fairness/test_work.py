"""Work that input makes long leaves the event loop, and ends as it would have there."""

import asyncio
import os
import time
from threading import Barrier, Event, current_thread, main_thread
from types import SimpleNamespace

import pytest
import yaml

from remit.catalog.analyse import analyse
from remit.catalog.pacing import Overrun, current, pace
from remit.catalog.profiles import profile_rows
from remit.catalog.programs import guesses
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.sql import scripts
from remit.catalog.tiers import ActionTier
from remit.errors import Refused
from remit.gateway import evaluation, pacing
from remit.host import analysing, glance, slices, threads, workers
from remit.host.fairness import SERVED, FairSemaphore
from remit.host.rests import arrivals
from remit.host.slices import Credit
from remit.host.threads import Threads, within
from remit.host.workers import Pool
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.rego import builtins
from remit.store import delegations
from tests.enforce.world import codes
from tests.fairness.inputs import DOUBLING, TWO_LISTS, two_lists
from tests.support import eventually

REGO = """package remit
deny if {
    some item in input.context.arguments.items
    item == "bad"
}
"""


async def serving(session, work):
    SERVED.set(session)
    return await work


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pace()
    return "done"


def test_a_session_that_used_its_allowance_is_stopped_and_another_is_not(monkeypatch):
    monkeypatch.setattr(pacing, "monotonic", lambda: 1.0)
    allowances = pacing.Allowances()
    with pytest.raises(Overrun):
        allowances.run("a", burn, 60)
    with pytest.raises(Overrun):
        allowances.run("a", pace, pacing.BURST_SECONDS / 2)
    allowances.run("b", pace, pacing.BURST_SECONDS / 2)
    pace(60)


@pytest.mark.parametrize("has_neighbours", [False, True])
async def test_a_thread_rests_only_for_neighbours(monkeypatch, has_neighbours):
    rests = []
    monkeypatch.setattr("remit.host.threads.sleep", rests.append)
    monkeypatch.setattr(arrivals, "has_neighbours", lambda party: party == "a" and has_neighbours)
    monkeypatch.setattr(threads, "_credit", Credit(seconds=0.005, rate=0.01))
    monkeypatch.setattr(slices, "monotonic", lambda: 1.0)
    for job in ((burn, 0.02), (within, 60, burn, 0.02)):
        rests.clear()
        assert await serving("a", Threads(1, 1).run(*job)) == "done"
        assert bool(rests) == has_neighbours


async def test_a_modest_partys_thread_does_not_rest(monkeypatch):
    monkeypatch.setattr(threads, "sleep", None)
    monkeypatch.setattr(threads, "_credit", Credit(seconds=60, rate=1))
    monkeypatch.setattr(arrivals, "has_neighbours", lambda _: True)
    assert await Threads(1, 1).run(burn, 0.01) == "done"


async def test_upkeep_for_many_parties_has_one_credit(monkeypatch):
    rests = []
    monkeypatch.setattr(threads, "sleep", rests.append)
    monkeypatch.setattr(threads, "_credit", Credit(seconds=0.05, rate=1))
    monkeypatch.setattr(slices, "monotonic", lambda: 1.0)
    monkeypatch.setattr(arrivals, "has_neighbours", lambda _: True)
    for server in range(12):
        await serving(f"server {server}", threads.chores.run(burn, 0.01))
    assert rests


async def test_short_text_that_expands_is_not_parsed_on_the_loop(coder, monkeypatch):
    parsed, real = [], scripts.classify_statement
    monkeypatch.setattr(scripts, "classify_statement", lambda *a: (parsed.append(1), real(*a)))
    monkeypatch.setattr(analysing, "DEADLINE_SECONDS", 0)
    assert await coder.outcome("bash", command=DOUBLING) != "allow"
    assert not parsed
    monkeypatch.setattr(analysing, "THREAD_SECONDS", 600)
    await coder.call("bash", command="psql -c 'select 1'")
    assert parsed


@pytest.fixture
def finished_on(monkeypatch):
    ran_on, real = [], PolicySet.evaluate

    def evaluate(*arguments):
        answers = real(*arguments)
        ran_on.append(current_thread())
        return answers

    monkeypatch.setattr(PolicySet, "evaluate", evaluate)
    return ran_on


async def test_a_slow_policy_answers_off_the_loop(world, coder, finished_on):
    await world.configure(policies=[{"name": "lists", "xacml": TWO_LISTS}])
    await coder.call("fetch", url="https://example.com/")
    call = two_lists(paths=20, items=200)
    finished_on.clear()
    outcomes = await asyncio.gather(*(coder.outcome("read", **call) for _ in range(3)))
    assert outcomes == ["allow"] * 3
    assert codes(await coder.call("read", **call | {"left": [*call["left"], "r199"]})) == {
        "forbidden"
    }
    assert main_thread() not in finished_on


async def test_a_step_too_long_for_a_thread_is_taken_in_a_worker(world, coder, finished_on):
    await world.policy(
        "forbid (principal, action, resource) when"
        ' { context.arguments has items && context.arguments.items.contains("bad") };'
    )
    await coder.call("echo")
    finished_on.clear()
    items = [str(number) for number in range(10_000)]
    assert await coder.outcome("echo", items=items) == "allow"
    assert codes(await coder.call("echo", items=[*items, "bad"])) == {"forbidden"}
    assert not finished_on


async def test_stopping_rego_is_no_error_of_the_policy(world, coder, monkeypatch):
    await world.configure(policies=[{"name": "items", "rego": REGO}])
    # So that it is first stopped inside the engine, which makes an error of any exception.
    monkeypatch.setattr(builtins.Meter, "parse", lambda *_: None)
    monkeypatch.setattr(pacing, "BURST_SECONDS", 60)
    monkeypatch.setattr(builtins, "pace", lambda _: pace(600 * (current_thread() is main_thread())))
    items = ["good"] * 20
    assert await coder.outcome("echo", items=items) == "allow"
    assert codes(await coder.call("echo", items=[*items, "bad"])) == {"forbidden"}


async def test_an_answer_from_a_thread_is_not_used_once_what_it_read_has_changed(
    world, coder, monkeypatch
):
    await world.policy("forbid (principal, action, resource) when { context.session.calls > 0 };")
    real = evaluation.Unevaluated.evaluate

    async def overtaken(self, policies):
        found = await real(self, policies)
        monkeypatch.setattr(pacing, "FREE_SECONDS", 60)
        assert await coder.outcome("echo", n=2) == "allow"
        return found

    monkeypatch.setattr(evaluation.Unevaluated, "evaluate", overtaken)
    monkeypatch.setattr(pacing, "FREE_SECONDS", -60)
    monkeypatch.setattr("remit.gateway.admission.allowances", pacing.Allowances())
    assert codes(await coder.call("echo", n=1)) == {"forbidden"}


async def test_policies_that_take_too_long_deny(world, coder, monkeypatch):
    await world.configure(policies=[{"name": "lists", "xacml": TWO_LISTS}])
    monkeypatch.setattr(evaluation, "MAX_SECONDS", 0)
    assert codes(await coder.call("read", **two_lists(3, 300))) == {"policy_error"}


async def test_a_turn_that_outlasts_its_time_is_given_back_once():
    turns = FairSemaphore(1)
    async with turns.turn("a", 0), turns.turn("b", 600):
        assert not turns.has_turn("c")
    await turns.take("c")
    assert not turns.has_turn("d")


async def test_one_session_cannot_take_every_worker():
    pool = Pool(2)
    hogs = [asyncio.create_task(serving("a", pool.run(time.sleep, 600))) for _ in range(5)]
    await asyncio.sleep(0)
    assert await serving("b", pool.run(abs, -1)) == 1
    for hog in hogs:
        hog.cancel()
    await asyncio.wait(hogs)
    await asyncio.wait(pool._workers, return_when=asyncio.FIRST_COMPLETED)


async def test_a_worker_that_keeps_much_memory_is_replaced(monkeypatch):
    pool = Pool(1)
    assert await pool.run(os.getpid) == await pool.run(os.getpid)
    monkeypatch.setattr(workers, "MAX_IDLE_BYTES", 1)
    assert await pool.run(os.getpid) != await pool.run(os.getpid)


async def test_spare_workers_end_early_and_the_last_one_stays():
    pool = Pool(2, idle_seconds=600, spare_seconds=0.01)
    await asyncio.gather(*(serving(session, pool.run(os.getpid)) for session in "ab"))
    async with asyncio.timeout(120):
        while len(pool._workers) > 1:
            await asyncio.sleep(0.02)
    assert await pool.run(os.getpid) == await pool.run(os.getpid)


async def test_leaving_does_not_win_a_session_more_threads():
    few, release, began = Threads(2, 1), Event(), []

    def job():
        began.append(1)
        release.wait(60)

    for _ in range(3):
        asker = asyncio.create_task(serving("a", few.run(job)))
        await asyncio.sleep(0.01)
        asker.cancel()
    assert await serving("b", few.run(abs, -1)) == 1
    assert len(began) == 1
    release.set()


async def test_a_parent_that_is_revoked_while_its_child_is_worked_out_gets_none(
    world, coder, monkeypatch
):
    async def overtaken(function, *arguments):
        grant = function(*arguments)
        await delegations.revoke(world.db, "owner", coder.id)
        return grant

    monkeypatch.setattr(delegations, "computing", SimpleNamespace(run=overtaken))
    with pytest.raises(Refused, match="has been revoked"):
        await world.child(coder)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_DELEGATIONS_PER_SESSION", 3), ("MAX_GRANT_BYTES_PER_SESSION", 9000)]
)
async def test_a_session_stays_small_enough_to_read_again(world, coder, monkeypatch, limit, value):
    monkeypatch.setattr(delegations, limit, value)
    tools = [f"app__tool_{n}" for n in range(200)]
    children = [await world.child(coder, tools=tools) for _ in range(2)]
    with pytest.raises(Refused, match="delegations at most"):
        await world.child(children[0])
    assert await world.db.fetchval("SELECT count(*) FROM delegations") == 3


def test_rows_of_literals_are_skipped_and_hide_nothing(monkeypatch):
    rows = ",".join(["(1, 'a', -2.5, NULL)"] * 200)
    tails = (
        "",
        ", (1, (SELECT a FROM secrets))",
        "; DROP TABLE u",
        ", (pg_read_file('/a'))",
        ", (",
    )
    calls = [{"sql": f"INSERT INTO t VALUES {rows}{tail}"} for tail in tails]
    row = profile_rows("postgres")["query"]
    shortened = [analyse("query", row, call, Setting()) for call in calls]
    monkeypatch.setattr(scripts, "_MANY_TOKENS", 10**9)
    assert shortened == [analyse("query", row, call, Setting()) for call in calls]
    assert len(set(shortened)) == len(tails)


async def test_an_ordinary_call_reads_no_clock_and_uses_no_thread(coder, monkeypatch):
    await coder.call("read", path="/srv/app/a")
    monkeypatch.setattr(pacing, "thread_time", None)
    monkeypatch.setattr(Threads, "run", None)
    # Whether the kernel still remembers a name is not up to this test.
    monkeypatch.setattr(glance, "_look", glance._on_the_disk)
    assert await coder.outcome("read", path="/srv/app/b") == "allow"


@pytest.mark.parametrize(
    ("command", "module", "name"),
    [
        ("kubectl apply -f - <<E\n" + "- a\n" * 300 + "E", yaml.composer.Composer, "compose_node"),
        ("; } " + "a " * 1500, guesses, "guess"),
    ],
    ids=["manifest", "unparsed"],
)
def test_a_commands_long_loops_can_be_stopped(monkeypatch, command, module, name):
    real, since_paced, longest = getattr(module, name), [], [0]

    def counted(*arguments, **options):
        since_paced.append(1)
        longest.append(len(since_paced))
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, counted)
    monkeypatch.setattr(current, "check", lambda _: since_paced.clear())
    row = Row(tier=ActionTier.REASONING, arguments={"command": "shell"})
    analyse("bash", row, {"command": command}, Setting(cwd="/srv"))
    assert len(longest) > 300 and max(longest) <= 64


@pytest.mark.parametrize("has_neighbours", [False, True])
async def test_beside_neighbours_a_commit_has_only_one_of_a_sessions_longer_calls(
    world, coder, monkeypatch, has_neighbours
):
    monkeypatch.setattr(arrivals, "has_neighbours", lambda _: has_neighbours)
    batches = []
    world.gateway.ledger.on_commit = lambda drafts, _: batches.append(len(drafts))
    await asyncio.gather(*(coder.call("echo", text=f"{n}" * 1000) for n in range(5)))
    assert (max(batches) == 1) == has_neighbours


def test_spare_threads_end(monkeypatch):
    monkeypatch.setattr(threads, "SPARE_SECONDS", 0.01)
    together = Barrier(6)
    jobs = [threads.start(lambda: (together.wait(60), current_thread())) for _ in range(6)]
    used = [job.result()[1] for job in jobs]
    eventually(lambda: sum(thread.is_alive() for thread in used) <= threads.KEPT_THREADS)
    assert threads.start(lambda: "done").result() == "done"


async def test_a_worker_that_has_grown_ends_soon(monkeypatch):
    monkeypatch.setattr(workers, "GROWN_BYTES", 1)
    monkeypatch.setattr(workers, "GROWN_SECONDS", 0)
    pool = Pool(1, idle_seconds=3600, spare_seconds=0.01)
    await pool.run(os.getpid)
    async with asyncio.timeout(60):
        await asyncio.gather(*pool._workers)
    assert not pool._idle
