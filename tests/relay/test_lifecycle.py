"""Upstreams that come and go, the processes behind them, and the state that they keep."""

import asyncio
import json
import sys

import psutil
import pytest
from aiohttp import web
from msgspec.structs import replace

from remit.gateway.upstreams import dialer, registry, slot
from remit.pdp.config.model import Upstream
from remit.store.delegations import revoke
from remit.store.upstreams import request_check
from tests.relay.rig import ERAS, LEGACY, MODERN, READ, said, until


def children():
    """Zombies are among them."""
    return {child.pid for child in psutil.Process().children()}


async def pid_of(client):
    return json.loads(said(await client.call("process")))["pid"]


@pytest.mark.parametrize("kind", [("stdio", MODERN), ("sse", LEGACY), ("old", "2024-11-05")])
async def test_sessions_do_not_see_each_others_state(rig, kind):
    name = await rig.add(*kind)
    other = await rig.new_token()
    async with rig.client(MODERN, name) as one, rig.client(MODERN, name, other) as two:
        counts = [said(await client.call_tool("count")) for client in (one, one, two, one, two)]
    assert counts == ["1", "2", "1", "3", "2"]


async def test_a_shared_upstream_has_one_state(rig):
    name = await rig.add("stdio", "both", shared=True)
    clients = [await rig.raw(era, name, await rig.new_token()) for era in ERAS]
    assert [said(await client.call("count")) for client in clients] == ["1", "2"]


@pytest.mark.parametrize("era", ERAS)
async def test_one_upstream_of_three_goes_down_and_recovers(rig, era):
    names = [await rig.add("json", version) for version in (MODERN, MODERN, LEGACY)]
    flaky, http = names[-1], rig.http_upstreams[names[-1]]
    client = await rig.raw(era)

    async def listed():
        return {name.split("__")[0] for name in await client.tool_names()}

    async def told_and(changes, expected):
        while await listed() != set(expected):
            assert "list_changed" in (await anext(changes))["method"]

    assert said(await client.call(f"{flaky}__echo", value="before")) == "before"
    await http.stop()
    answer = await client.call(f"{flaky}__echo")
    assert answer["result"]["isError"] and f"The upstream {flaky} " in said(answer)
    await until(lambda: _is_down(rig, flaky))
    assert await listed() == set(names[:2])
    assert said(await client.call(f"{names[0]}__echo", value="fine")) == "fine"
    alone = await (await rig.raw(era, flaky)).request("tools/list")
    assert f"cannot be reached at 127.0.0.1:{http.port}" in alone["error"]["message"]

    async with client.changes() as changes:
        await http.start()
        assert "list_changed" in (await anext(changes))["method"]
        await told_and(changes, names)
    assert said(await client.call(f"{flaky}__echo", value="after")) == "after"


async def _is_down(rig, name):
    return "cannot be reached" in (await rig.status(name)).error


async def test_a_process_that_dies_fails_its_call_once_and_the_next_call_works(rig):
    name = await rig.add("stdio", LEGACY, env={"API_KEY": "sk-planted-secret"})
    async with rig.client(LEGACY, name) as client:
        result = await client.call_tool("die")
        assert result.is_error and said(result) == f"The upstream {name} exited with status 3."
        assert said(await client.call_tool("echo", {"value": "alive"})) == "alive"
    assert [call["name"] for call in rig.received(name)] == ["die", "echo"]

    async def stderr():
        return "dying with [secret]" in (await rig.status(name)).stderr

    await until(stderr)


async def test_a_process_that_keeps_dying_is_restarted_ever_more_slowly(rig, monkeypatch):
    monkeypatch.setattr(slot, "backoff", lambda failures: 30)
    name = await rig.add()
    client = await rig.raw(MODERN, name)
    answers = [said(await client.call("die")) for _ in range(5)]
    assert len(rig.received(name)) == 3
    assert "may start again in" in answers[-1]
    other = await rig.raw(MODERN, name, await rig.new_token())
    assert said(await other.call("echo", value="unaffected")) == "unaffected"


async def test_a_call_whose_connection_drops_is_not_sent_again(rig):
    name = await rig.add("json")
    client, arrivals = await rig.raw(MODERN, name), []
    await client.call("echo")

    def drop(request, message):
        if message["method"] == "tools/call":
            arrivals.append(message)
            request.transport.abort()
            return web.Response()
        return None

    rig.http_upstreams[name].intercept = drop
    assert "closed the connection before it answered" in said(await client.call("echo"))
    assert len(arrivals) == 1


async def test_an_upstream_that_forgot_its_session_is_greeted_again(rig):
    name = await rig.add("json", LEGACY)
    client = await rig.raw(LEGACY, name)
    await client.call("count")
    rig.http_upstreams[name].sessions.clear()
    assert said(await client.call("count")) == "1"
    assert len(rig.received(name)) == 2


async def test_a_slow_upstream_gets_only_its_concurrency_and_delays_no_other(rig):
    slow, quick = await rig.add("json", timeout=600, concurrency=2), await rig.add("json")
    client = await rig.raw(MODERN)
    stuck = [asyncio.create_task(client.call(f"{slow}__echo", delay=600)) for _ in range(3)]

    async def all_admitted():
        return len(await rig.decisions()) == 3 and len(rig.received(slow)) >= 2

    await until(all_admitted)
    assert said(await client.call(f"{quick}__echo", value="quick")) == "quick"
    assert len(rig.received(slow)) == 2 and not any(call.done() for call in stuck)
    for call in stuck:
        call.cancel()
    await asyncio.wait(stuck)


async def test_the_timeout_ends_calls_that_were_sent_and_calls_that_wait(rig):
    name = await rig.add("json", timeout=3, concurrency=1)
    client = await rig.raw(MODERN, name)
    for answer in await asyncio.gather(*(client.call("echo", delay=600) for _ in range(2))):
        assert said(answer) == f"The upstream {name} did not answer within 3 s."


async def test_a_call_that_waits_its_turn_is_not_sent_after_a_revocation(rig):
    name = await rig.add("json", concurrency=1, shared=True)
    first = asyncio.create_task((await rig.raw(MODERN, name)).call("echo", delay=60))
    await until(lambda: rig.received(name))
    waiting = asyncio.create_task((await rig.raw(MODERN, name, await rig.new_token())).call("echo"))

    async def both_admitted():
        return len(await rig.decisions()) == 2

    await until(both_admitted)
    await revoke(rig.db, "test", rig.session.id)
    await until(lambda: not rig.replica.gateway.ledger.remembered(rig.session.id))
    first.cancel()
    assert "delegation ended while it waited" in said(await waiting)
    assert len(rig.received(name)) == 1


async def test_processes_return_to_the_baseline_when_clients_leave(rig, monkeypatch):
    monkeypatch.setattr(slot, "LINGER_SECONDS", 0)
    unrelated = children()
    name = await rig.add("stdio", LEGACY)
    baseline = children()

    async def mcp_session(era):
        async with rig.client(era, name, await rig.new_token()) as client:
            return json.loads(said(await client.call_tool("process")))["pid"]

    assert len(set(await asyncio.gather(*(mcp_session(LEGACY) for _ in range(5))))) == 5
    await until(lambda: len(children()) <= len(baseline))

    # A modern client never says goodbye, so its process goes with its session or by idleness.
    revoked = await mcp_session(MODERN)
    await revoke(rig.db, "test", rig.session.id)
    await until(lambda: not psutil.pid_exists(revoked))
    idle = await mcp_session(MODERN)
    assert idle in children()
    monkeypatch.setattr(slot, "IDLE_SECONDS", 0)
    await until(lambda: children() <= unrelated)
    monkeypatch.undo()
    assert "echo" in await (await rig.raw(MODERN, name)).tool_names()


async def test_at_the_cap_an_idle_process_makes_room_and_a_busy_one_does_not(rig, monkeypatch):
    monkeypatch.setattr(registry, "MAX_PROCESSES", 1)
    name = await rig.add()
    one, two = [await rig.raw(MODERN, name, await rig.new_token()) for _ in "ab"]
    first = await pid_of(one)
    await pid_of(two)
    await until(lambda: not psutil.pid_exists(first))
    busy = asyncio.create_task(two.call("echo", delay=60))
    await until(lambda: len(rig.received(name)) == 3)
    monkeypatch.setattr(registry, "ROOM_SECONDS", 0.1)
    assert "other processes are busy" in said(await one.call("echo"))
    monkeypatch.setattr(registry, "ROOM_SECONDS", 60)
    waiting = asyncio.create_task(one.call("echo"))
    busy.cancel()
    assert "was restarted before this call" in json.dumps(await waiting)
    assert "was restarted" not in json.dumps(await one.call("echo"))


async def test_at_the_cap_a_session_with_one_process_keeps_it(rig, monkeypatch):
    monkeypatch.setattr(registry, "MAX_PROCESSES", 3)
    names = [await rig.add() for _ in "abc"]
    bystander, token = await rig.raw(MODERN, names[0], await rig.new_token()), await rig.new_token()
    own = await pid_of(bystander)
    clients = [await rig.raw(MODERN, name, token) for name in names]
    assert all(await asyncio.gather(*map(pid_of, clients)))
    assert await pid_of(bystander) == own


async def test_a_process_gets_a_minimal_environment(rig, monkeypatch):
    monkeypatch.setenv("REMIT_ADMIN_TOKEN", "the gateway's secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the operator's secret")
    client = await rig.raw(MODERN, await rig.add(env={"GIVEN": "yes"}))
    environment = json.loads(said(await client.call("process")))["environment"]
    assert environment["GIVEN"] == "yes" and "PATH" in environment
    assert "secret" not in json.dumps(environment)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"command": ("no-such-program",)}, "no-such-program: No such file or directory"),
        ({"command": ("true",), "cwd": "/no/such/folder"}, "/no/such/folder does not exist"),
        ({"command": (sys.executable, "-c", "exit(4)")}, "exited with status 4"),
    ],
)
async def test_the_status_gives_the_real_error(rig, settings, error):
    await rig.put(Upstream("broken", tools={"*": READ}, **settings))
    status = await until(lambda: rig.status("broken"))
    assert status.state == "down" and error in status.error
    assert error in said(await (await rig.raw(MODERN)).call("broken__anything"))
    assert await rig.decisions() == [("broken__anything", "deny")]


async def test_a_check_on_request_finds_what_changed_without_notice(rig):
    name = await rig.add("json")
    before = await rig.status(name)
    rig.http_upstreams[name].server.tools["quiet"] = {"name": "quiet", "inputSchema": {}}
    await request_check(rig.db, name)

    async def found():
        return "quiet" in (await rig.status(name)).tools

    await until(found, 10)
    assert "quiet" not in before.tools and before.latency_ms is not None


async def test_readiness_waits_for_upstreams_but_starting_does_not(rig):
    gate = rig.folder / "gate"
    upstream = await rig.describe()
    script = 'while [ ! -e "$0" ]; do sleep 0.05; done; exec "$@"'
    command = ("sh", "-c", script, str(gate), *upstream.command)
    await rig.put(Upstream("late", command=command))
    await rig.restart()

    async def probe(path):
        async with rig.http.get(rig.replica.url + path) as response:
            return response.status == 200

    assert await probe("/healthz") and not await probe("/readyz")
    gate.touch()
    await until(lambda: probe("/readyz"))


async def test_credentials_follow_a_redirect_only_within_the_origin(rig):
    elsewhere = await rig.add("json")
    upstream = await rig.describe("json", headers={"Authorization": "Bearer its-own"})
    http, location = rig.http_upstreams[upstream.name], "/mcp?moved"

    def redirect(request, message):
        if "moved" not in request.query or location != "/mcp?moved":
            return web.Response(status=307, headers={"Location": location})
        return None

    http.intercept = redirect
    await rig.put(upstream)
    client = await rig.raw(MODERN, upstream.name)
    assert said(await client.call("echo", value="followed")) == "followed"
    location = f"http://127.0.0.1:{rig.http_upstreams[elsewhere].port}/mcp"
    assert "takes no credentials to another origin" in said(await client.call("echo"))
    assert not rig.received(elsewhere)


async def test_a_call_in_flight_outlasts_a_change_to_its_upstream(rig):
    upstream = await rig.describe()
    await rig.put(upstream)
    client = await rig.raw(MODERN, upstream.name)
    old = await pid_of(client)
    call = asyncio.create_task(client.call("echo", value="finished", delay=1))
    await until(lambda: len(rig.received(upstream.name)) == 2)
    await rig.put(replace(upstream, env={"ROTATED": "yes"}))
    assert "ROTATED" in said(await client.call("process"))
    assert said(await call) == "finished"
    await until(lambda: not psutil.pid_exists(old))


@pytest.mark.parametrize("reaction", ["continue", "exit 1"])
async def test_a_legacy_server_that_ignores_or_dies_of_discovery_is_greeted(
    rig, monkeypatch, reaction
):
    monkeypatch.setattr(dialer, "DISCOVERY_PATIENCE_SECONDS", 0.2)
    upstream = await rig.describe("stdio", LEGACY)
    script = f"""while read -r line; do
        case $line in *server/discover*) {reaction};; esac; printf '%s\\n' "$line"
    done | "$@" """
    await rig.put(replace(upstream, command=("sh", "-c", script, "sh", *upstream.command)))
    assert said(await (await rig.raw(MODERN, upstream.name)).call("echo", value="hi")) == "hi"


async def test_a_modern_server_that_starts_slowly_is_still_taken_as_modern(rig, monkeypatch):
    monkeypatch.setattr(dialer, "DISCOVERY_PATIENCE_SECONDS", 0)
    assert (await rig.status(await rig.add("stdio", "both"))).protocol == MODERN
