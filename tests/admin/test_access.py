"""Every route, against every kind of visitor."""

import re
from unittest.mock import AsyncMock

import pytest

from remit.admin.app import OPERATIONS, PAGES
from remit.admin.rights import Right
from remit.admin.routing import OPENER
from remit.auth.tokens import access_token
from remit.store import delegations
from tests.admin.office import ADMIN_TOKEN, BROWSER_KEY, READ_TOKEN, text_of

GUARDED_PAGES = [page for page in PAGES if page.right is not Right.PUBLIC]
GUARDED_OPERATIONS = [op for op in OPERATIONS if op.right is not Right.PUBLIC]
# Written out, so that a slip in the table of rights cannot also change what is expected.
MEMBERS_POST = re.compile(
    r"/(accounts|activity|approvals|sessions|delegations|confirm|login|consent)/.*"
    r"|/api-keys.*|/agents/{name}/connect"
)
AUDITORS_POST = re.compile(r"/(try|explain|shadow/replay|api-keys.*|login/.*)")
MEMBERS_GET = re.compile(
    rf"/(waiting|accounts|agents|approvals|standing|sessions|activity.*|effective/.*)?"
    rf"|{MEMBERS_POST.pattern}"
)


def address(route):
    return re.sub(r"{[^}]*}", "nothing", route.path)


async def visit(client, page):
    return await (client.get if page.method == "GET" else client.submit)(address(page))


def test_only_signing_in_and_out_and_the_description_of_the_api_are_public():
    public = {route.path for route in (*PAGES, *OPERATIONS) if route.right is Right.PUBLIC}
    assert public == {
        "/accounts/{name}/client.json",
        "/sign-in",
        "/sign-in/{secret}",
        "/sign-out",
        "/v1/login",
        "/oidc/start",
        "/oidc/callback",
        "/v1/openapi.json",
    }


async def test_no_route_answers_a_stranger_or_an_agents_token(office, world):
    session = await delegations.get_delegation(office.db, (await world.session()).id)
    for client in (office.client(), office.client(access_token(office.db.keys, session))):
        for route in (*GUARDED_PAGES, *GUARDED_OPERATIONS):
            response = await client.request(route.method, address(route))
            assert response.status_code == 401, route.path


async def test_tokens_open_no_page_and_cookies_open_no_operation(office, first_run):
    script, browser = office.client(ADMIN_TOKEN), await office.signed_in()
    for page in GUARDED_PAGES:
        assert (await visit(script, page)).status_code == 401, page.path
    for operation in GUARDED_OPERATIONS:
        response = await browser.request(operation.method, address(operation))
        assert response.status_code == 401, operation.path


async def test_each_role_is_held_to_its_rights(office, first_run):
    await office.put(people=[{"id": "member"}, {"id": "auditor", "roles": ["auditor"]}])
    member, auditor = await office.signed_in("member"), await office.signed_in("auditor")
    owner = await office.signed_in()
    for page in GUARDED_PAGES:
        members = MEMBERS_GET if page.method == "GET" else MEMBERS_POST
        refused = (await visit(member, page)).status_code == 403
        assert refused != bool(members.fullmatch(page.path)), page
        if page.method == "POST" and not AUDITORS_POST.fullmatch(page.path):
            assert (await visit(auditor, page)).status_code == 403, page.path
        assert (await visit(owner, page)).status_code < 500, page.path


async def test_the_cookie_alone_changes_nothing_and_shows_nothing(office, world):
    """Any server on this host gets the cookie if the browser is led to it."""
    held = await (await world.session()).call("mail", to="a@example.com", body="the plan")
    browser = await office.signed_in()
    for page in GUARDED_PAGES:
        if page.method == "POST":
            for key in ("", "x" * 64):
                response = await browser.submit(address(page), browser_key=key)
                assert "did not prove" in response.text, page.path
    page = f"/approvals/{held.approval}"
    assert (await browser.post(f"{page}/approve")).status_code == 403
    del browser.headers["remit-key"]
    for path in (page, *(address(each) for each in GUARDED_PAGES if each.method == "GET")):
        assert (await browser.get(path)).text == OPENER, path
        guess = await browser.get(path, headers={"remit-key": "x" * 64})
        assert guess.status_code == 401 and "owner" not in guess.text, path
    assert len(await office.pending()) == 1
    with_key = await browser.get(f"{page}/arguments", headers={"remit-key": BROWSER_KEY})
    assert "the plan" in with_key.text


async def test_nobody_approves_or_renews_for_someone_else(office, world):
    session = await world.session("member")
    held = await session.call("mail", to="a@example.com", body="private")
    owner, page = await office.signed_in(), f"/approvals/{held.approval}"
    arguments = await owner.get(f"{page}/arguments", headers={"remit-key": BROWSER_KEY})
    assert arguments.status_code == 404
    assert "Only member can approve" in text_of(await owner.submit(f"{page}/approve"))
    for deed in ("renew", "clear-history"):
        assert (await owner.submit(f"/sessions/{session.id}/{deed}")).status_code == 403
    assert (await owner.submit(f"{page}/reject")).status_code == 303
    assert not await office.pending()


async def test_a_member_sees_and_stops_only_their_own(office, world):
    owners, own = await world.session(), await world.session("member")
    held = await owners.call("mail", to="hidden@example.com")
    await own.call("read", path="mine.txt")
    member = await office.signed_in("member")
    for path in (
        f"/approvals/{held.approval}",
        f"/sessions/{owners.id}",
        f"/activity/{held.position}",
    ):
        assert (await member.get(path)).status_code == 404
    for path in ("/", "/waiting", "/activity?person=owner", "/sessions?person=owner"):
        seen = (await member.get(path)).text
        assert "hidden@" not in seen
        assert owners.id not in seen
    assert "mine.txt" in (await member.get("/activity")).text
    assert (await member.submit(f"/delegations/{owners.id}/revoke")).status_code == 404
    assert (await member.submit("/sessions/-/stop", person="owner")).status_code == 403
    await member.submit("/sessions/-/stop", agent="coder")
    assert (await owners.outcome("echo"), await own.outcome("echo")) == ("allow", "deny")


async def test_a_link_survives_a_preview_works_once_and_is_stored_hashed(
    office, first_run, superuser
):
    link = await office.link()
    stored = await superuser.fetch("SELECT secret FROM sign_in_links")
    assert all(link.rpartition("/")[2].encode() not in row["secret"] for row in stored)
    assert (await office.client().get(link)).status_code == 200
    assert (await office.client().post(link)).status_code == 403
    assert (await office.client().submit(link)).status_code == 303
    assert (await office.client().submit(link)).status_code == 401


@pytest.mark.parametrize("table", ["sign_in_links", "sign_ins"])
async def test_links_and_sign_ins_expire(office, first_run, superuser, table):
    link, browser = await office.link(), await office.signed_in()
    expire = f"UPDATE {table} SET expires_at = now() WHERE tenant = $1"
    await superuser.execute(expire, office.db.tenant)
    response = await (browser.get("/") if table == "sign_ins" else office.client().submit(link))
    assert response.status_code == 401


async def test_signing_out_or_being_disabled_ends_a_sign_in(office, world):
    owner, member = await office.signed_in(), await office.signed_in("member")
    cookies = dict(owner.cookies)
    await owner.submit("/sign-out")
    owner.cookies.update(cookies)
    await office.put(people=[{"id": "member", "enabled": False}])
    assert [(await client.get("/")).status_code for client in (owner, member)] == [401, 401]


async def test_other_hosts_origins_and_frames_are_refused(office, first_run):
    browser = await office.signed_in()
    port = office.url.rpartition(":")[2]
    assert (await browser.get("/", headers={"host": f"rebound.example:{port}"})).status_code == 421
    for origin in ("http://127.0.0.1:1", "null"):
        fields = {"browser_key": BROWSER_KEY}
        response = await browser.post("/settings", data=fields, headers={"origin": origin})
        assert response.status_code == 403
    alias = await office.client().get("/agents", headers={"host": f"localhost:{port}"})
    assert alias.headers["location"] == f"{office.url}/agents"
    for path in ("/", "/nowhere", "/v1/config", "/static/app.js"):
        policy = (await browser.get(path)).headers["content-security-policy"]
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


async def test_a_client_that_leaves_before_its_body_is_read_is_no_error(office):
    headers = [
        (b"host", office.url[7:].encode()),
        (b"authorization", f"Bearer {READ_TOKEN}".encode()),
    ]
    scope = {"type": "http", "method": "GET", "path": "/v1/me", "query_string": b""}
    send = AsyncMock()
    await office.app(
        scope | {"headers": headers}, AsyncMock(return_value={"type": "http.disconnect"}), send
    )
    assert send.call_args_list[0].args[0]["status"] == 408


async def test_malformed_and_oversize_requests_get_a_clear_answer(office, first_run):
    browser, script = await office.signed_in(), office.client(READ_TOKEN)
    for path in ("/activity?before=x", "/sessions?before=x", "/agents/%00", "/activity?text=%00"):
        assert (await browser.get(path)).status_code == 400, path
    assert (await browser.get(f"/activity/{'9' * 5000}")).status_code == 404
    assert (await browser.post("/settings", content=b"a=%ff")).status_code == 400
    assert (await office.client().post("/sign-out", content=b"x" * 100_000)).status_code == 413
    for body in (b"{", b'{"agent": "a", "colour": 1}', b"[" * 100_000, b'{"agent": "\xff"}'):
        assert (await script.post("/v1/sessions", content=body)).status_code == 400


async def test_without_the_database_pages_and_operations_say_so(office, first_run):
    browser = await office.signed_in()
    office.db.pool.terminate()
    for response in (await browser.get("/"), await office.client(ADMIN_TOKEN).get("/v1/config")):
        assert response.status_code == 503
        assert "cannot reach its database" in response.text
