"""The ledger alone, over a real database: what it commits, in which order, and what it refuses."""

import asyncio
import json
import secrets
from datetime import UTC, datetime

import asyncpg
import pytest
from msgspec.structs import replace

from remit.errors import Unavailable
from remit.host import datafolder
from remit.pdp.approvals.model import Approval, Question
from remit.pdp.audit.records import ResultRecord, change_entry
from remit.pdp.config.model import Budget
from remit.pdp.effects import Advance, Ask, CountDenial, Spend
from remit.pdp.session.meters import Bill, Meter, bill_for
from remit.store import ledger as module
from remit.store.approvals import get_approval
from remit.store.errors import FULL, GONE
from remit.store.ledger import REFUSING, Draft, Ledger
from remit.store.sessions import load_states
from tests.pdp.desk import Desk
from tests.support.databases import new_tenant

DENIAL = (CountDenial(),)


@pytest.fixture(scope="module")
async def tenant(postgres):
    return await new_tenant(postgres)


def decision():
    return change_entry(datetime.now(UTC), "decision", secrets.token_hex(8), {})


class Bench:
    """A ledger that has not started, with states and records that no other test uses."""

    def __init__(self, db, epoch):
        self.db, self.epoch, self.settled, self.commits, self.task = db, epoch, [], [], None
        self.a, self.b, self.c = (secrets.token_hex(8) for _ in range(3))
        self.number = secrets.randbits(40)
        self.ledger = Ledger(db, lambda: self.epoch, self.catch_up)

    def start(self):
        self.task = asyncio.create_task(self.ledger.run())

    def watch(self):
        self.ledger.on_commit = lambda drafts, seconds: self.commits.append((len(drafts), seconds))

    async def catch_up(self):
        self.epoch = await self.db.pool.fetchval("SELECT epoch FROM heads")

    def job(self, name, *, recorded=True):
        """Counts one more denial in its first state, and gives the count that it found."""
        record = ResultRecord(datetime.now(UTC), self.number, "ok", 0, 0).entry()

        def settle(states):
            self.settled.append(name)
            return Draft(
                states[name].state.counts.history.denials, record if recorded else None, DENIAL
            )

        return settle

    def submit(self, *names, **how):
        return self.ledger.submit(names, self.job(names[0], **how))

    def post(self, name):
        self.ledger.post([name], self.job(name))

    def allow(self, record=None):
        """A decision that costs session `a` one call, and the daily ceiling `b` another."""
        holder, budget = Desk().session(), Budget(calls=9)
        call, facts = holder.analysed("echo", {}), holder.facts()
        record = record or decision()

        def settle(states):
            own = Meter(budget, states[self.a].state, "account", "")
            daily = Meter(budget, states[self.b].state, "account", self.b, daily=True)
            bill = self.bill = Bill(bill_for(call, facts).charge, [own, daily])
            return Draft(None, record, [Spend(call, [], bill, facts)])

        return self.ledger.submit([self.a, self.b], settle)

    async def spent(self):
        async with self.db.connection() as connection:
            stored = await load_states(connection, [self.a, self.b])
        usages = (each.state.counts.usage.values() for each in stored.values())
        return [sum(each.calls for each in usage) for usage in usages]

    async def head(self):
        return await self.db.pool.fetchval("SELECT seq FROM heads")

    async def records_after(self, position):
        rows = await self.db.pool.fetch(
            "SELECT body FROM audit WHERE seq > $1 ORDER BY seq", position
        )
        return [json.loads(row["body"]) for row in rows]

    async def denials(self, name):
        async with self.db.connection() as connection:
            stored = await load_states(connection, [name])
        return stored[name].state.counts.history.denials if stored else 0

    async def positions(self):
        rows = await self.db.pool.fetch("SELECT seq FROM audit WHERE decision = $1", self.number)
        return sorted(row["seq"] for row in rows)

    async def change_elsewhere(self, name):
        await self.db.pool.execute(
            "UPDATE books SET version = version + 1, counts = '' WHERE name = $1", name
        )

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                await asyncio.sleep(0.002)


@pytest.fixture
async def bench(db):
    bench = Bench(db, await db.pool.fetchval("SELECT epoch FROM heads"))
    yield bench
    bench.ledger.close()
    if bench.task:
        await asyncio.wait_for(bench.task, 5)


def failing(monkeypatch, error, *, after_commit=False, times=1):
    admit, left = module._admit, [times]

    async def fail(*arguments):
        left[0] -= 1
        if left[0] < 0:
            return await admit(*arguments)
        if after_commit:
            await admit(*arguments)
        raise error

    monkeypatch.setattr(module, "_admit", fail)


async def test_a_batch_is_settled_in_order_and_each_job_learns_its_position(bench):
    bench.watch()
    bench.start()
    jobs = [bench.submit(bench.a, recorded=n != 1) for n in range(4)]
    assert (bench.ledger.backlog, bench.ledger.unserved) == (4, 0)
    counts, positions = zip(*await asyncio.gather(*jobs), strict=True)
    assert counts == (0, 1, 2, 3)
    assert [positions[n] for n in (0, 2, 3)] == await bench.positions()
    [(size, seconds)] = bench.commits
    assert (size, 0 < seconds < 60) == (4, True)
    await bench.ledger.enter(bench.a, *DENIAL)
    assert (await bench.denials(bench.a), len(await bench.positions())) == (5, 3)


async def test_a_known_state_is_committed_in_one_statement(bench):
    bench.start()
    await bench.submit(bench.a)
    statements = []
    bench.ledger._connection.add_query_logger(statements.append)
    await bench.submit(bench.a)
    await asyncio.sleep(0)
    assert [each.query for each in statements] == ["SELECT admit($1, $2, $3)"]


async def test_known_and_new_states_share_a_batch(bench):
    bench.start()
    await bench.submit(bench.a)
    answers = await asyncio.gather(bench.submit(bench.a), bench.submit(bench.b))
    assert [count for count, _ in answers] == [1, 0]


async def test_a_cancelled_job_is_not_admitted(bench):
    bench.submit(bench.a).cancel()
    bench.start()
    assert (await bench.submit(bench.a))[0] == 0
    assert len(await bench.positions()) == 1


async def test_a_job_that_is_cancelled_during_its_commit_harms_no_other(bench):
    bench.start()
    first = bench.submit(bench.a)
    assert (await bench.ledger.submit([bench.a], lambda _: Draft(first.cancel())))[0] is True


async def test_a_fault_in_one_job_fails_that_job_alone(bench, caplog):
    bench.start()
    broken, sound = bench.ledger.submit([bench.a], lambda _: 1 / 0), bench.submit(bench.a)
    with pytest.raises(Unavailable, match=r"^Remit failed while deciding the call, so"):
        await broken
    assert ((await sound)[0], caplog.messages) == (0, ["A call could not be decided"])


async def test_a_stale_state_is_read_again_with_all_that_its_jobs_wrote_in(bench):
    a, b, c, alone = bench.a, bench.b, bench.c, f"{bench.a}-alone"
    bench.start()
    await asyncio.gather(*map(bench.submit, (a, b, c, alone)))
    await bench.change_elsewhere(a)
    bench.settled.clear()
    answers = await asyncio.gather(*(bench.submit(*n) for n in ([c, b], [b, a], [a], [alone])))
    assert [count for count, _ in answers] == [1, 1, 0, 1]
    assert bench.settled == [c, b, a, alone, c, b, a]
    assert [await bench.denials(name) for name in (a, b, c, alone)] == [1, 2, 2, 2]


async def test_nothing_is_committed_under_an_old_configuration(bench):
    bench.epoch -= 1
    bench.start()
    assert (await bench.submit(bench.a))[0] == 0
    assert (bench.settled, await bench.denials(bench.a)) == ([bench.a] * 2, 1)


async def test_a_configuration_that_never_settles_fails_the_call(bench):
    bench.ledger = Ledger(bench.db, lambda: -1, bench.catch_up)
    bench.start()
    with pytest.raises(Unavailable, match=r"^The configuration keeps changing, so"):
        await bench.submit(bench.a)
    assert await bench.positions() == []


async def test_approvals_are_written_with_their_batch(bench):
    now, name = datetime.now(UTC), bench.a
    await bench.db.pool.execute(
        "INSERT INTO delegations (id, session, person, agent, bounds, created_at, expires_at)"
        " VALUES ($1, $1, 'p', 'a', $2, now(), now())",
        *(name, '{"tools": [], "max_tier": "READ_ONLY", "escalate_at": "never"}'),
    )
    question = Question("a", "t", "READ_ONLY", frozenset(), True, (), (), ())
    asked = Approval(name, name, name, "p", name, "pending", False, question, now, now)
    bench.start()
    for effect in (Ask(asked, {}), Advance(replace(asked, state="approved"))):
        await bench.ledger.enter(name, effect)
        assert bench.ledger.remembered(name).approvals == [effect.approval]
        assert (await get_approval(bench.db, name)).state == effect.approval.state


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ConnectionResetError(), "Remit cannot reach its database"),
        (ValueError(), "Remit could not record the call"),
    ],
)
async def test_a_failed_commit_fails_its_calls_and_spends_nothing(
    bench, monkeypatch, caplog, error, message
):
    failing(monkeypatch, error)
    bench.start()
    failures = await asyncio.gather(*map(bench.submit, [bench.a] * 2), return_exceptions=True)
    assert ([str(each).partition(",")[0] for each in failures], bench.ledger.unserved) == (
        [message] * 2,
        2,
    )
    logged = [(each.message, each.exc_info[1]) for each in caplog.records]
    assert logged == [("The audit log refused a write", error)] * isinstance(error, ValueError)
    assert (await bench.submit(bench.a))[0] == 0
    assert len(await bench.positions()) == 1


@pytest.mark.parametrize(
    ("error", "disk_is_full", "cause", "logged"),
    [
        (ConnectionResetError(), False, GONE, []),
        (ConnectionResetError(), True, FULL, []),
        (asyncpg.DiskFullError(), False, FULL, []),
        (asyncpg.RaiseError("no"), False, REFUSING, ["The audit log refused a write: no"]),
    ],
)
async def test_the_cause_of_a_failed_write_is_told(
    bench, monkeypatch, caplog, tmp_path, error, disk_is_full, cause, logged
):
    monkeypatch.setattr(bench.db, "folder", tmp_path)
    monkeypatch.setattr(datafolder, "FULL_BYTES", 2**80 * disk_is_full)
    failing(monkeypatch, error)
    told = []
    bench.ledger.on_failure = told.append
    bench.start()
    with pytest.raises(Unavailable) as failure:
        await bench.submit(bench.a)
    assert (failure.value.cause, told, caplog.messages) == (cause, [cause], logged)


async def test_a_trial_write_needs_room_and_keeps_nothing(bench, monkeypatch):
    head, sent, execute = await bench.head(), [], asyncpg.Connection.execute

    async def spy(connection, query, *arguments, **options):
        sent.extend(*arguments[:1] or [()])
        return await execute(connection, query, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(asyncpg.Connection, "execute", spy)
        await bench.ledger.try_writing()
    assert (await bench.head(), await bench.records_after(head)) == (head, [])
    assert sum(len(entry[-1]) for entry in sent) > 64_000
    monkeypatch.setattr(module, "LOCK", "SELECT FROM no_such_table")
    with pytest.raises(Unavailable, match=f"^{REFUSING}, so"):
        await bench.ledger.try_writing()


async def test_a_commit_that_takes_too_long_fails(bench, monkeypatch):
    monkeypatch.setattr(module, "COMMIT_SECONDS", 0.05)
    bench.start()
    async with bench.db.connection() as connection, connection.transaction():
        await connection.execute("SELECT FROM heads FOR NO KEY UPDATE")
        with pytest.raises(Unavailable, match="cannot reach"):
            await bench.submit(bench.a)


async def test_a_refusal_under_the_lock_is_a_fault(bench, monkeypatch, caplog):
    async def refuse(*_):
        return None

    monkeypatch.setattr(module, "_admit", refuse)
    bench.start()
    with pytest.raises(Unavailable, match="could not record"):
        await bench.submit(bench.a)
    assert str(caplog.records[0].exc_info[1]) == "a state changed under the tenant's lock"


async def test_a_posted_job_goes_by_itself_and_before_later_ones(bench):
    bench.watch()
    bench.start()
    for count in (1, 2):
        bench.post(bench.a)
        await bench.until(lambda count=count: len(bench.commits) == count)
    bench.post(bench.a)
    assert (await bench.submit(bench.a))[0] == 3


@pytest.mark.parametrize("after_commit", [False, True])
async def test_a_posted_job_is_recorded_once_whether_or_not_its_commit_went_through(
    bench, monkeypatch, after_commit
):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    failing(monkeypatch, ConnectionResetError(), after_commit=after_commit)
    bench.watch()
    bench.start()
    bench.post(bench.a)
    await bench.until(lambda: bench.commits)
    assert (len(await bench.positions()), await bench.denials(bench.a)) == (1, 1)


@pytest.mark.parametrize(("earlier", "after_commit"), [(0, True), (1, True), (1, False)])
async def test_calls_that_were_told_of_a_failure_cost_nothing_even_if_it_was_committed(
    other_db, monkeypatch, earlier, after_commit
):
    bench = Bench(other_db, await other_db.pool.fetchval("SELECT epoch FROM heads"))
    bench.start()
    for _ in range(earlier):
        await bench.allow()
    head = await bench.head()
    failing(monkeypatch, ConnectionResetError(), after_commit=after_commit)
    jobs = (bench.allow(), bench.allow())
    assert {type(e) for e in await asyncio.gather(*jobs, return_exceptions=True)} == {Unavailable}
    await bench.ledger.enter(bench.c)
    bench.ledger.close()
    await bench.task
    assert await bench.spent() == [earlier] * 2
    records = await bench.records_after(head)
    assert [each["kind"] for each in records] == (["decision"] * 2 + ["result"] * 2) * after_commit
    for position, record in enumerate(records[2:], head + 1):
        assert datetime.fromisoformat(record.pop("at")).tzinfo is UTC
        nothing = {"outcome": "not_run", "milliseconds": 0, "size": 0}
        assert record == {"kind": "result", "decision": position, **nothing}


@pytest.mark.parametrize("paid", [False, True])
async def test_a_withdrawn_call_is_refunded_unless_an_earlier_round_paid(bench, paid):
    bench.start()
    _, position = await bench.allow()
    bench.ledger.withdraw([bench.a, bench.b], replace(bench.bill, paid=paid), position)
    await bench.ledger.enter(bench.c)
    assert await bench.spent() == [int(paid)] * 2
    [record] = await bench.records_after(position)
    assert (record["decision"], record["outcome"]) == (position, "not_run")
    assert (record["milliseconds"], record["size"]) == (0, 0)


async def test_a_failed_call_is_not_looked_for_among_earlier_commits(bench, monkeypatch):
    bench.start()
    await bench.allow(record := decision())
    await bench.submit(bench.c)
    failing(monkeypatch, ConnectionResetError())
    with pytest.raises(Unavailable):
        await bench.allow(record)
    await bench.submit(bench.c)
    assert await bench.spent() == [1, 1]


async def test_a_failed_call_is_looked_for_only_so_far_back(bench, monkeypatch):
    monkeypatch.setattr(module, "MAX_SEARCHED_RECORDS", 1)
    failing(monkeypatch, ConnectionResetError(), after_commit=True)
    bench.start()
    await asyncio.gather(bench.allow(), bench.allow(), return_exceptions=True)
    await bench.submit(bench.c)
    assert await bench.spent() == [1, 1]


async def test_a_commit_that_arrives_after_it_was_looked_for_is_refused(bench, monkeypatch):
    admit, without_doubt, late, positions = module._admit, module._without_doubt, [], []

    async def delay(_, *arguments):
        late.extend(arguments)
        monkeypatch.setattr(module, "_admit", admit)
        raise TimeoutError

    async def then_arrive(connection, batch):
        left = await without_doubt(connection, batch)
        positions.append(await admit(connection, *late))
        return left

    monkeypatch.setattr(module, "_admit", delay)
    monkeypatch.setattr(module, "_without_doubt", then_arrive)
    bench.start()
    with pytest.raises(Unavailable):
        await bench.allow()
    await bench.submit(bench.c)
    assert (positions, await bench.spent()) == ([None], [0, 0])


async def test_looking_for_a_failed_call_gives_back_no_share(bench, monkeypatch):
    failing(monkeypatch, ConnectionResetError())
    bench.start()
    with pytest.raises(Unavailable):
        await bench.allow()
    monkeypatch.setattr(module, "MAX_BATCH", 1)
    monkeypatch.setattr(module, "MAX_WAITING_PER_SESSION", 1)
    shares = []
    bench.ledger.on_commit = lambda *_: shares.append(bench.ledger._shares[bench.a])
    await bench.submit(bench.a)
    assert shares == [1, 0]


async def test_after_a_failure_posted_jobs_wait_for_a_call_and_keep_their_place(bench, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 60)
    monkeypatch.setattr(module, "LINGER_SECONDS", 60)
    failing(monkeypatch, ConnectionResetError())
    bench.start()
    bench.post(bench.a)
    with pytest.raises(Unavailable):
        await bench.ledger.submit([bench.b], lambda _: Draft(bench.post(bench.c)))
    await asyncio.sleep(0.02)
    assert bench.ledger.backlog == 2
    await bench.submit(bench.b)
    assert bench.settled == [bench.a, bench.a, bench.c, bench.b]


async def test_a_call_that_came_during_a_failure_is_tried_at_once(bench, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 600)
    failing(monkeypatch, ConnectionResetError())
    bench.start()
    later = []
    with pytest.raises(Unavailable):
        await bench.ledger.submit([bench.a], lambda _: Draft(later.append(bench.submit(bench.b))))
    assert (await asyncio.wait_for(later[0], 20))[0] == 0


@pytest.mark.parametrize(("waiting", "kept"), [(1, 1), (2, 0)])
async def test_failed_posts_are_dropped_from_a_half_full_queue(bench, monkeypatch, waiting, kept):
    for name, value in {"MAX_WAITING": 5, "MAX_BATCH": 1, "RETRY_SECONDS": 600}.items():
        monkeypatch.setattr(module, name, value)
    failing(monkeypatch, ConnectionResetError())
    bench.start()
    bench.post(bench.a)
    await asyncio.gather(*(bench.submit(bench.b) for _ in range(waiting)))
    assert await bench.denials(bench.a) == kept


async def test_closing_tries_what_waits_and_takes_no_more(bench, monkeypatch):
    monkeypatch.setattr(module, "MAX_BATCH", 1)
    monkeypatch.setattr(module, "RETRY_SECONDS", 600)
    failing(monkeypatch, ConnectionResetError())
    bench.watch()
    for name in (bench.a, bench.b, bench.c):
        bench.post(name)
    bench.ledger.close()
    with pytest.raises(Unavailable, match=r"^Remit is stopping, so"):
        bench.submit(bench.a)
    connections = []
    bench.ledger.on_commit = lambda *_: connections.append(bench.ledger._connection)
    await asyncio.wait_for(bench.ledger.run(), 20)
    assert [await bench.denials(name) for name in (bench.a, bench.b, bench.c)] == [0, 1, 1]
    assert connections[0].is_closed()


async def test_a_long_queue_is_shared_out_between_sessions(bench, monkeypatch):
    for name, value in {"MAX_BATCH": 2, "MAX_WAITING_PER_SESSION": 2, "MAX_WAITING": 6}.items():
        monkeypatch.setattr(module, name, value)
    bench.watch()
    bench.start()
    for turn in (1, 2):
        jobs = [bench.submit(bench.a, bench.c) for _ in range(4)]
        with pytest.raises(
            Unavailable, match=r"^This session has too many calls waiting to be decided, so"
        ):
            bench.submit(bench.a)
        jobs += [bench.submit(bench.b, bench.c) for _ in range(2)]
        with pytest.raises(Unavailable, match=r"^Remit is overloaded, so"):
            bench.submit(bench.c)
        await asyncio.gather(*jobs)
        assert bench.ledger.unserved == 2 * turn
    assert [size for size, _ in bench.commits] == [2] * 6


async def test_a_share_is_given_back_only_when_its_jobs_are_taken(bench, monkeypatch):
    monkeypatch.setattr(module, "MAX_BATCH", 1)
    monkeypatch.setattr(module, "MAX_WAITING_PER_SESSION", 1)
    bench.start()
    one_more = bench.ledger.submit([bench.b], lambda _: Draft(bench.submit(bench.a)))
    await bench.submit(bench.a)
    with pytest.raises(Unavailable, match="failed while deciding"):
        await one_more


async def test_a_batch_waits_for_jobs_that_keep_coming_until_it_is_half_full(bench, monkeypatch):
    monkeypatch.setattr(module, "MAX_BATCH", 9)
    bench.watch()
    bench.start()
    jobs = []
    for _ in range(7):
        jobs.append(bench.submit(bench.a))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
    await asyncio.gather(*jobs)
    assert bench.commits[0][0] == 4


async def test_only_so_many_states_are_remembered(bench, monkeypatch):
    monkeypatch.setattr(module, "MAX_REMEMBERED_STATES", 2)
    bench.start()
    for name in (bench.a, bench.b, bench.c):
        await bench.submit(name)
    bench.ledger.forget("unheard of")
    kept = [bench.ledger.remembered(name) for name in (bench.a, bench.b, bench.c)]
    assert [each and each.name for each in kept] == [None, bench.b, bench.c]


async def test_only_the_latest_forgotten_states_are_kept_alive(bench):
    bench.start()
    states = []
    for _ in range(module.MAX_FORGOTTEN_STATES + 1):
        await bench.submit(bench.a)
        states.append(bench.ledger.remembered(bench.a))
        bench.ledger.forget(bench.a)
        assert bench.ledger.remembered(bench.a) is None
    assert list(map(id, bench.ledger._forgotten)) == list(map(id, states[1:]))
