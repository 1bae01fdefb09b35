"""What a process does beside serving: checkpoints, webhooks, the log's upkeep and metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from starlette.types import ASGIApp

from remit.audit.background import summarise_aside
from remit.audit.checkpoints import Checkpoints
from remit.audit.prune import prune
from remit.auditlog import DAYS
from remit.errors import Refused, Unavailable
from remit.home import setting
from remit.host.datafolder import strong_token
from remit.outbound.webhooks.dispatcher import Dispatcher
from remit.pdp.checks.protection import Installation
from remit.server.tracing import exporting
from remit.store.audit.pruning import check_may_prune
from remit.store.database import Database
from remit.store.tenants import connected

if TYPE_CHECKING:
    from remit.gateway.state import Gateway

SUMMARY_SECONDS = 2
PRUNING_SECONDS = 86_400
RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class Signals:
    def __init__(self, db: Database, installation: Installation) -> None:
        self._db = db
        self._folder = Path(installation.data_folder)
        self._checkpoints = Checkpoints(db, self._folder)
        self._dispatcher = Dispatcher(db, self._checkpoints, installation.admin_url)
        self._chores: list[Callable[[], Awaitable[None]]] = [
            partial(_repeat, "Delivering webhooks", self._dispatcher.run, RETRY_SECONDS)
        ]
        self._tracing = False
        self._token = strong_token("REMIT_METRICS_TOKEN")

    async def keep_the_log(self, owner: dict[str, Any]) -> None:
        """For the admin app's process, so that a gateway of its own pays nothing for this."""
        summarise = partial(summarise_aside, self._db)
        self._chores.append(partial(_repeat, "Summarising the log", summarise, SUMMARY_SECONDS))
        if not (wanted := setting("REMIT_AUDIT_DAYS")):
            return
        try:
            days = DAYS(wanted)
        except click.BadParameter as error:
            raise click.ClickException(f"REMIT_AUDIT_DAYS: {error.message}") from None
        async with connected(owner) as connection:
            await check_may_prune(connection)

        async def prune_now() -> None:
            async with connected(owner) as connection:
                await prune(self._db, connection, self._folder, datetime.now(UTC) - timedelta(days))

        self._chores.append(partial(_repeat, "Pruning the log", prune_now, PRUNING_SECONDS))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with exporting() as self._tracing:
            async with self._checkpoints.kept():
                tasks = [asyncio.ensure_future(chore()) for chore in self._chores]
                try:
                    yield
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)

    def around(self, app: ASGIApp, gateway: "Gateway | None" = None) -> ASGIApp:
        """The app itself, unless traces or metrics are asked for."""
        if gateway and self._tracing:
            from remit.gateway.spans import continuing

            app = continuing(app)
        if self._token:
            from remit.server.metrics import Readings, with_metrics

            app = with_metrics(
                app, self._token, Readings(gateway, self._checkpoints, self._dispatcher)
            )
        return app


async def _repeat(what: str, chore: Callable[[], Awaitable[object]], seconds: float) -> None:
    while True:
        pause = seconds
        try:
            await chore()
        except Unavailable:
            pause = min(seconds, RETRY_SECONDS)
        except Exception as error:
            trace = None if isinstance(error, Refused) else error
            log.error("%s failed: %s", what, error, exc_info=trace)
            pause = max(seconds, RETRY_SECONDS)
        await asyncio.sleep(pause)
