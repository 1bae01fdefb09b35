"""A real `remit up`, and the ways that people and agents reach it."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support import ROOT, eventually
from tests.support.databases import database_url

PROGRAM = (sys.executable, "-m", "remit")
PROTOCOL = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
}
FREE_PORTS = ("--port", "0", "--admin-port", "0")


class Remit:
    """One installation in `home`. `env` is added to the environment; None removes a variable."""

    def __init__(self, home, env=None, program=PROGRAM, cwd=ROOT):
        self.home = Path(home)
        self.program = program
        self.cwd = cwd
        self.admin_token = secrets.token_hex(32)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("REMIT_")}
        own = {
            "REMIT_HOME": str(home),
            "REMIT_ADMIN_TOKEN": self.admin_token,
            "REMIT_NOTIFY": "off",
        }
        self.env = inherited | own | (env or {})
        self.process = None
        self._http = httpx.Client(trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._http.close()

    def launch(self, *arguments):
        """Start a command that keeps running, without waiting for it."""
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*self.program, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=self._environment(),
            cwd=self.cwd,
        )
        return self

    def up(self, *options):
        """Start `remit up` on free ports, and wait until it is ready."""
        self.launch("up", *FREE_PORTS, *options)
        self.gateway_url = self.wait_for(r"Gateway +(\S+)/mcp")[1]
        self.admin_url = self.wait_for(r"Admin app +(\S+)/")[1]
        self.wait_for("Ctrl-C stops")
        eventually(lambda: self._http.get(f"{self.gateway_url}/readyz").is_success, 60)
        return self

    def stop(self):
        """Send SIGTERM and return the exit status."""
        if self.process is None:
            return None
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdin.close()

    @property
    def output(self):
        """All that the process has printed."""
        return os.pread(self._output.fileno(), 2**24, 0).decode()

    def wait_for(self, pattern, start=0):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output[start:])
            assert match or not ended, f"Remit ended:\n{self.output}"
            return match

        return eventually(found, 60)

    def type(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def run(self, *arguments, check=True, env=None, input=None):
        """Run a command against this installation."""
        done = subprocess.run(
            [*self.program, *map(str, arguments)],
            input=input or "",
            capture_output=True,
            text=True,
            env=self._environment(env),
            cwd=self.cwd,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def api(self, method, path, body=None):
        """A request to the admin app, with the admin token."""
        headers = {"authorization": f"Bearer {self.admin_token}"}
        return self._http.request(method, self.admin_url + path, json=body, headers=headers)

    def apply(self, config):
        """Merge a configuration, given as YAML text or as data, and return the edits."""
        document = yaml.safe_load(config) if isinstance(config, str) else config
        return self._succeeded("POST", "/v1/config/apply", {"document": document})["edits"]

    def session(self, agent, **options):
        """Start a session. The result has `delegation`, `token` and `url`."""
        return self._succeeded("POST", "/v1/sessions", {"agent": agent, **options})

    def pending(self):
        return self._succeeded("GET", "/v1/approvals")

    def records(self, kind=None):
        lines = self.api("GET", "/v1/audit/export").raise_for_status().content.splitlines()
        return [record for record in map(json.loads, lines) if kind in (None, record["kind"])]

    def call(self, session, tool, **arguments):
        """One `tools/call`. Returns the whole JSON-RPC answer."""
        return self.ask(session, "tools/call", {"name": tool, "arguments": arguments})

    def ask(self, session, method, params):
        params = params | {"_meta": ENVELOPE}
        response = self._http.post(
            session["url"],
            json={
                "jsonrpc": "2.0",
                "id": 1,
                "method": method,
                "params": params | {"_meta": ENVELOPE},
            },
            headers={
                "authorization": f"Bearer {session['token']}",
                "accept": "application/json, text/event-stream",
                "mcp-protocol-version": PROTOCOL,
                "mcp-method": method,
                **({"mcp-name": params["name"]} if "name" in params else {}),
            },
        )
        if response.headers["content-type"].startswith("text/event-stream"):
            return json.loads(re.findall(r"^data:(.*)", response.text, re.MULTILINE)[-1])
        return response.json()

    def sign_in_link(self):
        """Press Enter, and read the new link."""
        start = len(self.output)
        self.type()
        return self.wait_for(r"(http\S+/sign-in/\S+)\n", start)[1]

    async def sign_in(self, page):
        """Sign a browser page in as the first administrator."""
        await page.goto(self.sign_in_link())
        await page.get_by_role("button", name="Sign in").click()
        await page.wait_for_url(lambda url: "/sign-in" not in url)
        return page

    def _succeeded(self, method, path, body=None):
        response = self.api(method, path, body)
        assert response.status_code == 200, response.text
        return response.json()

    def _environment(self, changes=None):
        merged = self.env | (changes or {})
        return {name: str(value) for name, value in merged.items() if value is not None}


def tenant_env(postgres):
    """For a `Remit` that uses a new tenant of a test's Postgres instead of starting its own."""
    tenant = f"t{secrets.token_hex(6)}"
    return {"REMIT_DATABASE_URL": database_url(postgres.connect), "REMIT_TENANT": tenant}


@pytest.fixture(scope="module")
def remit(postgres, tmp_path_factory):
    """One running installation for a whole module, since starting takes seconds."""
    with Remit(tmp_path_factory.mktemp("remit"), tenant_env(postgres)) as running:
        yield running.up()


@pytest.fixture
async def admin_page(remit, page):
    return await remit.sign_in(page)
