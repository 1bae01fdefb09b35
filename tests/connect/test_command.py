"""`remit connect` against a fresh installation, and what it wrote, run as a client would run it."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from remit.cli import cli
from remit.sdk import sessionfile
from tests.connect.homes import SECRET, value_of, write
from tests.support import ROOT
from tests.surfaces.clients import before

SERVER = {"command": sys.executable, "args": [str(ROOT / "bench/upstream.py"), "stdio"]}


@pytest.fixture
def connect(remit, home, monkeypatch):
    for name in ("REMIT_HOME", "REMIT_TENANT", "REMIT_ADMIN_TOKEN"):
        monkeypatch.setenv(name, remit.env[name])

    def run(*words, status=0, **options):
        result = CliRunner().invoke(cli, ["connect", *words], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.output

    yield run
    for backup in remit.home.glob("backups/*"):
        backup.unlink()


def upstreams(remit):
    return {u["name"]: u for u in remit.api("GET", "/v1/config").json().get("upstreams", ())}


def run_hook(app, tool, **arguments):
    [hook] = value_of(app.hook_file)["hooks"][app.before[0]][-1]["hooks"]
    event = json.dumps(before(app.name, tool, arguments))
    return subprocess.run(hook["command"], shell=True, input=event, text=True, capture_output=True)


async def test_a_newcomer_connects_with_one_confirmation(remit, home, connect, admin_page):
    app = home.furnish("claude-code")
    own = {"mcpServers": {"notes": SERVER | {"env": {"NOTES_KEY": SECRET}}}}
    write(app.sections[0].file, json.dumps({"projects": {str(home.project): own}}, indent=2))
    files = home.snapshot()
    command = await asyncio.create_subprocess_exec(
        *(*remit.program, "connect", "claude-code", "--wait", "60"),
        env=remit._environment({"HOME": home.path, "REMIT_ADMIN_TOKEN": None}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    command.stdin.write(b"y\ny\n")
    await command.stderr.readline()
    await admin_page.goto((await command.stderr.readline()).decode().strip())
    assert "claude-code-for-owner" in await admin_page.inner_text("main")
    assert (home.snapshot(), upstreams(remit)) == (files, {})
    await admin_page.get_by_role("button", name="Confirm").click()
    output, errors = (data.decode() for data in await command.communicate())

    assert (command.returncode, errors) == (0, "")
    assert re.search(r'^-.*"NOTES_KEY": "\*+"', output, re.MULTILINE)
    await admin_page.goto(f"{remit.admin_url}/sessions")
    assert "assistant for owner in “claude-code”" in await admin_page.inner_text("main")
    assert remit.api("GET", "/v1/sessions").json()[0]["client"] == "claude-code"
    assert "notes has 6 tool(s) that stay hidden" in output
    token = sessionfile.load(str(remit.home / "sessions/claude-code.json")).token
    assert token not in output + str(home.snapshot())
    assert run_hook(app, "Read", file_path="/srv/app/a.txt").returncode == 0
    assert run_hook(app, "Write", file_path=str(app.hook_file)).returncode == 2
    decided = len(remit.records("decision"))
    assert run_hook(app, "mcp__remit__notes__echo").returncode == 0
    assert len(remit.records("decision")) == decided

    remit.apply(
        {"upstreams": [upstreams(remit)["notes"] | {"tools": {"*": {"tier": "READ_ONLY"}}}]}
    )
    entry = value_of(app.sections[0].file)["mcpServers"]["remit"]
    async with Client(
        StdioServerParameters(command=entry["command"], args=entry["args"])
    ) as client:
        assert (await client.call_tool("notes__echo", {"text": "hi"})).content[0].text == "hi"

    connected, records = home.snapshot(), len(remit.records("delegation"))
    assert "was connected already" in connect("claude-code", env={"REMIT_ADMIN_TOKEN": None})
    assert (home.snapshot(), len(remit.records("delegation"))) == (connected, records)
    connect("claude-code", "--undo", "--yes")
    assert home.snapshot() == files
    answer = remit.call({"url": f"{remit.gateway_url}/mcp", "token": token}, "notes__echo")
    assert answer["result"]["_meta"]["remit/decision"]["reasons"][0]["code"] == "revoked"


@pytest.mark.parametrize(
    ("words", "typed", "status"), [(["--dry-run"], "", 0), ([], "y\nn\n", 0), ([], "", 1)]
)
def test_nothing_changes_without_a_yes(remit, home, connect, words, typed, status):
    home.furnish("codex")
    files, records = home.snapshot(), remit.records()
    output = connect("Codex", *words, input=typed, status=status)
    assert "nothing was changed" in output.lower()
    assert SECRET not in output
    assert (home.snapshot(), remit.records()) == (files, records)


def test_what_cannot_move_stays_and_no_server_is_overwritten(remit, home, connect):
    remit.apply({"upstreams": [{"name": "taken"}, {"name": "same", "command": ["same-server"]}]})
    app = home.app("vscode")
    staying = {
        "asks": {"command": "x", "env": {"KEY": "${input:key}"}},
        "greedy": {"command": "x", "env": {"KEY": "${env:REMIT_ADMIN_TOKEN}"}},
        "relative": {"command": "x", "args": ["."]},
        "off": {"command": "x", "disabled": True},
    }
    moving = {
        "taken": {"command": "no-such-server", "args": ["${env:FOLDER}"]},
        "same": {"command": "same-server"},
    }
    write(app.sections[0].file, json.dumps({"servers": staying | moving}))
    write(app.shared.file, '{"servers": {"team": {"command": "team-server", "args": ["."]}}}')
    output = connect("vscode", "--yes", env={"FOLDER": "/srv"})

    assert list(value_of(app.sections[0].file)["servers"]) == [*staying, "remit"]
    assert re.findall(r"(\w+) stays outside", output) == ["asks", "greedy", "relative", "team"]
    assert "taken-vscode does not work from Remit yet" in output
    assert upstreams(remit)["taken"] == {"name": "taken"}
    assert upstreams(remit)["taken-vscode"]["command"] == ["no-such-server", "/srv"]
    connect("vscode", "--yes", "--project")
    assert upstreams(remit)["team"]["cwd"] == str(home.project)
    assert value_of(app.shared.file) == {"servers": {}}


def test_a_person_whom_no_policy_permits_is_told_and_keeps_a_working_client(remit, home, connect):
    remit.apply({"upstreams": [{"name": "cursor", "profile": "cursor"}]})
    files = home.snapshot()
    assert "No policy permits owner to use the upstream cursor" in connect("cursor", "-y", status=1)
    assert home.snapshot() == files


def test_the_token_on_disk_connects_nothing_by_itself(remit, home, connect):
    files, sessions = home.snapshot(), remit.api("GET", "/v1/sessions").json()
    output = connect("gemini", "-y", "--wait", "1", status=1, env={"REMIT_ADMIN_TOKEN": None})
    assert "Nobody confirmed" in output
    assert (home.snapshot(), remit.api("GET", "/v1/sessions").json()) == (files, sessions)
    assert "gemini" not in upstreams(remit)


def test_settings_that_undercut_remit_are_pointed_out(home, connect):
    app = home.app("gemini")
    settings = {
        "hooksConfig": {"enabled": False},
        "tools": {"exclude": ["mcp_risky_delete"]},
        "mcpServers": {"risky": {"command": "no-such-server"}},
    }
    write(app.hook_file, json.dumps(settings))
    output = connect("gemini", "--yes")
    assert "`hooksConfig.enabled`" in output
    assert "the rules no longer match" in output


def test_hook_settings_in_an_unusual_place_are_guarded_too(remit, home, connect, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.path / "work profile"))
    records = remit.records()
    assert "720 hours at most" in connect("claude-code", "-y", "--hours", "800", status=1)
    assert remit.records() == records
    connect("claude-code", "--yes")
    app = home.app("claude-code")
    assert run_hook(app, "Read", file_path=str(app.hook_file)).returncode == 0
    assert run_hook(app, "Write", file_path=f"{app.hook_file}.txt").returncode == 0
    assert run_hook(app, "Write", file_path=str(app.hook_file)).returncode == 2


def test_connecting_offers_to_keep_arguments(remit, home, connect):
    assert "--keep-arguments 30" in connect("codex", "-y", "--no-import")
    assert "kept for 7 days" in connect("codex", "-y", "--no-import", "--keep-arguments", "7")
    assert remit.records("config")[-1]["section"] == "settings"


def test_the_doctor_tells_of_a_connection_that_has_ended(remit, home, connect):
    def findings():
        return CliRunner().invoke(cli, ["doctor"], catch_exceptions=False).output

    connect("codex", "--yes")
    assert "codex is connected" in findings()
    root = sessionfile.load(str(remit.home / "sessions/codex.json")).delegation
    assert remit.api("POST", f"/v1/delegations/{root}/revoke").is_success
    assert "calls are blocked. Run `remit connect codex`" in findings()
    connect("codex", "--yes")
    assert "codex is connected" in findings()
    connect("codex", "--undo", "--yes")
