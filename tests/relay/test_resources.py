"""Resources, prompts, completion and subscriptions show only what the delegation could read."""

import pytest
from mcp import MCPError

from remit.pdp.config.model import Policy
from remit.store.delegations import revoke
from tests.relay.rig import ERAS, LEGACY, MODERN, until
from tests.relay.upstream import RESOURCES

OPEN, SECRET = RESOURCES
NO_SECRETS = Policy(
    name="no-secrets",
    cedar='forbid (principal, action, resource in Resource::"file:///data/secret");',
)
PAIRS = [(client, upstream) for client in ERAS for upstream in ERAS]


@pytest.mark.parametrize(("era", "upstream_era"), PAIRS)
async def test_reads_are_decided_and_lists_reveal_nothing_more(rig, era, upstream_era):
    await rig.put(NO_SECRETS)
    name = await rig.add("json", upstream_era)
    async with rig.client(era) as client:
        first = await client.list_resources()
        second = await client.list_resources(cursor=first.next_cursor)
        assert [str(r.uri) for r in first.resources + second.resources] == [OPEN]
        assert second.next_cursor is None
        templates = (await client.list_resource_templates()).resource_templates
        assert [template.uri_template for template in templates] == ["file:///data/{path}"]
        assert (await client.read_resource(OPEN)).contents[0].text == "contents"
        with pytest.raises(MCPError, match="Remit denied"):
            await client.read_resource(SECRET)
        with pytest.raises(MCPError) as missing:
            await client.read_resource("file:///data/missing")
        assert missing.value.code == (-32602 if era == MODERN else -32002)
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == [
            f"{name}__greet"
        ]
        assert (await client.get_prompt(f"{name}__greet")).messages[0].content.text == "greet"
    read, prompt = f"{name}__resources/read", f"{name}__prompts/get"
    expected = [(read, "allow"), (read, "deny"), (read, "allow"), (prompt, "allow")]
    assert await rig.decisions() == expected
    assert SECRET not in [params["uri"] for params in rig.received(name, "resources/read")]

    raw = await rig.raw(era)
    ref = {"type": "ref/resource", "uri": "file:///data/{path}"}
    params = {"ref": ref, "argument": {"name": "path", "value": ""}}
    completed = await raw.request("completion/complete", params)
    assert completed["result"]["completion"] == {"values": ["open.txt"]}
    if era == MODERN:
        result = (await raw.request("resources/read", {"uri": OPEN}))["result"]
        assert result["cacheScope"] == "private"


async def test_a_delegation_of_tools_alone_learns_nothing_of_prompts_or_resources(rig):
    name = await rig.add("json")
    client = await rig.raw(MODERN, name, await rig.new_token(tools=(f"{name}__echo",)))
    assert (await client.request("prompts/list"))["result"]["prompts"] == []
    assert (await client.request("resources/list"))["result"]["resources"] == []
    params = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "a"}}
    assert (await client.request("completion/complete", params))["result"]["completion"][
        "values"
    ] == []
    refused = await client.request("prompts/get", {"name": "greet"})
    assert refused["error"]["data"]["remit/decision"]["outcome"] == "deny"
    assert {m.get("method") for m in rig.journal(name)} <= {
        "server/discover",
        "subscriptions/listen",
        "tools/list",
        "prompts/list",
    }


async def test_a_resource_that_two_upstreams_claim_is_read_from_neither(rig):
    names = [await rig.add("json") for _ in "ab"]
    refused = await (await rig.raw(MODERN)).request("resources/read", {"uri": OPEN})
    assert "/mcp/<upstream>" in refused["error"]["message"]
    assert not any(rig.received(name, "resources/read") for name in names)


@pytest.mark.parametrize(("era", "upstream_era"), PAIRS)
async def test_updates_reach_subscribers_while_they_may_read(rig, era, upstream_era):
    await rig.put(NO_SECRETS)
    name = await rig.add("stdio", upstream_era)
    client = await rig.raw(era, name, await rig.new_token())
    async with client.changes(OPEN, SECRET) as changes:
        if era == MODERN:
            assert client.acknowledged["resourceSubscriptions"] == [OPEN]
        for uri in (SECRET, OPEN):
            await client.call("touch", uri=uri)
        while (message := await anext(changes))["method"].endswith("list_changed"):
            pass
        assert message["method"] == "notifications/resources/updated"
        assert message["params"]["uri"] == OPEN
        await revoke(rig.db, "test", rig.session.id)
        rest = [message async for message in changes]
    assert SECRET not in str(rest)
    if upstream_era == LEGACY:
        assert rig.received(name, "resources/subscribe") == [{"uri": OPEN}]


async def test_a_subscription_is_made_again_after_its_process_dies(rig):
    name = await rig.add("stdio", LEGACY)
    client = await rig.raw(LEGACY, name)
    async with client.changes(OPEN) as changes:
        await client.call("die")
        await until(lambda: len(rig.received(name, "resources/subscribe")) == 2)
        await client.call("touch", uri=OPEN)
        while (message := await anext(changes))["method"].endswith("list_changed"):
            pass
    assert message["params"]["uri"] == OPEN
