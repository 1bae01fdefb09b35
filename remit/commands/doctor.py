"""`remit doctor`."""

import sys

import click

from remit.api import printable

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
def doctor() -> None:
    """Check the environment, the data folder, the database and a running Remit.

    This changes nothing. Run it where Remit runs, with the same environment. It exits with 1 if
    it finds a fault, and with 0 if there are only warnings.
    """
    from remit.doctor import examine

    faulty = False
    for level, text in examine():
        click.echo(f"{click.style(level.ljust(8), fg=COLOURS[level])}{printable(text)}")
        faulty |= level == "fault"
    sys.exit(faulty)
