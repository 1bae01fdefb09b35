"""Starting a session from the command line, and writing its file."""

import os
from typing import Any
from urllib.parse import urlsplit

import click

from remit import sessionfile
from remit.api import Api
from remit.errors import RemitError
from remit.home import data_folder
from remit.sessionfile import Credentials

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def start_session(wanted: dict[str, Any], wait: int | None, path: str = "") -> dict[str, Any]:
    """The admin app's answer, with `session_file` added.

    Without a `path`, the session gets a file of its own in the data folder, and becomes the one
    that is used where none is named.
    """
    if path:
        _check_writable(path)
    api, folder = Api(), str(data_folder())
    local = urlsplit(api.running.gateway_url).hostname in LOOPBACK
    session: dict[str, Any] = api.post("/v1/sessions", wanted, wait)
    gateway = session["url"].removesuffix("/mcp")
    own = os.path.join("sessions", f"{session['delegation']}.json")
    file = path or os.path.join(folder, own)
    home = folder if local else ""
    credentials = Credentials(gateway, session["token"], session["delegation"], home=home)
    sessionfile.save(os.path.realpath(file), credentials)
    if not path:
        draft = os.path.join(folder, f".{session['delegation']}")
        os.symlink(own, draft)
        os.replace(draft, os.path.join(folder, sessionfile.NEWEST))
    return session | {"session_file": file}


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
