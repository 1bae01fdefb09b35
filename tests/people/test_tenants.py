"""Two tenants of one database. Tables come from the catalog, so later ones are covered too."""

import json
from contextlib import AsyncExitStack

import asyncpg
import pytest

from remit.store.migrate import LOCK
from remit.store.tenants import connected
from tests.support.databases import database_url
from tests.support.running import Remit

TABLES = """
SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
    AND relkind IN ('r', 'p') AND relname <> 'schema_migrations'
"""
COLUMNS = """
SELECT quote_ident(attname), format_type(atttypid, NULL) FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    AND attname <> 'tenant'
"""
SAMPLES = {"text": "private", "timestamp with time zone": "now", "jsonb": "{}", "date": "now"}
# Each of these finds something that would carry news from one tenant to another.
OPENINGS = {
    "a table without forced row-level security": f"""
        {TABLES} AND NOT (relrowsecurity AND relforcerowsecurity)""",
    "a policy that is not the tenant's": """
        SELECT tablename FROM pg_policies WHERE permissive = 'PERMISSIVE'
        AND roles <> ARRAY[current_user] AND (with_check NOTNULL
            OR qual <> '(tenant = ( SELECT current_tenant() AS current_tenant))')""",
    "a unique key or other index that spans tenants": f"""
        SELECT indexrelid::regclass FROM pg_index WHERE indrelid::regclass::text IN ({TABLES})
        AND pg_get_indexdef(indexrelid, 1, true) <> 'tenant'""",
    "a foreign key that spans tenants": r"""
        SELECT conname FROM pg_constraint WHERE contype = 'f' AND pg_get_constraintdef(oid)
            !~ '^FOREIGN KEY \(tenant,.* REFERENCES \w+\(tenant,'""",
    "a sequence or a view": """
        SELECT relname FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('S', 'v', 'm', 'f')""",
    "a function that runs as its owner, but for one that only ends its caller's connections": """
        SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND prosecdef
        AND (proname, prorettype) <> ('end_idle_blockers', 'void'::regtype)""",
    "a privilege that row-level security does not bind": f"""
        {TABLES} AND has_table_privilege(runtime_group(), oid, 'TRUNCATE, REFERENCES, TRIGGER')""",
}


class Shared:
    def __init__(self, owner, command):
        self.owner = owner
        self.command = command

    def create(self, name):
        return json.loads(self.command.run("tenant", "create", name, "--json").stdout)


async def new_database(postgres, folder, name):
    async with connected(postgres.connect) as server:
        await server.execute(f"CREATE DATABASE {name}")
    owner = postgres.connect | {"database": name}
    shared = Shared(owner, Remit(folder, {"REMIT_DATABASE_URL": database_url(owner)}))
    shared.settings = {name: shared.create(name) for name in ("red", "blue")}
    return shared


@pytest.fixture(scope="module")
async def shared(postgres, tmp_path_factory):
    return await new_database(postgres, tmp_path_factory.mktemp("owner"), "two_tenants")


@pytest.fixture(scope="module")
async def seen_by(shared, postgres):
    """A copy of the database in which blue has a row in every table, and red has none."""
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(connected(postgres.connect))
        await server.execute("CREATE DATABASE filled TEMPLATE two_tenants")
        owner = await stack.enter_async_context(connected(shared.owner | {"database": "filled"}))
        red = {"dsn": shared.settings["red"]["REMIT_DATABASE_URL"], "database": "filled"}
        red = await stack.enter_async_context(connected(red))
        openings = {name: await owner.fetch(query) for name, query in OPENINGS.items()}
        tables = {table: await _fill(owner, table) for (table,) in await owner.fetch(TABLES)}
        yield owner, red, tables, openings


async def _fill(owner, table):
    """Returns the statement that inserts the same row for any tenant."""
    rules = "SELECT conname FROM pg_constraint WHERE conrelid = $1::text::regclass"
    for (rule,) in await owner.fetch(f"{rules} AND contype IN ('c', 'f')", table):
        await owner.execute(f'ALTER TABLE {table} DROP CONSTRAINT "{rule}"')
    columns = dict(map(tuple, await owner.fetch(COLUMNS, table)))
    values = [f"'{'{}' if '[' in t else SAMPLES.get(t, '1')}'::{t}" for t in columns.values()]
    insert = f"INSERT INTO {table} (tenant, {', '.join(columns)}) VALUES ($1, {', '.join(values)})"
    await owner.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
    await owner.execute(insert, "blue")
    return insert


async def answer(connection, statement, *values):
    try:
        return await connection.execute(statement, *values)
    except asyncpg.PostgresError as error:
        return f"{error.sqlstate} {error}"


async def test_nothing_in_the_schema_spans_tenants(seen_by):
    *_, tables, openings = seen_by
    assert {"audit", "api_keys", "identities"} < tables.keys()
    assert not {name: found for name, found in openings.items() if found}


async def test_no_statement_sees_changes_or_collides_with_anothers_row(seen_by):
    owner, red, tables, _ = seen_by
    for table, insert in tables.items():
        assert await red.fetch(f"SELECT * FROM {table}") == [], table
        # The condition fails on any row that it is shown.
        assert await red.fetch(f"SELECT FROM {table} WHERE tenant::int = 0") == []
        for statement in (f"UPDATE {table} SET tenant = 'red'", f"DELETE FROM {table}"):
            assert (await answer(red, statement)).startswith(("UPDATE 0", "DELETE 0", "42501"))
        assert (await answer(red, f"TRUNCATE {table}")).startswith("42501")
        assert await answer(red, insert, "blue") == await answer(red, insert, "nobody")
        assert (await answer(red, insert, "blue")).startswith("42501")
        own = await answer(red, insert, "red")
        assert own == "INSERT 0 1" or "permission denied" in own, table
        assert await owner.fetchval(f"SELECT count(*) FROM {table} WHERE tenant = 'blue'") == 1


async def test_a_tenant_cannot_become_another_or_read_the_servers_counters(seen_by):
    owner, red, *_ = seen_by
    group, chief = await owner.fetchrow("SELECT runtime_group(), current_user")
    for statement in (
        f'SET ROLE "{group}_blue"',
        f'SET ROLE "{chief}"',
        f'SET SESSION AUTHORIZATION "{group}_blue"',
        f'GRANT "{group}_blue" TO CURRENT_USER',
        "ALTER TABLE audit DISABLE ROW LEVEL SECURITY",
        "CALL confine('audit', 'ALL')",
        "SET row_security = off; SELECT * FROM audit",
        "SELECT * FROM pg_statistic",
        "SELECT * FROM pg_stat_user_tables",
        "SELECT * FROM pg_stat_activity",
        "SELECT * FROM pg_stat_database",
        "SELECT * FROM pg_locks",
        "SELECT pg_total_relation_size('audit')",
        f"SELECT pg_try_advisory_lock({LOCK})",
    ):
        assert (await answer(red, statement)).startswith("42501"), statement
    await red.execute(f'SET ROLE "{group}"')
    assert await red.fetch("SELECT * FROM audit") == []
    await red.execute("RESET ROLE")


async def test_estimates_do_not_tell_what_anothers_rows_hold(seen_by):
    owner, red, *_ = seen_by
    await owner.execute(
        "INSERT INTO audit (tenant, seq, at, kind, person, hash, body)"
        " SELECT 'blue', n, now(), 'decision', 'ada', '', '' FROM generate_series(2, 2000) n"
    )

    async def estimates():
        await owner.execute("ANALYZE audit")
        query = "EXPLAIN (FORMAT JSON) SELECT FROM audit WHERE person = '{}'"
        plans = [await red.fetchval(query.format(name)) for name in ("ada", "eve")]
        return {json.loads(plan)[0]["Plan"]["Plan Rows"] for plan in plans}

    assert len(await estimates()) == 1
    await owner.execute("ALTER TABLE audit ALTER person SET STATISTICS 100")
    assert len(await estimates()) == 2
    assert await red.fetch("SELECT FROM pg_stats WHERE schemaname = 'public'") == []


async def test_each_tenant_runs_its_own_processes_with_its_own_keys(seen_by, shared, tmp_path):
    listed = json.loads(shared.command.run("tenant", "list", "--json").stdout)
    assert [one["tenant"] for one in listed] == ["blue", "red"]
    assert "exists already" in shared.command.run("tenant", "create", "red", check=False).stderr
    assert shared.owner["password"] not in json.dumps(shared.settings)
    with (
        Remit(tmp_path / "red", shared.settings["red"]) as red,
        Remit(tmp_path / "blue", shared.settings["blue"]) as blue,
    ):
        session = red.up().session("assistant")
        key = red.api("POST", "/v1/api-keys", {"name": "k", "scopes": ["read"]}).json()["secret"]
        assert blue.up().api("GET", f"/v1/sessions/{session['delegation']}").status_code == 404
        assert "result" in red.call(session, "any__tool")
        assert "result" not in blue.call(session | {"url": f"{blue.gateway_url}/mcp"}, "any__tool")
        assert red.api("GET", "/v1/audit/key").json() != blue.api("GET", "/v1/audit/key").json()
        red.admin_token = blue.admin_token = key
        assert [one.api("GET", "/v1/me").status_code for one in (red, blue)] == [200, 401]


async def test_an_owner_who_is_no_superuser_is_told_what_stays_open(postgres, superuser, tmp_path):
    await superuser.execute("CREATE ROLE keeper LOGIN CREATEROLE PASSWORD 'secret'")
    await superuser.execute("CREATE DATABASE kept OWNER keeper")
    owner = postgres.connect | {"user": "keeper", "password": "secret", "database": "kept"}
    command = Remit(tmp_path, {"REMIT_DATABASE_URL": database_url(owner)})
    assert "superuser" in command.run("tenant", "create", "red").stderr
    chief = {"REMIT_DATABASE_URL": database_url(postgres.connect | {"database": "kept"})}
    command.run("migrate", env=chief)
    assert "superuser" not in command.run("tenant", "create", "blue").stderr
