"""Every operation of the API, against each role and each kind of key."""

import hashlib
import re

import pytest

from remit.admin.app import OPERATIONS, PAGES
from remit.admin.rights import SCOPE_RIGHTS, Right
from remit.saving import save
from remit.store.api_keys import new_secret
from tests.admin.office import ADMIN_TOKEN, text_of
from tests.admin.test_access import address
from tests.admin.test_api import NEW_AGENT, shown

GUARDED = [op for op in OPERATIONS if op.right is not Right.PUBLIC and op.path != "/v1/logout"]
# Written out, so that a slip in an operation's declaration cannot also change what is expected.
MEMBERS_READ = re.compile(
    r"/v1/(me|approvals|sessions|principals|api-keys|accounts|confirmations)\b.*"
    r"|/v1/audit(/records/.*|/counts)?|/v1/(standing-approvals|undo)"
)
MEMBERS_CHANGE = re.compile(
    r"/v1/(approvals|sessions|delegations|connections|api-keys|accounts|undo)\b.*"
)
CHANGES_NOTHING = re.compile(r"/v1/(classify|explain|containment|draft|replay|audit/verify).*")
STOPS = re.compile(
    r"/v1/(delegations|api-keys|approvals|accounts).*/(revoke|reject|withdraw|disconnect)"
)


async def key_of(office, person, *scopes):
    browser = await office.signed_in(person)
    made = await browser.submit("/api-keys", {f"scopes.{s}": "on" for s in scopes}, name="script")
    return office.client(re.search(r"remit_key_\w+", made.text)[0])


async def login_of(office, person):
    secret = new_secret()
    asked = {"sha256": hashlib.sha256(secret.encode()).hexdigest(), "name": "laptop"}
    offer = (await office.client().post("/v1/login", json=asked)).json()
    browser, command = await office.signed_in(person), office.client(secret)
    assert offer["code"] not in (await browser.get(offer["url"])).text
    assert (await browser.submit(offer["url"], code="AAA-AAA")).status_code == 422
    assert (await command.get("/v1/me")).status_code == 401
    assert (await browser.submit(offer["url"], code=f" {offer['code'].lower()}")).status_code == 303
    return command


async def open_to(client):
    return {
        (op.method, op.path)
        for op in GUARDED
        if (await client.request(op.method, address(op))).status_code not in (401, 403)
    }


def those(reads=".*", changes="(?!)"):
    return {
        (op.method, op.path)
        for op in GUARDED
        if re.fullmatch(
            reads if op.method == "GET" or CHANGES_NOTHING.fullmatch(op.path) else changes, op.path
        )
    }


async def test_each_role_is_held_to_its_rights_whatever_its_key_says(office, first_run):
    await office.put(people=[{"id": "bo", "roles": ["admin"]}])
    key, login = await key_of(office, "bo", *SCOPE_RIGHTS), await login_of(office, "bo")
    never = {
        ("POST", f"/v1/{path}")
        for path in (
            "approvals/{id}/approve",
            "api-keys",
            "connections",
            "accounts/{name}/connect",
            "undo",
        )
    }
    for role, expected in {
        "member": those(MEMBERS_READ, MEMBERS_CHANGE),
        "auditor": those(),
        "admin": those(changes=".*"),
    }.items():
        await office.put(people=[{"id": "bo", "roles": [role]}])
        assert await open_to(login) == expected, role
        assert await open_to(key) == expected - never, role


async def test_only_the_person_whom_an_agent_acted_for_undoes_its_work(office, world):
    theirs, own = (await world.session("member")).id, (await world.session()).id
    owner, member = await office.signed_in(), await office.signed_in("member")
    assert (await owner.submit(f"/sessions/{theirs}/undo")).status_code == 403
    assert (await member.get(f"/sessions/{own}/undo")).status_code == 404


async def test_a_key_is_held_to_its_scopes(office, first_run):
    me = {("GET", "/v1/me")}
    assert await open_to(await key_of(office, "owner", "read")) == those()
    assert await open_to(await key_of(office, "owner", "stop")) == me | those("", STOPS)
    assert await open_to(await key_of(office, "owner", "sessions")) == me | those(
        "", "/v1/sessions.*"
    )


async def test_a_key_is_shown_once_stored_hashed_and_opens_no_page(office, world, superuser):
    await (await world.session()).call("mail", to="a@example.com", body="the plan")
    key = await key_of(office, "owner", *SCOPE_RIGHTS)
    secret = key.headers["authorization"].split()[1]
    stored = await superuser.fetchval(
        "SELECT (SELECT string_agg(k::text || encode(secret, 'escape'), '') FROM api_keys k)"
        " || (SELECT string_agg(body, '') FROM audit WHERE tenant = $1)",
        office.db.tenant,
    )
    listed = (await key.get("/v1/api-keys")).text
    page = (await (await office.signed_in()).get("/api-keys")).text
    for text in (stored, listed, page):
        assert "script" in text
        assert secret not in text
    assert "the plan" not in (await key.get("/v1/approvals")).text
    for page in PAGES:
        if page.right is not Right.PUBLIC:
            assert (await key.request(page.method, address(page))).status_code == 401


async def test_nobody_makes_a_key_beyond_their_rights(office, world):
    member = await office.signed_in("member")
    made = await member.submit("/api-keys", {"name": "mine", "scopes.configure": "on"})
    assert made.status_code == 403


@pytest.mark.parametrize("end", ["expiry", "revocation", "disabling", "deletion"])
async def test_access_that_has_ended_stays_ended(office, world, superuser, end):
    key, browser = await key_of(office, "member", "read"), await office.signed_in("member")
    agent = await world.session("member")
    [own] = (await key.get("/v1/api-keys")).json()
    if end == "expiry":
        await superuser.execute("UPDATE api_keys SET expires_at = now() WHERE id = $1", own["id"])
    elif end == "revocation":
        await office.client(ADMIN_TOKEN).post(f"/v1/api-keys/{own['id']}/revoke")
    else:
        if end == "disabling":
            await office.put(people=[{"id": "member", "enabled": False}])
        else:
            await save(office.db, "owner", delete=[("people", "member")])
        assert await agent.outcome("echo") == "deny"
        await office.put(people=[{"id": "member"}])
        assert (await browser.get("/")).status_code == 401
    assert (await key.get("/v1/me")).status_code == 401


async def test_a_login_changes_nothing_until_its_own_person_confirms(office, world):
    await office.put(people=[{"id": "bo", "roles": ["admin"]}])
    command = await login_of(office, "bo")
    asked = (await command.post("/v1/config/apply", json=NEW_AGENT)).json()["confirmation"]
    owner, bo = await office.signed_in(), await office.signed_in("bo")
    digest = shown(await bo.get(asked["url"]))
    for path in (asked["url"], asked["url"] + "/refuse"):
        assert (await owner.submit(path, shown=digest)).status_code == 404
    assert "new" not in (await office.config()).agents
    await bo.submit(asked["url"], shown=digest)
    assert "new" in (await office.config()).agents
    assert (await world.records("config"))[-1]["actor"] == "bo"


async def test_no_credential_approves_for_another_person(office, world):
    holder = await world.session("member")
    approve = f"/v1/approvals/{(await holder.call('mail', to='a@example.com')).approval}/approve"
    key, login = await key_of(office, "owner", *SCOPE_RIGHTS), await login_of(office, "owner")
    owner = await office.signed_in()
    for body in ({}, {"person": "member"}):
        assert (await key.post(approve, json=body)).status_code == 403
        url = (await login.post(approve, json=body)).json()["confirmation"]["url"]
        assert (await owner.submit(url, shown=shown(await owner.get(url)))).status_code in (
            403,
            409,
        )
    started = await key.post("/v1/sessions", json={"agent": "coder", "person": "member"})
    assert started.status_code == 403
    assert len(await office.pending()) == 1


async def test_to_a_member_what_is_anothers_looks_like_what_is_missing(office, world):
    session = await world.session()
    held = await session.call("mail", to="a@example.com")
    [key] = (await (await key_of(office, "owner", "read")).get("/v1/api-keys")).json()
    theirs = {"owner": "nobody", str(held.position): "987654"}
    theirs |= {id_: f"{id_[:-4]}0000" for id_ in (session.id, held.approval, key["id"])}
    browser, login = await office.signed_in("member"), await login_of(office, "member")
    for route in (*PAGES, *OPERATIONS):
        client = login if route.path.startswith("/v1/") else browser
        send = client.get if route.method == "GET" else client.post
        send = browser.submit if send == browser.post else send
        if "{" not in route.path or not re.search(r"id|seq|person", route.path.split("{")[1]):
            continue
        for real, missing in theirs.items():
            first, second = [
                await send(re.sub("{.*?}", name, route.path)) for name in (real, missing)
            ]
            assert first.status_code == second.status_code >= 400, route.path
            assert text_of(first) == text_of(second).replace(missing, real), route.path
    for path in ("/v1/sessions", "/v1/api-keys", "/v1/audit"):
        assert (await login.get(path, params={"person": "owner"})).json() == []
    assert [one["person"]["id"] for one in (await login.get("/v1/principals")).json()] == ["member"]
