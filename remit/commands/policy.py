"""`remit policy`: commands for people who write policies."""

import click

from remit.commands.policy_xacml import xacml


@click.group()
def policy() -> None:
    """Check and try policies."""


policy.add_command(xacml)
