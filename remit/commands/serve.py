"""`remit serve`: one part, for deployments."""

import click

from remit.addresses import (
    ADMIN_PORT,
    GATEWAY_PORT,
    PORT,
    Origin,
    Place,
    check_reach,
    host_option,
)
from remit.home import setting


@click.group(context_settings={"show_default": True})
def serve() -> None:
    """Run the gateway or the admin app alone.

    The parts meet in the database at REMIT_DATABASE_URL, and need the same REMIT_SECRET_KEY
    unless they share a REMIT_HOME.
    """


@serve.command()
@host_option
@click.option("--port", type=PORT, default=GATEWAY_PORT, metavar="N", help="The port.")
@click.option("--public-url", type=Origin(), help="The gateway's address on a network.")
@click.option("--admin-url", type=Origin(), help="The admin app's address, for approval links.")
@click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Replicas to run on the port, up to one for each core.",
)
def gateway(
    host: str, port: int, public_url: str | None, admin_url: str | None, workers: int
) -> None:
    """Run the gateway."""
    _check(host, public_url)
    from remit.server.process import Parts, run

    run(Parts(Place(host, port, "--port"), None, public_url, admin_url, workers=workers))


@serve.command()
@host_option
@click.option("--port", type=PORT, default=ADMIN_PORT, metavar="N", help="The port.")
@click.option("--public-url", type=Origin(), help="The admin app's address on a network.")
@click.option("--gateway-url", type=Origin(), help="The gateway's address, to give to agents.")
def admin(host: str, port: int, public_url: str | None, gateway_url: str | None) -> None:
    """Run the admin app."""
    _check(host, public_url)
    from remit.server.process import Parts, run

    run(Parts(None, Place(host, port, "--port"), gateway_url, public_url))


def _check(host: str, public_url: str | None) -> None:
    check_reach(host, public_url)
    if not setting("REMIT_DATABASE_URL"):
        raise click.UsageError(
            "`remit serve` needs REMIT_DATABASE_URL. `remit up` brings its own database."
        )
