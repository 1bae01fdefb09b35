"""`remit restore`."""

import asyncio
from pathlib import Path

import click

from remit.api import printable
from remit.commands.backup import check_embedded
from remit.home import data_folder


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Fill a new data folder (REMIT_HOME) from a backup, and verify its audit log.

    Restore only a file that you made: it is run as the database's owner.
    """
    check_embedded()
    from remit import backup
    from remit.host.datafolder import claim

    folder = data_folder()
    with claim(folder):
        manifest, verdicts = asyncio.run(backup.restore(file, folder, "remit"))
    click.echo(f"Restored {folder} as it was at {manifest.made_at:%Y-%m-%d %H:%M} UTC.")
    click.echo(printable("\n".join(verdicts)))
    click.echo("Its sessions, API keys and sign-ins are revoked, since any could have been by now.")
