"""`remit keep`."""

import click

from remit.api import printable
from remit.host.confinement.disarming import bring_back


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="NAME.blocked-ID...")
def keep(paths: tuple[str, ...]) -> None:
    """Bring back settings or git hooks of your own that the sandbox set aside.

    Those that appear while an agent's confined command runs are renamed, whoever made them. Read
    them first: your client, or git, will run what they name.
    """
    for path in paths:
        try:
            click.echo(printable(f"Kept {bring_back(path)}."))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise click.ClickException(printable(f"{path}: {cause}.")) from None
