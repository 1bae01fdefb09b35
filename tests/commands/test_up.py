import json
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import alive, descendants, eventually
from tests.support.databases import database_url
from tests.support.running import FREE_PORTS, Remit, tenant_env

NOTES = {"path": "notes/plan.md"}


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def demo_folder(remit):
    return Path(remit.wait_for(r"Demo files +(.+)\n")[1])


def end(remit, number):
    """Signal Remit alone, and see that all it started ends too."""
    family = descendants(remit.process.pid)
    assert "postgres" in family.values()
    remit.process.send_signal(number)
    status = remit.process.wait(30)
    eventually(lambda: not any(map(alive, family)))
    remit.stop()
    return status


def test_the_demo_from_first_start_through_kill_to_clean_stop(tmp_path):
    with Remit(tmp_path / "a home" / ".remit") as remit:
        first_folder = demo_folder(remit.up("--demo"))
        remit.type("d")
        remit.wait_for(r"(?s)allowed +Ship the new.*denied .*HIGHLY-CONFIDENTIAL.*waiting ")
        draft = first_folder / "drafts" / "old-report.md"
        assert draft.exists()
        [held] = eventually(remit.pending)
        remit.run("approvals", "approve", held["id"])
        remit.wait_for(r"(?s)allowed +Deleted.*Activity page")
        assert not draft.exists()
        assert "Another Remit is using" in remit.run("up", *FREE_PORTS, check=False).stderr
        for name in ("", "master.key", "running.json"):
            assert stat.S_IMODE((remit.home / name).stat().st_mode) & 0o077 == 0
        assert remit.admin_token not in (remit.home / "running.json").read_text()
        recorded = len(remit.records())
        end(remit, signal.SIGKILL)

        assert "not running" in remit.run("export", check=False).stderr
        assert len(remit.run("audit", "export").stdout.splitlines()) >= recorded

        remit.up()
        assert not first_folder.exists()
        assert "demo" not in remit.run("export").stdout
        assert end(remit, signal.SIGINT) == 0
        assert "Traceback" not in remit.output
        verified = json.loads(remit.run("audit", "verify", "--json").stdout)
        assert f"signed up to record {verified['records']}." in verified["message"]
        mistyped = remit.run("audit", "verify", check=False, env={"REMIT_TENANT": "defualt"})
        assert "no tenant 'defualt'" in mistyped.stderr


def test_no_call_runs_without_postgres_and_calls_resume_with_it(tmp_path, own_postgres):
    with Remit(tmp_path / "home", tenant_env(own_postgres)) as remit:
        written = demo_folder(remit.up("--demo")) / "new.txt"
        session = remit.session("demo-agent")

        def write():
            return remit.call(session, "demo__write_file", path="new.txt", content="x")

        assert "Friday" in text_of(remit.call(session, "demo__read_file", **NOTES))
        own_postgres.stop()
        assert "database" in json.dumps(write())
        assert "database" in remit.run("approvals", "list", check=False).stderr
        eventually(lambda: httpx.get(f"{remit.gateway_url}/readyz").status_code == 503)
        assert not written.exists()
        own_postgres.start()
        eventually(lambda: write() and written.exists())
        remit.run("audit", "verify")
        assert remit.stop() == 0
        assert not written.parent.exists()


def test_the_parts_run_apart_with_only_a_runtime_role(tmp_path, postgres):
    owner = {**tenant_env(postgres), "REMIT_RUNTIME_PASSWORD": "for this test"}
    role = Remit(tmp_path, owner).run("migrate").stdout.split()[-1]
    url = database_url({**postgres.connect, "user": role, "password": "for this test"})
    env = {"REMIT_DATABASE_URL": url, "REMIT_SECRET_KEY": "k" * 32}
    with Remit(tmp_path / "g", env) as gateway, Remit(tmp_path / "a", env) as admin:
        gateway_url = gateway.launch("serve", "gateway", "--port", 0).wait_for(r"at (\S+)/mcp")[1]
        admin.launch("serve", "admin", "--port", 0, "--gateway-url", gateway_url)
        session = json.loads(admin.run("session-start", "--agent", "assistant", "--json").stdout)
        gateway.call(session, "no__tool")
        assert '"outcome":"deny"' in admin.run("audit", "export").stdout
        assert (gateway.stop(), admin.stop()) == (0, 0)


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = Remit(tmp_path).run("up", "--port", 0, "--admin-port", port, check=False)
    assert f"Port {port} is in use" in done.stderr and "--admin-port" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["up", "--host", "0.0.0.0"], "needs --public-url"),
        (["up", "--public-url", "remit.example/mcp"], "scheme, host and port"),
        (["serve", "gateway"], "needs REMIT_DATABASE_URL"),
        (["audit", "verify"], "no audit log"),
        (["up", "--demo", "--public-url", "https://remit.example"], "this machine only"),
        (["aply"], "Did you mean 'apply'"),
    ],
)
def test_misuse_is_explained_and_makes_no_folder(tmp_path, arguments, words):
    done = Remit(tmp_path / "home").run(*arguments, check=False)
    assert done.returncode and words in done.stderr
    assert not (tmp_path / "home").exists()


def test_help_loads_no_command_and_no_server_library():
    command = [sys.executable, "-X", "importtime", "-m", "remit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and "session-start" in done.stdout
    assert not loaded & {"remit.commands", "store", "pdp", "asyncio", "msgspec", "yaml"}
