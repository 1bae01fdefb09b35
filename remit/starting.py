"""Starting a session from the command line, and writing its file."""

import os
import re
import shutil
from typing import Any

import click

from remit.api import Api, installation
from remit.dpop import Key
from remit.home import data_folder
from remit.sdk import sessionfile
from remit.sdk.client import Client, ending, exchanging
from remit.sdk.errors import RemitError
from remit.sdk.outage import Outage
from remit.sdk.sessionfile import Credentials


def start_session(wanted: dict[str, Any], wait: int | None, path: str = "") -> dict[str, Any]:
    """The admin app's answer, with `session_file` added.

    Without a `path`, the session gets a file of its own in the data folder, and becomes the one
    that is used where none is named. On a network its token is bound to a key in that file. If
    `wanted` binds it to somebody else's key, there is no file.
    """
    api = Api()
    if wanted.get("dpop_jkt"):
        return dict(api.post("/v1/sessions", wanted, wait))
    if path:
        _check_writable(path)
    local = not api.running.networked
    key = None if local else Key.generate()
    session = api.post("/v1/sessions", wanted | ({"dpop_jkt": key.thumbprint} if key else {}), wait)
    home = str(data_folder()) if local else ""
    file = keep(session, api.running.gateway_url, key, home, path)
    # The hook uses the newest session, and a toolset's works only at its URL.
    if not (path or wanted.get("toolset")):
        draft = data_folder() / f".{session['delegation']}"
        draft.symlink_to(os.path.relpath(file, data_folder()))
        draft.replace(data_folder() / sessionfile.NEWEST)
    return {**session, "session_file": file}


def start_child(parent: str, fields: dict[str, Any]) -> dict[str, Any]:
    """`parent` is a session file or a token. The child's file never replaces another session's."""
    if re.fullmatch(r"eyJ[\w-]+\.[\w-]+\.[\w-]+", token := parent.strip()):
        client = Client(Credentials(installation().gateway_url, token))
    else:
        client = Client(sessionfile.load(os.path.expanduser(parent)))
    client.follow_restart()
    child = client.run(exchanging(client.credentials, fields))
    if fields.get("dpop_jkt"):
        return child
    gateway = client.transport.origin
    return child | {"session_file": keep(child, gateway, client.key, client.credentials.home)}


def keep(session: dict[str, Any], gateway: str, key: Key | None, home: str, path: str = "") -> str:
    """Write a new session's file, and return its path."""
    path = path or str(data_folder() / "sessions" / f"{session['delegation']}.json")
    secret = key.secret if key else ""
    credentials = Credentials(gateway, session["token"], session["delegation"], secret, home)
    sessionfile.save(os.path.realpath(path), credentials)
    return path


def _check_writable(path: str) -> None:
    """Before a session is started that nobody would hold, and before another file is lost."""
    folder = os.path.dirname(os.path.realpath(path))
    os.makedirs(folder, 0o700, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise click.ClickException(f"{folder} cannot be written to.")
    if os.path.exists(path) and not (os.path.isfile(path) and os.path.getsize(path) == 0):
        try:
            sessionfile.load(path)
        except RemitError:
            message = f"{path} is not a session file. Remove it, or name another in REMIT_SESSION."
            raise click.ClickException(message) from None


def end(path: str) -> str:
    """Revoke a session with its own token and remove its file. Gives its delegation."""
    credentials = sessionfile.load(path)
    client = Client(credentials)
    client.send(ending(credentials))
    client.run(Outage(path, credentials.delegation).handing_in())
    shutil.rmtree(sessionfile.state_folder(path), ignore_errors=True)
    for name in {os.path.realpath(path), os.path.abspath(path)}:
        os.unlink(name)
    return credentials.delegation
