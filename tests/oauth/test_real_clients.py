"""The official clients, given only a URL, with a person at a real browser."""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support import NODE_MODULES, ROOT, require_npm
from tests.support.ports import free_port
from tests.support.provider import ADMINISTRATOR
from tests.support.running import Remit, tenant_env

CONFIG = {
    "upstreams": [
        {
            "name": "bench",
            "command": [sys.executable, str(ROOT / "bench" / "upstream.py"), "stdio"],
            "tools": {"echo": {"tier": "REASONING"}, "large": {"tier": "READ_ONLY"}},
        }
    ],
    "agents": [{"name": "coder", "trust": "PLATFORM_TRUSTED", "caps": "none"}],
    "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
}


@pytest.fixture(scope="module")
def remit(postgres, provider, tmp_path_factory):
    with Remit(tmp_path_factory.mktemp("remit"), tenant_env(postgres) | provider.env) as running:
        running.up().apply(CONFIG)
        yield running


async def consent(provider, page, url, client_name):
    await page.goto(url)
    await provider.sign_in(page)
    await page.get_by_text(client_name).wait_for()
    await page.get_by_label("As which agent").select_option("coder")
    await page.locator("summary", has_text="bench").click()
    await page.get_by_label("echo").check()
    await page.get_by_role("button", name="Allow").click()


async def test_the_python_client_connects_calls_and_refreshes(remit, provider, page):
    url = remit.gateway_url.replace("127.0.0.1", "localhost") + "/mcp"
    async with asyncio.TaskGroup() as person:

        async def open_url(address):
            person.create_task(consent(provider, page, address, "Python client"))

        auth = BrowserAuth("Python client", open_url=open_url)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60, verify=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            assert [tool.name for tool in (await client.list_tools()).tools] == ["bench__echo"]
            assert (await client.call_tool("bench__echo", {"text": "a"})).content[0].text == "a"
            before = await auth.for_server(url).get_tokens()
            after = await auth.for_server(url).refresh()
            assert after.access_token != before.access_token
            assert after.refresh_token != before.refresh_token
            assert (await client.call_tool("bench__echo", {"text": "b"})).content[0].text == "b"
    assert [record["person"] for record in remit.records("consent")] == [ADMINISTRATOR]


async def test_the_typescript_client_does_so_with_dpop_on_a_network(
    postgres, provider, tmp_path, page
):
    require_npm("@modelcontextprotocol/client")
    port = free_port()
    with Remit(tmp_path, tenant_env(postgres) | provider.env) as remit:
        remit.up("--port", port, "--public-url", f"http://127.0.0.1:{port}").apply(CONFIG)
        script = Path(__file__).with_name("dpop_client.mjs")
        node = await asyncio.create_subprocess_exec(
            "node", script, NODE_MODULES, f"{remit.gateway_url}/mcp", stdout=asyncio.subprocess.PIPE
        )
        try:
            await consent(
                provider, page, (await node.stdout.readline()).decode(), "TypeScript client"
            )
            output, _ = await node.communicate()
        finally:
            if node.returncode is None:
                node.kill()
        assert json.loads(output) == {
            "answers": ["before", "after", "one", "two", "still"],
            "refreshedTwice": True,
            "type": "DPoP",
            "rotated": True,
            "replayed": 401,
            "asBearer": 401,
            "withAnotherKey": 401,
            "withItsKey": 200,
        }
        assert [record["outcome"] for record in remit.records("decision")] == ["allow"] * 6


def test_the_command_line_narrows_a_token_for_a_sub_agent(remit):
    start = ("session-start", "--agent=coder", "--json", "--parent")
    parent, unprivileged = remit.session("coder")["token"], {"REMIT_ADMIN_TOKEN": None}
    child = json.loads(remit.run(*start, parent, "--max-tier=REASONING", env=unprivileged).stdout)
    assert not remit.call(child, "bench__echo", text="a")["result"].get("isError")
    assert remit.call(child, "bench__large", text="a")["result"]["isError"]
    wider = remit.run(*start, child["token"], "--max-tier=READ_ONLY", check=False)
    assert "max_tier: it raises" in wider.stderr


def test_the_command_line_rotates_keys(remit):
    session = remit.session("coder")
    unconfirmed = remit.run(
        "keys", "rotate", "--wait=1", check=False, env={"REMIT_ADMIN_TOKEN": None}
    )
    assert "Confirm this in your browser" in unconfirmed.stderr
    assert not remit.records("key_rotation")
    assert "number 2" in remit.run("keys", "rotate").stdout
    assert remit.call(session, "bench__echo", text="a")["result"]["content"][0]["text"] == "a"
    remit.run("audit", "verify")
