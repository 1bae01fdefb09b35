"""The endpoint's HTTP: who may reach it, protocol sessions, and malformed input."""

import json

import pytest
from aiohttp import web

from remit.gateway.upstreams.diagnostics import Diagnostics
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import RpcError
from remit.wire.parsing import MAX_BODY_BYTES, parse
from remit.wire.sse import EventReader
from tests.relay.rig import ERAS, LEGACY, MODERN, said, until

CALL = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": %s}'
ECHO = CALL % '{"name": "echo", "arguments": %s}'
MALFORMED = [
    ("", 400, "not valid JSON"),
    ('{"jsonrpc": "2.0", ', 400, "not valid JSON"),
    (ECHO % '{"value": NaN}', 400, "not valid JSON"),
    (ECHO % '{"value": 1e999}', 400, "not valid JSON"),
    (ECHO % r'{"value": "\ud800"}', 400, "not valid JSON"),
    ((ECHO % '{"value": "é"}').encode("latin-1"), 400, "not valid JSON"),
    (ECHO % '{"value": "a", "value": "b"}', 400, "duplicate key, 'value'"),
    (ECHO % r'{"value": "a", "v\u0061lue": "\u003a"}', 400, "duplicate key, 'value'"),
    (CALL % '{"name": "echo", "name": "die"}', 400, "duplicate key, 'name'"),
    (CALL % '{"name": "echo", "Name": "die"}', 400, "wrong letter case"),
    (ECHO % ('{"value": %s}' % ("[" * 70 + "]" * 70)), 400, "nested"),
    ("[" * 100_000, 400, "nested"),
    (ECHO % ('{"value": [%s0]}' % ("[]," * 300_000)), 400, "250,000 values"),
    (ECHO % ('{"value": "%s"}' % ("x" * MAX_BODY_BYTES)), 413, "larger than 8 MiB"),
    ("7", 400, "JSON object"),
    ('{"jsonrpc": "2.0", "id": true, "method": "ping"}', 400, "id must be"),
    ('{"jsonrpc": "2.0", "id": 1}', 400, "name its method"),
    (CALL % "[]", 400, "must be objects"),
    (CALL % '{"name": "echo", "_meta": []}', 400, "must be objects"),
    (CALL % '{"name": 5}', 200, "must be a string"),
    (CALL % '{"name": "resources/read", "arguments": {"uri": "a:b"}}', 200, "not a tool"),
    (ECHO % '"text"', 200, "must be an object"),
    ('{"jsonrpc": "2.0", "id": 1, "method": "tasks/list"}', 200, "does not serve"),
    (f"[{ECHO % '{}'}]", 400, "no batches"),
]


async def test_malformed_requests_get_a_clear_error_and_reach_no_upstream(rig):
    name = await rig.add("json")
    client = await rig.raw(LEGACY, name)
    for body, status, words in MALFORMED:
        answer = await client.send(body if isinstance(body, bytes) else body.encode())
        assert (answer["status"], words in answer["error"]["message"]) == (status, True), body[:99]
    assert not rig.received(name)
    assert said(await client.send(b"\xef\xbb\xbf" + (ECHO % '{"value": "ok"}').encode())) == "ok"


def test_brackets_and_colons_in_text_are_only_text():
    value = {"code": '[{"\\' * 300_000, "time": "12:30", "escaped": "\\u003a"}
    assert parse(json.dumps(value).encode()) == value
    with pytest.raises(RpcError, match="250,000 values"):
        parse(json.dumps([value, [[]] * 300_000]).encode())


async def test_a_body_of_unstated_length_is_cut_off_at_the_limit(rig):
    async def endless():
        for _ in range(MAX_BODY_BYTES // 2**20 + 1):
            yield b" " * 2**20

    client = await rig.raw(LEGACY)
    async with rig.http.post(client.url, data=endless(), headers=client.headers) as response:
        assert response.status == 413


async def test_garbage_from_an_upstream_fails_only_its_own_call(rig):
    garbage = [
        '{"jsonrpc": "2.0", "id": ID, "result": {"content": [}',
        '{"jsonrpc": "2.0", "id": ID, "result": {"value": NaN}}',
        '{"jsonrpc": "2.0", "id": ID, "result": "text"}',
        '{"jsonrpc": "2.0", "id": ID}',
        '{"jsonrpc": "2.0", "id": ID, "result": {"deep": %s}}' % ("[" * 10**6 + "]" * 10**6),
    ]
    over_http = ["<html>Bad gateway</html>", '{"jsonrpc": "2.0", "id": 999999, "result": {}}']
    for transport in ("stdio", "json", "sse"):
        name = await rig.add(transport, LEGACY)
        client = await rig.raw(MODERN, name)
        for count, text in enumerate(garbage + (over_http if transport != "stdio" else []), 1):
            answer = await client.call("verbatim", answer=text)
            assert answer["result"]["isError"] and said(answer).startswith(f"The upstream {name} ")
            assert said(await client.call("count")) == str(count)


async def test_an_http_error_from_an_upstream_is_named_without_its_secrets(rig):
    name = await rig.add("json", headers={"Authorization": "Bearer planted-secret"})
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": 1, "message": "bad planted-secret"}}
    rig.http_upstreams[name].intercept = lambda *_: web.json_response(body, status=401)
    answer = await (await rig.raw(MODERN, name)).call("echo")
    assert said(answer) == f"The upstream {name} answered HTTP 401 Unauthorized: bad [secret]."


async def test_modern_headers_must_agree_with_the_body(rig):
    name = await rig.add("json")
    client = await rig.raw(MODERN, name)
    params = {"name": "headers", "arguments": {"region": "north"}}
    right = {"Mcp-Param-Region": "north"}
    for wrong in [
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": None},
        {"Mcp-Name": "echo"},
        {"Mcp-Name": "=?base64?!?="},
        {"MCP-Protocol-Version": LEGACY},
        {"Mcp-Param-Region": "south"},
        {"Mcp-Param-Region": None},
    ]:
        answer = await client.request("tools/call", params, headers=right | wrong)
        assert (answer["status"], answer["error"]["code"]) == (400, -32020), wrong
    assert not rig.received(name)
    encoded = right | {"Mcp-Name": "=?base64?aGVhZGVycw==?="}
    assert "result" in await client.request("tools/call", params, headers=encoded)
    assert (await client.request("ping"))["status"] == 404


async def test_a_request_needs_a_token_and_the_gateways_own_host_and_origin(rig):
    client, port = await rig.raw(MODERN), rig.replica.port

    async def status(**headers):
        return (await client.request("tools/list", headers=headers))["status"]

    for token in (None, "Bearer forged"):
        async with client.post(client.message("tools/list"), {"Authorization": token}) as response:
            assert response.status == 401
            assert response.headers["WWW-Authenticate"].startswith("Bearer")
    assert await status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    for host in (f"rebound.example:{port}", "localhost.example", "x@localhost", "localhost:x"):
        assert await status(Host=host) == 403
    for origin in ("https://page.example", "null", "http://127.0.0.1.example"):
        assert await status(Origin=origin) == 403

    client.url = (await rig.another_replica(public_url="https://remit.example")).url + "/mcp"
    assert await status() == await status(Host="remit.example", Origin="http://localhost") == 403
    # Past these checks, a networked gateway refuses the bearer token.
    assert await status(Host="Remit.Example:443", Origin="https://remit.example") == 401


async def test_a_protocol_session_that_is_unknown_ended_or_anothers_gets_404(rig):
    client, replica = await rig.raw(LEGACY), await rig.another_replica()

    async def is_refused(**headers):
        answer = await client.request("ping", headers=headers)
        return answer["status"] == 404 and "Initialize again" in answer["error"]["message"]

    assert not await is_refused()
    assert await is_refused(**{"Mcp-Session-Id": "1f3a-from-long-ago"})
    assert await is_refused(Authorization=f"Bearer {await rig.new_token()}")
    (await rig.http.delete(client.url, headers=client.headers)).release()
    assert await is_refused()
    client.url = f"{replica.url}/mcp"
    await until(is_refused)


@pytest.mark.parametrize("era", ERAS)
async def test_clients_carry_on_across_a_restart(rig, era):
    name = await rig.add("stdio", LEGACY)
    async with rig.client(era, name) as client:
        await client.call_tool("echo")
        await rig.restart()
        assert said(await client.call_tool("echo", {"value": "again"})) == "again"


async def test_each_call_in_a_batch_is_decided(rig):
    name = await rig.add("json")
    client = await rig.raw("2025-03-26")
    names = [f"{name}__count", "nowhere__count"]
    batch = [client.message("tools/call", {"name": name}, id=name) for name in names]
    async with client.post(batch) as response:
        answers = {answer["id"]: answer["result"] for answer in await response.json()}
    assert [answers[name].get("isError", False) for name in names] == [False, True]
    assert sorted(await rig.decisions()) == [(names[1], "deny"), (names[0], "allow")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_events_are_read_however_the_stream_is_cut(ending):
    stream = "\ufeff: note\nid: 4\ndata: a\ndata:b\n\nevent: endpoint\ndata: /x\n\ndata: cut"
    encoded = stream.replace("\n", ending).encode()
    for size in range(1, len(encoded) + 1):
        reader = EventReader()
        chunks = (encoded[at : at + size] for at in range(0, len(encoded), size))
        events = [event for chunk in chunks for event in reader.feed(chunk)]
        assert events == [(b"message", b"a\nb"), (b"endpoint", b"/x")] and reader.last_id == "4"


def test_no_part_of_a_secret_is_left_where_the_tail_of_stderr_is_cut():
    command = ("server", "--api-key", "KKKKKKKK", "postgres://app:PPPPPPPP@db/app")
    upstream = Upstream("up", command=command, env={"TOKEN": "SSSSSSSSSSSS"})
    for padding in range(3940, 4040):
        diagnostics = Diagnostics(upstream)
        diagnostics.add_stderr(b"SSSSSS")
        diagnostics.add_stderr(b"SSSSSS KKKKKKKK PPPPPPPP" + b"." * padding + b"\x1b[0mend")
        assert not set("SKP") & set(diagnostics.stderr()) and diagnostics.stderr().endswith(".end")


async def test_an_unknown_upstream_in_the_url_is_named_and_its_calls_are_recorded(rig):
    for scope in ("absent", "a%00b", "a/b"):
        client = await rig.raw(MODERN, scope)
        answer = await client.request("tools/list")
        assert answer["status"] == 404 and "no upstream named" in answer["error"]["message"]
        assert "no upstream of this name" in said(await client.call("echo"))
    assert [outcome for _, outcome in await rig.decisions()] == ["deny"] * 3


async def test_the_bare_address_says_where_the_endpoint_is(rig):
    async with rig.http.post(rig.replica.url, json={}) as response:
        assert response.status == 404
        assert f"{rig.replica.url}/mcp" in await response.text()
