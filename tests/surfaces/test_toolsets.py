"""Toolsets, as an MCP client meets them."""

import json

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

CHOSEN = ["second__read_*", "served__write_file"]


@pytest.fixture(scope="module")
def remit(installation):
    [served] = [u for u in installation.api("GET", "/v1/config").json()["upstreams"] if "url" in u]
    installation.apply({"upstreams": [{**served, "name": "second"}]})
    yield installation
    gone = [{"kind": "toolsets", "key": "triage"}, {"kind": "upstreams", "key": "second"}]
    installation.api("POST", "/v1/config/apply", {"delete": gone}).raise_for_status()


@pytest.fixture(autouse=True)
def choose(remit):
    def choose(tools):
        remit.apply({"toolsets": [{"name": "triage", "tools": tools}]})

    choose(CHOSEN)
    return choose


def refusals(remit, session, tool):
    result = remit.call(session, tool, path="a", content="a")["result"]
    return [r["code"] for r in result.get("_meta", {}).get("remit/decision", {}).get("reasons", ())]


@pytest.mark.parametrize("era", ["legacy", "auto"])
async def test_any_session_meets_only_the_chosen_tools_there(remit, era):
    session = remit.session("free")
    headers = {"Authorization": f"Bearer {session['token']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{session['url']}/triage", http_client=http)
        async with Client(transport, mode=era) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            assert sorted(listed) == ["second__read_file", "served__write_file"]
            assert not (await client.call_tool("second__read_file", {"path": "a"})).is_error
            refused = await client.call_tool("served__read_file", {"path": "a"})
            assert "not in the toolset triage" in refused.content[0].text


def test_its_session_works_only_there_loses_tools_at_once_and_gains_none(remit, choose):
    newest = (remit.home / "session.json").resolve()
    started = remit.run("session-start", "--agent", "free", "--toolset", "triage", "--json")
    session = json.loads(started.stdout)
    assert (remit.home / "session.json").resolve() == newest
    assert refusals(remit, session, "served__write_file") == []
    for path in ("/mcp", "/mcp/served"):
        answer = remit.call({**session, "url": remit.gateway_url + path}, "served__write_file")
        assert "works only at /mcp/triage" in answer["error"]["message"]
    choose(["served__read_file"])
    assert refusals(remit, session, "served__write_file") == ["toolset"]
    assert refusals(remit, session, "served__read_file") == ["tool"]


def test_a_name_that_is_taken_or_unknown_is_refused(remit):
    clash = {"document": {"toolsets": [{"name": "served", "tools": CHOSEN}]}}
    assert "cannot both be at /mcp/served" in remit.api("POST", "/v1/config/apply", clash).text
    slip = {"document": {"toolsets": [{"name": "triage", "tools": ["served__read_fil"]}]}}
    assert "Did you mean `served__read_file`" in remit.api("POST", "/v1/config/apply", slip).text
    unknown = remit.api("POST", "/v1/sessions", {"agent": "free", "toolset": "trige"})
    assert "Toolsets: triage" in unknown.json()["error"]
