"""The people's side reads, works out and holds no more than it must."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import asyncpg
import pytest
from starlette.requests import Request

from remit import saving
from remit.admin.actions import policies, servers
from remit.admin.app import OPERATIONS
from remit.admin.streaming import Streamed
from remit.catalog.analyse import analyse
from remit.catalog.pacing import current
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.gateway import state
from remit.gateway.upstreams.listing import Listing
from remit.gateway.upstreams.server import START_SECONDS
from remit.host import folders, links
from remit.host.fairness import FairSemaphore
from remit.host.rests import arrivals
from remit.host.undo import keeper, undoing
from remit.host.undo.journal import shelf_in
from remit.host.undo.scope import Scope
from remit.host.undo.snapshot import Extent
from remit.pdp.config import pins
from remit.pdp.config.model import Person, Upstream
from remit.pdp.policy import approver_rules
from remit.store import audit, delegations, retention, traffic, upstreams
from tests.admin.conftest import first_run, office
from tests.admin.office import ADMIN_TOKEN, definition
from tests.enforce.world import items
from tests.relay.conftest import rig
from tests.relay.rig import MODERN, READ, until

__all__ = ["first_run", "office", "rig"]
MARK = "m" * 100
PATHS = [f"/srv/app/{MARK}/{n}" for n in range(100)]


@pytest.fixture
def statements(monkeypatch):
    """Each one's text, and its rows as text."""
    seen = []

    def noting(real):
        async def run(connection, query, *values, **options):
            rows = await real(connection, query, *values, **options)
            seen.append((query, str(rows)))
            return rows

        return run

    for name in ("fetch", "execute"):
        monkeypatch.setattr(asyncpg.Connection, name, noting(getattr(asyncpg.Connection, name)))
    return seen


def marks(statements):
    """How many each statement read, since this was last asked."""
    counts = [rows.count(MARK) for _, rows in statements]
    statements.clear()
    return counts


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


async def hold(coder, count):
    addresses = [f"someone{n}@example.org" for n in range(100)]
    held = [await coder.call("mail", to=addresses, body=str(n)) for n in range(count)]
    assert {decision.outcome for decision in held} == {"pending"}
    return held


async def test_a_session_is_read_again_without_its_long_grants(world, coder, statements):
    def tools(child):
        return [f"app__{child}{MARK}{n}*" for n in range(50)] + ["app__echo"]

    children = [await world.child(coder, tools=tools(n)) for n in range(5)]
    assert await coder.outcome("echo") == "allow"
    await world.child(coder)
    marks(statements)
    assert await children[3].outcome("echo") == "allow"
    assert await children[3].outcome("read", path="a") == "deny"
    assert not any(marks(statements))
    await delegations.revoke(world.db, "owner", children[3].id)
    assert await children[3].outcome("echo") == "deny"


async def test_a_session_is_read_again_without_its_long_questions(world, coder, statements):
    held = await hold(coder, 3)
    statements.clear()
    await world.answer(held[0], approve=False)
    assert await coder.outcome("echo") == "allow"
    assert not [query for query, rows in statements if "someone99@" in rows]


async def test_a_long_list_is_drawn_only_on_its_own_calls_page(office, coder):
    [held] = await hold(coder, 1)
    browser, path = await office.signed_in(), f"/approvals/{held.approval}"
    listed, own = [(await browser.get(page)).text for page in ("/", path)]
    assert (listed.count('class="access"'), own.count('class="access"')) == (6, 100)
    assert f'href="{path}">See 94 more' in listed


@pytest.mark.parametrize("path", ["/v1/audit", "/v1/audit/export", "/activity.csv"])
async def test_long_records_are_read_a_few_at_a_time(office, coder, statements, monkeypatch, path):
    monkeypatch.setattr(audit, "BATCH_BYTES", 2**15, raising=False)
    for _ in range(12):
        await coder.call("read", path=PATHS)
    client = office.client(ADMIN_TOKEN) if "v1" in path else await office.signed_in()
    marks(statements)
    assert (await client.get(path)).text.count(f"{MARK}/99") >= 12
    assert 0 < max(marks(statements)) <= 4 * len(PATHS)


async def test_a_stream_is_made_in_its_requests_task_until_its_reader_leaves():
    makers, gone = [], asyncio.Event()

    async def pieces():
        for _ in range(100):
            makers.append(asyncio.current_task())
            yield b"piece"

    async def receive():
        await gone.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        if len(makers) == 2:
            gone.set()

    await Streamed(pieces())({"type": "http"}, receive, send)
    assert makers == [asyncio.current_task()] * 2


async def test_a_replay_ends_when_its_client_leaves(office, first_run, monkeypatch):
    begun, events = asyncio.Event(), [{"type": "http.request", "body": b"{}"}]

    async def endless(*_):
        begun.set()
        await asyncio.Future()

    async def receive():
        if events:
            return events.pop()
        await begun.wait()
        return {"type": "http.disconnect"}

    monkeypatch.setattr(policies, "replay", endless)
    headers = [(b"authorization", f"Bearer {ADMIN_TOKEN}".encode())]
    scope = {"type": "http", "app": office.app, "headers": headers, "query_string": b""}
    [operation] = [each for each in OPERATIONS if each.path == "/v1/replay"]
    async with asyncio.timeout(60):
        answer = await operation.serve(Request(scope, receive))
    assert begun.is_set() and answer.status_code == 408


@pytest.mark.parametrize("most", [5, 100])
async def test_the_latest_decisions_are_found_across_gaps(world, coder, monkeypatch, most):
    monkeypatch.setattr(audit, "BATCH", 3)
    positions = []
    for round_ in range(3):
        positions += [(await coder.call("echo")).position for _ in range(4)]
        await world.configure(people=[{"id": f"p{round_}{n}"} for n in range(7)])
    found = [seq async for rows in audit.latest_decisions(world.db, most) for seq, _ in rows]
    assert found == positions[::-1][:most]


async def test_a_block_of_long_records_is_checked_and_searched_in_parts(
    office, coder, statements, monkeypatch
):
    monkeypatch.setattr(audit, "PART_BYTES", 2**15)
    for _ in range(12):
        await coder.call("read", path=PATHS)
    client = office.client(ADMIN_TOKEN)
    marks(statements)
    assert (await client.get("/v1/audit/verify")).json()["ok"]
    assert len((await client.get(f"/v1/audit?text={MARK}/7&limit=1")).json()) == 1
    assert 0 < max(marks(statements)) <= 4 * len(PATHS)


async def test_a_review_counts_a_full_batch_once(world, coder, statements, monkeypatch):
    async def counted_after(calls):
        for _ in range(calls):
            await coder.call("echo")
        statements.clear()
        total = sum(row["count"] for row, _ in await traffic.recent_decisions(world.db))
        return total, sum("GROUP BY" in query for query, _ in statements)

    monkeypatch.setattr(traffic, "BATCH", 4)
    total, queries = await counted_after(20)
    assert total == 20 and queries > 5
    total, queries = await counted_after(1)
    assert total == 21 and queries <= 2
    monkeypatch.setattr(traffic, "WINDOW_DAYS", 0)
    assert (await counted_after(0))[0] == 0


async def test_a_servers_tools_are_gone_through_once(office, first_run, statements, monkeypatch):
    await office.put(upstreams=[{"name": "wide", "command": ["wide"]}])
    tools = [definition(f"get_{n}", MARK) for n in range(20)]
    await office.discover("wide", tools)
    suggested, browser = counted(monkeypatch, servers, "suggest"), await office.signed_in()
    marks(statements)
    for latency in (1, 2, 3):
        await office.discover("wide", tools, latency_ms=latency)
        assert f"answered in {latency} ms" in (await browser.get("/servers/wide")).text
    assert sum(marks(statements)) == len(suggested) == 20
    await office.discover("wide", [definition("get_0", "Another text")])
    assert "Another text" in (await browser.get("/servers/wide")).text


async def test_another_change_has_no_tool_reviewed_again(rig, monkeypatch):
    name = await rig.add("stdio", MODERN, tools={"echo": READ})
    client = await rig.raw(MODERN)

    async def change(person):
        changed_at = datetime.now(UTC)
        await rig.put(Person(person))
        await upstreams.request_check(rig.db, name)

        async def is_reported():
            return (await rig.status(name)).checked_at > changed_at

        await until(is_reported)
        assert await client.tool_names() == {f"{name}__echo"}

    # The first report may be of a round that began before the tool was pinned.
    await change("first")
    await change("second")
    reviewed = counted(monkeypatch, pins, "_standing")
    await change("third")
    assert not reviewed


async def test_a_revision_of_tools_is_made_off_the_loop_and_loses_no_other(db):
    loop, seen = asyncio.get_running_loop(), []
    status = upstreams.UpstreamStatus(
        name="wrapped", state="up", config_version=1, checked_at=datetime.now(UTC)
    )

    def add(tools):
        assert threading.current_thread() is not threading.main_thread()
        if not seen:
            other = upstreams.save_status(db, status, {"b": definition("b")})
            asyncio.run_coroutine_threadsafe(other, loop).result()
        seen.append(list(tools))
        return tools | {"a": definition("a")}

    await upstreams.revise_tools(db, status, add)
    assert seen == [[], ["b"]]
    assert json.loads(await db.fetchval("SELECT tools FROM upstream_statuses")).keys() == {"a", "b"}


async def test_ended_sessions_go_in_steps_of_so_many_rows(world, statements, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 3, raising=False)
    for _ in range(3):
        root = await world.session()
        await world.child(root), await world.child(root)
        await delegations.revoke(world.db, "owner", root.id)
    await retention.remove_ended(world.db, datetime.now(UTC) + timedelta(days=1))
    assert sum("DELETE FROM delegations" in query for query, _ in statements) == 3
    assert not await world.db.fetchval("SELECT count(*) FROM delegations")


async def test_a_new_connection_looks_up_no_type_under_the_lock(db, monkeypatch):
    await db.pool.expire_connections()
    lookups = counted(monkeypatch, asyncpg.Connection, "_introspect_types")
    async with db.change("owner") as change:
        before = len(lookups)
        change.record("trial")
    assert len(lookups) == before > 0


async def test_a_change_to_people_alone_compiles_nothing_and_holds(world, coder, monkeypatch):
    member = await world.session("member")
    assert await member.outcome("echo") == "allow"
    compiled = counted(monkeypatch, world.gateway, "_compile")
    await world.configure(people=[{"id": "member", "enabled": False}])
    assert (await member.outcome("echo"), await coder.outcome("echo")) == ("deny", "allow")
    assert not compiled
    await world.agent(enabled=False)
    assert await coder.outcome("echo") == "deny"


@pytest.mark.parametrize(("seconds", "in_worker"), [(60, False), (-1, True)])
async def test_a_short_walk_waits_for_no_worker_that_others_have(
    tmp_path, monkeypatch, seconds, in_worker
):
    (project := tmp_path.resolve() / "project").mkdir()
    (project / "a.txt").write_text("kept")
    monkeypatch.setattr(keeper, "SHORT_WALK_SECONDS", seconds)
    keeping, jobs = keeper.Keeper(shelf_in(str(tmp_path), "default")), []

    async def run(job, *arguments, seconds):
        jobs.append(job)
        return job(*arguments[:-1])

    keeping._workers._running, keeping._workers.run = 1, run
    kept = keeper.Kept("session", Scope())
    entry = await keeping._keep(kept, 1, [Extent(bytes(project))], True)
    assert (bool(jobs), entry.problem) == (in_worker, "")
    (project / "a.txt").unlink()
    [step] = undoing.plan(keeping._shelf, undoing.Selection("session")).steps
    assert step.path == bytes(project / "a.txt") and step.wanted


async def test_many_people_are_removed_with_as_few_statements_as_one(world, statements):
    await world.configure(people=[{"id": f"p{n}"} for n in range(30)])
    holders = [await world.session(f"p{n}") for n in (0, 7, 29)]
    counts = []
    for gone in (range(1), range(1, 29)):
        statements.clear()
        await saving.save(world.db, "owner", delete=[("people", f"p{n}") for n in gone])
        counts.append(sum("sign_ins" in query or "doomed" in query for query, _ in statements))
    assert counts == [2, 2]
    revoked = [record["delegation"] for record in await world.records("revocation")]
    assert revoked == [holder.id for holder in holders[:2]]


async def test_a_save_looks_for_approvers_once(world, monkeypatch):
    await world.configure(people=[{"id": f"p{n}"} for n in range(30)])
    read = counted(monkeypatch, approver_rules, "_rules")
    await world.configure(people=[{"id": f"p{n}", "groups": [f"g{n}"]} for n in range(30)])
    assert len(read) == len(world.gateway.rulebook.config.policies)


async def test_a_large_save_waits_after_another_and_a_small_one_does_not(
    db, first_run, monkeypatch
):
    waits = []

    async def sleep(seconds):
        waits.append(max(seconds, 0))

    monkeypatch.setattr(saving, "monotonic", lambda: 1.0)
    monkeypatch.setattr(saving, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=sleep))
    for name, count in (("a", 300), ("b", 1), ("c", 300)):
        await saving.save(db, "owner", items(people=[{"id": f"{name}{n}"} for n in range(count)]))
    assert waits == [0, pytest.approx(0.3)]


@pytest.mark.parametrize("job", ["links", "secrets", "tools"])
def test_a_long_job_can_give_way_at_each_step(job, tmp_path, monkeypatch):
    for n in range(50):
        (tmp_path / str(n)).touch()
    row = Row(tier=ActionTier.READ_ONLY, arguments={"command": "shell"})
    search = analyse("bash", row, {"command": f"grep -R a {tmp_path}"}, Setting("app"))
    page = json.dumps([definition(f"get_{n}") for n in range(50)]).encode()
    steps = []
    monkeypatch.setattr(current, "check", steps.append)
    {
        "links": lambda: links.with_links(search),
        "secrets": lambda: list(folders.walk(str(tmp_path))),
        "tools": lambda: Listing(Upstream("wide"), [page]),
    }[job]()
    assert len(steps) >= 50


async def test_one_sessions_lists_take_one_connection(world, coder, monkeypatch):
    reading, real = [0], state.load_session

    async def load_session(*given):
        reading.append(reading[-1] + 1)
        stored = await real(*given)
        reading.append(reading[-1] - 1)
        return stored

    monkeypatch.setattr(state, "VIEW_SECONDS", 60)
    monkeypatch.setattr(state, "load_session", load_session)
    await asyncio.gather(*(world.gateway.view(coder.caller) for _ in range(20)))
    assert max(reading) == 1


@pytest.mark.parametrize("has_neighbours", [False, True])
async def test_new_servers_start_in_turns_while_others_call(rig, monkeypatch, has_neighbours):
    monkeypatch.setattr(arrivals, "has_neighbours", lambda _: has_neighbours)
    turns = counted(monkeypatch, FairSemaphore, "turn")
    await rig.add("stdio")
    assert any(given[-1] == START_SECONDS for given in turns) == has_neighbours
