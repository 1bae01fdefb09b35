"""Searches, counts and pruning, on a log of several blocks, against a plain reading of it."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from remit.audit import checking
from remit.audit.background import follow_aside, summarise_aside
from remit.audit.checkpoints import Checkpoints, public_keys, signed
from remit.audit.export import export_lines
from remit.audit.prune import prune
from remit.audit.search import Page, SessionCalls, calls_by_session, count_calls, search
from remit.audit.verify import Progress, verify, verify_export, verifying
from remit.catalog.analysis import Resource
from remit.errors import Refused
from remit.pdp.audit.chain import Damage
from remit.pdp.audit.phrases import folded, matching, packed, pieces
from remit.pdp.audit.records import DecisionRecord, ResultRecord, link
from remit.pdp.audit.search import Filter
from remit.pdp.audit.summary import BLOCK
from remit.store.audit import head
from remit.store.audit.index import catch_up, unsummarised
from remit.store.reports import ReusedRecord, recorded_uses
from remit.store.tenants import connected, external_runtime
from tests.support.databases import database_url

START = datetime(2026, 1, 1, tzinfo=UTC)
SIZE = 2 * BLOCK + 300


def at(seq):
    return START + timedelta(seconds=seq)


def made_records(size):
    """Results lag behind their calls, some by more than a block, and one clock runs slow."""
    chance, calls, statuses, records, open_calls = random.Random(1), {}, {}, [], []
    for seq in range(1, size + 1):
        if open_calls and chance.random() < 0.4:
            call = open_calls.pop(0 if chance.random() < 0.1 else -1)
            statuses[call] = chance.choice(["ok"] * 8 + ["failed", "error"])
            records.append(ResultRecord(at(seq), call, statuses[call], 1.0, 1))
            continue
        outcome = chance.choice(["allow"] * 8 + ["deny", "pending"])
        person = "rare" if seq == 1 else chance.choice(["ann", "bob", "cy"])
        path = f"file:///srv/{chance.choice(['Billing', 'docs'])}/{chance.randrange(3000)}.py"
        when, tool = at(seq - chance.choice([0, 0, 0, 70])), f"t{chance.randrange(9)}"
        calls[seq] = DecisionRecord(
            when, outcome, person, "coder", "s", "s", tool, "00", 1, resources=(Resource(path),)
        )
        records.append(calls[seq])
        open_calls += [seq] * (outcome == "allow")
    return records, calls, statuses


RECORDS, CALLS, STATUSES = made_records(SIZE)


async def fill(db, records=RECORDS):
    await db.pool.execute("SELECT append_records($1)", [record.entry() for record in records])
    await catch_up(db)
    return db


@pytest.fixture
async def log(db):
    return await fill(db)


@pytest.fixture
async def short_log(db, tmp_path):
    await fill(db, RECORDS[:40])
    await Checkpoints(db, tmp_path).advance()
    return db


def fits(seq, wanted):
    call = CALLS[seq]
    return (
        wanted.person in (None, call.person)
        and wanted.tool in (None, call.tool)
        and wanted.outcome in (None, call.outcome, STATUSES.get(seq))
        and (wanted.text or "").lower() in call.resources[0].id.lower()
        and (wanted.since or call.at) <= call.at < (wanted.until or at(10**6))
    )


async def seqs(db, wanted, **page):
    return [record.seq for record in (await search(db, wanted, Page(**page))).records]


async def exported(db, folder):
    lines = b"".join([chunk async for chunk in export_lines(db, folder)]).splitlines()
    return lines, json.dumps(public_keys(db)).encode()


async def test_searches_and_counts_agree_with_reading_every_record(log):
    chance = random.Random(2)
    choices = {
        "person": ["ann", "rare", "nobody"],
        "tool": ["t1"],
        "outcome": ["allow", "deny", "failed", "ok"],
        "text": ["BILLING", "/docs/12", "ing/7.py", "1234", "nowhere"],
        "since": [at(BLOCK - 30), at(7000)],
        "until": [at(50), at(BLOCK + 30)],
    }
    answered = 0
    for _ in range(80):
        wanted = Filter(
            **{k: chance.choice(v) for k, v in choices.items() if chance.random() < 0.3}
        )
        edge = chance.choice([0, BLOCK - 1, BLOCK, BLOCK + 9, 2 * BLOCK, SIZE + 1])
        fitting = [seq for seq in CALLS if fits(seq, wanted)]
        older = [seq for seq in fitting if seq < edge][::-1][:20]
        newer = [seq for seq in fitting if seq > edge][:20][::-1]
        assert await seqs(log, wanted, before=edge, limit=20) == older, wanted
        assert await seqs(log, wanted, after=edge, limit=20) == newer, wanted
        answered += bool(older or newer)
    assert answered > 40

    first = int(START.timestamp()) // 60 + 10
    expected = [Counter() for _ in range(19)]
    for seq, call in CALLS.items():
        bucket = (int(call.at.timestamp()) // 60 - first) // 7
        if call.person == "bob" and 0 <= bucket < 19:
            expected[bucket]["failed" if STATUSES.get(seq) == "failed" else call.outcome] += 1
    counts = await count_calls(log, Filter(person="bob"), first, 7, 19)
    assert list(map(Counter, counts)) == expected


async def test_a_sessions_calls_are_counted_across_blocks(log):
    outcomes = Counter(call.outcome for call in CALLS.values())
    counts = (outcomes[outcome] for outcome in ("allow", "deny", "pending"))
    expected = {"s": SessionCalls(CALLS[max(CALLS)].at, *counts)}
    assert await calls_by_session(log, ["s", "idle"]) == expected


async def test_reused_decisions_are_found_with_or_without_summaries(db, superuser):
    reused = {9: "s", 20: "s", 21: "other", BLOCK: "s", 2 * BLOCK - 1: "s", SIZE: "s"}
    records = list(RECORDS)
    for seq, session in reused.items():
        call = asdict(CALLS[1]) | {"session": session}
        records[seq - 1] = ReusedRecord(**call, reuses=1, reused_at="", use=str(seq))
    await fill(db, records)
    expected = {"20", str(BLOCK), str(2 * BLOCK - 1), str(SIZE)}
    assert await recorded_uses(db, "s", 9) == expected
    await superuser.execute("DELETE FROM audit_blocks WHERE tenant = $1 AND block = 0", db.tenant)
    assert await recorded_uses(db, "s", 9) == expected
    assert not await recorded_uses(db, "s", 2**62)


async def test_a_short_log_across_two_blocks_needs_no_summary(db, superuser, tmp_path):
    await fill(db, RECORDS[: BLOCK + 300])
    for kept_from in (BLOCK - 300, BLOCK - 200, BLOCK + 100):
        first = (await prune(db, superuser, tmp_path, at(kept_from))).stop
        assert kept_from <= first <= kept_from + 70
        kept = [seq for seq in CALLS if first <= seq <= BLOCK + 300]
        for wanted in (Filter(person="ann"), Filter(text="billing"), Filter(outcome="deny")):
            fitting = [seq for seq in reversed(kept) if fits(seq, wanted)]
            assert await seqs(db, wanted, limit=1000) == fitting
        [counts] = await count_calls(db, Filter(), int(START.timestamp()) // 60, 1000, 1)
        assert sum(counts.values()) == len(kept)
        assert not await db.pool.fetchval("SELECT count(*) FROM audit_blocks")


async def test_a_worker_makes_the_summaries_that_are_missing(db):
    await db.pool.execute("SELECT append_records($1)", [record.entry() for record in RECORDS])
    assert (await unsummarised(db))[1] == [0, 1]
    await summarise_aside(db)
    assert (await unsummarised(db))[1] == []
    assert await db.pool.fetchval("SELECT count(*) FROM audit_terms WHERE term = 'person:rare'")


@pytest.mark.parametrize(
    ("harm", "seq"),
    [("UPDATE audit SET body = '{}'", 5000), ("DELETE FROM audit", SIZE)],
)
async def test_a_worker_follows_only_a_chain_that_is_whole(db, superuser, tmp_path, harm, seq):
    await db.pool.execute("SELECT append_records($1)", [record.entry() for record in RECORDS])
    checkpoints = Checkpoints(db, tmp_path)
    await follow_aside(db, walk := checkpoints.walk_after(), SIZE)
    assert (walk.seq, walk.hash) == await head(db)
    await superuser.execute(f"{harm} WHERE tenant = $1 AND seq = $2", db.tenant, seq)
    with pytest.raises(Damage):
        await checkpoints.advance(in_worker=True)
    assert not await checkpoints.read()


async def test_a_search_out_of_time_says_where_to_go_on(log):
    found, stops = await search(log, Filter(person="rare"), Page(seconds=0)), []
    while found.resume:
        stops.append(found.resume)
        found = await search(log, Filter(person="rare"), Page(before=found.resume, seconds=0))
    assert stops == [2 * BLOCK, BLOCK] and [record.seq for record in found.records] == [1]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.text("aB/\n\t", min_size=1, max_size=6), unique=True),
    st.text("ab/ ", min_size=1, max_size=4),
)
def test_packed_texts_match_as_the_texts_would(texts, needle):
    phrases, places = packed({text: [place] for place, text in enumerate(texts)})
    expected = {place for place, text in enumerate(texts) if needle in folded(text)}
    assert set(matching(phrases, places, needle)) == expected
    assert not expected or all(piece in phrases for piece in pieces(needle))


async def test_a_summary_that_hides_records_is_damage_until_it_is_made_again(
    log, superuser, tmp_path
):
    steps = [step async for step in verifying(log, tmp_path)]
    assert steps[0] == Progress(BLOCK - 1, SIZE) and steps[-1].ok
    mine = f"tenant = '{log.tenant}'"
    await superuser.execute(f"DELETE FROM audit_terms WHERE {mine} AND term = 'person:rare'")
    assert not await seqs(log, Filter(person="rare"))
    assert "summary of records 1 to" in (await verify(log, tmp_path)).message
    await superuser.execute(f"DELETE FROM audit_blocks WHERE {mine} AND block = 0")
    assert await seqs(log, Filter(person="rare")) == [1]
    assert (await verify(log, tmp_path)).ok


@pytest.fixture
def checked_here(monkeypatch):
    """Gives even a short log a worker, and lists the stretches that were not left to it."""
    firsts, check = [], checking.check

    def noted(sql, walk, stretch):
        firsts.append(stretch.first)
        return check(sql, walk, stretch)

    monkeypatch.setattr(checking, "check", noted)
    monkeypatch.setattr(checking, "MANY_BLOCKS", 1)
    monkeypatch.setattr(checking, "WORKERS", 1)
    return firsts


async def test_workers_check_a_long_log_and_its_checkpoints(db, superuser, tmp_path, checked_here):
    for records in (RECORDS[: BLOCK + 9], RECORDS[BLOCK + 9 : -5], RECORDS[-5:]):
        await Checkpoints(await fill(db, records), tmp_path).advance()
    result = await verify(db, tmp_path)
    assert (result.ok, result.records, result.checkpoints, checked_here) == (True, SIZE, 3, [1])
    forged = signed(db, BLOCK + 20, bytes(32))
    assert [step async for step in verifying(db, tmp_path, [forged])][-1].bad_seq == BLOCK + 10

    edit = "UPDATE audit SET person = 'x' WHERE tenant = $1 AND seq = $2"
    await superuser.execute(edit, db.tenant, BLOCK + 30)
    assert (await verify(db, tmp_path)).bad_seq == BLOCK + 30


async def test_a_block_must_follow_from_the_hash_that_was_checked(
    db, superuser, tmp_path, checked_here, monkeypatch
):
    """The database shows a worker one hash before its block, and the walk another."""
    await fill(db, RECORDS[:BLOCK])
    check, edit = checking.check, "UPDATE audit SET hash = $3 WHERE tenant = $1 AND seq = $2"
    true = await db.pool.fetchval("SELECT hash FROM audit WHERE seq = $1", BLOCK - 1)
    forged = link(bytes(32), BLOCK, RECORDS[BLOCK - 1].entry()[-1].encode())
    await superuser.execute(edit, db.tenant, BLOCK - 1, bytes(32))
    await superuser.execute(edit, db.tenant, BLOCK, forged)
    await superuser.execute("UPDATE heads SET hash = $2 WHERE tenant = $1", db.tenant, forged)

    async def two_faced(_db, walk, stretch):
        async with superuser.transaction():
            await superuser.execute(edit, db.tenant, BLOCK - 1, true)
            await superuser.execute(f'SET LOCAL ROLE "{role}"')
            seen = await check(superuser, walk, stretch)
            await superuser.execute("RESET ROLE")
            await superuser.execute(edit, db.tenant, BLOCK - 1, bytes(32))
        return seen

    role = await db.pool.fetchval("SELECT current_user")
    monkeypatch.setattr(checking, "check", two_faced)
    assert (await verify(db, tmp_path)).bad_seq == BLOCK


async def test_pruning_leaves_a_chain_that_verifies_online_and_exported(
    log, other_db, superuser, tmp_path
):
    await fill(other_db, RECORDS[:5])
    cutoff = at(BLOCK + 100)
    assert await prune(log, superuser, tmp_path, cutoff, dry_run=True) == range(1, BLOCK + 100)
    assert (await verify(log, tmp_path)).records == SIZE
    gone = await prune(log, superuser, tmp_path, cutoff)
    assert not await prune(log, superuser, tmp_path, cutoff)

    kept = [seq for seq in CALLS if seq not in gone and CALLS[seq].person == "ann"]
    assert await seqs(log, Filter(person="ann"), after=0, limit=9) == kept[:9][::-1]
    [note] = (await search(log, Filter(kind="prune"), Page())).records
    assert (note.seq, note.body["last"]) == (SIZE + 1, gone[-1])
    for result in (await verify(log, tmp_path), verify_export(*await exported(log, tmp_path))):
        assert (
            result.ok
            and result.records == SIZE + 1 - len(gone)
            and "Remit pruned" in result.message
        )
    await Checkpoints(log, tmp_path / "a new replica").advance()
    assert (await verify(other_db, tmp_path)).records == 5


async def test_verifying_survives_a_pruning_under_its_feet(log, superuser, tmp_path):
    steps = verifying(log, tmp_path)
    await anext(steps)
    await prune(log, superuser, tmp_path, at(SIZE - 50))
    assert [step async for step in steps][-1].ok


@pytest.mark.parametrize(
    "cut",
    [
        "DELETE FROM audit WHERE mine AND seq <= 20",
        "DELETE FROM audit WHERE mine AND seq <= 20; UPDATE audit_prunings SET seq = 20 WHERE mine",
        "DELETE FROM audit_prunings WHERE mine",
        "DELETE FROM audit WHERE mine AND seq > 35",
        # A checkpoint is signed too, but it does not say that anything may go.
        "DELETE FROM audit WHERE mine AND seq <= 40;"
        "INSERT INTO audit_prunings SELECT tenant, 40, 'CHECKPOINT' FROM heads WHERE mine",
    ],
)
async def test_a_cut_cannot_pass_for_a_pruning(short_log, superuser, tmp_path, cut):
    [checkpoint] = await Checkpoints(short_log, tmp_path).read()
    assert await prune(short_log, superuser, tmp_path, at(10))
    cut = cut.replace("mine", f"tenant = '{short_log.tenant}'")
    await superuser.execute(cut.replace("CHECKPOINT", checkpoint.token))
    assert not (await verify(short_log, tmp_path)).ok
    assert not verify_export(*await exported(short_log, tmp_path)).ok


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM audit WHERE mine AND seq = 3",
        "UPDATE audit SET at = at - interval '1 year' WHERE mine",
    ],
)
async def test_damage_is_never_pruned_away(short_log, superuser, tmp_path, damage):
    await superuser.execute(damage.replace("mine", f"tenant = '{short_log.tenant}'"))
    with pytest.raises(Refused, match="damaged"):
        await prune(short_log, superuser, tmp_path, at(10))
    assert await short_log.pool.fetchval("SELECT min(seq) FROM audit") == 1


async def test_the_runtime_role_cannot_prune(short_log, tmp_path):
    async with short_log.connection() as runtime:
        with pytest.raises(Refused, match="owner"):
            await prune(short_log, runtime, tmp_path, at(10))
        for table in ("audit", "audit_blocks", "audit_terms", "audit_prunings"):
            query = "SELECT has_table_privilege($1, 'UPDATE, DELETE, TRUNCATE')"
            assert not await runtime.fetchval(query, table)
        assert not await runtime.fetchval("SELECT has_table_privilege('audit_prunings', 'INSERT')")


async def test_an_owner_who_is_no_superuser_can_prune(postgres, superuser, open_db, tmp_path):
    await superuser.execute("CREATE ROLE pruner LOGIN CREATEROLE PASSWORD 'x'")
    await superuser.execute("CREATE DATABASE pruned OWNER pruner")
    owner = {**postgres.connect, "user": "pruner", "password": "x", "database": "pruned"}
    db = await fill(await open_db(await external_runtime(database_url(owner), "acme")))
    async with connected(owner) as connection:
        gone = await prune(db, connection, tmp_path, at(10**6))
    assert gone == range(1, SIZE + 1)
    assert await db.pool.fetchval("SELECT count(*) FROM audit_terms") == 0
    assert await seqs(db, Filter()) == [SIZE + 1]
    assert (await verify(db, tmp_path)).records == 1
