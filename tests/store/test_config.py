import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest
from msgspec.structs import replace

from remit.errors import Refused
from remit.pdp.config.model import Agent, Upstream
from remit.pdp.config.plans import make_plan
from remit.pdp.config.problems import Invalid
from remit.pdp.config.secrets import MASK, masked
from remit.saving import ensure_defaults, save
from remit.store.config import history, load_config, write_plan
from remit.store.database import Database
from tests.enforce.world import CODER, items, label

SECRET = "Zx81kQpL0aVw7mTn3RbY5uJc"
WEB = Upstream("web", url=f"https://a.example/mcp?key={SECRET}", headers={"X-Key": SECRET})
LOCAL = Upstream(
    "local",
    command=(
        "srv",
        f"postgres://u:{SECRET}@db/x",
        "--api-key",
        SECRET,
        f"--token={SECRET}",
        "/srv",
    ),
    env={"KEY": SECRET},
)


def upstreams(*each):
    return [("upstreams", upstream) for upstream in each]


async def test_secrets_are_encrypted_hidden_and_kept(db):
    await save(db, "owner", upstreams(WEB, LOCAL))
    for table in ("config", "config_versions", "audit"):
        assert SECRET not in repr([tuple(r) for r in await db.pool.fetch(f"TABLE {table}")])
    shown = (await load_config(db)).upstreams
    assert SECRET not in repr(shown)
    assert await save(db, "owner", upstreams(*shown.values())) == []
    longer = replace(shown["local"], command=(*shown["local"].command, "/opt"), env={})
    await save(db, "owner", upstreams(longer), merge=True)
    stored = (await load_config(db, secrets=True)).upstreams
    assert stored == {"web": WEB, "local": replace(LOCAL, command=(*LOCAL.command, "/opt"))}


async def test_a_stored_secret_does_not_follow_a_server_to_another_host(db):
    await save(db, "owner", upstreams(WEB))
    with pytest.raises(Invalid, match="host has changed"):
        await save(db, "owner", upstreams(replace(masked(WEB), url="https://b.example/mcp")))
    with pytest.raises(Invalid, match="Give the value"):
        await save(db, "owner", upstreams(Upstream("new", command=("x",), env={"KEY": MASK})))


async def test_a_save_is_all_or_nothing_and_lists_every_problem(db):
    put = items(
        agents=[CODER, {**CODER, "name": "b", "caps": {}}],
        labels=[label("/a", "SECRET"), label("/b/", "PUBLIC"), label("/b", "INTERNAL")],
        upstreams=[{"name": "u", "url": "ftp://x"}],
    )
    with pytest.raises(Invalid) as refusal:
        await save(db, "owner", [*put, ("agents", Agent("", "none"))])
    assert [(p.key, p.path) for p in refusal.value.problems] == [
        ("b", ("caps",)),
        ("/a", ("level",)),
        ("/b", ()),
        ("u", ("url",)),
        ("", ("name",)),
    ]
    assert (await load_config(db)).epoch == 0


async def test_what_people_type_is_stored_in_one_spelling(db):
    await save(db, "owner", items(labels=[label("/srv//a/", "highly confidential", "Commercial")]))
    [stored] = (await load_config(db)).labels.values()
    assert (stored.prefix, stored.level) == ("file:///srv/a", "HIGHLY-CONFIDENTIAL")


async def test_a_hierarchy_in_use_and_the_last_administrator_cannot_go(db):
    own = items(hierarchies=[{"name": "h", "levels": ["LOW"]}], labels=[label("", "LOW", "h")])
    await save(db, "owner", own)
    await ensure_defaults(db)
    with pytest.raises(Invalid, match="undefined"):
        await save(db, "owner", delete=[("hierarchies", "h")])
    with pytest.raises(Invalid, match="no administrator"):
        await save(db, "owner", items(people=[{"id": "owner"}]))


async def test_pruning_spares_the_defaults_and_a_deleted_default_stays_deleted(db):
    await ensure_defaults(db)
    edits = await save(db, "owner", items(agents=[CODER]), prune=True)
    assert {(edit.key, edit.action) for edit in edits} == {
        ("coder", "create"),
        ("assistant", "delete"),
    }
    await save(db, "owner", delete=[("policies", "hold-credentials")])
    await ensure_defaults(db)
    assert "hold-credentials" not in (await load_config(db)).policies


async def test_versions_go_on_after_a_deletion_and_a_widening_is_recorded(db):
    await save(db, "first", items(agents=[CODER]))
    await save(db, "second", delete=[("agents", "coder")])
    await save(db, "third", items(agents=[CODER]))
    await save(db, "fourth", items(agents=[{**CODER, "caps": "none"}]))
    versions = await history(db, "agents", "coder")
    assert [(v.version, v.author, bool(v.item)) for v in versions[1:]] == [
        (3, "third", True),
        (2, "second", False),
        (1, "first", True),
    ]
    widening = await db.pool.fetchval("SELECT body FROM audit WHERE kind = 'containment'")
    assert "drops the commercial cap" in widening


async def test_saves_at_once_lose_nothing_and_a_stale_form_is_refused(db):
    names = ["a", *(f"b{n}" for n in range(100))]
    await asyncio.gather(*(save(db, "owner", [("agents", Agent(n, "none"))]) for n in names))
    assert sorted((await load_config(db)).agents) == sorted(names)
    with pytest.raises(Refused, match="already exists"):
        await save(db, "owner", items(agents=[{**CODER, "name": "a"}]), expect={("agents", "a"): 0})


async def test_the_runtime_role_cannot_change_the_audit_log(db):
    await ensure_defaults(db)
    for statement in ("UPDATE audit SET body = ''", "DELETE FROM audit", "TRUNCATE audit"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await db.pool.execute(statement)


async def test_a_superuser_or_the_wrong_master_key_is_refused(db, tenant, postgres):
    with pytest.raises(Refused, match="runtime role"):
        await Database.open(postgres.connect, db.master_key)
    with pytest.raises(Refused, match="master key"):
        await Database.open(tenant, b"another key")


@pytest.mark.parametrize(
    ("word", "kept"),
    [
        ("srv --token hunter2 /srv", "srv --token "),
        ("mcp-remote https://a.example/mcp --api-key hunter2", "https://a.example/mcp --api-key"),
        ("mcp-remote https://a.example/mcp -H 'X-Team: hunter2'", "https://a.example/mcp -H"),
        ("--header=X-Team: hunter2", "--header="),
        ("Server=db;Uid=app;Pwd=hunter2", "Server=db;Uid=app;"),
        ("jdbc:sqlserver://db;password=hunter2", "sqlserver://db"),
        ("postgres://app:hunter2/x#y@db/shop", "@db/shop"),
        ("https://a.example:8443/@scope/mcp?key=hunter2", "a.example:8443/@scope/mcp"),
        ("SECRET=https://a.example/hunter2", "SECRET="),
    ],
)
def test_a_secret_inside_one_word_of_a_command_is_hidden(word, kept):
    [shown] = masked(Upstream("local", command=(word,))).command
    assert "hunter2" not in shown
    assert kept in shown


async def planned(db, *names):
    config, put = await load_config(db), [("agents", Agent(name, "none")) for name in names]
    return make_plan(config, put, (), merge=False, prune=False, home=None), config.revision


@pytest.mark.parametrize("other", ["a", "b"])
async def test_a_plan_that_another_save_overtakes_writes_nothing(db, monkeypatch, other):
    plan, revision = await planned(db, "a")
    change = db.change

    @asynccontextmanager
    async def overtaken(actor, **how):
        monkeypatch.setattr(db, "change", change)
        await save(db, "winner", [("agents", Agent(other, "none", enabled=False))])
        async with change(actor, **how) as opened:
            yield opened

    monkeypatch.setattr(db, "change", overtaken)
    assert not await write_plan(db, "loser", plan, revision)
    assert [(a.name, a.enabled) for a in (await load_config(db)).agents.values()] == [
        (other, False)
    ]
    assert not await db.fetch("SELECT FROM audit WHERE body LIKE '%loser%'")


async def test_a_save_holds_no_call_up_until_its_rows_are_written(db):
    await save(db, "owner", [("agents", Agent("a", "none", enabled=False))])
    plan, revision = await planned(db, "a")
    waits = "SELECT FROM pg_locks WHERE NOT granted AND $1 = ANY(pg_blocking_pids(pid))"
    async with db.connection() as holder, holder.transaction():
        await holder.execute("SELECT FROM config FOR UPDATE")
        writing = asyncio.create_task(write_plan(db, "owner", plan, revision))
        while not await holder.fetch(waits, holder.get_server_pid()):
            pass
        await holder.execute("SELECT FROM heads FOR NO KEY UPDATE NOWAIT")
    assert await writing


async def test_a_save_yields_its_rows_to_whoever_has_the_lock(db):
    await save(db, "owner", [("agents", Agent("a", "none", enabled=False))])
    plan, revision = await planned(db, "a")
    waits = "SELECT FROM pg_locks WHERE NOT granted AND $1 = ANY(pg_blocking_pids(pid))"
    async with db.connection() as holder, holder.transaction():
        await holder.execute("SELECT FROM heads FOR NO KEY UPDATE")
        writing = asyncio.create_task(write_plan(db, "owner", plan, revision))
        while not await holder.fetch(waits, holder.get_server_pid()):
            pass
        await holder.execute("SELECT FROM config FOR UPDATE")
    assert await writing
    assert (await load_config(db)).agents["a"].enabled


async def test_requests_that_meet_a_change_together_read_it_once(db):
    before = await load_config(db)
    await save(db, "owner", [("agents", Agent("a", "none"))])
    first, *others = await asyncio.gather(*(load_config(db, before) for _ in range(5)))
    assert "a" in first.agents and all(other is first for other in others)
