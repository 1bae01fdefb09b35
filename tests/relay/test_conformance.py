"""The official conformance suite, through `/mcp/<upstream>` with enforcement on."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest
import yaml

from tests.support import eventually, require_env, require_npm, unavailable
from tests.support.ports import free_port, listens

MODERN, LEGACY = "2026-07-28", "2025-11-25"
REQUIRED = {MODERN: 37, LEGACY: 30}
# Unscored by the suite, and required here.
ALSO = {
    MODERN: {
        "json-schema-2020-12",
        "http-header-validation",
        "http-custom-header-server-validation",
    },
    LEGACY: {"json-schema-2020-12", "server-session-lifecycle"},
}
# These call tools that the fixture itself can run in only one era, so no question ever reaches the
# gateway. test_rounds.py bridges the same kinds of question, from a server that asks in either era.
UNBRIDGEABLE = {
    MODERN: {
        "input-required-result-basic-elicitation",
        "input-required-result-basic-list-roots",
        "input-required-result-basic-sampling",
        "input-required-result-capability-check",
        "input-required-result-multi-round",
        "input-required-result-multiple-input-requests",
        "input-required-result-non-tool-request",
        "input-required-result-request-state",
        "input-required-result-result-type",
        "input-required-result-tampered-state",
    },
    LEGACY: {
        "elicitation-sep1034-defaults",
        "elicitation-sep1330-enums",
        "tools-call-elicitation",
        "tools-call-sampling",
    },
}


@pytest.fixture(scope="module")
def suite():
    folder = require_npm("@modelcontextprotocol/conformance")
    if int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"])) < 22:
        unavailable("the conformance suite needs Node 22")
    return folder


@pytest.fixture(scope="module")
def fixture_url(suite):
    """The Python SDK's conformance server."""
    folder = require_env("REMIT_TEST_EVERYTHING")
    port = free_port()
    arguments = ("-m", "mcp_everything_server", "--port", str(port), "--log-level", "CRITICAL")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet) as server:
        try:
            eventually(lambda: listens(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def token(fixture_url, remit):
    rows = {"*": {"tier": "READ_ONLY"}}
    protocols = {"either": "", MODERN: MODERN, LEGACY: LEGACY}
    remit.apply(
        {
            "upstreams": [
                {"name": name, "url": fixture_url, "protocol": protocol, "tools": rows}
                for name, protocol in protocols.items()
            ],
            "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
        }
    )
    return remit.session("assistant")["token"]


@asynccontextmanager
async def adding_token(gateway_url, token):
    """The suite cannot send a credential. This adds that header and touches no other byte."""
    request_line = re.compile(rb"\A[A-Z]+ \S+ HTTP/1\.1\r\n")
    added = rb"\g<0>Authorization: Bearer %b\r\n" % token.encode()

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(request_line.sub(added, data))
        writer.close()

    async def relay(reader, writer):
        port = int(gateway_url.rpartition(":")[2])
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, to_gateway), copy(from_gateway, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def failures(suite, remit, token, revision, upstream, folder):
    """What went wrong in each required scenario that did not pass."""
    required = yaml.safe_load((suite / "requirements" / f"{revision}.yaml").read_text())["server"]
    assert len(required) == REQUIRED[revision]
    async with adding_token(remit.gateway_url, token) as url:
        options = ("--url", f"{url}/mcp/{upstream}", "--requirements", revision, "-o", folder)
        run = await asyncio.create_subprocess_exec(
            "node", suite / "dist" / "index.js", "server", *options, stdout=subprocess.DEVNULL
        )
        await run.wait()
    failed = {}
    for scenario in {*required, *ALSO[revision]}:
        (report,) = folder.glob(f"server-{scenario}-20??-*/checks.json")
        checks = json.loads(report.read_text())
        errors = [check.get("errorMessage") for check in checks if check["status"] == "FAILURE"]
        if errors or not any(check["status"] == "SUCCESS" for check in checks):
            failed[scenario] = errors
    return failed


@pytest.mark.parametrize("revision", REQUIRED)
async def test_every_scenario_passes(suite, token, remit, revision, tmp_path):
    before = len(remit.records("decision"))
    assert await failures(suite, remit, token, revision, "either", tmp_path) == {}
    assert len(remit.records("decision")) > before + 15


@pytest.mark.parametrize(("revision", "forced"), [(MODERN, LEGACY), (LEGACY, MODERN)])
async def test_with_the_upstream_in_the_other_era(suite, token, remit, revision, forced, tmp_path):
    failed = await failures(suite, remit, token, revision, forced, tmp_path)
    assert failed.keys() == UNBRIDGEABLE[revision], json.dumps(failed, indent=1)
