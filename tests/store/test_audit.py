import csv
import io
import json
from datetime import UTC, datetime

import pytest

from remit.audit import checkpoints
from remit.audit.checkpoints import Checkpoints, public_keys
from remit.audit.export import export_lines
from remit.audit.search import Page, search
from remit.audit.spreadsheet import cells_of, csv_row
from remit.audit.verify import verify, verify_export, verifying
from remit.errors import NotFound
from remit.pdp.audit.chain import Damage
from remit.pdp.audit.records import DecisionRecord, ResultRecord, genesis, link
from remit.pdp.audit.search import Filter
from remit.store import audit
from remit.store.audit import get_record


def decision(outcome="allow", person="ann", tool="files__read"):
    return DecisionRecord(datetime.now(UTC), outcome, person, "coder", "s1", "s1", tool, "00", 1)


async def append(db, *records):
    await db.pool.execute("SELECT append_records($1)", [record.entry() for record in records])


async def exported(db, folder, after=0):
    return b"".join([chunk async for chunk in export_lines(db, folder, after)]).splitlines()


def keys(db):
    return json.dumps(public_keys(db)).encode()


@pytest.fixture
async def log(db, tmp_path, monkeypatch):
    """Ten records, read in batches of three, with checkpoints at 4 and 10."""
    monkeypatch.setattr(audit, "BATCH", 3)
    for count in (4, 6):
        await append(db, *(decision(tool='é\u2028,"seq":1') for _ in range(count)))
        await Checkpoints(db, tmp_path).advance()
    return db


@pytest.fixture
def damage(superuser, log):
    """Runs SQL as the database's superuser. `mine` selects the test's tenant."""
    return lambda sql: superuser.execute(sql.replace("mine", f"tenant = '{log.tenant}'"))


async def relink(superuser, db):
    """What someone who owns the database can do: make every hash fit again."""
    seq, previous = 0, genesis(db.tenant)
    for seq, body in await db.pool.fetch("SELECT seq, body FROM audit ORDER BY seq"):
        previous = link(previous, seq, body.encode())
        await superuser.execute(
            "UPDATE audit SET hash = $3 WHERE tenant = $1 AND seq = $2", db.tenant, seq, previous
        )
    await superuser.execute(
        "UPDATE heads SET seq = $2, hash = $3 WHERE tenant = $1", db.tenant, seq, previous
    )


async def test_a_sound_chain_verifies(log, tmp_path):
    await append(log, ResultRecord(datetime.now(UTC), 1, "ok", 1.5, 10))
    async with log.change("ann") as change:
        change.record("config", key="x", person="ann")
    result = await verify(log, tmp_path)
    assert (result.ok, result.records, result.checkpoints) == (True, 12, 2)


@pytest.mark.parametrize(
    ("sql", "bad"),
    [
        ("UPDATE audit SET body = replace(body, 'allow', 'deny') WHERE mine AND seq = 5", 5),
        ("UPDATE audit SET hash = sha256(hash) WHERE mine AND seq = 10", 10),
        ("UPDATE audit SET outcome = 'deny' WHERE mine AND seq = 6", 6),
        ("UPDATE audit SET person = NULL WHERE mine AND seq = 6", 6),
        ("UPDATE audit SET at = at - interval '1 day' WHERE mine AND seq = 2", 2),
        ("UPDATE audit SET seq = -seq WHERE mine AND seq = 3", 1),
        (
            "UPDATE audit SET seq = -seq WHERE mine AND seq IN (3, 4);"
            "UPDATE audit SET seq = 7 + seq WHERE mine AND seq < 0",
            3,
        ),
        ("DELETE FROM audit WHERE mine AND seq = 1", 1),
        ("DELETE FROM audit WHERE mine AND seq = 7", 7),
        ("DELETE FROM audit WHERE mine AND seq > 8", 9),
        (
            "INSERT INTO audit (tenant, seq, at, kind, hash, body)"
            " SELECT tenant, 50, at, kind, hash, body FROM audit WHERE mine AND seq = 1",
            50,
        ),
    ],
)
async def test_damage_is_found_and_named(log, damage, tmp_path, sql, bad):
    await damage(sql)
    result = await verify(log, tmp_path)
    assert (result.ok, result.bad_seq) == (False, bad)


@pytest.mark.parametrize(
    ("sql", "bad"),
    [
        ("DELETE FROM audit WHERE mine AND seq > 8", 9),
        ("DELETE FROM audit WHERE mine", 1),
        ("UPDATE audit SET body = replace(body, '\"00\"', '\"11\"') WHERE mine AND seq = 7", 5),
    ],
)
async def test_only_checkpoints_reveal_a_relinked_chain(log, damage, superuser, tmp_path, sql, bad):
    await damage(sql)
    await relink(superuser, log)
    assert (await verify(log, tmp_path / "no checkpoints")).ok
    assert (await verify(log, tmp_path)).bad_seq == bad

    await append(log, *(decision() for _ in range(12)))
    with pytest.raises(Damage):
        await Checkpoints(log, tmp_path).advance()
    assert not (await verify(log, tmp_path)).ok
    assert not verify_export(await exported(log, tmp_path), keys(log)).ok


async def test_checkpoints_of_another_database_are_not_believed(log, other_db, tmp_path):
    Checkpoints(log, tmp_path).path.rename(Checkpoints(other_db, tmp_path).path)
    assert "not signed" in (await verify(other_db, tmp_path)).message


async def test_the_file_stays_small_and_ends_at_the_head(db, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_KEPT", 8)
    file = Checkpoints(db, tmp_path)
    async with file.kept():
        for _ in range(20):
            await append(db, decision())
            await file.advance()
            await file.advance()
        await append(db, decision())
    kept = [checkpoint.seq for checkpoint in await file.read()]
    assert len(kept) <= 8 and kept[0] == 1 and kept[-2:] == [20, 21]


async def test_an_export_verifies_with_the_public_key_alone(log, other_db, tmp_path):
    await append(log, decision())
    lines = await exported(log, tmp_path)
    assert [json.loads(line)["seq"] for line in lines] == list(range(1, 12))
    assert verify_export(lines, keys(log)).records == 11
    resaved = [b"\xef\xbb\xbf" + lines[0], *(line + b"\r\n" for line in lines[1:]), b"\r\n"]
    assert verify_export(resaved, keys(log)).ok
    assert (
        "starting at record 6" in verify_export(await exported(log, tmp_path, 5), keys(log)).message
    )
    assert not verify_export(lines, keys(other_db)).ok


@pytest.mark.parametrize(
    ("edit", "bad"),
    [
        (lambda lines: [*lines[:2], lines[2].replace(b"allow", b"deny"), *lines[3:]], 3),
        (lambda lines: lines[:5] + lines[6:], 6),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], 2),
        (lambda lines: lines[:-1], 5),
        (lambda lines: [*lines[:-1], lines[-1][:-9]], 10),
        (lambda lines: lines[1:], None),
        (lambda lines: [], None),
    ],
)
async def test_an_edited_export_is_found(log, tmp_path, edit, bad):
    result = verify_export(edit(await exported(log, tmp_path)), keys(log))
    assert (result.ok, result.bad_seq) == (False, bad)


async def test_search_filters_pages_and_joins_results(db, other_db):
    await append(db, decision(), decision("deny", "bob", 'say "50%"'), decision(), decision())
    await append(db, ResultRecord(datetime.now(UTC), 3, "failed", 1.5, 0))
    await append(other_db, *(decision() for _ in range(7)))

    async def found(before=None, after=None, limit=50, **wanted):
        return [
            r.seq for r in (await search(db, Filter(**wanted), Page(limit, before, after))).records
        ]

    assert await found() == [4, 3, 2, 1]
    assert await found(before=4, limit=2) == await found(after=1, limit=2) == [3, 2]
    assert await found(before=10**30, person="ann", outcome="allow") == [4, 3, 1]
    assert await found(outcome="failed") == [3]
    assert await found(text='"50%') == await found(text="BOB") == await found(text="%") == [2]
    assert await found(text="\0") == await found(since=datetime.now(UTC)) == []
    assert (await get_record(db, 3)).result["outcome"] == "failed"
    with pytest.raises(NotFound):
        await get_record(db, 7)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@x", "\t=1", "\r=1", "  =1", "＝1"])
def test_csv_cells_are_never_formulas(text):
    row = csv_row(cells_of(json.dumps({"kind": "decision", "tool": text}).encode()))
    [cells] = csv.reader(io.StringIO(row, newline=""))
    assert f"'{text}" in cells and text not in cells


async def test_checkpoints_kept_elsewhere_reveal_a_chain_that_was_signed_anew(
    log, damage, superuser, tmp_path
):
    witnessed = [checkpoint.token for checkpoint in await Checkpoints(log, tmp_path).read()]

    async def verdicts(tokens):
        online = [step async for step in verifying(log, tmp_path / "new", tokens)][-1]
        offline = verify_export(await exported(log, tmp_path / "new"), keys(log), tokens)
        return online.bad_seq, offline.bad_seq

    await damage("UPDATE audit SET body = replace(body, '\"00\"', '\"11\"') WHERE mine AND seq = 7")
    await relink(superuser, log)
    assert await verdicts([]) == (None, None)
    assert await verdicts(witnessed) == (5, 5)
