"""`remit session-end`."""

import click

from remit.sdk import sessionfile
from remit.starting import end


@click.command("session-end")
@click.option(
    "--session",
    "path",
    type=click.Path(dir_okay=False),
    help="The session file.  [default: REMIT_SESSION, or the newest session's]",
)
def session_end(path: str | None) -> None:
    """Revoke a session with its own token, and remove its file."""
    click.echo(f"Ended {end(path or sessionfile.default_path())}.")
