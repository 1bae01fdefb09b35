"""Undo as people meet it: a real hook, a real file server, the command and the pages."""

import asyncio
import re
import subprocess
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from remit.gateway.enforce import Attempt, enforce
from remit.gateway.state import Gateway
from tests.enforce.world import INSTALLATION, World
from tests.support import eventually, require_npm
from tests.support.running import PROGRAM
from tests.surfaces.agents import Agent
from tests.undo.desk import state_of

CONFIG = """
    upstreams: [{name: claude-code, profile: claude-code}]
    agents: [{name: free, trust: PLATFORM_TRUSTED, caps: none, escalate_at: never}]
    policies: [{name: all, cedar: "permit (principal, action, resource);"}]
    settings: {hold_seconds: 0}
"""


@dataclass
class Conversation:
    agent: Agent
    project: object

    def hook(self, moment, command):
        event = {"hook_event_name": moment, "session_id": "talk", "cwd": str(self.project)}
        event |= {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
        return self.agent.hook("claude-code", event)

    def run(self, command):
        assert self.hook("PreToolUse", command) is None
        subprocess.run(["sh", "-c", command], cwd=self.project, check=True)
        self.hook("PostToolUse", command)
        return self.agent.remit.records("decision")[-1]


@pytest.fixture
def talk(remit, tmp_path, monkeypatch):
    remit.apply(CONFIG)
    project = tmp_path.resolve() / "project"
    project.mkdir()
    monkeypatch.setattr(remit, "cwd", project)
    for name, text in {
        ".env": "KEY=mine\n",
        ".env.example": "KEY=\n",
        "notes.md": "mine\n",
    }.items():
        (project / name).write_text(text)
    agent = Agent(remit, tmp_path, "free")
    agent.env["CLAUDE_PROJECT_DIR"] = project
    return Conversation(agent, project)


def test_the_command_steps_back_through_a_hooks_calls(remit, talk):
    first = state_of(talk.project)
    talk.run("cp .env.example .env.local")
    talk.run(": > notes.md")
    assert f"revert      {talk.project}/notes.md" in remit.run("undo", "--dry-run").stdout
    assert (talk.project / "notes.md").read_text() == ""
    remit.run("undo")
    done = remit.run("undo")
    assert state_of(talk.project) == first
    remit.run("undo", re.search(r"`remit undo (\d+)`", done.stdout)[1])
    assert (talk.project / ".env.local").read_text() == "KEY=\n"
    assert remit.run("audit", "verify").returncode == 0


def test_the_command_keeps_to_the_project_that_it_is_run_in(remit, talk):
    for folder in (".git", "src", "nested/.git", "../other"):
        (talk.project / folder).mkdir(parents=True)
    talk.run("rm notes.md")
    talk.run("sh -c 'touch made'; python3 -c pass")
    for folder in ("nested", "../other"):
        remit.cwd = (talk.project / folder).resolve()
        refused = remit.run("undo", check=False)
        assert f"keeps in {remit.cwd}, so there is nothing to undo" in refused.stderr
    remit.cwd = talk.project / "src"
    remit.run("undo")
    assert "notes.md" in remit.run("undo", "--dry-run").stdout
    remit.cwd = (talk.project / "../other").resolve()
    assert "notes.md" in remit.run("undo", env={"HOME": remit.cwd}).stdout


def test_an_agent_can_neither_undo_nor_reach_the_copies(remit, talk):
    record = talk.run("rm notes.md")["seq"]
    assert "administrative commands" in talk.hook("PreToolUse", "remit undo")
    assert "own data folder" in talk.hook("PreToolUse", f"cat {remit.home}/undo/*")
    # What it could find on disk only asks a person.
    asked = remit.run("undo", record, "--wait", 1, check=False, env={"REMIT_ADMIN_TOKEN": None})
    assert "Nobody confirmed" in asked.stderr
    assert not (talk.project / "notes.md").exists()


def test_a_file_servers_write_is_undone_but_later_work_is_not(remit, talk):
    server = require_npm("@modelcontextprotocol/server-filesystem") / "dist" / "index.js"
    command = ["node", str(server), str(talk.project)]
    remit.apply({"upstreams": [{"name": "files", "command": command, "profile": "filesystem"}]})
    notes, session = talk.project / "notes.md", remit.session("free")

    def write():
        answer = remit.call(session, "files__write_file", path=str(notes), content="agent")
        return "result" in answer and not answer["result"].get("isError")

    eventually(write)
    notes.write_text("later")
    refused = remit.run("undo", "--session", session["delegation"], check=False)
    assert (refused.returncode, notes.read_text()) == (1, "later")
    remit.run("undo", "--session", session["delegation"], "--overwrite")
    assert notes.read_text() == "mine\n"


async def test_the_buttons_show_what_will_change_and_do_only_that(remit, talk, admin_page):
    page, first = admin_page, state_of(talk.project)
    talk.run("mkdir made && mv .env.example made")
    record = talk.run("echo agent > notes.md")
    await page.goto(f"{remit.admin_url}/activity/{record['seq']}")
    await page.get_by_role("link", name="Undo its file changes").click()
    await page.locator("ins", has_text="mine").wait_for()
    (talk.project / "notes.md").write_text("later")
    await page.get_by_role("button", name="Undo").click()
    await page.get_by_text("changed since you were shown").wait_for()
    assert (talk.project / "notes.md").read_text() == "later"

    await page.goto(f"{remit.admin_url}/sessions/{record['session']}")
    await page.get_by_role("link", name="Undo its file changes").click()
    await page.get_by_label("Overwrite later work").check()
    await page.get_by_role("button", name="Undo").click()
    await page.get_by_text("Undone.").wait_for()
    assert state_of(talk.project) == first


async def test_without_a_token_the_command_is_confirmed_in_the_browser(remit, talk, admin_page):
    talk.run("rm notes.md")
    env = remit._environment({"REMIT_ADMIN_TOKEN": None})
    command = await asyncio.create_subprocess_exec(
        *PROGRAM, "undo", "--wait", "60", cwd=talk.project, env=env, stderr=subprocess.PIPE
    )
    await command.stderr.readline()
    await admin_page.goto((await command.stderr.readline()).decode().strip())
    await admin_page.get_by_text(f"{talk.project}/notes.md").wait_for()
    await admin_page.get_by_role("button", name="Confirm").click()
    assert await command.wait() == 0
    assert (talk.project / "notes.md").read_text() == "mine\n"


@pytest.mark.parametrize("networked", [False, True])
async def test_a_gateway_on_a_network_keeps_no_callers_files(open_db, db, tmp_path, networked):
    async with World() as world:
        await world.start(db)
        caller = (await world.session()).caller
        gateway = Gateway(db, replace(INSTALLATION, data_folder=str(tmp_path), networked=networked))
        await world.enter_async_context(gateway.running())
        (file := tmp_path.parent / f"{tmp_path.name}.txt").write_text("the server's own")
        decision = await enforce(gateway, caller, Attempt("app", "write", {"path": str(file)}))
        assert decision.call.undoable is not networked
        assert (tmp_path / "undo").exists() is not networked


def test_a_delete_is_routine_only_if_its_files_were_kept(remit, talk, tmp_path):
    limits = {"trust": "PLATFORM_TRUSTED", "caps": "none", "escalate_at": "EXTERNAL_COMMS"}
    remit.apply({"agents": [{"name": "routine", "routine": ["workspace"], **limits}]})
    talk.agent = Agent(remit, tmp_path, "routine")
    subprocess.run("mkdir src data; echo 1 > src/a", shell=True, cwd=talk.project, check=True)
    first = state_of(talk.project)
    record = talk.run("rm -r src notes.md")
    assert record["routine"] == ["workspace"]
    remit.run("undo", record["seq"])
    assert state_of(talk.project) == first
    with (talk.project / "data/model").open("wb") as sparse:
        sparse.truncate(3 * 2**30)
    assert f"much of it in {talk.project}/data" in talk.hook("PreToolUse", "rm -r data")
