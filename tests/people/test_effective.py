"""The report of all that a person has handed out."""

from remit.store.delegations import revoke
from tests.admin.office import ADMIN_TOKEN, text_of
from tests.enforce.world import CODER


async def report(office, person="member"):
    response = await office.client(ADMIN_TOKEN).get(f"/v1/principals/{person}/effective")
    found = response.raise_for_status().json()
    tools = {t["tool"]: (t["max_tier"], t["unasked_tier"], t["agents"]) for t in found["tools"]}
    return found, tools


async def test_it_adds_up_live_delegations_as_they_are_now(office, world):
    await world.session()
    await world.session("member", tools=["app__echo", "app__read"], max_tier="READ_ONLY")
    sender = await world.session("member", tools=["app__mail", "app__read"])
    await world.child(sender, tools=["app__read"], max_tier="READ_ONLY")
    ended = await world.session("member", tools=["app__bash"])
    await revoke(office.db, "member", ended.id)
    found, tools = await report(office)
    assert tools == {
        "app__mail": ("DESTRUCTIVE", None, ["coder"]),
        "app__read": ("DESTRUCTIVE", "INTERNAL_MODIFY", ["coder", "helper"]),
        "app__echo": ("REASONING", "REASONING", ["coder"]),
    }
    assert len(found["delegations"]) == 3
    assert "coder → helper" in text_of(
        await (await office.signed_in("member")).get("/effective/member")
    )

    await world.policy('forbid (principal, action == Action::"app__echo", resource);')
    await world.configure(agents=[{**CODER, "trust": "UNVERIFIED"}])
    assert (await report(office))[1] == {
        "app__read": ("READ_ONLY", "READ_ONLY", ["coder", "helper"])
    }

    await world.configure(people=[{"id": "member", "enabled": False}])
    found, tools = await report(office)
    assert (tools, found["max_tier"]) == ({}, None)
    assert all(held["suspended"] for held in found["delegations"])


async def test_tools_under_a_catch_all_row_are_not_left_out(office, world):
    rest = {"*": {"tier": "READ_ONLY"}}
    await world.configure(upstreams=[{"name": "any", "tools": rest}], people=[{"id": "a/b"}])
    await world.session("a/b", tools=["any__list"])
    assert list((await report(office, "a%2Fb"))[1]) == ["any__list"]
    await world.session("a/b", tools=["any*"])
    assert list((await report(office, "a%2Fb"))[1]) == ["any__*", "any__list"]


async def test_tools_that_look_alike_are_told_apart_by_each_bound(office, world):
    rows = {name: {"tier": "READ_ONLY"} for name in "abcd"}
    await world.configure(upstreams=[{"name": name, "tools": rows} for name in "xy"])
    await world.policy('forbid (principal, action == Action::"x__a", resource);')
    await world.session("member", constraints={"upstream": "x"})
    await world.policy('forbid (principal, action == Action::"x__b", resource);')
    await world.configure(agents=[{**CODER, "tools": ["x__a", "x__b", "x__c", "y*"]}])
    assert list((await report(office))[1]) == ["x__c"]
