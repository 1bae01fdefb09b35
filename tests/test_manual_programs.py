"""The manual's programs and requests, run against a real installation."""

import json

import httpx

from bench.cluster import modern_request
from tests.support import eventually
from tests.support.manual import examples


def test_the_sdk_example_is_denied_and_then_allowed(remit, monkeypatch, capsys):
    def run():
        started = json.loads(remit.run("session-start", "--agent", "desk", "--json").stdout)
        monkeypatch.setenv("REMIT_SESSION", started["session_file"])
        exec(examples("sdk", "python")[0], names := {})
        names["session"].close()
        return capsys.readouterr().out

    remit.apply(examples("sdk", "yaml")[0])
    agent = {"name": "desk", "trust": "PLATFORM_TRUSTED", "caps": "none", "escalate_at": "never"}
    remit.apply({"agents": [agent]})
    assert "did not run" in run()
    remit.apply({"policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}]})
    assert run() == ""
    assert [result["outcome"] for result in eventually(lambda: remit.records("result"))] == ["ok"]


def test_the_dpop_example_makes_a_proof_that_the_gateway_accepts(remit):
    url = f"{remit.gateway_url}/mcp"
    [example] = examples("connecting", "python")
    # The session must be bound to the key before there is a token to prove.
    making, _, proving = example.replace("https://remit.example/mcp", url).partition("headers =")
    exec(making, names := {})
    remit.apply({"agents": [{"name": "keyed", "caps": "none"}]})
    names["token"] = remit.session("keyed", dpop_jkt=names["key"].thumbprint)["token"]
    request = modern_request(names["token"], "tools/list")
    assert httpx.post(url, **request, trust_env=False).status_code == 401
    headers = httpx.Headers(request["headers"])
    headers.update(eval(proving.strip(), names))
    assert httpx.post(url, json=request["json"], headers=headers, trust_env=False).is_success


def test_the_api_example_gives_its_plan(remit):
    remit.apply({"agents": [{"name": "old-agent", "caps": "none"}]})
    [example] = examples("api", "json")
    edits = remit.api("POST", "/v1/config/apply", json.loads(example)).json()["edits"]
    assert {edit["key"] for edit in edits} == {"bo@example.com", "old-agent"}
