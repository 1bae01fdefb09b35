"""`remit revoke`."""

import click

from remit.api import Api, segment, wait_option


@click.command()
@click.argument("delegation")
@wait_option
def revoke(delegation: str, wait: int | None) -> None:
    """Revoke a DELEGATION and all below it. No call of theirs is admitted afterwards."""
    revoked = Api().post(f"/v1/delegations/{segment(delegation)}/revoke", {}, wait)
    click.echo(f"Revoked {revoked['id']}.")
