"""`remit export`."""

import click

from remit.api import Api
from remit.configfile.writer import dump


@click.command()
def export() -> None:
    """Print the configuration as a file for `remit apply`.

    Secrets appear as ********. Applying that keeps the stored secret.
    """
    click.echo(dump(Api().get("/v1/config")).encode(), nl=False)
