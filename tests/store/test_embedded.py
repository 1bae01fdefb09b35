import os
import signal
import stat
import subprocess
import sys

import asyncpg
import psutil
import pytest

from remit.errors import Refused
from remit.host.datafolder import FolderInUse, claim, master_key
from remit.host.postgres import EmbeddedPostgres
from remit.store.tenants import connected
from tests.support import alive, descendants, eventually, require, send_signal

# Commits one row, prints how many there are, and keeps the server until its input ends.
COUNT_STARTS = """
import asyncio, sys, pathlib, asyncpg
from remit.host.postgres import EmbeddedPostgres

async def count(connect):
    connection = await asyncpg.connect(**connect)
    await connection.execute("CREATE TABLE IF NOT EXISTS starts (); INSERT INTO starts SELECT")
    return await connection.fetchval("SELECT count(*) FROM starts")

with EmbeddedPostgres(pathlib.Path(sys.argv[1])) as server:
    print(asyncio.run(count(server.connect)), server.connect["host"], flush=True)
    sys.stdin.read()
"""


class Host:
    """A process that runs an embedded server."""

    def __init__(self, folder, *prefix, env=None):
        command = [*prefix, sys.executable, "-c", COUNT_STARTS, folder]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
        starts, self.sockets = self.process.stdout.readline().rstrip("\n").split(" ", 1)
        self.starts = int(starts)
        self.children = descendants(self.process.pid)

    def finish(self):
        self.process.communicate(timeout=30)
        eventually(lambda: not any(map(alive, self.children)))
        return self.starts


def server_pid(server):
    return int((server.data / "postmaster.pid").read_text().split()[0])


@pytest.mark.parametrize("name", ["a b, \"c\" $d 'é'", "long" * 60], ids=["odd", "long"])
def test_any_path_works_and_a_killed_host_leaves_nothing(tmp_path_factory, name):
    private = tmp_path_factory.mktemp("p")
    host = Host(private / name)
    assert stat.S_IMODE(os.stat(host.sockets).st_mode) == 0o700
    assert (private / name / "socket").samefile(host.sockets)
    host.process.kill()
    host.finish()
    assert not os.path.exists(host.sockets)
    assert Host(private / name).finish() == 2
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


def test_committed_rows_survive_killing_every_process(tmp_path):
    host = Host(tmp_path)
    everyone = [psutil.Process(host.process.pid), *host.children]
    for action in (signal.SIGSTOP, signal.SIGKILL):
        send_signal(everyone, action)
    assert Host(tmp_path).finish() == 2
    host.finish()


def test_a_server_that_lost_its_keeper_is_stopped_by_the_next_start(tmp_path):
    host = Host(tmp_path)
    keepers = [process for process, name in host.children.items() if name != "postgres"]
    send_signal(keepers, signal.SIGKILL)
    host.process.kill()
    assert Host(tmp_path).finish() == 2
    host.finish()


def test_an_ordinary_user_can_run_it(tmp_path):
    become = [require("unshare"), "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)
    assert Host(tmp_path, *become).finish() == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_can_run_it_where_user_namespaces_are_forbidden(tmp_path):
    (tmp_path / "unshare").symlink_to(require("false"))
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert Host(tmp_path / "pg", env=env).finish() == 1
    assert (tmp_path / "pg" / "data").stat().st_uid != 0
    assert Host(tmp_path / "pg").finish() == 2


async def test_a_dead_server_is_started_again(own_postgres):
    first = server_pid(own_postgres)
    os.kill(first, signal.SIGKILL)
    eventually(
        lambda: own_postgres._status()[-1:] == ["ready"] and server_pid(own_postgres) != first
    )
    async with connected(own_postgres.connect) as connection:
        assert await connection.fetchval("SELECT 1") == 1


async def test_passwords_are_needed_new_at_each_start_and_never_on_disk(tmp_path):
    with EmbeddedPostgres(tmp_path) as first:
        old = first.connect["password"]
    with EmbeddedPostgres(tmp_path) as second:
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(**{**second.connect, "password": old})
        async with connected(second.connect) as connection:
            shown = [await connection.fetchval(f"SHOW {s}") for s in ("fsync", "listen_addresses")]
        assert shown == ["on", ""]
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        content = file.read_bytes()
        assert old.encode() not in content and second.connect["password"].encode() not in content


def test_a_damaged_data_folder_gives_the_cause(tmp_path):
    (tmp_path / "data").mkdir(mode=0o700)
    with pytest.raises(Refused, match=r"(?s)did not start.*postgresql\.conf"):
        EmbeddedPostgres(tmp_path).start()


def test_one_process_at_a_time_has_a_folder(tmp_path):
    with claim(tmp_path), pytest.raises(FolderInUse), claim(tmp_path):
        pass
    with claim(tmp_path):
        pass
    with pytest.raises(Refused, match="is a file"), claim(tmp_path / "remit.lock"):
        pass


def test_the_master_key_is_private_lasting_and_long(tmp_path, monkeypatch):
    monkeypatch.delenv("REMIT_SECRET_KEY", raising=False)
    key = master_key(tmp_path)
    assert master_key(tmp_path) == key
    assert stat.S_IMODE((tmp_path / "master.key").stat().st_mode) == 0o600
    monkeypatch.setenv("REMIT_SECRET_KEY", (tmp_path / "master.key").read_text())
    assert master_key(tmp_path / "elsewhere") == key
    monkeypatch.setenv("REMIT_SECRET_KEY", "short")
    with pytest.raises(Refused, match="shorter"):
        master_key(tmp_path)
