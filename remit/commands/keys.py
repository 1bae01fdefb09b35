"""`remit keys`."""

import click

from remit.api import Api, wait_option


@click.group()
def keys() -> None:
    """Manage the keys that sign tokens and encrypt secrets."""


@keys.command()
@wait_option
def rotate(wait: int | None) -> None:
    """Make new signing and encryption keys. Sessions go on, and old checkpoints still verify."""
    rotation = Api().post("/v1/keys/rotate", {}, wait)
    click.echo(f"Made keys number {rotation['number']}, in use from {rotation['in_use_from']}.")
