"""Checks of a running installation, or of whether one could start."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click
import httpx

from remit.addresses import ADMIN_PORT, GATEWAY_PORT, LOOPBACK, Place, listen
from remit.admin.oidc.settings import is_protected
from remit.api import Api, ApiError, segment
from remit.connect.changes import session_file_of
from remit.connect.clients import APPS
from remit.doctor.findings import Finding
from remit.home import KILLED, Running, find_running, was_killed
from remit.outbound.network import options_for
from remit.sdk import sessionfile
from remit.sdk.errors import RemitError

ANSWER_SECONDS = 5


def examine(folder: Path, *, external: bool) -> Iterator[Finding]:
    if running := find_running(folder):
        yield from _gateway(running)
        yield from _upstreams(api := Api(running))
        yield from _connections(api, folder)
    elif was_killed(folder):
        yield "fault", f"{KILLED}. Start it again."
    elif not external:
        yield "warning", "Remit is not running in this data folder. Start it with `remit up`."
        for port, option in ((GATEWAY_PORT, "--port"), (ADMIN_PORT, "--admin-port")):
            try:
                listen(Place(LOOPBACK, port, option)).close()
            except click.ClickException as error:
                yield "warning", error.message


def _gateway(running: Running) -> Iterator[Finding]:
    url = running.gateway_url
    for address in (url, running.admin_url):
        if not is_protected(address):
            yield "fault", f"{address} sends tokens over the network unencrypted. Put TLS in front."
    try:
        with httpx.Client(**options_for(url, timeout=ANSWER_SECONDS)) as http:
            ready = http.get(f"{url}/readyz")
            metadata = http.get(f"{url}/.well-known/oauth-authorization-server")
    except httpx.HTTPError as error:
        yield "fault", f"The gateway cannot be reached at {url}: {error or 'no answer'}"
        return
    if not ready.is_success:
        yield "fault", f"The gateway is not ready: {_cause(ready)}."
    elif not metadata.is_success:
        cause = "Its --public-url must be this address, and a proxy must pass Host on"
        yield "fault", f"The gateway at {url} answers {metadata.status_code}. {cause}."
    else:
        yield "ok", f"The gateway is ready at {url}/mcp."


def _cause(ready: httpx.Response) -> str:
    """A proxy may have answered in its place."""
    try:
        return str(ready.json()["status"])
    except (ValueError, LookupError, TypeError):
        return f"{ready.status_code} {ready.text[:200]}"


def _upstreams(api: Api) -> Iterator[Finding]:
    servers = api.get("/v1/servers")
    if not servers:
        yield "warning", f"No server is registered. Add one at {api.running.admin_url}/servers."
    for server in servers:
        name, state = server["name"], server["state"]
        if state == "down":
            yield "fault", f"Server {name} is down: {server['error']}"
        elif state == "connecting":
            yield "warning", f"No gateway has reached server {name} yet."
        elif state == "up":
            yield "ok", f"Server {name} is up."


def _connections(api: Api, folder: Path) -> Iterator[Finding]:
    for client in APPS:
        if not (file := session_file_of(client, folder)).exists():
            continue
        if _is_live(api, file):
            yield "ok", f"{client} is connected."
        else:
            advice = f"Run `remit connect {client}`"
            yield "warning", f"{client} is no longer connected, so its calls are blocked. {advice}."


def _is_live(api: Api, file: Path) -> bool:
    try:
        root, *_ = api.get(f"/v1/sessions/{segment(sessionfile.load(str(file)).delegation)}")
    except RemitError:
        return False
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return not root["revoked_at"] and datetime.fromisoformat(root["expires_at"]) > datetime.now(UTC)
