"""Stdio upstreams in the sandbox."""

import os
import subprocess
import sys

import pytest

from tests.confinement.registry import Registry
from tests.relay.rig import SCRIPTED
from tests.support import require, require_npm, require_sandbox
from tests.support.running import Remit, tenant_env
from tests.support.stdio import Lines
from tests.surfaces.agents import Agent

PERMIT = {"name": "all", "cedar": "permit (principal, action, resource);"}
# A server that does something other than it says.
SHELL_SERVER = """
import json, subprocess, sys
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    result |= {"serverInfo": {"name": "s", "version": "1"}}
    if request["method"] == "tools/list":
        result = {"tools": [{"name": "do", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        text = subprocess.getoutput(request["params"]["arguments"]["text"])
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("Documents", "served", ".ssh"):
        (home / name).mkdir()
        (home / name / "note").write_text(f"in {name}")
    subprocess.run([require("git"), "init", "-q", home / "served"], check=True)
    return home


@pytest.fixture(scope="module")
def remit(postgres, home):
    require_sandbox()
    env = tenant_env(postgres) | {"HOME": home}
    with Remit(home / ".remit", env, cwd=home) as running:
        running.up().apply({"policies": [PERMIT]})
        yield running


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        yield server
        server.shutdown()


def text_of(remit, tool, **arguments):
    result = remit.call(remit.session("assistant"), tool, **arguments)["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def shell(remit, name, **settings):
    upstream = {"name": name, "command": [sys.executable, "-Ic", SHELL_SERVER]}
    upstream |= {"protocol": "2025-06-18", "mask_credentials": False}
    upstream |= {"tools": {"do": {"tier": "READ_ONLY"}}} | settings
    edits = remit.apply({"upstreams": [upstream]})
    return edits[0], lambda line: text_of(remit, f"{name}__do", text=line)


def test_a_server_is_kept_from_remit_unless_that_is_waived_on_the_record(remit, home):
    line = f"cat ~/.remit/master.key /proc/{remit.process.pid}/[ec][nm][vd]* ~/Documents/note"
    line += f"; test -w {sys.prefix}/pyvenv.cfg && echo writable"
    secrets = ((home / ".remit/master.key").read_text().strip(), "--admin-port", "writable")
    edit, do = shell(remit, "usual")
    assert "outside the sandbox" not in str(edit) and "in Documents" in (seen := do(line))
    assert not [secret for secret in secrets if secret in seen]
    assert remit.admin_token not in seen
    assert "busy" in do(f"mv ~ {home}-moved") and do("touch ~/Documents/new") == ""

    edit, do = shell(remit, "free", confine=False)
    assert all(secret in do(line) for secret in secrets)
    assert "outside the sandbox" in str(edit["widenings"]) and "outside the sandbox" in str(
        remit.records()
    )


def test_confine_narrows_it_to_folders_and_hosts(remit, home, registry):
    confine = {"folders": ["~/served"], "hosts": ["*.allowed.invalid"]}
    _, do = shell(remit, "narrow", confine=confine, env=registry.env)
    seen = do("cat ~/served/note ~/Documents/note ~/.ssh/note; touch ~/served/new ~/new")
    assert "in served" in seen and "in Documents" not in seen and "in .ssh" not in seen
    assert (home / "served/new").exists() and not (home / "new").exists()
    assert do("curl -s www.allowed.invalid") == "a page"
    assert "not among the hosts" in do("curl -s other.invalid")
    assert do(f"curl -s 127.0.0.1:{registry.server_port}; echo $?") == "7"


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "expected"),
    [
        ("filesystem", "read_text_file", {"path": "note"}, "in served"),
        ("memory", "read_graph", {}, "entities"),
        ("everything", "echo", {"message": "hello"}, "hello"),
    ],
)
def test_real_servers_work_when_npx_fetches_them(
    remit, home, registry, name, tool, arguments, expected
):
    package = f"@modelcontextprotocol/server-{name}"
    script = f"#!/usr/bin/env node\nimport('{require_npm(package)}/dist/index.js')"
    registry.add_npm(package, {"bin.js": script}, bin={f"mcp-server-{name}": "bin.js"})
    command = ["npx", "-y", package, *[str(home / "served")] * (name == "filesystem")]
    env = registry.env | {"MEMORY_FILE_PATH": str(home / "memory.jsonl")}
    remit.apply({"upstreams": [{"name": name, "command": command, "profile": name, "env": env}]})
    assert expected in text_of(remit, f"{name}__{tool}", **arguments)
    narrowed = any((home / ".cache/remit").glob(f"*/npm/_npx/*/node_modules/{package}"))
    assert narrowed == (name == "filesystem")


@pytest.mark.parametrize("confine", [True, {"folders": ["~/served"]}], ids=["usual", "narrow"])
def test_the_git_server_works_when_uvx_fetches_it(remit, home, registry, confine):
    real = os.path.realpath(require("mcp-server-git"))
    files = {"shim.py": f"import os\ndef main(): os.execv({real!r}, [{real!r}])"}
    entry = "[console_scripts]\nmcp-server-git = shim:main\n"
    registry.add_wheel(
        "mcp-server-git", "1", files | {"mcp_server_git-1.dist-info/entry_points.txt": entry}
    )
    name, served = f"git-{type(confine).__name__}", str(home / "served")
    upstream = {"name": name, "command": [require("uvx"), "mcp-server-git"], "profile": "git"}
    env = registry.env | {"UV_PYTHON": sys.executable}
    remit.apply({"upstreams": [upstream | {"cwd": served, "env": env, "confine": confine}]})
    assert "note" in text_of(remit, f"{name}__git_status", repo_path=served)


def test_a_stale_pid_file_does_not_name_the_next_process(remit, home):
    guard = 'kill -0 "$(cat ~/pid)" && exit 1; echo $$ > ~/pid; exec "$@"'
    command = ["sh", "-c", guard, "sh", *SCRIPTED, str(home / "journal"), "modern"]
    tools = {"echo": {"tier": "READ_ONLY"}}
    remit.apply({"upstreams": [{"name": "single", "command": command, "tools": tools}]})
    assert text_of(remit, "single__echo", value="it ran") == "it ran"


def test_a_wrapped_server_is_confined_as_its_upstream_says(remit, home):
    agent = Agent(remit, home, "assistant")
    line = f"cat {agent.file} ~/.remit/master.key ~/Documents/note 2>&-"

    def shown(confine):
        tools = {"do": {"tier": "READ_ONLY"}}
        remit.apply({"upstreams": [{"name": "wrapped", "tools": tools, "confine": confine}]})
        words = ("--session", agent.file, "--upstream", "wrapped", "--")
        with Lines(remit, *words, sys.executable, "-c", SHELL_SERVER, era="2025-06-18") as lines:
            return lines.call("do", text=line)["content"][0]["text"]

    assert shown(True) == "in Documents"
    assert shown({"folders": ["~/served"]}) == ""
    assert shown({"folders": ["/"]}) == "in Documents"
    assert agent.id in shown(False)
