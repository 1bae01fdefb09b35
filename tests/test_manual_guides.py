"""Each guide, followed to its end from the page itself. The tests play the agent."""

import asyncio
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from subprocess import PIPE

import pytest

from tests.support import ROOT, eventually, require, require_npm, require_sandbox
from tests.support.manual import Reader
from tests.support.running import FREE_PORTS, Remit, tenant_env


@pytest.fixture
def machine(tmp_path):
    """A new home folder. Its admin token stands in for confirming in the browser."""
    (home := tmp_path.resolve() / "home").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "tmp").mkdir()
    path = os.pathsep.join([f"{tmp_path}/bin", os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {"HOME": home, "PATH": path, "TMPDIR": tmp_path / "tmp", "CLAUDE_CONFIG_DIR": None}
    with Remit(home / ".remit", env, cwd=home) as remit:
        yield remit


def stand_in(folder, program, script):
    (folder / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / program).chmod(0o755)


def test_put_your_servers_behind_remit(machine, postgres, tmp_path):
    server = require_npm("@modelcontextprotocol/server-filesystem").resolve() / "dist/index.js"
    stand_in(tmp_path, "npx", f'shift 2; exec node {server} "$@"')
    machine.env |= tenant_env(postgres)
    reader = Reader("servers", machine)
    reader.follow("Start Remit")
    reader.follow("Add a server and its rules")
    reader.follow("Try the rules")

    session = machine.session("assistant", hold_seconds=0)
    eventually(lambda: machine.ask(session, "tools/list", {})["result"]["tools"])
    plan = machine.cwd / "notes/shared/plan.md"

    def write():
        return machine.call(session, "notes__write_file", path="shared/plan.md", content="Plan")

    assert write()["result"]["isError"] and not plan.exists()
    approval = re.search(r"/approvals/(\S+)", reader.follow("Connect your client"))[1]
    machine.run("approvals", "approve", approval)
    write()
    assert plan.read_text() == "Plan"
    assert "Plan" in str(machine.call(session, "notes__read_text_file", path="shared/plan.md"))
    reader.follow("See what happened")
    assert reader.unfollowed() == []


def test_let_a_coding_agent_work_unattended(machine, postgres):
    require_sandbox()
    machine.env |= tenant_env(postgres)
    reader = Reader("coding-agent", machine)
    reader.follow("Connect the agent")
    machine.apply({"settings": {"hold_seconds": 0}})

    settings, project = machine.cwd / ".claude/settings.json", machine.cwd / "project"
    hook = json.loads(settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    (project / "src").mkdir(parents=True)
    (project / "src/main.py").write_text("print()")
    (project / ".env").write_text("API_KEY=1")
    subprocess.run([require("git"), "init", "-q", project], check=True)

    def tell(name, line):
        event = {"hook_event_name": name, "session_id": "1", "cwd": str(project)}
        event |= {"tool_name": "Bash", "tool_input": {"command": line}, "tool_use_id": line}
        done = subprocess.run(hook, shell=True, input=json.dumps(event), text=True, stdout=PIPE)
        return done.stdout

    rows = re.findall(r"^\| (`.*) \| (.*) \|$", reader.sections["Give it a task"], re.MULTILINE)
    assert rows
    for lines, outcome in rows:
        for line in re.findall("`(.+?)`", lines):
            answer = tell("PreToolUse", line)
            assert ("/approvals/" in answer) == outcome.startswith("Asks"), line
            assert ("permissionDecision" in answer) == outcome.startswith("Asks"), line
            assert ("updatedInput" in answer) == ("sandbox" in outcome), line
            if line == "rm -r src":
                subprocess.run(shlex.split(line), cwd=project, check=True)
            tell("PostToolUse", line)

    assert reader.follow("Answer when it asks").count("/approvals/") == len(machine.pending())
    machine.cwd = project
    reader.follow("Take a change back")
    assert (project / "src/main.py").read_text() == "print()"
    reader.follow("Keep it running, or stop")
    assert not settings.exists() and reader.unfollowed() == []


async def test_run_it_for_a_team(machine, postgres, provider, page, tmp_path):
    """Compose only checks the guide's settings. tests/ops/test_compose.py runs its services."""
    compose = f"{require('docker-compose')} --file {ROOT}/compose.yaml --env-file .env"
    stand_in(tmp_path, "docker", f"exec {compose} config")
    machine.env["REMIT_ADMIN_TOKEN"] = None
    with (
        Remit(tmp_path / "server", tenant_env(postgres) | provider.env) as server,
        socket.socket() as tickets,
    ):
        tickets.bind(("127.0.0.1", 0))
        server.launch("up", *FREE_PORTS, "--public-url", "https://mcp.example")
        server.admin_url = server.wait_for(r"Admin app +(\S+)/")[1]
        server.wait_for("Ctrl-C")
        here = {
            "remit login": "remit login --wait 100",
            "remit apply": "remit apply --wait 100",
            "https://remit.example.com:8471": server.admin_url,
            "https://tickets.example.com": f"http://127.0.0.1:{tickets.getsockname()[1]}",
        }
        reader = Reader("team", machine, here)
        assert "group:engineering" in reader.follow("Start the services")

        command = asyncio.create_task(asyncio.to_thread(reader.follow, "Sign in"))
        code, url = (await asyncio.to_thread(reader.wait_for, r"code (\S+):\s+(\S+)\n")).groups()
        await page.goto(url)
        await provider.sign_in(page)
        await page.get_by_label("Code").fill(code)
        await page.get_by_role("button", name="Sign it in").click()
        await command

        command = asyncio.create_task(asyncio.to_thread(reader.follow, "Say who may do what"))
        await page.goto((await asyncio.to_thread(reader.wait_for, r"(http\S+/confirm/\S+)\n"))[1])
        await page.get_by_role("button", name="Confirm").click()
        await command

        server.apply({"people": [{"id": "bo", "groups": ["engineering"]}]})
        for tool, outcome in (("search", "Allowed"), ("close", "Held.*on-call")):
            explained = server.run("explain", f"tickets__{tool}", "{}", "--person", "bo").stdout
            assert re.match(outcome, explained, re.DOTALL), explained
        assert "intact" in reader.follow("Keep watch")
        assert reader.unfollowed() == ["Connect each person"]
