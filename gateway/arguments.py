"""Keeps a masked copy of each decided call's arguments, without making the call wait."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from remit.catalog.masking.masker import Masker
from remit.errors import Unavailable
from remit.gateway.upstreams.tasks import wait_for
from remit.pdp.config.rulebook import Rulebook
from remit.store import kept_arguments
from remit.store.database import Database

LINGER_SECONDS = 0.05
RETRY_SECONDS = 1
SWEEP_SECONDS = 60
MAX_WAITING_BYTES = 2**26
MAX_COPY_BYTES = 2**16
SHORTEST_CUT = 200

log = logging.getLogger(__name__)


class Decided(NamedTuple):
    position: int
    digest: str
    upstream: str
    arguments: dict[str, Any]
    size: int


class ArgumentCopies:
    def __init__(self, db: Database, rulebook: Callable[[], Rulebook]) -> None:
        self._db = db
        self._rulebook = rulebook
        self._waiting: list[Decided] = []
        self._waiting_bytes = 0
        self._wake = asyncio.Event()

    def note(self, call: Decided) -> None:
        if self._waiting_bytes > MAX_WAITING_BYTES:
            log.warning("The arguments of call %s are not kept: too many wait.", call.position)
            return
        self._waiting.append(call)
        self._waiting_bytes += call.size
        self._wake.set()

    async def run(self) -> None:
        swept = -float("inf")
        try:
            while True:
                await wait_for(self._wake, SWEEP_SECONDS)
                await asyncio.sleep(LINGER_SECONDS)
                self._wake.clear()
                try:
                    await self._write()
                    if time.monotonic() - swept >= SWEEP_SECONDS:
                        days = self._rulebook().config.settings.keep_arguments_days
                        await kept_arguments.expire(self._db, days)
                        swept = time.monotonic()
                except Unavailable:
                    await asyncio.sleep(RETRY_SECONDS)
                    self._wake.set()
        finally:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS):
                    await self._write()

    async def _write(self) -> None:
        batch, rulebook = self._waiting[:], self._rulebook()
        if batch and (days := rulebook.config.settings.keep_arguments_days):
            copies = await asyncio.to_thread(_copies, batch, rulebook)
            await kept_arguments.keep(self._db, copies, days)
        del self._waiting[: len(batch)]
        self._waiting_bytes -= sum(call.size for call in batch)


def _copies(batch: list[Decided], rulebook: Rulebook) -> list[tuple[int, str, bytes]]:
    """Secrets are masked in a copy even where they are not in the upstream's results."""
    secrets, copies = Masker(rulebook.secrets), []
    for call in batch:
        try:
            arguments = secrets.value(call.arguments, set())
            if masker := rulebook.maskers.get(call.upstream):
                arguments = masker.value(arguments, set())
        except (ValueError, RecursionError):
            log.warning("The arguments of call %s cannot be masked or kept.", call.position)
        else:
            copies.append((call.position, call.digest, _abridged(arguments)))
    return copies


def _abridged(arguments: dict[str, Any]) -> bytes:
    """Long values are cut, so that a short one beside them, such as a path, is still there."""
    data = msgspec.json.encode(arguments)
    if len(data) <= MAX_COPY_BYTES:
        return data
    most = max(MAX_COPY_BYTES // len(arguments), SHORTEST_CUT)
    kept: dict[str, Any] = {}
    for name, value in list(arguments.items())[: MAX_COPY_BYTES // SHORTEST_CUT]:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        cut = f"{text[:most]}… ({len(text) - most:,} more characters were not kept)"
        kept[name[:SHORTEST_CUT]] = value if len(text) <= most else cut
    if len(kept) < len(arguments):
        kept["…"] = f"{len(arguments) - len(kept):,} more arguments were not kept"
    return msgspec.json.encode(kept)
