"""Why calls cannot be admitted just now, in the words that agents and the log are given."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from asyncpg import PostgresError

from remit.errors import Unavailable
from remit.store.database import Database
from remit.store.errors import SILENT
from remit.store.ledger import Ledger
from remit.store.notices import DEAF

SILENCE_SECONDS = 5
PROBE_SECONDS = 10

log = logging.getLogger(__name__)


class Readiness:
    def __init__(self, ledger: Ledger) -> None:
        self.trouble = ""
        self._ledger = ledger
        self._must_write = False
        ledger.on_failure = self._write_failed

    async def check(
        self, quick: Callable[[], Awaitable[None]], slow: Callable[[], Awaitable[None]]
    ) -> None:
        """Run two chores that use the database, and note whether it serves."""
        silence = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._note, SILENT)
        try:
            await quick()
            # A database that is full still answers questions.
            if self._must_write:
                await self._ledger.try_writing()
                self._must_write = False
            silence.cancel()
            await slow()
        except Unavailable as error:
            self._note(error.cause)
        except Exception as error:
            self._note("Remit cannot read its configuration", error)
        else:
            if self.trouble and not self._must_write:
                log.warning("Calls are admitted again.")
                self.trouble = ""
        finally:
            silence.cancel()

    def _write_failed(self, cause: str) -> None:
        self._must_write = True
        self._note(cause)

    def _note(self, cause: str, error: Exception | None = None) -> None:
        if cause != self.trouble:
            log.error("Calls are refused until this passes: %s", cause, exc_info=error)
        self.trouble = cause


async def watch_notices(db: Database) -> None:
    """Lost notices refuse no call, so the gateway stays ready and only the log is told."""
    heard, was_deaf = asyncio.Event(), False
    db.notices.subscribe("probe", lambda _: heard.set())
    await asyncio.sleep(PROBE_SECONDS)
    while True:
        heard.clear()
        is_sent = False
        with suppress(Unavailable, PostgresError):
            async with db.connection() as connection:
                await db.notices.send(connection, "probe")
            is_sent = True
        await asyncio.sleep(PROBE_SECONDS)
        if (is_deaf := is_sent and not heard.is_set()) and not was_deaf:
            log.warning("%s Until then, changes are noticed late.", DEAF)
        was_deaf = is_deaf
