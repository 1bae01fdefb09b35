"""Starts the parts in order, runs until a signal comes, and stops them in reverse."""

import asyncio
import logging
import os
import resource
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import uvloop

from remit.addresses import ADMIN_PORT, GATEWAY_PORT, LOOPBACK, Place, listen, local_address
from remit.home import KILLED, Running, announcing, data_folder, setting, was_killed
from remit.host.datafolder import claim, strong_token
from remit.host.password import Password
from remit.server.logs import configure_logs
from remit.server.replicas import Replica, fork_replicas

if TYPE_CHECKING:
    from starlette.applications import Starlette
    from starlette.types import ASGIApp, Receive, Scope, Send

    from remit.configfile.loader import ConfigFile
    from remit.demo.scene import Scene
    from remit.host.slices import Slices
    from remit.pdp.checks.protection import Installation
    from remit.server.signals import Signals
    from remit.server.web import Service
    from remit.store.database import Database

OPEN_FILES = 65_536
SWITCH_SECONDS = 0.0001

log = logging.getLogger(__name__)


class Parts(NamedTuple):
    """What this process runs. A part without a place runs elsewhere."""

    gateway: Place | None
    admin: Place | None
    gateway_url: str | None
    admin_url: str | None
    config: "ConfigFile | None" = None
    demo: bool = False
    # Started at login, with no terminal.
    service: bool = False
    # How many replicas share the port of a gateway that runs alone.
    workers: int = 1


def run(parts: Parts) -> None:
    configure_logs()
    # Or RUST_BACKTRACE would make each error of a Rego policy a long pause.
    os.environ.setdefault("RUST_LIB_BACKTRACE", "0")
    if parts.admin and parts.admin_url:
        strong_token("REMIT_ADMIN_TOKEN", "On a network, ")
    strong_token("REMIT_SCIM_TOKEN")
    _allow_many_clients()
    folder = data_folder()
    with ExitStack() as stack:
        announce = None
        # Gateways alone may share a folder: commands talk only to the admin app.
        if parts.admin:
            stack.enter_context(claim(folder))
            if was_killed(folder):
                log.warning("%s.", KILLED)
            announce = stack.enter_context(announcing(folder))
        gateway, admin = (
            stack.enter_context(listen(place)) if place else None
            for place in (parts.gateway, parts.admin)
        )
        replica = fork_replicas(parts.workers, gateway) if gateway and parts.workers > 1 else None
        with suppress(asyncio.CancelledError):
            uvloop.run(_serve(parts, folder, gateway, admin, announce, replica))


def _allow_many_clients() -> None:
    """Each is an open file, and many systems start a process with room for 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if soft < wanted:
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _serve(
    parts: Parts,
    folder: Path,
    gateway: socket.socket | None,
    admin: socket.socket | None,
    announce: Callable[[Running], None] | None,
    replica: Replica | None,
) -> None:
    _cancel_on_signal()
    if replica:
        replica.stop_with_parent()
    # Imported only now, so that a busy port or folder is reported at once.
    from remit.admin.oidc.settings import read_settings
    from remit.database import open_database
    from remit.host.memory import keep_lean
    from remit.outbound import network
    from remit.server.proxies import limiting_sign_in, trusted_proxies
    from remit.server.signals import Signals
    from remit.server.web import Service, serving

    installation = _installation(parts, folder, gateway, admin)
    oidc = read_settings(os.environ) if admin else None
    network.check()
    proxies = trusted_proxies(installation.networked)
    read_token = secrets.token_urlsafe(32)
    async with AsyncExitStack() as stack:
        db, given = await stack.enter_async_context(open_database(folder))
        signals = Signals(db, installation)
        if admin:
            await signals.keep_the_log(given)
        # The first checkpoint follows what the start records, and the last what the stop does.
        last_to_stop = await stack.enter_async_context(AsyncExitStack())
        scene = await _configure(stack, db, parts)
        await last_to_stop.enter_async_context(signals.running())
        services = []
        if gateway:
            service, slices = await _gateway_service(stack, db, installation, signals, gateway)
            services.append(service._replace(replica=replica))
        if admin:
            from remit.admin.app import create_app

            # A service's environment comes from files, where no such token may lie.
            admin_token = None if parts.service else setting("REMIT_ADMIN_TOKEN")
            scim_token = None if parts.service else setting("REMIT_SCIM_TOKEN")
            app = create_app(db, installation, admin_token, read_token, oidc, scim_token)
            app.state.site.password = Password(folder) if parts.service else None
            app.state.embedded_owner = None if setting("REMIT_DATABASE_URL") else given
            served = limiting_sign_in(_in_slices(app, slices) if gateway else app)
            services.append(Service(admin, signals.around(served)))
        await stack.enter_async_context(serving(services, proxies))
        stack.callback(asyncio.create_task(keep_lean()).cancel)
        # While a thread computes, the event loop waits this long after each of its system calls.
        sys.setswitchinterval(SWITCH_SECONDS)
        if admin and announce:
            from remit.server.console import Console

            urls = (installation.gateway_url, installation.admin_url)
            announce(
                Running(*urls, local_address(admin), read_token, db.tenant, installation.networked)
            )
            await Console(db, installation, scene, oidc, parts.service).run()
        else:
            if not (replica and replica.number):
                print(f"The gateway is ready at {installation.gateway_url}/mcp", flush=True)
            await asyncio.Future()


def _cancel_on_signal() -> None:
    """The first signal stops cleanly. A second ends the process, and Postgres then stops alone."""
    main, loop = asyncio.current_task(), asyncio.get_running_loop()
    # Under nohup, a closed terminal is no reason to stop.
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]

    def stop(number: signal.Signals) -> None:
        assert main
        if not main.cancelling():
            main.cancel()
        elif number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        loop.add_signal_handler(number, stop, number)


def _installation(
    parts: Parts, folder: Path, gateway: socket.socket | None, admin: socket.socket | None
) -> "Installation":
    from remit.pdp.checks.protection import Installation

    gateway_address = local_address(gateway) if gateway else f"{LOOPBACK}:{GATEWAY_PORT}"
    admin_address = local_address(admin) if admin else f"{LOOPBACK}:{ADMIN_PORT}"
    return Installation(
        gateway_url=parts.gateway_url or f"http://{gateway_address}",
        admin_url=parts.admin_url or f"http://{admin_address}",
        networked=bool(parts.gateway_url if gateway else parts.admin_url),
        data_folder=str(folder),
        home=str(Path.home()),
        admin_aliases=(f"http://{admin_address}",),
        data_aliases=tuple(map(str, {folder.resolve()} - {folder})),
        working_folder=_working_folder() if gateway else None,
    )


def _working_folder() -> str | None:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return None


async def _configure(stack: AsyncExitStack, db: "Database", parts: Parts) -> "Scene | None":
    from remit.demo.scene import clear, staged
    from remit.pdp.config.problems import Invalid
    from remit.saving import ensure_defaults, save

    if parts.config:
        try:
            await save(db, "remit", parts.config.items, merge=True)
        except Invalid as invalid:
            raise parts.config.rejection(invalid.problems) from None
    person = await ensure_defaults(db)
    if parts.demo:
        return await stack.enter_async_context(staged(db, person))
    if parts.gateway and parts.admin:
        await clear(db)
    return None


async def _gateway_service(
    stack: AsyncExitStack,
    db: "Database",
    installation: "Installation",
    signals: "Signals",
    listener: socket.socket,
) -> tuple["Service", "Slices"]:
    from remit.gateway.app import create_app
    from remit.gateway.state import Gateway
    from remit.server.web import Service

    gateway = Gateway(db, installation)
    await stack.enter_async_context(gateway.running())
    service = Service(listener, signals.around(create_app(gateway), gateway), gateway.drain)
    return service, gateway.load.slices


def _in_slices(app: "Starlette", slices: "Slices") -> "ASGIApp":
    """People's requests give way to agents' calls, and a revocation waits behind no page."""

    async def sliced(scope: "Scope", receive: "Receive", send: "Send") -> None:
        payer = "readers" if scope.get("method") in ("GET", "HEAD") else ""
        await slices.run(scope.get("path", ""), app(scope, receive, send), payer)

    return sliced
