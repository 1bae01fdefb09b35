"""What the person at Remit's own terminal sees, and what they can type."""

import asyncio
import errno
import os
import signal
import threading
import time
from contextlib import suppress

import click

from remit.admin.oidc.provider import CALLBACK
from remit.admin.oidc.settings import Settings
from remit.admin.signin import sign_in_link
from remit.demo.scene import Scene
from remit.demo.script import play
from remit.errors import Refused, Unavailable
from remit.home import setting
from remit.host.desktop import Desktop
from remit.pdp.checks.protection import Installation
from remit.pdp.config.members import lacks_groups, needs_groups
from remit.server.answers import Answers
from remit.store.config import load_config
from remit.store.database import Database

NO_PROVIDER = (
    "Nobody can sign in yet. On a network, people use an identity provider. Set\n"
    "REMIT_OIDC_ISSUER, REMIT_OIDC_CLIENT_ID, REMIT_OIDC_CLIENT_SECRET and REMIT_OIDC_ADMINS."
)


class Console:
    def __init__(
        self,
        db: Database,
        installation: Installation,
        scene: Scene | None,
        oidc: Settings | None,
        service: bool = False,
    ) -> None:
        self._service = service
        self._oidc = oidc
        self._db = db
        self._installation = installation
        self._scene = scene
        desktop = Desktop() if _notifies() else None
        self._answers = Answers(db, installation.admin_url, desktop)

    async def run(self) -> None:
        """Greet, then answer each line until cancelled."""
        facts = {
            "Gateway": f"{self._installation.gateway_url}/mcp",
            "Admin app": f"{self._installation.admin_url}/",
            "Data": self._installation.data_folder,
            **({"Demo files": str(self._scene.folder)} if self._scene else {}),
        }
        table = "".join(f"  {name:<11} {value}\n" for name, value in facts.items())
        click.echo(f"{click.style('Remit is ready.', bold=True)}\n\n{table}")
        if self._oidc:
            click.echo(f"People sign in through {self._oidc.issuer}, which must allow the redirect")
            click.echo(f"URI {self._installation.admin_url}{CALLBACK}\n")
        if self._installation.networked:
            for agent in (await load_config(self._db)).agents.values():
                if agent.enabled and lacks_groups(agent, networked=True):
                    click.secho(f"{needs_groups(agent)}\n", bold=True)
            click.echo(
                "Ctrl-C stops Remit." if self._oidc else f"{NO_PROVIDER} Ctrl-C stops Remit."
            )
            await asyncio.Future()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._answers.run())
            if self._service:
                # What it prints goes to a log, where an agent could read a sign-in link.
                click.echo("Sign in with the password chosen at `remit service install`.")
                await asyncio.Future()
            await self._converse()

    async def _converse(self) -> None:
        await self._offer_link()
        click.echo("Enter prints a new link. Ctrl-C stops Remit.")
        if self._scene:
            click.secho("Type d and Enter to watch a scripted agent make three calls.", bold=True)
        lines = _typed_lines()
        playing: asyncio.Task[None] | None = None
        try:
            while True:
                line = await lines.get()
                if await self._answers.take(line.decode(errors="replace")):
                    continue
                if not (self._scene and line.strip().lower() in (b"d", b"demo")):
                    await self._offer_link()
                elif playing is None or playing.done():
                    playing = asyncio.create_task(self._play(self._scene))
        finally:
            if playing:
                playing.cancel()

    async def _offer_link(self) -> None:
        try:
            person = (await self._answers.person()).id
            link = await sign_in_link(self._db, self._installation, person)
        except Unavailable as error:
            click.echo(error, err=True)
        else:
            click.echo(f"Sign in as {person} with this link, which works once:\n\n  {link}\n")

    async def _play(self, scene: Scene) -> None:
        try:
            await play(self._db, self._installation, scene, (await self._answers.person()).id)
        except (Refused, Unavailable) as error:
            click.echo(f"The scripted agent stopped: {error}", err=True)


def _notifies() -> bool:
    wanted = (setting("REMIT_NOTIFY") or "on").lower()
    if wanted not in ("on", "off"):
        raise Refused(f"REMIT_NOTIFY is `on` or `off`, not {wanted!r}.")
    return wanted == "on"


def _typed_lines() -> asyncio.Queue[bytes]:
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        # The loop may close first.
        with suppress(RuntimeError):
            while typed := _read_terminal():
                loop.call_soon_threadsafe(lines.put_nowait, typed)
                time.sleep(0.1)

    # Otherwise the shell would freeze a `remit up &` for reading the terminal.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    threading.Thread(target=read, name="console", daemon=True).start()
    return lines


def _read_terminal() -> bytes:
    while True:
        try:
            return os.read(0, 4096)
        except OSError as error:
            # A job in the background cannot read until it is brought back.
            if error.errno not in (errno.EIO, errno.EAGAIN):
                return b""
            time.sleep(1)
