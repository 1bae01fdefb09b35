"""`remit open`."""

import click

from remit.api import installation


@click.command()
def open() -> None:
    """Open the admin app in a browser.

    This signs nobody in. For a sign-in link, press Enter where `remit up` runs. A service asks for
    its password.
    """
    url = f"{installation().admin_url}/"
    click.echo(url)
    click.launch(url)
