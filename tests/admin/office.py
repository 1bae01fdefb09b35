"""The admin app on a real port, beside a gateway that is driven through `enforce`."""

import asyncio
import html
import json
import re
import socket
from datetime import UTC, datetime

import httpx
import uvicorn

from remit.admin.app import create_app
from remit.admin.signin import sign_in_link
from remit.pdp.checks.protection import Installation
from remit.saving import save
from remit.store.approvals import list_approvals
from remit.store.config import load_config
from remit.store.upstreams import UpstreamStatus, save_status
from tests.enforce.world import items
from tests.support import ROOT

ADMIN_TOKEN = "the admin token of these tests"
READ_TOKEN = "the read token of these tests"
SCIM_TOKEN = "the provisioning token of these tests"
BROWSER_KEY = "k" * 64
KNOWN_SERVERS = json.loads((ROOT / "tests/cases/tools.json").read_text())


def definition(name, description="", **arguments):
    properties = {argument: {"type": kind} for argument, kind in arguments.items()}
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema}


def definitions_of(server):
    tools = KNOWN_SERVERS[server]["tools"]
    return [definition(name, **tool["arguments"]) for name, tool in tools.items()]


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


class Client(httpx.AsyncClient):
    """Posts forms as the browser that signed in would."""

    async def submit(self, path, fields=None, /, **more):
        return await self.post(path, data={"browser_key": BROWSER_KEY, **(fields or {}), **more})


class Office:
    def __init__(self, db, stack):
        self.db = db
        self._stack = stack

    async def open(self, folder, oidc=None, networked=False):
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.installation = Installation(
            "http://127.0.0.1:8470", self.url, networked, str(folder), "/home/dev"
        )
        app = create_app(self.db, self.installation, ADMIN_TOKEN, READ_TOKEN, oidc, SCIM_TOKEN)
        self.app = app
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))

        async def stop():
            server.should_exit = True
            await serving

        self._stack.push_async_callback(stop)
        return self

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {"remit-key": BROWSER_KEY}
        client = Client(
            base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=30
        )
        self._stack.push_async_callback(client.aclose)
        return client

    async def link(self, person="owner"):
        return await sign_in_link(self.db, self.installation, person)

    async def signed_in(self, person="owner"):
        client = self.client()
        assert (await client.submit(await self.link(person))).status_code == 303
        return client

    async def sign_in(self, page, person="owner"):
        await page.goto(await self.link(person))
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("heading", name="Approvals").wait_for()
        return page

    async def put(self, **sections):
        await save(self.db, "owner", items(**sections))

    async def config(self):
        return await load_config(self.db, secrets=True)

    async def pending(self):
        return await list_approvals(self.db)

    async def discover(self, name, definitions, **fields):
        """Report an upstream's state, as a gateway does after trying it."""
        version = (await self.config()).versions["upstreams", name]
        fields = {"state": "up", "checked_at": datetime.now(UTC), **fields}
        status = UpstreamStatus(name=name, config_version=version, **fields)
        await save_status(self.db, status, {tool["name"]: tool for tool in definitions})
