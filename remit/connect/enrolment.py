"""Remit's side of connecting a client: its upstreams and its session."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from remit import starting
from remit.api import Api, printable
from remit.connect.clients import App
from remit.dpop import Key
from remit.home import data_folder
from remit.pdp.config.model import Upstream
from remit.sdk import sessionfile
from remit.sdk.errors import RemitError

FIRST_CONTACT_SECONDS = 15


def enrol(
    api: Api,
    app: App,
    path: Path,
    wanted: dict[str, Any],
    servers: list[Upstream],
    wait: int | None,
    routine: bool = False,
) -> dict[str, Any]:
    """The admin app's answer. A session that would serve as well as a new one is kept."""
    old = None
    with suppress(RemitError):
        old = sessionfile.load(str(path))
    local = not api.running.networked
    key, home = (None, str(data_folder())) if local else (Key.generate(), "")
    hook_files = (app.hook_file, app.switch[0] if app.switch else None)
    request = {
        "client": app.name,
        "keep_arguments_days": wanted.get("keep_arguments"),
        "session": {name: value for name, value in wanted.items() if name != "keep_arguments"}
        | ({"dpop_jkt": key.thumbprint} if key else {}),
        "upstreams": msgspec.to_builtins(servers),
        "hook_files": [str(file.resolve()) for file in hook_files if file],
        "current": old.delegation if old else "",
    }
    request |= {"routine": True} if routine else {}
    answer: dict[str, Any] = api.post("/v1/connections", request, wait)
    if app.name in answer["unpermitted"]:
        raise click.ClickException(
            printable(
                f"No policy permits {answer['person']} to use the upstream {app.name}, so the hook "
                f"would block all that {app.title} does. No file was changed. An administrator can "
                f"grant it at {api.running.admin_url}/policies/-/grant?upstream={app.name}"
            )
        )
    if answer["session"]:
        if old:
            end_session(path)
        starting.keep(answer["session"], api.running.gateway_url, key, home, str(path))
    return answer


def end_session(path: Path) -> bool:
    """Revoke it and remove its file. False if the gateway could not be told."""
    try:
        starting.end(str(path))
    except RemitError:
        return False
    return True


def troubles(api: Api, names: set[str]) -> Iterator[str]:
    """What still keeps these servers' tools from the client."""
    deadline, servers = time.monotonic() + FIRST_CONTACT_SECONDS, []
    while names and time.monotonic() < deadline:
        servers = [server for server in api.get("/v1/servers") if server["name"] in names]
        if all(server["state"] != "connecting" for server in servers):
            break
        time.sleep(0.2)
    for server in servers:
        name, page = server["name"], f"{api.running.admin_url}/servers/{server['name']}"
        waiting = sum(tool["standing"] != "accepted" for tool in server["tools"])
        if server["state"] == "connecting":
            yield f"{name} is still starting. See {page}"
        elif server["state"] == "down":
            yield f"{name} does not work from Remit yet ({server['error']}). See {page}"
        elif waiting:
            yield f"{name} has {waiting} tool(s) that stay hidden until you accept them at {page}"
