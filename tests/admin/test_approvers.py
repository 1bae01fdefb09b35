"""Approvers through the pages and the API."""

from tests.admin.office import ADMIN_TOKEN, READ_TOKEN, text_of
from tests.enforce.world import CODER

TEAM = [{"id": name, "groups": ["on-call"]} for name in ("first", "second")]


async def held_call(world):
    await world.configure(people=[*TEAM, {"id": "outsider"}])
    await world.agent(approvers={"groups": ["on-call"], "count": 2})
    holder = await world.session("member")

    def call():
        return holder.call("mail", to="a@example.com", body="The figures.")

    return call, f"/approvals/{(await call()).approval}"


async def test_only_its_parties_see_a_call_and_each_approver_is_asked_once(office, world):
    call, url = await held_call(world)
    people = ("member", "first", "second", "owner", "outsider")
    browsers = {person: await office.signed_in(person) for person in people}

    async def those(path, test):
        return {person for person in people if test(await browsers[person].get(path))}

    assert await those(url, lambda page: page.is_success) == {*people} - {"outsider"}
    assert await those(f"{url}/arguments", lambda page: "The figures." in page.text) == {
        *people[:3]
    }
    assert await those("/waiting", lambda answer: answer.json()) == {"first", "second"}
    for person in ("member", "owner", "outsider"):
        assert (await browsers[person].submit(f"{url}/approve")).is_client_error
    await browsers["first"].submit(f"{url}/approve", reason="<b>Fine</b>")
    assert await those("/waiting", lambda answer: answer.json()) == {"second"}
    page = await browsers["second"].get(url)
    assert "&lt;b&gt;Fine" in page.text and "1 needed" in text_of(page)
    assert "The figures." in (await browsers["second"].get(f"{url}/arguments")).text
    assert (await browsers["second"].submit(f"{url}/add-folder")).is_client_error
    assert (await call()).outcome == "pending"
    await browsers["second"].submit(f"{url}/approve")
    assert (await call()).outcome == "allow"


async def test_the_api_follows_the_same_rule_and_records_the_admin_token(office, world):
    call, url = await held_call(world)
    script = office.client(ADMIN_TOKEN)
    for body in ({}, {"person": "member"}, {"person": "first", "lasts": "session"}):
        assert (await script.post(f"/v1{url}/approve", json=body)).is_client_error
    answers = [await script.post(f"/v1{url}/approve", json={"person": "first"}) for _ in range(2)]
    assert (answers[0].json()["state"], answers[1].is_client_error) == ("pending", True)
    [listed] = (await office.client(READ_TOKEN).get("/v1/approvals")).json()
    assert ([vote["person"] for vote in listed["votes"]], "arguments" in listed) == (
        ["first"],
        False,
    )
    await script.post(f"/v1{url}/reject", json={"person": "second", "reason": "Not today."})
    assert "second rejected it, and said: Not today." in (await call()).message
    said = [(r["state"], r["through"], r.get("reason")) for r in await world.records("approval")]
    assert said == [("endorsed", "admin token", None), ("rejected", "admin token", "Not today.")]


async def test_the_agents_form_keeps_its_groups_and_approvers(office, world):
    owner = await office.signed_in()
    typed = {"approvers.groups": "on-call\ncn=dba,dc=example", "approvers.count": "2"}
    await owner.submit("/agents/-/new", name="pilot", groups="pilots", **typed)
    pilot = (await office.config()).agents["pilot"]
    assert (pilot.groups, pilot.approvers.groups[1]) == (("pilots",), "cn=dba,dc=example")
    assert "on-call\ncn=dba,dc=example</textarea>" in (await owner.get("/agents/pilot")).text
    assert "for members of pilots" in text_of(await owner.get("/agents"))


async def test_connecting_gives_no_routine_to_an_agent_with_approvers(office, world):
    await office.put(agents=[{**CODER, "approvers": {"people": ["member"]}}])
    wanted = {"client": "claude-code", "session": {"agent": "coder"}, "routine": True}
    refused = await office.client(ADMIN_TOKEN).post("/v1/connections", json=wanted)
    assert "has approvers" in refused.text


async def test_a_misspelt_group_is_pointed_out(office, world):
    agent = {**CODER, "approvers": {"groups": ["oncall"]}}
    document = {"document": {"people": TEAM, "agents": [agent]}}
    applied = await office.client(ADMIN_TOKEN).post("/v1/config/apply", json=document)
    assert "Did you mean `on-call`?" in applied.raise_for_status().text
