"""The whole product at once: the official client, the real filesystem server, and a browser."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import psutil
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import descendants, eventually, require_npm

SECRET = "Zx81kQpL0aVw7mTn3RbY5uJc"
both_eras = pytest.mark.parametrize("era", ["auto", "legacy"])


@pytest.fixture(scope="module")
def files(remit, tmp_path_factory):
    server = require_npm("@modelcontextprotocol/server-filesystem") / "dist" / "index.js"
    folder = tmp_path_factory.mktemp("files").resolve()
    (folder / "docs").mkdir()
    (folder / "docs" / "guide.txt").write_text("Welcome")
    (folder / "secrets").mkdir()
    (folder / "secrets" / "key.txt").write_text(SECRET)
    remit.apply(f"""
        upstreams:
          - {{name: files, command: [node, "{server}", "{folder}"], profile: filesystem}}
        agents:
          - name: coder
            trust: PLATFORM_TRUSTED
            escalate_at: INTERNAL_MODIFY
            caps: {{commercial: CONFIDENTIAL}}
        labels:
          - {{prefix: "", hierarchy: commercial, level: INTERNAL}}
          - {{prefix: "{folder}/secrets", hierarchy: commercial, level: HIGHLY-CONFIDENTIAL}}
        policies:
          - {{name: everyone, cedar: "permit (principal, action, resource);"}}
    """)
    return folder


@pytest.fixture
def session(remit, files):
    remit.apply("settings: {hold_seconds: 45}")
    session = remit.session("coder")
    yield session
    remit.api("POST", f"/v1/delegations/{session['delegation']}/revoke", {}).raise_for_status()


@asynccontextmanager
async def agent(session, era):
    headers = {"Authorization": f"Bearer {session['token']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, verify=False) as http:
        transport = streamable_http_client(session["url"], http_client=http)
        async with Client(transport, mode=era) as client:
            assert client.protocol_version == ("2025-11-25" if era == "legacy" else "2026-07-28")
            yield client


def decision(result):
    assert result.is_error
    return result.meta["remit/decision"]


def codes(result):
    return {reason["code"] for reason in decision(result)["reasons"]}


def tally(path):
    """An edit that leaves one more mark each time that it runs."""
    path.write_text("end")
    return {"path": str(path), "edits": [{"oldText": "end", "newText": f"{SECRET} end"}]}


@both_eras
async def test_a_read_is_allowed_and_a_secret_is_denied_every_way(files, session, era):
    guide, key = f"{files}/docs/guide.txt", f"{files}/secrets/key.txt"
    async with agent(session, era) as client:
        assert "files__read_text_file" in {tool.name for tool in (await client.list_tools()).tools}
        result = await client.call_tool("files__read_text_file", {"path": guide})
        assert result.content[0].text == "Welcome"
        for tool, arguments in [
            ("read_text_file", {"path": key}),
            ("read_text_file", {"path": "secrets/key.txt"}),
            ("read_text_file", {"path": f"{files}/docs/../secrets/key.txt"}),
            ("read_multiple_files", {"paths": [guide, key]}),
            ("move_file", {"source": key, "destination": f"{files}/docs/key.txt"}),
            ("move_file", {"source": f"{files}/secrets", "destination": f"{files}/open"}),
            ("directory_tree", {"path": str(files)}),
        ]:
            result = await client.call_tool(f"files__{tool}", arguments)
            assert (decision(result)["outcome"], codes(result)) == ("deny", {"above_cap"})
    assert (files / "secrets" / "key.txt").exists()


@both_eras
@pytest.mark.parametrize(("button", "runs"), [("Approve", 1), ("Reject", 0)])
async def test_a_write_waits_for_the_person(files, session, admin_page, era, button, runs):
    path = files / f"{button}-{era}.txt"
    async with agent(session, era) as client:
        call = asyncio.create_task(client.call_tool("files__edit_file", tally(path)))
        await admin_page.get_by_text(path.name).first.wait_for()
        assert path.read_text() == "end"
        await admin_page.get_by_role("button", name=button, exact=True).click()
        result = await call
    assert path.read_text().count(SECRET) == runs
    assert not result.is_error if runs else codes(result) == {"rejected"}


@both_eras
async def test_a_hold_that_timed_out_resumes_when_repeated(remit, files, session, admin_page, era):
    remit.apply("settings: {hold_seconds: 0.2}")
    path = files / f"repeated-{era}.txt"
    arguments = tally(path)
    async with agent(session, era) as client:
        held = await client.call_tool("files__edit_file", arguments)
        assert decision(held)["outcome"] == "pending"
        assert decision(held)["url"] in held.content[0].text
        await admin_page.goto(decision(held)["url"])
        await admin_page.get_by_role("button", name="Approve", exact=True).click()
        await admin_page.get_by_text("Approved: the request").wait_for()
        assert path.read_text() == "end"
        assert not (await client.call_tool("files__edit_file", arguments)).is_error
        again = await client.call_tool("files__edit_file", arguments)
    assert decision(again)["approval"] != decision(held)["approval"]
    assert path.read_text().count(SECRET) == 1


@both_eras
async def test_the_call_after_a_revocation_is_denied(remit, files, session, era):
    async with agent(session, era) as client:
        assert not (await client.call_tool("files__list_directory", {"path": "docs"})).is_error
        remit.run("revoke", session["delegation"])
        assert codes(await client.call_tool("files__list_directory", {"path": "docs"})) == {
            "revoked"
        }


def test_a_script_of_the_same_user_cannot_approve(remit, files, session):
    remit.apply("settings: {hold_seconds: 0}")
    remit.call(session, "files__edit_file", **tally(files / "scripted.txt"))
    script = {"REMIT_ADMIN_TOKEN": None}
    listed = remit.run("approvals", "list", "--json", env=script).stdout
    [pending] = json.loads(listed)
    assert SECRET not in listed
    tried = remit.run("approvals", "approve", pending["id"], "--wait", 1, env=script, check=False)
    assert tried.returncode == 1
    assert [approval["id"] for approval in remit.pending()] == [pending["id"]]
    on_disk = b"".join(path.read_bytes() for path in remit.home.rglob("*") if path.is_file())
    assert remit.admin_token.encode() not in on_disk
    assert remit.admin_token not in str(psutil.Process(remit.process.pid).environ())
    assert remit.admin_token not in str(descendants(remit.process.pid, psutil.Process.environ))


async def test_the_chain_verifies_holds_no_secret_and_shows_damage(remit, session, superuser):
    remit.call(session, "files__search_files", path="docs", pattern=SECRET)
    remit.call(session, "files__write_file", path=f"secrets/{SECRET}", content=SECRET)
    eventually(lambda: remit.records("result"))
    remit.run("audit", "verify")
    exported = remit.run("audit", "export").stdout
    assert {"allow", "deny"} <= {json.loads(line).get("outcome") for line in exported.splitlines()}
    assert SECRET not in exported

    tenant = remit.env["REMIT_TENANT"]
    seq = await superuser.fetchval(
        "SELECT max(seq) FROM audit WHERE tenant = $1 AND outcome = 'deny'", tenant
    )
    for damage in ("UPDATE audit SET body = replace(body, 'deny', 'allow')", "DELETE FROM audit"):
        await superuser.execute(f"{damage} WHERE tenant = $1 AND seq = $2", tenant, seq)
        found = remit.run("audit", "verify", check=False)
        assert found.returncode == 1
        assert str(seq) in found.stdout + found.stderr
