"""What all requests share, and what one request knows."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from starlette.requests import Request

from remit.admin.oidc.provider import Provider
from remit.admin.rights import Visitor
from remit.host.fairness import SERVED
from remit.host.password import Password
from remit.host.threads import UPKEEP, Threads
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.store.config import load_config
from remit.store.database import Database

T = TypeVar("T")
PAUSE_SECONDS = 0.03
PAUSE_PER_PERSON = 25e-6


@dataclass
class Site:
    db: Database
    installation: Installation
    admin_token: str | None
    read_token: str | None
    provider: Provider | None
    # Of a service, which has no terminal to print sign-in links on.
    password: Password | None = None
    _config: Config | None = None
    _rulebook: Rulebook | None = None
    _pacing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _changed_at: float = 0
    # Each running thread slows the event loop, which under `remit up` is also the gateway's.
    computing: Threads = field(default_factory=lambda: Threads(limit=2, share=1, payer=UPKEEP))
    rendering: Threads = field(default_factory=lambda: Threads(limit=1, share=1, payer=UPKEEP))

    async def config(self) -> Config:
        """The configuration as it is now, without its secrets."""
        self._config = await load_config(self.db, self._config)
        return self._config

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        """For changes that programs send in streams. Gateways must catch up between any two."""
        async with self._pacing:
            pause = PAUSE_SECONDS + PAUSE_PER_PERSON * len((await self.config()).people)
            await asyncio.sleep(self._changed_at + pause - time.monotonic())
            try:
                yield
            finally:
                self._changed_at = time.monotonic()

    async def rulebook(self, config: Config) -> Rulebook:
        if self._rulebook is None or self._rulebook.config.epoch != config.epoch:
            self._rulebook = await asyncio.to_thread(
                Rulebook, config, self.installation, self._rulebook
            )
        return self._rulebook


@dataclass(frozen=True)
class Visit:
    """One request. Pages and API operations hand it to the same actions."""

    site: Site
    request: Request
    config: Config
    visitor: Visitor

    @property
    def db(self) -> Database:
        return self.site.db

    @property
    def installation(self) -> Installation:
        return self.site.installation

    @property
    def actor(self) -> str:
        return self.visitor.person.id

    async def compute(self, function: Callable[..., T], *arguments: object) -> T:
        """In a thread, of which each person gets one at a time."""
        SERVED.set(f"person {self.actor}")
        return await self.site.computing.run(function, *arguments)

    async def rulebook(self) -> Rulebook:
        return await self.site.rulebook(self.config)
