"""A deployment as real processes on loopback: Postgres, the admin app, two gateways, a witness."""

import asyncio
import itertools
import json
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import httpx

from remit.host.postgres import EmbeddedPostgres
from remit.store.tenants import connected, embedded_runtime
from tests.support import ROOT, eventually
from tests.support.databases import database_url
from tests.support.ports import free_port
from tests.support.running import ENVELOPE, PROGRAM, PROTOCOL, Remit

Json = dict[str, Any]
WITNESS = [sys.executable, "-m", "bench.witness"]
READY_SECONDS = 90
TOOLS = {
    "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    # Held for a person.
    "write_file": {"tier": "EXTERNAL_COMMS", "arguments": {"path": "path"}},
}
# A row in `injected` makes the database lose notices, or refuse audit records. A sequence counts
# each time that it does, since a sequence is not rolled back.
SWITCHES = """
CREATE TABLE injected (fault text);
CREATE SEQUENCE lost_notices MINVALUE 0;
CREATE SEQUENCE refused_writes MINVALUE 0;
SELECT nextval('lost_notices'), nextval('refused_writes');
GRANT ALL ON injected, lost_notices, refused_writes TO PUBLIC;
ALTER DATABASE postgres SET search_path = public, pg_catalog;
CREATE FUNCTION public.pg_notify(channel text, payload text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM injected WHERE fault = 'notices') THEN
        PERFORM nextval('lost_notices');
    ELSE
        PERFORM pg_catalog.pg_notify(channel, payload);
    END IF;
END $$;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM injected WHERE fault = 'audit') THEN
        RAISE 'injected refusal %', nextval('refused_writes');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER refuse BEFORE INSERT ON audit EXECUTE FUNCTION refuse();
"""


class Answer(NamedTuple):
    # allow, deny, pending, or failed for anything else.
    outcome: str
    codes: tuple[str, ...] = ()


def is_ready(port: int, path: str = "/readyz") -> bool:
    with suppress(httpx.HTTPError):
        url = f"http://127.0.0.1:{port}{path}"
        return httpx.get(url, trust_env=False, verify=False).is_success
    return False


def stdio_witness(seen_file: Path) -> Json:
    command = [*WITNESS, str(seen_file), "stdio"]
    # It is known by the process id that it reports, which in a sandbox would be another's.
    return {"name": "local", "command": command, "cwd": str(ROOT), "tools": TOOLS, "confine": False}


def configuration(*upstreams: Json, **settings: Any) -> Json:
    agent = {"name": "coder", "trust": "PLATFORM_TRUSTED", "caps": "none", "allow_bearer": True}
    policy = {"name": "all", "cedar": "permit (principal, action, resource);"}
    return {"upstreams": upstreams, "agents": [agent], "policies": [policy], "settings": settings}


class Cluster(ExitStack):
    """The upstreams `web` (HTTP) and `local` (stdio) write down each call that they get."""

    def __init__(self, folder: Path, together: bool = False) -> None:
        """With `together`, the admin app is in the first gateway's process, as under `remit up`."""
        super().__init__()
        self.folder, self._together = folder, together
        # The gateways' own, to be changed before they start.
        self.program, self.env = PROGRAM, {}
        self.seen_file = folder / "seen.txt"
        self.ports = [free_port(), free_port()]
        self._witness_port = free_port()
        self._numbers = itertools.count(1)

    async def start(self) -> "Cluster":
        self.seen_file.touch()
        self.start_witness()
        self.postgres = self.enter_context(EmbeddedPostgres(self.folder / "postgres"))
        env = await self._set_up_database()
        self.gateways = [
            self.enter_context(Remit(self.folder / "home", env | self.env, self.program))
            for _ in self.ports
        ]
        if self._together:
            self.admin = self.gateways[0]
        else:
            self.admin = self.enter_context(Remit(self.folder / "home", env))
            self.admin.launch("serve", "admin", "--port", "0")
        for index in range(len(self.ports)):
            self.start_gateway(index)
        self.admin.admin_url = self.admin.wait_for(r"Admin app +(\S+)/")[1]
        web = {"name": "web", "url": f"http://127.0.0.1:{self._witness_port}/mcp", "tools": TOOLS}
        local = stdio_witness(self.seen_file) | {"shared": True}
        self.admin.apply(configuration(web, local, hold_seconds=2))
        await self.until_serving()
        return self

    async def _set_up_database(self) -> dict[str, str]:
        runtime = await embedded_runtime(self.postgres.connect, "default")
        await self.sql(SWITCHES)
        return {"REMIT_DATABASE_URL": database_url(runtime)}

    def start_witness(self) -> None:
        command = [*WITNESS, str(self.seen_file), str(self._witness_port)]
        self.witness = self.enter_context(subprocess.Popen(command, cwd=ROOT))
        self.callback(self.witness.kill)
        eventually(lambda: is_ready(self._witness_port, "/count"))

    def start_gateway(self, index: int) -> None:
        gateway = self.gateways[index]
        command = ("up", "--admin-port", "0") if gateway is self.admin else ("serve", "gateway")
        gateway.launch(*command, "--port", self.ports[index])

    def supervise(self) -> None:
        """A gateway that starts while its database is away exits, to be started again."""
        for index, gateway in enumerate(self.gateways):
            if gateway.process.poll() is not None:
                if "is ready" in gateway.output:
                    raise RuntimeError(f"A gateway crashed:\n{gateway.output[-3000:]}")
                print(f"A gateway did not start: {gateway.output[-2000:].strip()}", flush=True)
                gateway.stop()
                self.start_gateway(index)

    async def until_ready(self) -> None:
        deadline = time.monotonic() + READY_SECONDS
        for port, gateway in zip(self.ports, self.gateways, strict=True):
            while not await asyncio.to_thread(is_ready, port):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"A gateway is not ready:\n{gateway.output[-3000:]}")
                self.supervise()
                await asyncio.sleep(0.2)

    def next_path(self, folder: str = "calls") -> str:
        """Different for every call, so that the witness's lines match the audit's records."""
        return f"/srv/{folder}/{next(self._numbers)}"

    def seen(self) -> list[str]:
        return self.seen_file.read_text().split()

    async def sql(self, script: str) -> None:
        async with connected(self.postgres.connect) as connection:
            await connection.execute(script)

    async def value(self, query: str) -> Any:
        async with connected(self.postgres.connect) as connection:
            return await connection.fetchval(query)

    @asynccontextmanager
    async def injecting(self, fault: str) -> AsyncIterator[None]:
        await self.sql(f"INSERT INTO injected VALUES ('{fault}')")
        try:
            yield
        finally:
            await self.sql("DELETE FROM injected")

    @asynccontextmanager
    async def client(self) -> AsyncIterator["Client"]:
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(60)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
            yield Client(self, http)

    async def until_serving(self) -> None:
        """Until each gateway has relayed a call to each upstream."""
        await self.until_ready()
        async with self.client() as client:
            session = await client.session()
            for index, name in itertools.product(range(len(self.ports)), ("web", "local")):
                await client.until_allowed(session, index, f"{name}__read_file")


class Client:
    def __init__(self, cluster: Cluster, http: aiohttp.ClientSession) -> None:
        self._cluster = cluster
        self._http = http

    async def admin(self, method: str, path: str, body: Json | None = None) -> Any:
        """Raises aiohttp.ClientError unless it succeeds."""
        admin = self._cluster.admin
        headers = {"authorization": f"Bearer {admin.admin_token}"}
        async with self._http.request(
            method, admin.admin_url + path, json=body, headers=headers, raise_for_status=True
        ) as response:
            return await response.json()

    async def session(self, **bounds: Any) -> Json:
        return await self.admin("POST", "/v1/sessions", {"agent": "coder", **bounds})

    async def revoke(self, session: Json) -> None:
        await self.admin("POST", f"/v1/delegations/{session['delegation']}/revoke", {})

    async def call(self, session: Json, gateway: int, tool: str, path: str) -> Answer:
        url = f"http://127.0.0.1:{self._cluster.ports[gateway]}/mcp"
        request = modern_request(
            session["token"], "tools/call", name=tool, arguments={"path": path}
        )
        try:
            async with self._http.post(url, **request) as response:
                result = last_message(await response.text())["result"]
        except (aiohttp.ClientError, KeyError, ValueError):
            return Answer("failed")
        if decision := result.get("_meta", {}).get("remit/decision"):
            return Answer(decision["outcome"], tuple(r["code"] for r in decision["reasons"]))
        return Answer("failed" if result["isError"] else "allow")

    async def until_allowed(self, session: Json, gateway: int, tool: str) -> None:
        async with asyncio.timeout(READY_SECONDS):
            while (
                await self.call(session, gateway, tool, self._cluster.next_path())
            ).outcome != "allow":
                await asyncio.sleep(0.1)


def modern_request(token: str, method: str, **params: Any) -> Json:
    """The `json` and `headers` of an HTTP client's POST."""
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": ENVELOPE, **params}}
    headers = {
        "authorization": f"Bearer {token}",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": PROTOCOL,
        "mcp-method": method,
        **({"mcp-name": params["name"]} if "name" in params else {}),
    }
    return {"json": message, "headers": headers}


def last_message(body: str) -> Json:
    return json.loads(body.rpartition("\ndata:")[2])
