"""`remit service`."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from remit.addresses import ADMIN_PORT, GATEWAY_PORT, PORT
from remit.errors import Refused
from remit.home import data_folder, find_running, setting
from remit.host import password
from remit.host.datafolder import claim, write_private
from remit.host.service import Manager, definition, manager, run

START_SECONDS = 20
# Servers' commands are found on the PATH.
INHERITED = ("PATH", "LANG", "REMIT_TENANT", "REMIT_UNDO_MIB", "REMIT_NOTIFY")


@click.group()
def service() -> None:
    """Start Remit at login, with systemd or launchd."""


@service.command(context_settings={"show_default": True})
@click.option("--port", type=PORT, default=GATEWAY_PORT, metavar="N", help="The gateway's port.")
@click.option("--admin-port", type=PORT, default=ADMIN_PORT, metavar="N", help="The admin port.")
def install(port: int, admin_port: int) -> None:
    """Run `remit up` in the background, now and at each login.

    A service has no terminal to print sign-in links on, so you choose a password, of which only a
    hash is stored. Run this again to change the password or the ports.
    """
    for name in ("REMIT_SECRET_KEY", "REMIT_DATABASE_URL"):
        if setting(name):
            raise Refused(f"{name} is set, and a service's file is no place for a secret.")
    if port and port == admin_port:
        raise click.UsageError("--port and --admin-port must differ.")
    folder = data_folder()
    system = manager(folder)
    run(system.probe)
    if find_running(folder) and not system.file.exists():
        raise Refused("Remit is running already. Stop `remit up` first.")
    chosen = click.prompt(
        f"Choose a password for signing in, of {password.MIN_CHARACTERS} characters or more",
        hide_input=True,
        confirmation_prompt=True,
        value_proc=_long_enough,
    )
    _stop(system, folder)
    # -P: nothing is imported from the working folder.
    command = [sys.executable, "-P", "-m", "remit", "up", "--service"]
    command += ["--port", str(port), "--admin-port", str(admin_port)]
    environment = {name: os.environ[name] for name in INHERITED if setting(name)}
    with claim(folder):
        password.set_password(folder, chosen)
    system.file.parent.mkdir(parents=True, exist_ok=True)
    content = definition(system, command, environment | {"REMIT_HOME": str(folder)})
    write_private(system.file, content)
    for step in system.start:
        run(step)
    if not (running := find_running(folder, START_SECONDS)):
        raise Refused(f"{system.file} is installed, but Remit did not start. See {system.log}.")
    click.echo(f"Remit is running, and starts at each login ({system.file}).")
    click.echo(f"Sign in at {running.admin_url}/ with your password.")


@service.command()
def uninstall() -> None:
    """Stop the service and remove it, with its password. Your data stays."""
    folder = data_folder()
    system = manager(folder)
    if not system.file.exists():
        click.echo("The service is not installed.")
        return
    run(system.probe)
    _stop(system, folder)
    system.file.unlink()
    (folder / password.FILE).unlink(missing_ok=True)
    click.echo("The service is removed. `remit up` runs Remit in a terminal.")


def _long_enough(typed: str) -> str:
    if len(typed.strip()) < password.MIN_CHARACTERS:
        raise click.BadParameter(f"It needs at least {password.MIN_CHARACTERS} characters.")
    return typed


def _stop(system: Manager, folder: Path) -> None:
    if system.file.exists():
        # It fails if the service is not loaded.
        with suppress(Refused):
            run(system.stop)
            # launchd returns before the process has ended.
            deadline = time.monotonic() + START_SECONDS
            while find_running(folder) and time.monotonic() < deadline:
                time.sleep(0.1)
