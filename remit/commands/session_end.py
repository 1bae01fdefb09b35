"""`remit session-end`."""

import os
import shutil

import click

from remit.api import printable
from remit.sdk import sessionfile
from remit.sdk.client import Client, ending
from remit.sdk.errors import RemitError
from remit.sdk.outage import Outage


@click.command("session-end")
@click.option(
    "--session",
    "path",
    type=click.Path(dir_okay=False),
    help="The session file.  [default: REMIT_SESSION, or the newest session's]",
)
def session_end(path: str | None) -> None:
    """Revoke a session with its own token, and remove its file."""
    path = path or sessionfile.default_path()
    try:
        credentials = sessionfile.load(path)
        client = Client(credentials)
        client.run(ending(credentials))
        client.run(Outage(path, credentials.delegation).handing_in())
    except RemitError as error:
        raise click.ClickException(printable(str(error))) from None
    shutil.rmtree(sessionfile.state_folder(path), ignore_errors=True)
    for name in {os.path.realpath(path), os.path.abspath(path)}:
        os.unlink(name)
    click.echo(f"Ended {credentials.delegation}.")
