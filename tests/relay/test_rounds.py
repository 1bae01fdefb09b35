"""Calls that wait: for a person's approval, or for the client's answer to the upstream."""

import asyncio
import json

import pytest
from mcp import types

from remit.auth.tokens import access_token
from remit.store.delegations import delegate, revoke
from tests.relay.rig import ERAS, HELD, LEGACY, MODERN, READ, events, said, until

ALL = {"elicitation": {}, "sampling": {}, "roots": {}}
NAME = {"action": "accept", "content": {"name": "a name"}}
STREAMING = [("stdio", MODERN), ("stdio", LEGACY), ("sse", MODERN), ("sse", LEGACY)]


async def elicit(context, params):
    return types.ElicitResult(**NAME)


async def sample(context, params):
    content = types.TextContent(type="text", text="a sample")
    return types.CreateMessageResult(role="assistant", content=content, model="none")


async def roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///")])


CALLBACKS = {
    "elicitation_callback": elicit,
    "sampling_callback": sample,
    "list_roots_callback": roots,
}


@pytest.mark.parametrize("era", ERAS)
async def test_questions_are_bridged_and_the_call_needs_one_approval(rig, era):
    upstreams = [await rig.describe(*kind, tools={"ask": HELD}) for kind in STREAMING]
    await rig.put(*upstreams)
    async with rig.client(era, **CALLBACKS) as client:
        for upstream in upstreams:
            arguments = {"questions": ["elicit", "sample", "roots"]}
            call = asyncio.create_task(client.call_tool(f"{upstream.name}__ask", arguments))
            await rig.approve()
            answers = json.loads(said(await call))
            assert answers["elicit"] == NAME and answers["sample"]["content"]["text"] == "a sample"
            assert answers["roots"]["roots"] == [{"uri": "file:///"}]
    assert [outcome for _, outcome in await rig.decisions()].count("pending") == len(upstreams)
    assert [len(rig.received(upstream.name)) for upstream in upstreams] == [2, 1, 2, 1]


@pytest.mark.parametrize("era", ERAS)
async def test_roots_come_from_the_configuration_not_the_client(rig, era):
    upstreams = [await rig.describe(*kind, cwd=str(rig.folder)) for kind in STREAMING]
    await rig.put(*upstreams)
    async with rig.client(era, **CALLBACKS) as client:
        for upstream in upstreams:
            for questions in (["roots"], ["elicit", "roots"]):
                result = await client.call_tool(f"{upstream.name}__ask", {"questions": questions})
                assert json.loads(said(result))["roots"]["roots"] == [{"uri": rig.folder.as_uri()}]


async def test_roots_that_a_client_volunteers_are_replaced(rig):
    name = await rig.add("json", cwd=str(rig.folder))
    volunteered = {"roots": {"roots": [{"uri": "file:///"}]}}
    params = {"name": "odd", "inputResponses": volunteered}
    await (await rig.raw(MODERN, name, capabilities=ALL)).request("tools/call", params)
    arrived = rig.received(name)[0]["inputResponses"]
    assert arrived == {"roots": {"roots": [{"uri": rig.folder.as_uri()}]}}


@pytest.mark.parametrize("upstream_era", ERAS)
async def test_a_rounds_state_cannot_be_forged_moved_or_used_twice(rig, upstream_era):
    name = await rig.add("sse", upstream_era)
    client = await rig.raw(MODERN, name, capabilities=ALL)
    stranger = await rig.raw(MODERN, name, await rig.new_token(), ALL)
    asked = (await client.call("ask", questions=["elicit"]))["result"]
    state, (key,) = asked["requestState"], asked["inputRequests"]
    call = {"name": "ask", "arguments": {"questions": ["elicit"]}}
    resumed = {**call, "requestState": state, "inputResponses": {key: NAME}}
    altered = state[:20] + ("A" if state[20] != "A" else "B") + state[21:]

    for sender, change in [
        (client, {"requestState": altered}),
        (client, {"requestState": "the upstream's state"}),
        (client, {"arguments": {"questions": ["sample"]}}),
        (client, {"name": "echo"}),
        (stranger, {}),
    ]:
        assert (await sender.request("tools/call", resumed | change))["error"]["code"] == -32602
    assert len(rig.received(name)) == 1

    assert json.loads(said(await client.request("tools/call", resumed))) == {"elicit": NAME}
    assert "already sent" in said(await client.request("tools/call", resumed))


async def test_a_revocation_between_rounds_stops_the_call(rig):
    name = await rig.add("json")
    token = await rig.new_token()

    async def revoke_then_answer(context, params):
        await revoke(rig.db, "test", rig.session.id)
        return await elicit(context, params)

    async with rig.client(LEGACY, name, token, elicitation_callback=revoke_then_answer) as client:
        result = await client.call_tool("ask", {"questions": ["elicit"]})
    assert result.meta["remit/decision"]["outcome"] == "deny"
    assert len(rig.received(name)) == 1


async def test_a_client_is_not_asked_what_it_has_not_declared(rig):
    client = await rig.raw(LEGACY, await rig.add("json"))
    answer = await client.call("ask", questions=["sample"])
    assert "has not declared" in answer["error"]["message"] and answer["before"] == []


async def test_progress_rises_from_the_hold_into_the_call(rig):
    client = await rig.raw(MODERN, await rig.add("sse", tools={"progress": HELD}))
    params = {"name": "progress", "_meta": {"progressToken": 5}}
    call = asyncio.create_task(client.request("tools/call", params))
    await rig.approve()
    steps = [message["params"] for message in (await call)["before"]]
    assert "/approvals/" in steps[0]["message"]
    assert [step["progress"] for step in steps] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("era", "how"),
    [(MODERN, "leaves"), (LEGACY, "leaves"), (LEGACY, "cancels"), (LEGACY, "cancels elsewhere")],
)
async def test_a_late_approval_does_not_run_an_abandoned_call(rig, monkeypatch, era, how):
    # The next heartbeat would notice too, but an approval could come before it.
    monkeypatch.setattr("remit.gateway.enforce.HEARTBEAT_SECONDS", 60)
    name = await rig.add("json", tools={"echo": HELD, "count": READ})
    client, room = await rig.raw(era, name), rig.replica.server.server_state
    async with client.post(client.message("tools/call", {"name": "echo"}, id=9)) as response:
        (held,) = room.tasks
        if how == "leaves":
            response.close()
        else:
            if how == "cancels elsewhere":
                client.url = f"{(await rig.another_replica()).url}/mcp/{name}"
            await client.notify("notifications/cancelled", requestId=9)
            assert [message async for message in events(response)] == []
        await until(held.done, 10)
    await rig.approve()
    await client.call("count")
    assert [call["name"] for call in rig.received(name)] == ["count"]


async def test_a_legacy_call_that_is_running_goes_on_when_its_client_leaves(rig):
    name = await rig.add("sse", LEGACY)
    call = asyncio.create_task((await rig.raw(LEGACY, name)).call("echo", delay=0.3))
    await until(lambda: rig.received(name))
    call.cancel()
    query = "SELECT outcome FROM audit WHERE kind = 'result'"
    assert await until(lambda: rig.db.pool.fetchval(query)) == "ok"


async def test_an_answer_may_arrive_at_another_replica(rig):
    name = await rig.add("sse", LEGACY)
    client, other = await rig.raw(LEGACY, name, capabilities=ALL), await rig.another_replica()
    message = client.message("tools/call", {"name": "ask", "arguments": {"questions": ["elicit"]}})
    long = {"action": "accept", "content": {"name": "n" * 30_000}}
    async with client.post(message) as response:
        messages = events(response)
        question = await anext(messages)
        client.url = f"{other.url}/mcp/{name}"
        await client.send({"jsonrpc": "2.0", "id": question["id"], "result": long})
        assert json.loads(said(await anext(messages))) == {"elicit": long}


async def test_a_stdio_question_is_answered_even_if_it_is_taken_for_another_calls(rig):
    name = await rig.add("stdio", LEGACY)

    async def answer_slowly(context, params):
        await asyncio.sleep(0.5)
        return await elicit(context, params)

    async with rig.client(MODERN, name, elicitation_callback=answer_slowly) as client:
        asking = client.call_tool("ask", {"questions": ["elicit"], "delay": 0.3})
        asking = asyncio.create_task(asking)
        await until(lambda: rig.received(name))
        assert said(await client.call_tool("echo", {"value": "other", "delay": 0.4})) == "other"
        assert json.loads(said(await asking)) == {"elicit": NAME}


async def test_a_question_that_could_be_for_two_delegations_is_put_to_neither(rig):
    name = await rig.add("stdio", LEGACY, timeout=10)
    child = await delegate(rig.db, rig.replica.gateway.rulebook, rig.session.id, "coder")
    tokens = (rig.token, access_token(rig.db.keys, child))
    parent, other = [await rig.raw(LEGACY, name, token, ALL) for token in tokens]
    bystander = asyncio.create_task(other.call("echo", delay=60))
    await until(lambda: rig.received(name))
    answer = await parent.call("ask", questions=["elicit"])
    assert "cannot tell which client" in said(answer) and answer["before"] == []
    bystander.cancel()


async def test_a_legacy_demand_for_a_link_becomes_a_round(rig):
    link = {"mode": "url", "url": "https://upstream.example/connect", "message": "Connect"}
    data = {"elicitations": [{**link, "elicitationId": "1"}]}
    error = json.dumps({"code": -32042, "message": "Visit", "data": data})
    client = await rig.raw(
        MODERN, await rig.add("json", LEGACY), capabilities={"elicitation": {"url": {}}}
    )
    answer = '{"jsonrpc": "2.0", "id": ID, "error": ' + error + "}"
    result = (await client.call("verbatim", answer=answer))["result"]
    assert list(result["inputRequests"].values()) == [
        {"method": "elicitation/create", "params": link}
    ]
