"""What all requests share, and what one request knows."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request

from remit.admin.oidc.provider import Provider
from remit.admin.rights import Visitor
from remit.host.password import Password
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.store.config import load_config
from remit.store.database import Database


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

    async def config(self) -> Config:
        """The configuration as it is now, without its secrets."""
        self._config = await load_config(self.db, self._config)
        return self._config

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

    async def rulebook(self) -> Rulebook:
        return await self.site.rulebook(self.config)
