"""`remit up`: everything in one process."""

from pathlib import Path

import click

from remit.addresses import (
    ADMIN_PORT,
    GATEWAY_PORT,
    LOOPBACK,
    PORT,
    Origin,
    Place,
    check_reach,
    host_option,
)


@click.command(context_settings={"show_default": True})
@click.option("--demo", is_flag=True, help="Add a file server, an agent and rules to try out.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Merge this configuration file first.",
)
@click.option("--port", type=PORT, default=GATEWAY_PORT, metavar="N", help="The gateway's port.")
@click.option("--admin-port", type=PORT, default=ADMIN_PORT, metavar="N", help="The admin port.")
@host_option
@click.option("--public-url", type=Origin(), help="The gateway's address on a network.")
@click.option(
    "--admin-url",
    type=Origin(),
    help="The admin app's address on a network. Without it, the app stays on loopback.",
)
@click.option("--service", is_flag=True, hidden=True)
def up(
    demo: bool,
    config: Path | None,
    port: int,
    admin_port: int,
    host: str,
    public_url: str | None,
    admin_url: str | None,
    service: bool,
) -> None:
    """Run the gateway, the admin app and their database until Ctrl-C.

    Data is kept in REMIT_HOME (~/.remit). REMIT_DATABASE_URL selects an external Postgres.
    """
    check_reach(host, public_url)
    if admin_url and not public_url:
        raise click.UsageError("--admin-url needs --public-url.")
    if demo and public_url:
        raise click.UsageError("--demo is for this machine only, so leave out --public-url.")
    if port and port == admin_port:
        raise click.UsageError("--port and --admin-port must differ.")
    from remit.server.process import Parts, run

    file = None
    if config:
        from remit.configfile.loader import load

        file = load(config)
    gateway = Place(host, port, "--port")
    admin = Place(host if admin_url else LOOPBACK, admin_port, "--admin-port")
    run(Parts(gateway, admin, public_url, admin_url, file, demo, service))
