"""`/v1/decide` and `/v1/results`: what a caller may claim, and what it may not."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import eventually


def codes(answer):
    return [reason["code"] for reason in answer["reasons"]]


def provenance_of_mail(agent, to):
    agent.decide("own", "mail", {"to": to})
    return agent.decisions()[-1].get("provenance", "clean")


@pytest.mark.parametrize(
    ("claim", "named"),
    [
        ({"tier": "REASONING"}, "tier"),
        ({"resource": "file:///tmp/x"}, "resource"),
        ({"provenance": "clean"}, "provenance"),
        ({"home": "/tmp"}, "home"),
        ({"cwd": "relative"}, "cwd"),
        ({"arguments": []}, "arguments"),
        ({"wait": -1}, "wait"),
        ({"tool": ""}, "tool"),
    ],
)
def test_a_claim_that_is_not_the_callers_to_make_is_refused(coder, claim, named):
    response = coder.post("/v1/decide", {"upstream": "own", "tool": "bash", **claim})
    assert response.status_code == 400
    assert named in response.json()["error"]


def test_it_is_authenticated_like_the_mcp_endpoint(coder):
    url, question = f"{coder.remit.gateway_url}/v1/decide", {"upstream": "own", "tool": "inbox"}
    anonymous = coder.http.post(url, json=question)
    assert (anonymous.status_code, "www-authenticate" in anonymous.headers) == (401, True)
    for header in ({"origin": "https://example.com"}, {"host": "example.com"}):
        headers = header | {"authorization": f"Bearer {coder.session['token']}"}
        assert coder.http.post(url, json=question, headers=headers).status_code == 403
    assert coder.http.get(url).status_code == 405


@pytest.mark.parametrize("cwd", ["/", "/tmp", "/usr/bin", "/srv/app/build"])
def test_a_working_folder_does_not_lower_a_tier(free, cwd):
    commands = {"rm -r out": "DESTRUCTIVE", "echo x > note": "INTERNAL_MODIFY"}
    for command, tier in commands.items():
        assert free.decide("own", "bash", {"command": command}, cwd=cwd)["tier"] == tier


def test_a_working_folder_does_not_move_the_project(free):
    rooted = {"name": "rooted", "profile": "shell", "cwd": "/srv/app"}
    free.remit.apply({"upstreams": [rooted]})

    def tier(command, arguments=(), **claim):
        return free.decide("rooted", "bash", dict(arguments, command=command), **claim)["tier"]

    assert tier("./run", cwd="/srv/app/bin") == "INTERNAL_MODIFY"
    assert tier("/opt/run", cwd="/") == tier("/opt/run", {"cwd": "/"}) == "EXTERNAL_COMMS"


def test_a_relative_path_needs_a_working_folder(coder):
    assert coder.decide("own", "read_file", {"path": "a.txt"})["outcome"] == "deny"


def test_an_upstream_that_is_missing_comes_with_the_remedy(coder):
    answer = coder.decide("http", "GET")
    assert codes(answer) == ["unknown_upstream"]
    assert "upstreams: [{name: http, profile: http}]" in answer["message"]


def test_a_caller_can_taint_its_session_but_not_clean_it(free):
    assert provenance_of_mail(free, "a@example.com") == "clean"
    free.decide("own", "read_file", {"path": "/a"}, tainted=True)
    free.decide("own", "read_file", {"path": "/a"}, tainted=False)
    assert provenance_of_mail(free, "a@example.com") == "tainted"


def test_untrusted_output_taints_before_it_is_reported_and_is_traced_after(free):
    receipt = free.decide("own", "inbox")["receipt"]
    assert provenance_of_mail(free, "x@evil.example") == "tainted"
    free.post("/v1/results", {"receipt": receipt, "status": "ok", "output": "to x@evil.example"})
    assert provenance_of_mail(free, "x@evil.example") == "traced"
    assert provenance_of_mail(free, "y@elsewhere.example") == "tainted"


def test_untrusted_output_that_is_kept_back_may_mention_anything(free):
    receipt = free.decide("own", "inbox")["receipt"]
    free.post("/v1/results", {"receipt": receipt, "status": "ok", "size": 9})
    assert provenance_of_mail(free, "y@elsewhere.example") == "traced"


def test_a_receipt_works_once_and_only_for_its_own_session(coder, free):
    allowed = coder.decide("own", "read_file", {"path": "/a"})
    result = {"receipt": allowed["receipt"], "status": "ok", "size": 7}
    assert free.post("/v1/results", result).status_code == 400
    assert coder.post("/v1/results", result | {"receipt": "made up"}).status_code == 400
    assert coder.post("/v1/results", result).json() == {"recorded": True}
    assert coder.post("/v1/results", result | {"status": "error"}).json() == {"recorded": False}
    [record] = eventually(coder.results)
    assert (record["decision"], record["outcome"], record["size"]) == (allowed["record"], "ok", 7)
    assert "receipt" not in coder.decide("own", "read_file", {"path": "/etc/hosts"})


def test_reported_sizes_count_against_the_budget(new_agent):
    agent = new_agent(budget={"bytes_read": 10})
    receipt = agent.decide("own", "read_file", {"path": "/a"})["receipt"]
    agent.post("/v1/results", {"receipt": receipt, "status": "ok", "output": "x" * 20, "size": 1})
    assert codes(agent.decide("own", "read_file", {"path": "/b"})) == ["budget"]


def test_a_held_call_waits_for_its_approval(coder, holding):
    with ThreadPoolExecutor() as pool:
        held = pool.submit(coder.decide, "own", "mail", {"to": "a@example.com"})
        coder.approve()
        assert held.result()["outcome"] == "allow"
    again = coder.decide("own", "mail", {"to": "a@example.com"}, wait=0)
    assert again["outcome"] == "pending" and again["url"].endswith(again["approval"])


def test_an_approval_is_not_used_up_by_a_caller_that_left(coder, holding):
    question = {"upstream": "own", "tool": "mail", "arguments": {"to": "a@example.com"}}
    with pytest.raises(httpx.ReadTimeout):
        coder.post("/v1/decide", question, timeout=0.5)
    coder.approve()
    assert [record["outcome"] for record in coder.decisions()] == ["pending"]
    assert coder.post("/v1/decide", question | {"wait": 0}).json()["outcome"] == "allow"
