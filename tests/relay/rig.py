"""A gateway in this process, with real Postgres behind it and scripted upstreams to put there."""

import asyncio
import inspect
import itertools
import json
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import aiohttp
import httpx2
import uvicorn
from aiohttp import web
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from remit.auth.tokens import access_token
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier, TrustTier
from remit.gateway.app import create_app
from remit.gateway.state import Gateway
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import KINDS, Agent, Person, Policy, Upstream
from remit.pdp.delegation.minting import GrantRequest
from remit.saving import save
from remit.store import approvals
from remit.store.config import load_config
from remit.store.delegations import start_session
from remit.store.upstreams import load_statuses
from tests.relay import upstream as scripted
from tests.relay.http_upstream import HttpUpstream

MODERN, LEGACY = "2026-07-28", "2025-11-25"
ERAS = (MODERN, LEGACY)
READ = Row(tier=ActionTier.READ_ONLY)
HELD = Row(tier=ActionTier.EXTERNAL_COMMS)
OWNER = Person(id="owner", roles=("admin",))
BASICS = (
    OWNER,
    Agent(name="coder", caps="none", trust=TrustTier.PLATFORM_TRUSTED),
    Policy(name="everything", cedar="permit (principal, action, resource);"),
)
# Imported, so that its compiled form is used, and without the slow import of ssl by asyncio.
LAUNCHER = f"""
import sys
sys.modules["ssl"] = None
sys.path.append({scripted.__file__!r}.removesuffix("upstream.py"))
import upstream
upstream.main()
"""
SCRIPTED = (sys.executable, "-ISc", LAUNCHER)
KIND_OF = {model: kind for kind, (model, _) in KINDS.items() if kind != "candidates"}


async def until(check, seconds=30):
    """Wait until `check`, which may be a coroutine function, gives something true."""
    async with asyncio.timeout(seconds):
        while not (result := await _awaited(check())):
            await asyncio.sleep(0.02)
    return result


async def _awaited(value):
    return await value if inspect.isawaitable(value) else value


def said(result):
    """The text of a tool's result, whether an SDK model or plain JSON."""
    if isinstance(result, dict):
        return result["result"]["content"][0]["text"]
    return result.content[0].text


def answering(results):
    """An `intercept` that gives the results of some methods."""

    def intercept(_request, message):
        if message.get("method") in results:
            result = results[message["method"]]
            return web.json_response({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
        return None

    return intercept


class Replica:
    """One running gateway."""

    def __init__(self, db, folder, port=0, public_url=None, admin_url="http://127.0.0.1:1"):
        self.socket = socket.create_server(("127.0.0.1", port))
        self.port = self.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        installation = Installation(
            public_url or self.url, admin_url, bool(public_url), f"{folder}/remit", None
        )
        self.gateway = Gateway(db, installation)

    async def __aenter__(self):
        self.stack = AsyncExitStack()
        await self.stack.enter_async_context(self.gateway.running())
        config = uvicorn.Config(create_app(self.gateway), log_config=None, lifespan="on")
        config.load()
        # Step by step, because `serve` sleeps through a fifth of a second of every test.
        self.server = uvicorn.Server(config)
        self.server.lifespan = config.lifespan_class(config)
        await self.server.startup([self.socket])
        self.stack.push_async_callback(self._stop_serving)
        return self

    async def __aexit__(self, *_):
        await self.stack.aclose()

    async def _stop_serving(self):
        self.server.servers[0].close()
        for connection in list(self.server.server_state.connections):
            connection.transport.abort()
        await self.server.lifespan.shutdown()
        await until(lambda: not self.server.server_state.tasks)


class Rig:
    def __init__(self, db, folder, stack):
        self.db, self.folder, self.stack = db, folder, stack
        self.http_upstreams = {}
        self.numbers = itertools.count(1)

    async def start(self, **options):
        self.http = await self.stack.enter_async_context(aiohttp.ClientSession())
        # Checking the one fixed policy would start a process for every test.
        with patch("remit.saving.check_policies", return_value=[]):
            await save(self.db, "test", [(KIND_OF[type(item)], item) for item in BASICS])
        self.replica = await self.another_replica(**options)
        self.token = await self.new_token()

    async def another_replica(self, **options):
        return await self.stack.enter_async_context(Replica(self.db, self.folder, **options))

    async def restart(self):
        await self.replica.__aexit__()
        self.replica = await self.another_replica(port=self.replica.port)

    async def put(self, *items):
        await save(self.db, "test", [(KIND_OF[type(item)], item) for item in items])
        await self.replica.gateway.catch_up()

    async def new_token(self, agent="coder", person="owner", **requested):
        rulebook = self.replica.gateway.rulebook
        self.session = await start_session(
            self.db, "test", rulebook, person, agent, GrantRequest(**requested)
        )
        return access_token(self.db.keys, self.session)

    async def describe(self, transport="stdio", era=MODERN, name=None, **settings):
        """An Upstream for a new scripted server. The transport is stdio, json, sse or old."""
        name = name or f"up{next(self.numbers)}"
        eras = ["modern", LEGACY] if era == "both" else ["modern" if era == MODERN else era]
        arguments = (str(self.folder / f"{name}.journal"), *eras)
        if transport == "stdio":
            # Tests tell its processes apart by their ids, which are the same in every sandbox.
            where = {"command": (*SCRIPTED, *arguments), "confine": False}
        else:
            http = HttpUpstream(scripted.Server(*arguments), streams=transport == "sse")
            self.http_upstreams[name] = http
            await http.start()
            self.stack.push_async_callback(http.stop)
            path = "sse" if transport == "old" else "mcp"
            where = {"url": f"http://127.0.0.1:{http.port}/{path}"}
        return Upstream(name=name, **{"tools": {"*": READ}, **where, **settings})

    async def add(self, *how, **settings):
        """Configure a scripted server, wait until it has been tried, and return its name."""
        upstream = await self.describe(*how, **settings)
        await self.put(upstream)
        await until(lambda: self.status(upstream.name))
        return upstream.name

    async def status(self, name):
        return (await load_statuses(self.db)).get(name)

    def journal(self, name):
        lines = Path(self.folder / f"{name}.journal").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def received(self, name, method="tools/call"):
        return [m["params"] for m in self.journal(name) if m.get("method") == method]

    async def decisions(self):
        rows = await self.db.pool.fetch(
            "SELECT tool, outcome FROM audit WHERE kind = 'decision' ORDER BY seq"
        )
        return [tuple(row) for row in rows]

    async def pending(self):
        return [a for a in await approvals.list_approvals(self.db) if a.state == "pending"]

    async def approve(self):
        (approval,) = await until(self.pending)
        now = partial(load_config, self.db)
        await approvals.settle(self.db, OWNER, approval.id, approve=True, config_now=now)

    def url(self, scope=""):
        return f"{self.replica.url}/mcp/{scope}"

    @asynccontextmanager
    async def client(self, era, scope="", token=None, **options):
        """The official SDK's client."""
        headers = {"Authorization": f"Bearer {token or self.token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=60, verify=False) as http:
            transport = streamable_http_client(
                self.url(scope), http_client=http, max_sse_event_size=2**26
            )
            mode = "legacy" if era == LEGACY else "auto"
            async with Client(transport, mode=mode, cache=None, **options) as client:
                yield client

    async def raw(self, era, scope="", token=None, capabilities=None):
        client = RawClient(self.http, self.url(scope), token or self.token, era, capabilities or {})
        if era != MODERN:
            params = {"protocolVersion": era, "capabilities": client.capabilities, "clientInfo": {}}
            async with client.post(client.message("initialize", params)) as response:
                client.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        return client


class RawClient:
    """For what the SDK's client would tidy up or refuse to send."""

    def __init__(self, http, url, token, era, capabilities):
        self.http, self.url, self.era, self.capabilities = http, url, era, capabilities
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": era,
        }

    def message(self, method, params=None, id=1):
        params = dict(params or {})
        if self.era == MODERN:
            params["_meta"] = {
                **params.get("_meta", {}),
                scripted.PREFIX + "protocolVersion": MODERN,
                scripted.PREFIX + "clientCapabilities": self.capabilities,
            }
        return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}

    def post(self, message, headers=None):
        routing = {}
        if self.era == MODERN and isinstance(message, dict):
            params = message.get("params", {})
            routing = {
                "Mcp-Method": message["method"],
                "Mcp-Name": params.get("name") or params.get("uri"),
            }
        merged = self.headers | routing | (headers or {})
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        return self.http.post(self.url, data=body, headers={k: v for k, v in merged.items() if v})

    async def request(self, method, params=None, id=1, headers=None):
        """The answer, with the HTTP status and the messages before it under keys of their own."""
        return await self.send(self.message(method, params, id), headers)

    async def send(self, message, headers=None):
        async with self.post(message, headers) as response:
            body = await response.read()
            lines = [body]
            if response.content_type == "text/event-stream":
                lines = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
            *before, answer = [json.loads(line) for line in lines if line] or [{}]
            return {**answer, "status": response.status, "before": before}

    async def call(self, name, id=1, **arguments):
        return await self.request("tools/call", {"name": name, "arguments": arguments}, id)

    async def tool_names(self):
        return {tool["name"] for tool in (await self.request("tools/list"))["result"]["tools"]}

    async def notify(self, method, **params):
        return await self.send({"jsonrpc": "2.0", "method": method, "params": params})

    @asynccontextmanager
    async def changes(self, *uris):
        """Subscribes as its era does, and gives the stream's messages one by one."""
        if self.era == MODERN:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
            opening = self.post(self.message("subscriptions/listen", {"notifications": wanted}))
        else:
            for uri in uris:
                await self.request("resources/subscribe", {"uri": uri})
            opening = self.http.get(self.url, headers=self.headers)
        async with opening as response:
            messages = events(response)
            if self.era == MODERN:
                self.acknowledged = (await anext(messages))["params"]["notifications"]
            yield messages


async def events(response):
    async for line in response.content:
        if line.startswith(b"data:"):
            yield json.loads(line[5:])
