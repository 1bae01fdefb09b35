"""A real PgBouncer in front of Postgres, and a real standby that takes over."""

import asyncio
import subprocess
from contextlib import contextmanager

import pytest

from bench.cluster import configuration, stdio_witness
from remit.host import postgres as embedded
from remit.host.postgres import EmbeddedPostgres, binary
from remit.store.database import SESSION_SETTINGS
from remit.store.tenants import connected, external_runtime
from tests.support import eventually, require
from tests.support.databases import database_url
from tests.support.ports import free_port, listens
from tests.support.running import Remit


def sql(server, *statements):
    async def run():
        async with connected(server.connect) as connection:
            return [await connection.fetchval(statement) for statement in statements][-1]

    return asyncio.run(run())


@contextmanager
def pgbouncer(server, folder, mode, round_robin=0):
    """Gives its URL."""
    place, port = server.connect, free_port()
    (folder / "users").write_text(f'"{place["user"]}" "{place["password"]}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={place['host']} port={place['port']}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {folder}/users\npool_mode = {mode}\n"
        f"server_round_robin = {round_robin}\nmin_pool_size = 2\n"
    )
    # Like Postgres, it refuses to run as root.
    command = [*embedded._account()[0], require("pgbouncer"), "-q", folder / "pgbouncer.ini"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: listens(port))
            yield f"postgresql://{place['user']}:{place['password']}@127.0.0.1:{port}/postgres"
        finally:
            process.kill()


def serving(remit, folder):
    remit.up().apply(configuration(stdio_witness(folder / "seen"), hold_seconds=0))
    eventually(lambda: remit.api("GET", "/v1/servers").json()[0]["state"] == "up")
    return remit.session("coder")


def runs(remit, session):
    return not remit.call(session, "local__read_file", path="/srv/a")["result"].get("isError")


def revoke(remit, session):
    return remit.api("POST", f"/v1/delegations/{session['delegation']}/revoke", {}).status_code


def test_remit_works_through_pgbouncer_in_session_mode(postgres, tmp_path):
    with (
        pgbouncer(postgres, tmp_path, "session") as url,
        Remit(tmp_path / "home", {"REMIT_DATABASE_URL": url, "REMIT_TENANT": "pooled"}) as remit,
    ):
        session = serving(remit, tmp_path)
        assert runs(remit, session) and revoke(remit, session) == 200 and not runs(remit, session)
        remit.run("audit", "verify")
        assert "The schema is up to date" in remit.run("doctor").stdout


async def test_role_and_settings_hold_through_it_and_pass_to_nobody(postgres, tmp_path, open_db):
    with pgbouncer(postgres, tmp_path, "session") as url:
        db = await open_db(await external_runtime(url, "settings"))
        for name, value in SESSION_SETTINGS.items():
            assert await db.pool.fetchval("SELECT current_setting($1)", name) == value
        assert await db.pool.fetchval("SELECT array_agg(tenant) FROM heads") == ["settings"]
        await db.pool.close()
        async with connected({"dsn": url}) as later:
            assert await later.fetchval("SELECT current_user") == postgres.connect["user"]


@pytest.mark.parametrize("pooling", [("transaction", 0), ("transaction", 1), ("statement", 0)])
def test_a_pooler_that_shares_sessions_is_refused(postgres, tmp_path, pooling):
    with pgbouncer(postgres, tmp_path, *pooling) as url:
        remit = Remit(tmp_path / "home", {"REMIT_DATABASE_URL": url})
        for command in ("migrate", "doctor"):
            done = remit.run(command, check=False)
            assert done.returncode and "pool_mode = session" in done.stdout + done.stderr


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """A primary, and a standby that streams from it."""
    monkeypatch.setitem(embedded.SETTINGS, "max_wal_senders", 4)
    with EmbeddedPostgres(tmp_path / "a") as primary:
        with (primary.data / "pg_hba.conf").open("a") as rules:
            rules.write("local replication all scram-sha-256\n")
        sql(primary, "SELECT pg_reload_conf()")
        standby = EmbeddedPostgres(tmp_path / "b")
        source = ("--dbname", database_url(primary.connect), "--checkpoint=fast", "--no-sync")
        subprocess.run([binary("pg_basebackup"), *source, "-R", "-D", standby.data], check=True)
        standby._password = primary._password

        def prepare(_options):
            embedded._hand_over(standby.data)
            embedded._make_afresh(standby._sockets)

        monkeypatch.setattr(standby, "_prepare", prepare)
        with standby:
            yield primary, standby


def on_standby(standby, query):
    command = [binary("psql"), "-XAtc", query, database_url(standby.connect)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_after_a_failover_calls_and_revocations_go_to_the_new_primary(pair, tmp_path):
    primary, standby = pair
    # The standby comes first, so that Remit must pass it over.
    hosts = f"{standby.connect['host']},{primary.connect['host']}"
    url = database_url(primary.connect | {"host": hosts})
    with Remit(tmp_path / "home", {"REMIT_DATABASE_URL": url}) as remit:

        def readiness():
            return remit._http.get(f"{remit.gateway_url}/readyz").status_code

        session = serving(remit, tmp_path)
        assert runs(remit, session)
        # The old primary is fenced, and keeps its connections.
        sql(
            primary,
            "ALTER SYSTEM SET default_transaction_read_only = on",
            "SELECT pg_reload_conf()",
        )
        eventually(lambda: readiness() == 503)
        assert revoke(remit, session) == 503 and not runs(remit, session)
        alone = {"REMIT_DATABASE_URL": database_url(standby.connect)}
        assert "read-only" in remit.run("doctor", env=alone, check=False).stdout
        newest = "SELECT seq FROM heads"
        eventually(lambda: on_standby(standby, newest) == on_standby(primary, newest))
        assert on_standby(standby, "SELECT pg_promote()") == "t"
        eventually(lambda: readiness() == 200 and runs(remit, session))
        assert revoke(remit, session) == 200 and not runs(remit, session)
        remit.run("audit", "verify")
