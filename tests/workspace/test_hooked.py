"""The hooks that `remit connect` writes, run as each client runs them."""

import json
import re
import subprocess
import sys

import pytest

from remit.sdk import sessionfile
from tests.support import ROOT, eventually
from tests.support.running import Remit, tenant_env
from tests.surfaces.clients import CLIENTS, EVENTS, before, spelled
from tests.upgrade.test_release import SETTINGS
from tests.workspace.desk import furnish, git

ROWS = {
    "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    "write_file": {"tier": "INTERNAL_MODIFY", "arguments": {"path": "path"}},
}
WARY = """@escalate forbid (principal, action in Action::"served", resource)
when { context.provenance.state != "clean" };"""
CONFIG = {
    "settings": {"hold_seconds": 0},
    "upstreams": [
        {
            "name": "served",
            "command": [sys.executable, str(ROOT / "bench/upstream.py"), "stdio"],
            "tools": ROWS,
        }
    ],
    "policies": [
        {"name": "all", "cedar": "permit (principal, action, resource);"},
        {"name": "wary", "cedar": WARY},
    ],
}


class Machine(Remit):
    def project(self, name):
        folder = furnish(self.home.parent / "code" / name, {"src/a.py": ""})
        git(folder, "init", "-q")
        return folder

    def hook(self, client, talk, start, tool, arguments, cwd=None):
        """What the hook says of a call, or nothing if it may run."""
        hooks = json.loads((self.home.parent / SETTINGS[client][0]).read_text())["hooks"]
        entry = hooks[EVENTS[client][0]][-1]
        transcript = self.home.parent / f"{talk}.jsonl"
        transcript.write_text(json.dumps({"type": "session_meta", "payload": {"cwd": str(start)}}))
        event = before(client, tool, arguments) | {
            "cwd": str(cwd or start),
            "conversation_id" if client == "cursor" else "session_id": talk,
            "workspace_roots": [str(start)],
            "transcript_path": str(transcript),
        }
        folders = dict.fromkeys(("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"), start)
        done = subprocess.run(
            entry.get("hooks", [entry])[0]["command"],
            shell=True,
            input=json.dumps(event),
            text=True,
            capture_output=True,
            env=self._environment(folders),
        )
        return done.stderr

    def sessions(self, project):
        return [s for s in self.api("GET", "/v1/sessions").json() if s["project"] == str(project)]


@pytest.fixture(scope="module")
def machine(postgres, tmp_path_factory):
    home = tmp_path_factory.mktemp("home").resolve()
    with Machine(home / ".remit", tenant_env(postgres) | {"HOME": home}) as remit:
        remit.up().apply(CONFIG)
        for client in CLIENTS:
            assert "not been used for 30 days" in remit.run("connect", client, "--yes").stdout
        yield remit


@pytest.mark.parametrize("client", CLIENTS)
def test_each_conversation_keeps_to_where_it_began(machine, client):
    app, other = machine.project(f"{client}-app"), machine.project(f"{client}-other")
    touch = spelled(client, "shell", "touch a")
    assert "outside the workspace" in machine.hook(client, "1", app / "src", *touch, cwd=other)
    assert machine.hook(client, "1", app / "src", *touch, cwd=app) == ""
    assert machine.hook(client, "2", other, *touch) == ""
    assert [len(machine.sessions(project)) for project in (app, other)] == [1, 1]


def test_a_cursor_sub_agent_stays_in_its_parents_session(machine):
    app = machine.project("parent")
    assert machine.hook("cursor", "parent", app, "Task", {"prompt": "x"}) == ""
    assert machine.hook("cursor", "child", app, "Read", {"path": "src/a.py"}) == ""
    assert len(machine.sessions(app)) == 1


def test_what_a_conversation_read_follows_it_to_its_mcp_calls_alone(machine):
    app = machine.project("reader")
    hooks = (machine.home.parent / ".claude/settings.json").read_text()
    file = next(word for word in hooks.replace('"', " ").split() if word.endswith(".json"))
    session = {"url": f"{machine.gateway_url}/mcp", "token": sessionfile.load(file).token}

    def is_held(talk):
        arguments = {"path": f"{app}/{talk}"}
        assert (
            machine.hook("claude-code", talk, app, "mcp__remit__served__read_file", arguments) == ""
        )
        return machine.call(session, "served__read_file", **arguments)["result"]["isError"]

    eventually(lambda: not is_held("tainted"))
    assert machine.hook("claude-code", "tainted", app, "ReadMcpResourceTool", {"uri": "a:b"}) == ""
    assert [is_held("clean"), is_held("tainted")] == [False, True]


def test_the_command_line_adds_a_folder_and_gives_answers_that_last(machine):
    app, library = machine.project("command-line"), machine.project("beside")

    def held(talk, line):
        said = machine.hook("claude-code", talk, app, "Bash", {"command": line})
        return re.findall(r"/approvals/([\w-]+)", said)[:1]

    machine.run("approvals", "approve", *held("a", f"touch {library}/a"), "--add-folder")
    assert not held("a", f"touch {library}/b") and held("b", f"touch {library}/b")
    machine.run("approvals", "approve", *held("a", "docker build ."), "--lasts", "session")
    assert not held("a", "docker build .") and not held("a", "docker build .")
    machine.run("approvals", "approve", *held("b", "docker build ."), "--lasts", "ALWAYS")
    assert not held("c", "docker build .") and held("c", "docker push a")


async def test_a_person_sees_the_project_and_adds_a_folder(machine, page):
    app, library = machine.project("shop"), machine.project("library")
    for waiting in machine.pending():
        machine.api("POST", f"/v1/approvals/{waiting['id']}/reject", {})

    def write(name):
        arguments = {"file_path": f"{library}/{name}", "content": "x"}
        return machine.hook("claude-code", "adding", app, "Write", arguments)

    assert "outside the workspace" in write("src/a.py")
    await machine.sign_in(page)
    assert "in the project shop" in await page.inner_text("article.approval")
    await page.get_by_role("button", name="Add this folder").click()
    await page.get_by_text("The folder is in the workspace").wait_for()
    assert [write("src/a.py"), write("b.py")] == ["", ""]
    [session] = machine.sessions(app)
    for path, text in {
        "/sessions": "project shop",
        "/activity": "for owner in shop",
        f"/sessions/{session['id']}": str(library),
    }.items():
        await page.goto(machine.admin_url + path)
        assert text in await page.inner_text("main")
