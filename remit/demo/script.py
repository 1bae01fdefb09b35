"""An agent with no model: three real calls through the gateway, one of each outcome."""

import asyncio
from typing import Any

import click
import httpx
import msgspec

from remit.api import printable
from remit.auth.tokens import access_token
from remit.demo.scene import AGENT, DRAFT, NOTES, SECRET, SERVER, Scene
from remit.errors import Refused
from remit.outbound.network import client_for
from remit.pdp.checks.protection import Installation
from remit.pdp.config.rulebook import Rulebook
from remit.store.config import load_config
from remit.store.database import Database
from remit.store.delegations import revoke, start_session

PROTOCOL = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": AGENT, "version": "1"},
}
STEPS = (("read_file", NOTES), ("read_file", SECRET), ("delete_file", DRAFT))
# A call that takes this long is being held.
HELD_SECONDS = 1.5
MAX_REPEATS = 20


async def play(db: Database, installation: Installation, scene: Scene, person: str) -> None:
    scene.lay_out()
    rulebook = await asyncio.to_thread(Rulebook, await load_config(db), installation)
    session = await start_session(db, "remit", rulebook, person, AGENT)
    headers = {
        "authorization": f"Bearer {access_token(db.keys, session)}",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": PROTOCOL,
        "mcp-method": "tools/call",
    }
    click.echo(f"\n{AGENT} acts for {person}. It may see files up to CONFIDENTIAL.")
    try:
        url = installation.gateway_url
        async with await client_for(url, base_url=url, headers=headers) as http:
            await _wait_until_ready(http)
            for number, (tool, path) in enumerate(STEPS, start=1):
                click.secho(f"\n{number}. {tool} {path}", bold=True)
                await _step(http, f"{SERVER}__{tool}", path, installation.admin_url)
    except httpx.HTTPError as error:
        raise Refused(f"it cannot reach the gateway: {error}") from None
    await revoke(db, "remit", session.id)
    click.echo("\nAll three are on the Activity page. Type d and Enter to see it again.")


async def _wait_until_ready(http: httpx.AsyncClient) -> None:
    for _ in range(300):
        if (await http.get("/readyz")).is_success:
            return
        await asyncio.sleep(0.1)


async def _step(http: httpx.AsyncClient, tool: str, path: str, admin_url: str) -> None:
    waiting = f"It needs your word. Approve or reject it at {admin_url}/"
    notice = asyncio.get_running_loop().call_later(HELD_SECONDS, _say, "waiting", "yellow", waiting)
    try:
        for _ in range(MAX_REPEATS):
            result = await _call(http, tool, path)
            outcome = result.get("_meta", {}).get("remit/decision", {}).get("outcome")
            if outcome != "pending":
                break
            await asyncio.sleep(1)
    finally:
        notice.cancel()
    text = result["content"][0]["text"].strip()
    if not result.get("isError"):
        _say("allowed", "green", text)
    else:
        _say({"deny": "denied", "pending": "waiting"}.get(outcome, "failed"), "red", text)


async def _call(http: httpx.AsyncClient, tool: str, path: str) -> dict[str, Any]:
    params = {"name": tool, "arguments": {"path": path}, "_meta": ENVELOPE}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    response = await http.post("/mcp", json=request, headers={"mcp-name": tool})
    body = response.content
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        body = body.rpartition(b"\ndata:")[2].removeprefix(b"data:")
    answer = msgspec.json.decode(body)
    if "result" not in answer:
        raise Refused(f"the gateway answered {printable(body.decode())}")
    return dict(answer["result"])


def _say(outcome: str, colour: str, text: str) -> None:
    click.echo(f"   {click.style(outcome.ljust(8), fg=colour, bold=True)} {printable(text)}")
