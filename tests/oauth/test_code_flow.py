import asyncio
import time
from base64 import urlsafe_b64encode
from datetime import UTC, datetime, timedelta

import pytest

from remit.auth.clients import new_client
from remit.auth.tokens import Terms, access_token
from remit.errors import Refused
from remit.gateway.oauth import limits
from remit.saving import save
from remit.store.delegations import get_delegation, list_sessions
from remit.store.oauth import clients as oauth_clients
from remit.store.oauth import requests as oauth_requests
from tests.enforce.world import items
from tests.oauth.replica import CALLBACK, CONFIG, VERIFIER, error_of, query_of
from tests.support.keys import P256Key


async def test_a_challenge_leads_to_metadata_under_the_name_the_client_used(local):
    origin, host = "http://localhost:9", {"host": "localhost:9"}
    for path in ("/mcp", "/mcp/", "/mcp/files", "/mcp/files/"):
        refused = await local.http.post(path, headers=host)
        where = f"/.well-known/oauth-protected-resource{path}"
        assert refused.status_code == 401
        assert f'Bearer resource_metadata="{origin}{where}"' in refused.headers["www-authenticate"]
        resource = (await local.http.get(where, headers=host)).json()
        assert (resource["resource"], resource["authorization_servers"]) == (
            origin + path,
            [origin],
        )
    server = (await local.http.get("/.well-known/oauth-authorization-server", headers=host)).json()
    assert server["issuer"] == origin
    assert all(url.startswith(origin) for name, url in server.items() if name.endswith("endpoint"))


async def test_consent_mints_a_root_with_the_chosen_bounds(local):
    choices = {"max_tier": "READ_ONLY", "escalate_at": "INTERNAL_MODIFY", "hours": "2"}
    tokens = await local.connect({**choices, "tool.files__*": "on"})
    root = await get_delegation(local.db, tokens["delegation"])
    assert (root.person, root.grant.escalate_at) == ("owner", "INTERNAL_MODIFY")
    assert root.expires_at - root.created_at == timedelta(hours=2)
    tools = ("files__read", "files__write", "mail__read")
    outcomes = [await local.outcome(tokens["access_token"], tool) for tool in tools]
    assert outcomes == ["allow", "deny", "deny"]


async def test_consent_stays_within_the_agent_and_is_given_once(local):
    page = await local.consent_page()
    for fields, complaint in (
        ({"agent": ""}, "Choose an agent"),
        ({"agent": "coder", "escalate_at": "never"}, "raises the threshold"),
        ({"agent": "coder", "hours": "soon"}, "Enter a number"),
        ({"agent": "reader", "tool.mail__*": "on"}, "none of the tools"),
    ):
        assert complaint in (await local.submit(page, **fields)).text
    chosen = {"agent": "reader", "tool.files__*": "on"}
    answers = await asyncio.gather(*(local.submit(page, **chosen) for _ in range(3)))
    assert sorted(answer.status_code for answer in answers) == [200, 404, 404]
    [root] = await list_sessions(local.db, live=True)
    assert root.grant.tools == ("files__read",)


async def test_consent_waits_until_there_is_something_to_hand_over(local):
    await save(local.db, "owner", delete=[("policies", "all")])
    page = await local.consent_page()
    assert "Give yourself access" in (await local.browser.get(page)).text
    assert "Get access" in (await local.submit(page, agent="coder")).text
    assert not await list_sessions(local.db)
    assert "/policies/-/grant" in (await local.session())["warning"]
    await save(local.db, "owner", items(policies=CONFIG["policies"]))
    assert "warning" not in await local.session()
    assert "code" in query_of((await local.submit(page, agent="coder")).headers["refresh"])


async def test_a_refusal_goes_back_with_state_and_issuer(local):
    answer = await local.submit(f"{await local.consent_page()}/refuse")
    sent = query_of(answer.headers["refresh"])
    assert (sent["error"], sent["state"], sent["iss"]) == ("access_denied", "a b&c", local.url)
    assert not await list_sessions(local.db)


async def test_a_clients_name_stays_text_and_the_destination_is_shown(local):
    await local.register("https://app.example/back", name="<b>Remit</b>\u202e\0 official")
    page = await local.browser.get(await local.consent_page(redirect_uri=""))
    assert "&lt;b&gt;Remit&lt;/b&gt; official" in page.text
    assert "Name not verified" in page.text
    assert "The website app.example" in page.text
    await local.submit(str(page.url), agent="coder")
    [root] = await list_sessions(local.db)
    for address in ("/sessions", f"/sessions/{root.id}"):
        assert "&lt;b&gt;Remit&lt;/b&gt; official" in (await local.browser.get(address)).text


@pytest.mark.parametrize(
    "uri",
    [
        *("javascript:alert(1)", "javascript://a/%0Aalert(1)", "JavaScript://a/", "data:/x"),
        *("http://app.example/", "http://127.0.0.1.example/", "http://127.0.0.1@app.example/"),
        *("https://a@app.example/", "https://app.example/#x", "https://app.example\\@b.example/"),
        *("https://app.example/\r\nx: y", "https://аpp.example/", "file:///etc", "/back", ""),
        "https://app.example/" + "x" * 500,
    ],
)
def test_redirects_that_cannot_be_registered(uri):
    with pytest.raises(Refused):
        new_client("", [uri], "dynamic")


@pytest.mark.parametrize(
    ("registered", "asked", "expected"),
    [
        ("http://127.0.0.1/back", "http://127.0.0.1:5123/back", True),
        ("http://localhost:1/back", "http://localhost:2/back", True),
        ("http://[::1]:1", "http://[::1]:2/", True),
        ("cursor://app.cursor/oauth", "cursor://app.cursor/oauth", True),
        ("com.example.app:/back", "com.example.app:/back", True),
        ("http://127.0.0.1/back", "http://localhost/back", False),
        ("http://127.0.0.1/back", "http://127.0.0.1/back/more", False),
        ("http://127.0.0.1/back", "http://127.0.0.1:1@app.example/back", False),
        ("https://app.example/back", "https://app.example:444/back", False),
        ("https://app.example/back", "https://app.example/back?x=1", False),
    ],
)
def test_redirects_match_exactly_but_for_a_loopback_port(registered, asked, expected):
    assert new_client("", [registered], "dynamic").redirects_to(asked) is expected


async def test_a_bad_request_never_redirects_to_a_stranger(local):
    for changes in ({"client_id": "unknown"}, {"redirect_uri": "https://app.example/"}):
        assert (await local.authorize(**changes)).status_code == 400
    for changes, error in (
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": ""}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
    ):
        location = await local.consent_page(**changes)
        assert location.startswith(CALLBACK)
        assert query_of(location)["error"] == error
    await local.register("https://app.example/back")
    assert (await local.authorize(redirect_uri="", response_type="token")).status_code == 400


async def test_a_code_needs_its_verifier_client_and_redirect_and_works_once(local):
    another, _ = await local.register(), await local.register()
    code = await local.code()
    for changes in (
        {"code_verifier": "w" * 43},
        {"client_id": another},
        {"redirect_uri": "http://127.0.0.1:5001/callback"},
    ):
        assert error_of(await local.redeem(code, **changes)) == "invalid_grant"
    token = (await local.redeem(code)).json()["access_token"]
    assert await local.outcome(token) == "allow"
    assert error_of(await local.redeem(code)) == "invalid_grant"
    assert await local.outcome(token) == "deny"


async def test_codes_and_access_tokens_expire(local, superuser):
    code = await local.code()
    [root] = await list_sessions(local.db)
    earlier = datetime.now(UTC) - timedelta(minutes=6)
    await superuser.execute(
        "UPDATE delegations SET created_at = $2 WHERE id = $1", root.id, earlier
    )
    assert "expired" in (await local.redeem(code)).text
    old = access_token(local.db.keys, root, Terms(expires=int(time.time()) - 1))
    assert "expired" in await local.outcome(old)


async def test_a_remembered_token_expires_too(local, monkeypatch):
    token = (await local.connect())["access_token"]
    assert await local.outcome(token) == "allow"
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert await local.outcome(token) == "The token has expired."


async def outlast_the_grace(superuser, tokens):
    await superuser.execute(
        "UPDATE oauth_grants SET spent_at = array(SELECT unnest(spent_at) - interval '11 s')"
        " WHERE delegation = $1",
        tokens["delegation"],
    )


async def test_reusing_any_earlier_refresh_token_ends_the_family(local, superuser):
    first = await local.connect()
    second = (await local.refresh(first)).json()
    third = (await local.refresh(second)).json()
    child = (await local.exchange(third["access_token"])).json()
    assert await local.outcome(third["access_token"]) == "allow"
    stored = str(await superuser.fetch("SELECT *, encode(refresh, 'escape') FROM oauth_grants"))
    assert not any(part in stored for part in third["refresh_token"].split("."))

    await outlast_the_grace(superuser, first)
    assert error_of(await local.refresh(first)) == "invalid_grant"
    assert error_of(await local.refresh(third)) == "invalid_grant"
    assert [await local.outcome(t["access_token"]) for t in (third, child)] == ["deny", "deny"]
    assert "was used twice" in (await local.browser.get(f"/sessions/{first['delegation']}")).text


async def test_of_two_replicas_given_one_refresh_token_both_give_one_successor(
    local, start_replica
):
    other, tokens = await start_replica(), await local.connect()
    other.client_id = local.client_id
    answers = await asyncio.gather(*(replica.refresh(tokens) for replica in (local, other) * 2))
    assert [answer.status_code for answer in answers] == [200] * 4
    assert len({answer.json()["refresh_token"] for answer in answers}) == 1
    assert await local.outcome(answers[3].json()["access_token"]) == "allow"


async def test_a_late_repeat_gets_the_newest_token_but_an_older_token_is_theft(local, superuser):
    stolen = await local.connect()
    first = (await local.refresh(stolen)).json()
    await outlast_the_grace(superuser, first)
    third = (await local.refresh((await local.refresh(first)).json())).json()
    assert (await local.refresh(first)).json()["refresh_token"] == third["refresh_token"]
    assert "session is revoked" in (await local.refresh(stolen)).text


async def test_a_stolen_refresh_token_cannot_be_bound_out_of_its_owners_reach(local, superuser):
    owners, key = await local.connect(), P256Key()
    stolen = (await local.refresh((await local.refresh(owners, key)).json(), key)).json()
    assert stolen["token_type"] == "Bearer"
    await outlast_the_grace(superuser, owners)
    assert "session is revoked" in (await local.refresh(owners)).text
    assert await local.outcome(stolen["access_token"]) == "deny"


async def test_a_forgotten_client_is_told_to_register_again(local):
    tokens = await local.connect()
    await local.submit("/clients/remove", id=local.client_id)
    for held in (tokens, {"refresh_token": "of.another-installation"}):
        assert error_of(await local.refresh(held)) == "invalid_client"


async def test_a_client_may_use_basic_authentication_and_repeat_its_resource(local):
    ours = f"{local.url}/mcp"
    form = {"grant_type": "authorization_code", "code_verifier": VERIFIER}
    form["code"] = await local.code(resource=[ours, ours])

    async def redeem(client, *resources):
        return await local.http.post(
            "/token", data=form | {"resource": resources}, auth=(client, "")
        )

    assert error_of(await redeem("a%00", ours)) == "invalid_request"
    assert error_of(await redeem(local.client_id, ours, f"{ours}/files")) == "invalid_request"
    assert (await redeem(local.client_id, ours, f"{ours}/")).status_code == 200


async def test_a_token_for_one_upstream_is_confined_to_it_and_so_are_its_children(local):
    tokens = await local.connect(resource=f"{local.url}/mcp/files/")
    child = (await local.exchange(tokens["access_token"])).json()
    for token in (tokens["access_token"], child["access_token"]):
        assert await local.outcome(token, path="/mcp/files") == "allow"
        assert await local.outcome(token, "mail__read", path="/mcp/files") == "deny"
        for path in ("/mcp", "/mcp/mail", "/v1/decide"):
            assert "works only at /mcp/files" in await local.outcome(token, path=path)
    assert error_of(await local.refresh(tokens, resource=f"{local.url}/mcp")) == "invalid_target"
    assert (await local.refresh(tokens)).status_code == 200


async def test_revoking_a_token_or_removing_its_client_ends_the_session(local):
    sessions = [await local.connect() for _ in range(3)]
    for token in (sessions[0]["access_token"], sessions[1]["refresh_token"], "unknown"):
        assert (await local.http.post("/revoke", data={"token": token})).status_code == 200
    assert [await local.outcome(s["access_token"]) for s in sessions] == ["deny", "deny", "allow"]
    waiting = await local.consent_page()
    await local.submit("/clients/remove", id=local.client_id)
    assert await local.outcome(sessions[2]["access_token"]) == "deny"
    assert (await local.submit(waiting, agent="coder")).status_code == 404
    assert not await list_sessions(local.db, live=True)


async def test_a_client_registered_in_advance(local):
    assert "cannot be a" in (await local.submit("/clients", name="x", redirect_uris="no")).text
    await local.submit("/clients", name="Our editor", redirect_uris="http://127.0.0.1/callback\r\n")
    [client] = (await local.api.get("/v1/clients")).json()
    local.client_id = client["id"]
    assert "by an administrator" in (await local.browser.get(await local.consent_page())).text
    assert await local.outcome((await local.connect())["access_token"]) == "allow"
    assert "Our editor" in (await local.browser.get("/clients")).text


async def test_what_strangers_store_is_bounded(local, monkeypatch):
    await local.connect()
    consented = local.client_id
    monkeypatch.setattr(oauth_clients, "MAX_UNUSED", 2)
    monkeypatch.setattr(oauth_requests, "MAX_WAITING", 2)
    for _ in range(5):
        await local.register()
        page = await local.consent_page()
    assert await local.db.pool.fetchval("SELECT count(*) FROM oauth_clients") == 3
    assert await local.db.pool.fetchval("SELECT count(*) FROM oauth_requests") == 2
    assert await oauth_clients.find_client(local.db, consented)
    assert (await local.browser.get(page)).status_code == 200


async def test_strangers_are_rate_limited(local):
    answers = [await local.http.post("/register", content=b"{") for _ in range(100)]
    assert (answers[0].status_code, answers[-1].status_code // 100) == (400, 4)
    assert 429 in {answer.status_code for answer in answers}


def test_a_limit_is_per_peer_and_refills(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    limit = limits.RateLimit(per_second=2, burst=3)
    assert [limit.allows(peer) for peer in "aaaab"] == [True, True, True, False, True]
    monkeypatch.setattr(time, "monotonic", lambda: 100.5)
    assert [limit.allows(peer) for peer in "aa"] == [True, False]


async def test_malformed_requests_get_an_oauth_error(local):
    form = {"content-type": "application/x-www-form-urlencoded"}
    for body in (b"", b"grant_type=a&grant_type=b", b"grant_type=%ff", b"\xff", b"a=1&" * 99):
        response = await local.http.post("/token", content=body, headers=form)
        assert error_of(response) == "invalid_request"
    assert error_of(await local.token(grant_type="password")) == "unsupported_grant_type"
    assert "Content-Type" in (await local.http.post("/token", json={})).text
    for body in (
        b"[]",
        b'{"redirect_uris": 1}',
        b'{"x":' + b"[" * 60_000,
        b'{"client_name":"\xff"}',
    ):
        assert error_of(await local.http.post("/register", content=body)).endswith("metadata")
    assert (await local.http.post("/register", content=b" " * 70_000)).status_code == 413
    assert (await local.authorize(client_id="a\0")).status_code == 400
    for header in (b"[" * 9000, b'{"kid": []}', b"{}", b"\xff"):
        token = urlsafe_b64encode(header).decode().rstrip("=") + ".e30.e30"
        assert "not valid" in await local.outcome(token)


async def test_a_page_on_this_machine_may_read_the_endpoints_and_no_other_site(local):
    async def allows(origin, method, path):
        asking = {"access-control-request-method": method, "access-control-request-headers": "dpop"}
        preflight = await local.http.options(path, headers={"origin": origin, **asking})
        answer = await local.http.request(method, path, headers={"origin": origin})
        readable = ["access-control-allow-origin" in each.headers for each in (preflight, answer)]
        assert "access-control-allow-credentials" not in answer.headers
        return [preflight.is_success, *readable]

    for method, path in (
        ("GET", "/.well-known/oauth-protected-resource/mcp"),
        ("GET", "/.well-known/oauth-authorization-server"),
        *(("POST", path) for path in ("/register", "/token", "/revoke")),
    ):
        assert all(await allows("http://localhost:6274", method, path)), path
        assert not any(await allows("https://page.example", method, path)), path
    assert not any(await allows("http://localhost:6274", "GET", "/authorize"))
    metadata = {"redirect_uris": [CALLBACK]}
    assert not (await local.http.request("OPTIONS", "/register", json=metadata)).content


async def test_consent_offers_only_usable_tools_and_connects_no_client_without_one(local):
    unaccepted = {"name": "disk", "command": ["serve"], "profile": "filesystem"}
    hooked = {"name": "cc", "profile": "claude-code"}
    await save(local.db, "owner", items(upstreams=[unaccepted, hooked]))
    page = await local.consent_page()
    offered = (await local.browser.get(page)).text
    assert "tool.files__read" in offered
    assert "tool.disk__" not in offered
    assert "tool.cc__" not in offered
    for fields in ({"tool.files__write": "on", "max_tier": "READ_ONLY"}, {"tool.disk__*": "on"}):
        assert "could use no tool" in (await local.submit(page, agent="coder", **fields)).text
    assert not await list_sessions(local.db)
