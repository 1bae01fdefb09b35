"""`remit logout`."""

import click

from remit.api import Api, ApiError, login_file, signed_in


@click.command()
def logout() -> None:
    """Revoke and delete what `remit login` stored."""
    if not login_file().exists():
        click.echo("The command line is not signed in.")
        return
    try:
        if place := signed_in():
            Api(place, token=place.read_token).post("/v1/logout", {})
    except click.ClickException as error:
        if not (isinstance(error, ApiError) and error.status == 401):
            advice = "Revoke it on the API keys page."
            click.echo(f"The login was not revoked. {advice} {error.message}", err=True)
    login_file().unlink()
    click.echo("Signed out.")
