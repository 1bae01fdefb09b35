"""`remit hook`, for its help. `remit.__main__` runs a hook without loading click."""

import click

from remit.hook import CLIENTS, DEADLINE_SECONDS, main


@click.command()
@click.argument("client", type=click.Choice(CLIENTS, case_sensitive=False))
@click.option(
    "--session",
    default="",
    metavar="FILE",
    help="The session file.  [default: REMIT_SESSION, or the newest session's]",
)
@click.option(
    "--deadline",
    default=str(DEADLINE_SECONDS),
    show_default=True,
    metavar="SECONDS",
    help="Block a call that is undecided by then. Keep it below the client's own timeout.",
)
def hook(client: str, session: str, deadline: str) -> None:
    """Decide the tool call that a coding agent writes to standard input.

    The agent runs this itself, once `remit connect` has set it up. Exit status 2 blocks the call.
    """
    main([client, "--session", session, "--deadline", deadline])
