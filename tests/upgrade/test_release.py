"""What release 0.1.0 stored, opened by this version. `make.py` tells how it was used."""

import json
import subprocess
import sys
import tarfile
import tomllib
from functools import partial

import pytest
import yaml
from mcp import Client, StdioServerParameters

from tests.support.running import Remit, tenant_env
from tests.surfaces.clients import CLIENTS, before, spelled
from tests.upgrade.stored import HERE, ORIGIN, environment_in, outcome, until_up

SECRET = "a-stored-secret"
READ = "Write to stranger@example.net"
# The file of each client's hooks, their event, and the file and key of its servers.
SETTINGS = {
    "claude-code": (".claude/settings.json", "PreToolUse", ".claude.json", "mcpServers"),
    "codex": (".codex/hooks.json", "PreToolUse", ".codex/config.toml", "mcp_servers"),
    "cursor": (".cursor/hooks.json", "preToolUse", ".cursor/mcp.json", "mcpServers"),
    "gemini": (".gemini/settings.json", "BeforeTool", ".gemini/settings.json", "mcpServers"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(HERE / "0.1.0.tar.xz") as archive:
        # Unlike the argument `filter`, Debian 12's Python does not mind this.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
    for path in (
        *folder.glob("home/.*/**/*.json"),
        *folder.glob("home/.*.json"),
        *folder.glob("home/.codex/*.toml"),
    ):
        text = path.read_text().replace(f"{ORIGIN}/venv/bin/python", sys.executable)
        path.write_text(text.replace(ORIGIN, str(folder)))
    return folder


@pytest.fixture(scope="module")
def environment(folder):
    return environment_in(folder)


@pytest.fixture(scope="module")
def upgraded(folder, environment):
    with Remit(folder / "home" / ".remit", environment) as remit:
        until_up(remit.up())
        yield remit


@pytest.fixture
def call(upgraded, folder):
    tokens = json.loads((folder / "tokens.json").read_text())
    return lambda name, *tool, **arguments: outcome(upgraded, tokens[name], *tool, **arguments)


def check_chain(remit, folder):
    assert json.loads(remit.run("audit", "verify", "--json").stdout)["ok"]
    stored = map(json.loads, (folder / "audit.jsonl").read_text().splitlines())
    old = [(r["seq"], r["hash"]) for r in stored if "hash" in r and "seq" in r]
    assert len(old) > 20
    assert [(r["seq"], r["hash"]) for r in remit.records() if "hash" in r][: len(old)] == old


def check_configuration(remit, folder):
    """Every stored field keeps its value. Default policies may improve, and fields may be new."""
    old = yaml.safe_load((folder / "export.yaml").read_text())
    new = yaml.safe_load(remit.run("export").stdout)
    assert old.pop("settings").items() <= new["settings"].items()
    old["policies"] = [policy for policy in old["policies"] if policy["name"].startswith("in-")]
    del old["pins"]
    for section, items in old.items():
        for item in items:
            assert any(item.items() <= kept.items() for kept in new[section]), item


def check_policies(call):
    assert call("key") == SECRET[::-1]
    assert call("read", path="/srv/closed/a") == call("rego") == call("xacml") == {"forbidden"}
    assert call("read", path="/srv/board/a") == {"above_cap"}


def test_the_configuration_and_its_secrets_are_whole(upgraded, folder, call):
    check_configuration(upgraded, folder)
    check_policies(partial(call, "ann"))
    assert not any(
        agent.get("routine") for agent in upgraded.api("GET", "/v1/config").json()["agents"]
    )


def test_budgets_and_revocations_carry_on(call):
    assert call("spent", "refund", amount=11) == call("child", "refund", amount=11) == {"budget"}
    assert call("child", "refund", amount=10) == READ
    assert [call("child", "key"), call("spent", "key")] == [SECRET[::-1], {"budget"}]
    assert call("child", "read", path="/srv/a") != READ
    assert call("revoked", "key") == {"revoked"}


def test_a_session_remembers_what_it_read(upgraded, call):
    call("tainted", "key")
    assert upgraded.records("decision")[-1]["provenance"] == "tainted"


def test_approvals_carry_on(upgraded, call):
    [waiting] = upgraded.pending()
    assert (waiting["tool"], waiting["arguments"]) == ("shop__send", {"amount": 2})
    assert upgraded.api("GET", f"/v1/approvals/{waiting['id']}").json()["summary"]
    upgraded.api("POST", f"/v1/approvals/{waiting['id']}/approve", {}).raise_for_status()
    # The release did not bind an answer to where its call runs, so those calls ask again.
    assert {call("asking", "send", amount=amount) for amount in range(3)} == {"pending"}
    # Its standing approvals covered more than their cards said.
    assert call("standing", "send", amount=7) == "pending"
    assert upgraded.api("GET", "/v1/standing-approvals").json() == []


@pytest.mark.parametrize("client", CLIENTS)
async def test_the_command_lines_that_connect_wrote_work(upgraded, folder, client):
    hook_file, event, server_file, key = SETTINGS[client]
    [entry] = json.loads((folder / "home" / hook_file).read_text())["hooks"][event]
    environment = upgraded._environment({"REMIT_ADMIN_TOKEN": None, "REMIT_HOME": None})

    def status_of(command):
        asked = json.dumps(before(client, *spelled(client, "shell", command))).encode()
        line = entry.get("hooks", [entry])[0]["command"]
        return subprocess.run(line, shell=True, input=asked, env=environment, cwd=folder).returncode

    assert [status_of("ls"), status_of("git push --force origin main")] == [0, 2]
    assert [status_of("touch a"), status_of("touch /opt/a")] == [0, 2]
    own = [s for s in upgraded.api("GET", "/v1/sessions").json() if s["client"] == client]
    assert [s["connection"] == s["id"] for s in own] == [False, True]
    load = tomllib.loads if client == "codex" else json.loads
    server = load((folder / "home" / server_file).read_text())[key]["remit"]
    started = StdioServerParameters(command=server["command"], args=server["args"])
    async with Client(started) as bridge:
        assert (await bridge.call_tool("shop__key", {})).content[0].text == SECRET[::-1]


def test_the_chain_goes_on_and_its_export_verifies(upgraded, folder):
    check_chain(upgraded, folder)
    upgraded.run("audit", "verify", folder / "audit.jsonl", "--key", folder / "audit.key")


def test_the_backup_restores(folder, environment, tmp_path):
    with Remit(tmp_path / "restored", environment) as remit:
        assert "DAMAGED" not in remit.run("restore", folder / "backup.tar").stdout
        until_up(remit.up())
        check_chain(remit, folder)
        check_configuration(remit, folder)
        check_policies(partial(outcome, remit, remit.session("clerk")["token"]))


def test_the_export_applies_to_a_new_installation(folder, environment, postgres, tmp_path):
    exported = tmp_path / "export.yaml"
    exported.write_text((folder / "export.yaml").read_text().replace("********", SECRET))
    with Remit(tmp_path / "new", environment | tenant_env(postgres)) as remit:
        until_up(remit.up("--config", exported))
        check_configuration(remit, folder)
        check_policies(partial(outcome, remit, remit.session("clerk")["token"]))
