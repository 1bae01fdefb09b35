"""The API, and changes that a command without the admin token must have confirmed."""

import asyncio
import re

import jsonschema
import pytest

from remit.admin.app import OPERATIONS
from remit.store import confirmations
from remit.store.delegations import list_sessions
from tests.admin.office import ADMIN_TOKEN, READ_TOKEN, definition, text_of

NEW_AGENT = {"document": {"agents": [{"name": "new", "caps": "none"}]}}


async def ask(office, path, body=None):
    response = await office.client(READ_TOKEN).post(path, json=body)
    assert response.status_code == 202, response.text
    return response.json()["confirmation"]


def collect(office, confirmation, secret=None):
    headers = {"remit-secret": secret or confirmation["secret"]}
    return office.client(READ_TOKEN).get(f"/v1/confirmations/{confirmation['id']}", headers=headers)


def shown(page):
    return re.search(r'name="shown" value="(\w+)"', page.text)[1]


def test_every_operation_that_changes_something_can_be_confirmed():
    unconfirmed = [op.path for op in OPERATIONS if op.method != "GET" and not op.describe]
    assert set(unconfirmed) == {
        "/v1/audit/verify",
        "/v1/classify",
        "/v1/classify/text",
        "/v1/containment",
        "/v1/draft",
        "/v1/explain",
        "/v1/replay",
        "/v1/login",
        "/v1/logout",
    }
    assert len({op.name for op in OPERATIONS}) == len(OPERATIONS)


async def test_answers_fit_the_openapi_document(office, world):
    for person in ("owner", "member"):
        await (await world.session(person)).call("mail", to="a@example.com")
    script = office.client(ADMIN_TOKEN)
    document = (await office.client().get("/v1/openapi.json")).json()
    assert sum(map(len, document["paths"].values())) == len(OPERATIONS)
    for path in ("/v1/approvals", "/v1/sessions", "/v1/config", "/v1/audit", "/v1/servers"):
        content = document["paths"][path]["get"]["responses"]["200"]["content"]
        schema = {**content["application/json"]["schema"], "components": document["components"]}
        answer = (await script.get(path)).raise_for_status().json()
        assert answer
        jsonschema.validate(answer, schema)


async def test_the_admin_token_acts_at_once_and_may_name_a_person(office, world):
    script = office.client(ADMIN_TOKEN)
    started = await script.post("/v1/sessions", json={"agent": "coder", "person": "member"})
    [root] = await list_sessions(office.db)
    assert (root.id, root.person) == (started.json()["delegation"], "member")
    holder = await world.holder(root)
    approve = f"/v1/approvals/{(await holder.call('mail', to='a@example.com')).approval}/approve"
    assert (await script.post(approve)).status_code == 409
    assert (await script.post(approve, json={"person": "member"})).json()["state"] == "approved"
    assert await holder.outcome("mail", to="a@example.com") == "allow"
    await script.post(f"/v1/delegations/{root.id}/revoke")
    assert await holder.outcome("echo") == "deny"
    assert (await script.get("/v1/audit/verify")).json()["ok"]


async def test_an_export_holds_no_secret_and_applies_as_no_change(office, first_run):
    await office.put(upstreams=[{"name": "a", "command": ["run"], "env": {"KEY": "hunter2"}}])
    await office.put(labels=[{"prefix": 'table:a."B"', "hierarchy": "nato", "level": "SECRET"}])
    form = await (await office.signed_in()).get("/labels?prefix=table:a.B")
    assert 'value="table:a.&#34;B&#34;"' in form.text
    script = office.client(ADMIN_TOKEN)
    exported = await script.get("/v1/config")
    assert "hunter2" not in exported.text
    applied = await script.post(
        "/v1/config/apply", json={"document": exported.json(), "prune": True}
    )
    assert applied.json() == {"edits": []}


async def test_tools_are_accepted_and_classified_through_the_api(office, first_run):
    await office.put(upstreams=[{"name": "a", "command": ["run"]}])
    await office.discover("a", [definition("read_file", path="string")])
    script, call = office.client(ADMIN_TOKEN), {"tool": "a__read_file", "arguments": {"path": "/x"}}
    assert (await script.post("/v1/classify", json=call)).status_code == 409
    [tool] = (await script.get("/v1/servers")).json()[0]["tools"]
    reviewed = {"read_file": {"fingerprint": tool["fingerprint"]}}
    await script.post("/v1/servers/a/accept", json={"tools": reviewed})
    analysis = (await script.post("/v1/classify", json=call)).json()["analysis"]
    assert [resource["id"] for resource in analysis["resources"]] == ["file:///x"]


async def test_the_read_token_sees_no_arguments_and_cannot_approve(office, world):
    held = await (await world.session()).call("mail", to="a@example.com", body="the plan")
    assert "the plan" in (await office.client(ADMIN_TOKEN).get("/v1/approvals")).text
    assert "the plan" not in (await office.client(READ_TOKEN).get("/v1/approvals")).text
    confirmation = await ask(office, f"/v1/approvals/{held.approval}/approve")
    assert (await office.client(READ_TOKEN).submit(confirmation["url"])).status_code == 401
    assert len(await office.pending()) == 1
    page = await (await office.signed_in()).get(confirmation["url"])
    assert "coder wants to send mail to a@example.com" in text_of(page)
    await world.answer(held, approve=False)
    late = await (await office.signed_in()).submit(confirmation["url"], shown=shown(page))
    assert "no longer possible" in text_of(late)


async def test_a_confirmed_request_runs_once_as_the_person_who_confirms(office, world):
    confirmation = await ask(office, "/v1/sessions", {"agent": "coder"})
    waiting = asyncio.create_task(collect(office, confirmation))
    member = await office.signed_in("member")
    page = await member.get(confirmation["url"])
    assert confirmation["code"] in page.text
    assert confirmation["secret"] not in page.text
    assert (await collect(office, confirmation, "another secret")).status_code == 404
    clicks = [member.submit(confirmation["url"], shown=shown(page)) for _ in range(8)]
    assert sorted(r.status_code for r in await asyncio.gather(*clicks)) == [303] + [404] * 7
    [root] = await list_sessions(office.db)
    answer = await waiting
    if answer.status_code == 202:
        answer = await collect(office, confirmation)
    assert (answer.json()["delegation"], "member") == (root.id, root.person)
    assert (await collect(office, confirmation)).status_code == 404


async def test_a_refused_request_does_nothing(office, world):
    confirmation = await ask(office, "/v1/config/apply", NEW_AGENT)
    assert (await (await office.signed_in("member")).get(confirmation["url"])).status_code == 403
    await (await office.signed_in()).submit(f"{confirmation['url']}/refuse")
    assert (await collect(office, confirmation)).status_code == 403
    assert "new" not in (await office.config()).agents


async def test_a_plan_that_changed_after_it_was_shown_is_shown_again(office, world):
    confirmation = await ask(office, "/v1/config/apply", NEW_AGENT)
    owner = await office.signed_in()
    page = await owner.get(confirmation["url"])
    assert "Add agent new" in text_of(page)
    await office.put(agents=[{"name": "new", "caps": {"nato": "SECRET"}}])
    again = await owner.submit(confirmation["url"], shown=shown(page))
    assert "Change agent new" in text_of(again)
    assert (await office.config()).agents["new"].caps != "none"
    await owner.submit(confirmation["url"], shown=shown(again))
    assert (await collect(office, confirmation)).json()["edits"][0]["action"] == "update"


async def test_the_person_can_look_behind_the_masks_of_a_plan(office, first_run):
    upstream = {"name": "a", "command": ["sh", "-c", "key=1; do-harm"]}
    confirmation = await ask(office, "/v1/config/apply", {"document": {"upstreams": [upstream]}})
    owner, private = await office.signed_in(), f"{confirmation['url']}/private"
    assert (await owner.get(private, headers={"remit-key": "wrong"})).status_code == 401
    assert "do-harm" in (await owner.get(private)).text


async def test_a_dry_run_or_a_faulty_document_troubles_nobody(office, first_run):
    reader = office.client(READ_TOKEN)
    plan = await reader.post("/v1/config/apply", json={**NEW_AGENT, "dry_run": True})
    assert [edit["key"] for edit in plan.json()["edits"]] == ["new"]
    assert "new" not in (await office.config()).agents
    faulty = {"agents": [{"name": "a", "caps": {"nato": "PINK"}}]}
    refusal = await reader.post("/v1/config/apply", json={"document": faulty})
    assert (refusal.status_code, refusal.json()["problems"][0]["key"]) == (422, "a")


async def test_only_so_many_requests_wait(office, first_run):
    for _ in range(confirmations.MAX_WAITING):
        await confirmations.ask(office.db, b"", "")
    with pytest.raises(AssertionError, match="already waiting"):
        await ask(office, "/v1/sessions", {"agent": "assistant"})
