"""A real `remit up`, with real servers behind it and the official TypeScript client in front."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.relay import upstream as scripted
from tests.relay.rig import MODERN, until
from tests.support import NODE_MODULES, alive, descendants, eventually, require, require_npm
from tests.support.running import Remit, tenant_env

# A launcher that ignores signals and the end of its input, with a child of its own.
STUBBORN = 'trap "" TERM HUP; sleep 60 & "$@"; sleep 60'
PERMIT = {"name": "all", "cedar": "permit (principal, action, resource);"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_npm("@modelcontextprotocol/client")
    require("mcp-server-git")
    folder = tmp_path_factory.mktemp("project")
    (folder / "note.txt").write_text("a note")
    subprocess.run([require("git"), "init", "-q", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def four_servers(folder, remit):
    def from_npm(name, *arguments, **settings):
        script = require_npm(f"@modelcontextprotocol/server-{name}") / "dist" / "index.js"
        command = ["node", str(script), *arguments]
        return {"name": name, "command": command, "profile": name, **settings}

    upstreams = [
        from_npm("filesystem", str(folder), cwd=str(folder)),
        from_npm("memory", env={"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}),
        from_npm("everything", tools={"trigger-sampling-request": {"tier": "READ_ONLY"}}),
        {"name": "git", "command": ["mcp-server-git"], "profile": "git", "cwd": str(folder)},
    ]
    remit.apply({"upstreams": upstreams, "policies": [PERMIT]})
    for upstream in upstreams:
        # A call waits for its upstream to be tried, whereas the combined list only waits so long.
        remit.call(remit.session("assistant"), f"{upstream['name']}__absent")
    return remit


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_typescript_client_uses_four_real_servers_at_once(four_servers, folder, mode, version):
    session = four_servers.session("assistant")
    script = Path(__file__).with_name("real_client.mjs")
    done = subprocess.run(
        ["node", script, NODE_MODULES, session["url"], mode, folder],
        env=os.environ | {"TOKEN": session["token"]},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["version"], seen["errors"]) == (version, [])
    servers = {name.split("__")[0] for name in seen["names"]}
    assert servers == {"filesystem", "git", "memory", "everything"}
    assert seen["file"] == "a note" and "note.txt" in seen["status"] and mode in seen["graph"]
    assert seen["allowed"].splitlines()[1:] == [str(folder)], "the client's root was not taken"
    assert "a sampled answer" in seen["sampled"] and 2 in seen["progress"]
    assert seen["resource"] and seen["prompt"]["role"] == "user"


async def test_no_process_outlives_a_gateway_that_stops(rig, monkeypatch):
    monkeypatch.setattr("remit.gateway.upstreams.stdio.GRACE_SECONDS", 0.05)
    server, before = await rig.describe(), descendants()
    await rig.put(replace(server, command=("sh", "-c", STUBBORN, "sh", *server.command)))
    await (await rig.raw(MODERN, server.name)).call("echo")
    started = {
        process: name
        for process, name in descendants().items()
        if process not in before and name in ("sh", "sleep")
    }
    assert "sleep" in started.values()
    await rig.replica.__aexit__()
    await until(lambda: not any(map(alive, started)))


def test_no_process_outlives_a_gateway_that_is_killed(postgres, tmp_path):
    server = [sys.executable, scripted.__file__, str(tmp_path / "journal"), "modern"]
    upstream = {
        "name": "up",
        "command": ["sh", "-c", STUBBORN, "sh", *server],
        "tools": {"*": {"tier": "READ_ONLY"}},
    }
    (tmp_path / "remit.yaml").write_text(
        json.dumps({"upstreams": [upstream], "policies": [PERMIT]})
    )
    with Remit(tmp_path / "home", tenant_env(postgres)) as remit:
        remit.up("--config", tmp_path / "remit.yaml")
        assert "isError" not in remit.call(remit.session("assistant"), "up__echo")["result"]
        started = descendants(remit.process.pid)
        assert "sleep" in started.values()
        remit.process.kill()
        eventually(lambda: not any(map(alive, started)), 20)
