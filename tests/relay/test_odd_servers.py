"""Servers as they are written, and not as the specification has them."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from aiohttp import web
from msgspec.structs import replace

from remit.gateway.upstreams import slot
from remit.gateway.upstreams.listing import full_name
from remit.pdp.config.model import Upstream
from remit.store.delegations import revoke
from remit.store.upstreams import request_check
from tests.relay.rig import ERAS, LEGACY, MODERN, READ, SCRIPTED, answering, said, until
from tests.relay.upstream import LONG_NAMES
from tests.support import NODE_MODULES, require_npm

OBJECT = {"type": "object"}


def with_property(schema):
    return {**OBJECT, "properties": {"a": schema}}


MENDABLE = [
    {"inputSchema": {}},
    {"inputSchema": []},
    {"inputSchema": {"type": ["object", "null"], "properties": None}},
    {"inputSchema": {**OBJECT, "properties": []}},
    {"inputSchema": {**OBJECT, "required": None}},
    {"inputSchema": {**OBJECT, "required": True, "$schema": 7}},
    {"inputSchema": with_property(True)},
    {"description": None, "title": 7},
    {"annotations": [], "_meta": [], "icons": [{"src": None}], "execution": {"taskSupport": "no"}},
    {"annotations": {"readOnlyHint": "true", "title": None}},
    {"outputSchema": None},
    {"outputSchema": {**OBJECT, "properties": [], "required": None}},
    {"outputSchema": with_property({"$ref": "#/$defs/Lost"})},
    {"outputSchema": with_property({"type": "int"})},
    {"outputSchema": with_property({"type": "string", "required": True})},
    {"outputSchema": with_property({"nullable": True})},
    *(
        {"outputSchema": with_property({"type": "string", "pattern": pattern})}
        for pattern in ("(?P<n>a)", r"a\_b", r"[\w-.]", "(?i)a", "a{", "(")
    ),
]
HOPELESS = [{"inputSchema": {"type": "string"}}, {"inputSchema": with_property("string")}]
SOUND = {
    "inputSchema": with_property({"default": None, "items": True}),
    "outputSchema": {
        **with_property({"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}]}),
        "$defs": {"A": {"type": "string", "pattern": r"^(?:[a-z\d_-]{2,}|\.)+?$"}},
    },
}


async def node(script, *arguments, **env):
    require_npm("@modelcontextprotocol/sdk")
    command = ("node", Path(__file__).with_name(script), NODE_MODULES, *arguments)
    return await asyncio.create_subprocess_exec(*command, env=os.environ | env, stdout=-1)


async def test_real_clients_accept_the_lists_of_a_careless_server(rig):
    upstream = await rig.describe("json", LEGACY, name="odd")
    tools = [
        {"name": f"{kind}{number}", "inputSchema": OBJECT, **fields}
        for kind, cases in (("mended", MENDABLE), ("hidden", HOPELESS), ("sound", [SOUND]))
        for number, fields in enumerate(cases)
    ]
    prompt = {"name": "p", "description": None, "arguments": [{"name": "a", "required": None}]}
    resource = {"uri": "odd:r", "size": "1", "annotations": {"lastModified": "today"}}
    lists = {"tools": tools, "prompts": [prompt], "resources": [resource]}
    rig.http_upstreams["odd"].intercept = answering({f"{k}/list": {k: v} for k, v in lists.items()})
    await rig.put(upstream)
    status = await until(lambda: rig.status("odd"))
    mended = [f"mended{number}" for number in range(len(MENDABLE))]
    assert (list(status.repaired), list(status.unusable)) == (mended, ["hidden0", "hidden1"])

    expected = [*(f"odd__{name}" for name in (*mended, "sound0", "p")), "odd:r"]
    output, _ = await (await node("lister.mjs", rig.url(), TOKEN=rig.token)).communicate()
    assert json.loads(output) == [expected] * 3
    for era in ERAS:
        async with rig.client(era) as client:
            listed = (await client.list_tools()).tools + (await client.list_prompts()).prompts
            listed += (await client.list_resources()).resources
        assert [each.name for each in listed] == expected


LOCKS = {
    "lock": "fcntl.flock(held := open(path, 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)",
    "waiting lock": "fcntl.flock(held := open(path, 'w'), fcntl.LOCK_EX)",
    "pid file": "open(path, 'x').close(); atexit.register(os.remove, path)",
}


async def add_single(rig, lock, era=LEGACY):
    upstream = await rig.describe("stdio", era)
    python, flags, launcher, *arguments = upstream.command
    taking = f"import atexit, fcntl, os\npath = {str(rig.folder / 'lock')!r}\n{LOCKS[lock]}\n"
    await rig.put(replace(upstream, command=(python, flags, taking + launcher, *arguments)))
    await until(lambda: rig.status(upstream.name))
    return upstream.name


@pytest.mark.parametrize(("lock", "era"), [*((lock, LEGACY) for lock in LOCKS), ("lock", MODERN)])
async def test_a_server_that_can_run_only_once_serves_one_session(rig, lock, era):
    client = await rig.raw(LEGACY, await add_single(rig, lock, era))
    assert [said(await client.call("count")) for _ in range(2)] == ["1", "2"]
    assert "count" in await client.tool_names()


async def test_sessions_take_turns_at_a_server_that_can_run_only_once(rig, monkeypatch):
    name = await add_single(rig, "lock")
    first, second = await rig.raw(LEGACY, name), await rig.raw(LEGACY, name, await rig.new_token())
    assert said(await first.call("count")) == "1"
    assert "Another session is using it" in said(await second.call("count"))
    await request_check(rig.db, name)
    await until(lambda: _failed_starts(rig, name, 2))
    assert (await rig.status(name)).state == "up"
    assert said(await first.call("count")) == "2"
    monkeypatch.setattr(slot, "TURN_SECONDS", 0)
    assert said(await second.call("count")) == "1"


async def _failed_starts(rig, name, count):
    return (await rig.status(name)).stderr.count("BlockingIOError") >= count


async def test_a_session_outlasts_the_restart_of_a_server_on_the_official_sdk(rig):
    server = await node("one_session.mjs")
    try:
        url = f"http://127.0.0.1:{int(await server.stdout.readline())}"
        await rig.put(Upstream("one", f"{url}/mcp", tools={"count": READ}, shared=True))
        client = await rig.raw(LEGACY, "one")
        assert said(await client.call("count")) == "1"
        await rig.http.get(f"{url}/restart")
        assert said(await client.call("count")) == "2"
    finally:
        server.kill()
        await server.wait()


@pytest.mark.parametrize(
    ("status", "words", "answers", "unread"),
    [
        (400, "Bad Request: Server not initialized", False, True),
        (400, "Bad Request: Server not initialized", True, True),
        (410, "", False, True),
        (400, "Who are you?", False, False),
        (500, "", False, False),
        (503, "", False, False),
        (200, "Invalid request parameters", True, False),
    ],
)
async def test_a_lost_session_is_replaced_and_only_an_unread_call_is_sent_again(
    rig, status, words, answers, unread
):
    name = await rig.add("json", LEGACY)
    client, http = await rig.raw(LEGACY, name), rig.http_upstreams[name]
    assert said(await client.call("count")) == "1"
    old = set(http.sessions)

    def refuse(request, message):
        error = {"code": -32000, "message": words}
        body = {"jsonrpc": "2.0", "id": message.get("id") if answers else None, "error": error}
        lost = request.headers.get("Mcp-Session-Id") in old
        return web.json_response(body, status=status) if lost else None

    http.intercept = refuse
    await client.call("count")
    assert len(rig.received(name)) == 1 + unread
    assert said(await client.call("count")) == str(1 + unread)


async def test_a_passing_outage_does_not_cost_a_session_its_state(rig):
    name = await rig.add("json", LEGACY)
    client, http = await rig.raw(LEGACY, name), rig.http_upstreams[name]
    assert said(await client.call("count")) == "1"
    http.intercept = lambda *_: web.Response(status=503)
    assert ["503" in said(await client.call("count")) for _ in range(2)] == [True, True]
    http.intercept = None
    assert said(await client.call("count")) == "2"


SLOPPY = r"""
import json, os, sys
capabilities, banner, chatter = json.loads(sys.argv[1]), *map(os.fsencode, sys.argv[2:])
os.write(1, banner)
for message in map(json.loads, sys.stdin):
    tools = [{"name": "menu", "description": "caf\xe9", "inputSchema": {"type": "object"}}]
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": capabilities},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "caf\xe9"}]},
    }.get(message["method"], {})
    if message["method"] == "tools/call":
        os.write(1, chatter.replace(b"ID", b"%d" % message["id"]))
    if "id" in message:
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        os.write(1, json.dumps(answer, ensure_ascii=False).encode("latin-1") + b"\n")
"""


@pytest.mark.parametrize(
    ("capabilities", "banner", "chatter"),
    [
        ({}, "Serving {menu}: ", "Working... "),
        ({"tools": []}, "\x1b[2KReady\r", "50%"),
        ({"tools": {}}, "", "Loading the menu "),
        (None, "", 'Backend said: {"jsonrpc": "2.0", "id": ID, "result": {"content": []}}\n'),
    ],
)
async def test_stray_text_latin_1_and_undeclared_tools(rig, capabilities, banner, chatter):
    command = (sys.executable, "-ISc", SLOPPY, json.dumps(capabilities), banner, chatter)
    await rig.put(Upstream("cafe", command=command, tools={"menu": READ}, confine=False))
    async with rig.client(LEGACY, "cafe") as client:
        assert [tool.description for tool in (await client.list_tools()).tools] == ["caf\ufffd"]
        assert said(await client.call_tool("menu")) == "caf\ufffd"


async def test_an_app_reaches_its_tools_and_page_and_a_link_its_resource(rig):
    app, other = await rig.describe("json", name="app"), await rig.describe("json", name="other")
    tools = rig.http_upstreams["app"].server.tools
    tools["odd"]["_meta"] = {"ui": {"resourceUri": "ui://app/page"}}
    tools["count"]["_meta"] = {"ui": {"visibility": ["model"]}}
    for name, http in rig.http_upstreams.items():
        http.intercept = answering({"resources/read": {"contents": [{"uri": "a:b", "text": name}]}})
    await rig.put(app, other)
    client = await rig.raw(MODERN)
    await client.tool_names()

    async def reader_of(uri, client=client):
        answer = await client.request("resources/read", {"uri": uri})
        return answer["result"]["contents"][0]["text"] if "result" in answer else None

    assert said(await client.call("echo", value="from the page")) == "from the page"
    assert "denied" in said(await client.call("count"))
    assert await rig.decisions() == [("app__echo", "allow"), ("__count", "deny")]
    assert await reader_of("ui://app/page") == "app"
    assert await reader_of("made:now") is None
    link = {"content": [{"type": "resource_link", "uri": "made:now", "name": "report"}]}
    answer = '{"jsonrpc": "2.0", "id": ID, "result": ' + json.dumps(link) + "}"
    await client.call("other__verbatim", answer=answer)
    assert await reader_of("made:now") == "other"
    assert await reader_of("made:now", await rig.raw(MODERN, token=await rig.new_token())) is None


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("upstream_era", ERAS)
async def test_a_client_that_only_takes_forms_is_sent_no_link(rig, era, upstream_era):
    name = await rig.add("sse", upstream_era)
    client = await rig.raw(era, name, capabilities={"elicitation": {}})
    answer = json.dumps(await client.call("ask", questions=["visit"]))
    assert "has not declared" in answer and "upstream.example" not in answer


async def test_a_long_name_fits_cursor_and_its_other_forms_still_work(rig):
    await rig.add("json", name="up")
    client, cut = await rig.raw(MODERN), full_name("up", LONG_NAMES[0])
    assert max(len("remit" + name) for name in await client.tool_names()) < 60
    whole = f"up__{LONG_NAMES[0]}"
    for name in (cut, whole, whole[:53] + cut[-11:]):
        assert said(await client.call(name)) == LONG_NAMES[0]


async def test_only_those_who_could_use_a_server_hear_that_it_is_down(rig):
    await rig.put(Upstream("payroll", command=("no-such-program",), tools={"pay": READ}))
    outsider = await rig.raw(MODERN, token=await rig.new_token(tools=("other__echo",)))
    insider = await rig.raw(MODERN, token=await rig.new_token())

    async def hears(client):
        listed, called = await client.request("tools/list"), await client.call("payroll__pay")
        return "payroll" in json.dumps(listed), "no-such-program" in json.dumps(called)

    assert (await hears(insider), await hears(outsider)) == ((True, True), (False, False))
    await revoke(rig.db, "test", rig.session.id)
    assert await hears(insider) == (False, False)


async def test_a_command_may_use_the_home_folder_and_its_own_variables(rig):
    (rig.folder / "python").symlink_to(sys.executable)
    command = ("~/python", *SCRIPTED[1:], "${JOURNAL}", LEGACY)
    env = {"JOURNAL": str(rig.folder / "up.journal")}
    filters = {"include_tools": ("echo", "count"), "exclude_tools": ("count",)}
    await rig.add(name="up", command=command, env=env, home=str(rig.folder), **filters)
    client = await rig.raw(LEGACY, "up")
    assert await client.tool_names() == {"echo"}
    assert "settings leave it out" in said(await client.call("count"))
    assert said(await client.call("echo", value="ran")) == "ran" and len(rig.received("up")) == 1
