"""A permitted call behaves as a direct one would, over every transport and between the eras."""

import asyncio
import json

import pytest

from remit.wire.jsonrpc import decode_messages
from tests.relay.rig import ERAS, LEGACY, MODERN, said, until
from tests.relay.upstream import LONG_NAMES, ODD, PAGE, Server

STREAMING = [("stdio", MODERN), ("stdio", LEGACY), ("sse", MODERN), ("sse", LEGACY)]
EVERY_KIND = [*STREAMING, ("json", MODERN), ("json", "2025-03-26"), ("old", "2024-11-05")]


async def add_all(rig, kinds):
    upstreams = [await rig.describe(*kind) for kind in kinds]
    await rig.put(*upstreams)
    return [upstream.name for upstream in upstreams]


@pytest.mark.parametrize("era", ERAS)
async def test_every_page_of_tools_is_listed_and_callable_in_any_era(rig, era):
    names = await add_all(rig, EVERY_KIND)
    offered = Server("unused").tools
    assert len(offered) > 2 * PAGE
    for name, (_, version) in zip(names, EVERY_KIND, strict=True):
        async with rig.client(era, name) as client:
            assert client.protocol_version == era
            assert [tool.name for tool in (await client.list_tools()).tools] == list(offered)
            assert said(await client.call_tool("echo", {"value": name})) == name
            assert said(await client.call_tool(LONG_NAMES[-1])) == LONG_NAMES[-1]
        status = await rig.status(name)
        assert (status.state, status.protocol, status.server_name) == ("up", version, "scripted")


async def test_an_upstream_of_both_eras_is_spoken_to_in_the_clients(rig):
    name = await rig.add("json", "both")
    for era in ERAS:
        headers = json.loads(said(await (await rig.raw(era, name)).call("headers")))
        assert headers["mcp-protocol-version"] == era


async def test_long_names_fit_differ_route_and_outlast_a_restart(rig):
    await rig.add("json", name="a")
    await rig.add("json", name="a_long")

    async def shortened():
        async with rig.client(MODERN) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert len(set(names)) == len(names) == 2 * len(Server("unused").tools)
            assert max(map(len, names)) == 52
            return {
                name: said(await client.call_tool(name)) for name in names if "long_long" in name
            }

    before = await shortened()
    assert list(before.values()) == LONG_NAMES * 2
    assert len(rig.received("a")) == len(rig.received("a_long")) == 2
    await rig.restart()
    assert await shortened() == before


async def test_unknown_fields_arrive_unchanged(rig):
    names = await add_all(rig, EVERY_KIND)
    for era in ERAS:
        client = await rig.raw(era)
        tools = {t["name"]: t for t in (await client.request("tools/list"))["result"]["tools"]}
        for name in names:
            assert ODD.items() <= tools[f"{name}__odd"].items()
            arguments = {"é": [2**70, 0.1, None, "\u2028"]}
            params = {"name": f"{name}__odd", "arguments": arguments, **ODD}
            result = (await client.request("tools/call", params))["result"]
            assert ODD.items() <= result.items() and ODD.items() <= result["content"][0].items()
            assert result["structuredContent"] == {"big": 2**70}
            assert result.get("resultType") == ("complete" if era == MODERN else None)
            arrived = json.loads(result["content"][0]["text"])
            assert (arrived["arguments"], arrived["x-vendor"]) == (arguments, ODD["x-vendor"])
            assert ODD["_meta"].items() <= arrived["_meta"].items()


async def test_error_text_and_progress_reach_the_sdk_client(rig):
    names = await add_all(rig, [*STREAMING, ("old", "2024-11-05")])
    for era in ERAS:
        async with rig.client(era) as client:
            for name in names:
                result = await client.call_tool(f"{name}__fail")
                assert result.is_error and said(result) == "the disk is full"
                steps = []

                async def note(progress, total, message, steps=steps):
                    steps.append(progress)

                await client.call_tool(f"{name}__progress", progress_callback=note)
                await until(lambda steps=steps: steps == [0, 1, 2])


async def test_progress_comes_in_order_under_the_clients_token_before_the_result(rig):
    names = await add_all(rig, STREAMING)
    for era in ERAS:
        client = await rig.raw(era)
        for name in names:
            params = {"name": f"{name}__progress", "_meta": {"progressToken": "mine"}}
            for answer in await asyncio.gather(
                *(client.request("tools/call", params) for _ in "ab")
            ):
                assert [m["params"] for m in answer["before"]] == [
                    {"progressToken": "mine", "progress": step, "total": 2} for step in range(3)
                ]


async def test_logs_follow_the_level_that_the_client_asked_for(rig):
    names = await add_all(rig, STREAMING)
    modern, legacy = await rig.raw(MODERN), await rig.raw(LEGACY)
    await legacy.request("logging/setLevel", {"level": "warning"})
    for name in names:
        wanted = {"name": f"{name}__log", "_meta": {"io.modelcontextprotocol/logLevel": "warning"}}
        assert (await modern.call(f"{name}__log"))["before"] == []
        for answer in (
            await legacy.call(f"{name}__log"),
            await modern.request("tools/call", wanted),
        ):
            assert [message["params"]["data"] for message in answer["before"]] == ["at error"]


@pytest.mark.parametrize("era", ERAS)
async def test_only_the_cancelled_call_is_cancelled_upstream(rig, era):
    names = await add_all(rig, STREAMING)

    async def try_on(client, name):
        def cancelled():
            notes = [note.get("cancelled") or {} for note in rig.journal(name)]
            return [note["value"] for note in notes if "value" in note]

        await client.call_tool(f"{name}__echo")
        kept, dropped = (
            asyncio.create_task(client.call_tool(f"{name}__echo", {"value": value, "delay": delay}))
            for value, delay in (("kept", 1), ("dropped", 60))
        )
        await until(lambda: len(rig.received(name)) == 3)
        dropped.cancel()
        assert said(await kept) == "kept"
        assert await until(cancelled) == ["dropped"]

    async with rig.client(era) as client:
        await asyncio.gather(*(try_on(client, name) for name in names))


async def test_overlapping_calls_with_one_id_each_get_their_own_answer(rig):
    names = await add_all(rig, STREAMING)
    for era in ERAS:
        client = await rig.raw(era)
        cases = [(name, delay) for name in names for delay in (0.2, 0)]
        calls = [client.call(f"{n}__echo", id=7, value=f"{n} {d}", delay=d) for n, d in cases]
        answers = await asyncio.gather(*calls)
        assert [(a["id"], said(a)) for a in answers] == [(7, f"{n} {d}") for n, d in cases]


@pytest.mark.parametrize("era", ERAS)
async def test_a_five_mebibyte_line_arrives_whole(rig, era):
    names = await add_all(rig, [("stdio", LEGACY), ("json", MODERN), ("sse", LEGACY)])
    async with rig.client(era) as client:
        for name in names:
            assert (
                said(await client.call_tool(f"{name}__big", {"size": 5 * 2**20})) == "x" * 5 * 2**20
            )


async def test_an_upstream_sees_its_own_credential_and_nothing_of_the_agents(rig):
    name = await rig.add("json", "both", headers={"Authorization": "Bearer its-own"})
    for era in ERAS:
        async with rig.client(era, name) as client:
            await client.list_tools()
            seen = said(await client.call_tool("headers", {"region": "süd"}))
        headers = json.loads(seen)
        assert headers["authorization"] == "Bearer its-own"
        assert rig.token not in seen and "cookie" not in headers
        if era == MODERN:
            assert (headers["mcp-name"], headers["mcp-param-region"]) == (
                "headers",
                "=?base64?c8O8ZA==?=",
            )


async def test_an_odd_notification_costs_neither_the_call_nor_the_process(rig):
    client = await rig.raw(MODERN, await rig.add("stdio"))
    answer = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"text":"done"}]}}'
    for params in ("[]", '"text"'):
        odd = f'{{"jsonrpc":"2.0","method":"notifications/odd","params":{params}}}'
        assert said(await client.call("verbatim", answer=f"{odd}\n{answer}")) == "done"
    assert decode_messages(b'{"method":"notifications/odd","params":[]}')[0].params == {}


async def test_results_as_real_servers_write_them_are_passed_on(rig):
    name = await rig.add("json", LEGACY)
    client = await rig.raw(MODERN, name)
    content = r'[{"type": "text", "text": "cut \ud83d, whole \ud83d\ude00, plain \\ud83d"}]'
    answer = '\ufeff{"jsonrpc": "2.0", "id": ID,\r\n "result": {"content": ' + content + "}}"
    text = said(await client.call("verbatim", answer=answer))
    assert text == "cut \ufffd, whole 😀, plain \\ud83d"
