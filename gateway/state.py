"""What one gateway process keeps: the configuration's snapshot, its writer and its held calls."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial

from remit.gateway.arguments import ArgumentCopies
from remit.gateway.load import Load
from remit.gateway.metrics import Tally
from remit.gateway.oauth.limits import Peer
from remit.gateway.pacing import LargeCalls
from remit.gateway.readiness import Readiness, watch_notices
from remit.gateway.shadow import Shadow
from remit.gateway.tokens import Caller, Tokens
from remit.gateway.upstreams.tasks import wait_for
from remit.gateway.waiting import WaitingRoom
from remit.host import mounts
from remit.host.analysing import WORKERS, prepare
from remit.host.fairness import FairSemaphore
from remit.host.links import other_names
from remit.host.slices import undelayed
from remit.host.undo.journal import shelf_in
from remit.host.undo.keeper import Keeper
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.authority import authority_of
from remit.pdp.delegation.view import View
from remit.pdp.facts import Facts
from remit.pdp.session.state import marker
from remit.store.approvals import expire_overdue
from remit.store.config import load_config
from remit.store.conversations import Conversation
from remit.store.database import POOL_SIZE, Database
from remit.store.ledger import Ledger
from remit.store.relations import load_relations
from remit.store.sessions import load_session

UPKEEP_SECONDS = 1
# A reading that takes longer waits for the database, and lets the next begin.
VIEW_SECONDS = 0.1


class Gateway:
    rulebook: Rulebook

    def __init__(self, db: Database, installation: Installation) -> None:
        self.db = db
        self.installation = installation
        self.draining = False
        self._running = False
        self.load = Load(self.has_ended)
        self.large_calls = LargeCalls()
        # Of large results. One worker is always left for analysis.
        self.scans = FairSemaphore(WORKERS - 1, share=1)
        self.ledger = Ledger(db, lambda: self.rulebook.config.epoch, self.catch_up)
        self.readiness = Readiness(self.ledger)
        self.tally = Tally()
        self.ledger.on_commit = self.tally.committed
        self.waiting_room = WaitingRoom(db)
        self.shadow = Shadow(db)
        self.argument_copies = ArgumentCopies(db, lambda: self.rulebook)
        self.keeper = Keeper(shelf_in(installation.data_folder, db.tenant))
        self.mark = marker(lambda data: db.keys.digest(data))
        # By the delegation that holds the token, and the client's id. They never change.
        self.conversations: dict[tuple[str, str], Conversation] = {}
        self._tokens = Tokens(db)
        # Lists leave pooled connections for catching up, which every call waits for.
        self._viewing = FairSemaphore(POOL_SIZE // 2, share=1)
        self._rebuilding = asyncio.Lock()
        self._readings_begun = self._last_reading = 0
        self._config_changed = asyncio.Event()
        self._rulebook_listeners: list[Callable[[], None]] = []
        self._drain_listeners = [self.waiting_room.dismiss]

    @property
    def ready(self) -> bool:
        """Whether calls can be admitted, as of a moment ago, and should be sent here."""
        return self._running and not (self.draining or self.readiness.trouble)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        mounts.refresh()
        config = await load_config(self.db, secrets=True)
        rulebook = await asyncio.to_thread(self._compile, config, None)
        self.rulebook = rulebook.with_relations(await load_relations(self.db), config.epoch)
        self.db.notices.subscribe("config", lambda _: self._config_changed.set())
        self.on_session_change(self.ledger.forget)
        writer = asyncio.create_task(self.ledger.run())
        self.on_rulebook(lambda: self.shadow.configured(self.rulebook))
        duties = (self._upkeep(), self.waiting_room.watch(), self.shadow.run(), self.keeper.run())
        chores = [
            asyncio.create_task(duty)
            for duty in (
                *duties,
                self.argument_copies.run(),
                mounts.watch(),
                watch_notices(self.db),
            )
        ]
        self._running = True
        try:
            yield
        finally:
            self._running = False
            self.ledger.close()
            for chore in chores:
                chore.cancel()
            await asyncio.wait([writer, *chores])

    def drain(self) -> None:
        """End what would wait for ever: holds and streams. Calls are still decided and relayed."""
        self.draining = True
        for listener in self._drain_listeners:
            listener()

    def on_drain(self, listener: Callable[[], None]) -> None:
        self._drain_listeners.append(listener)

    def on_rulebook(self, listener: Callable[[], None]) -> None:
        self._rulebook_listeners.append(listener)

    def on_session_change(self, listener: Callable[[str], None]) -> None:
        """Call back with a session's id, or with "" if news of any session may have been missed."""
        self.db.notices.subscribe("session", listener)

    def authenticate(
        self, headers: dict[bytes, bytes], method: str, path: str, peer: Peer = None
    ) -> Awaitable[Caller]:
        return self._tokens.authenticate(self.rulebook, headers, method, path, peer)

    async def view(self, caller: Caller) -> View:
        await self.catch_up()
        async with undelayed(), self._viewing.turn(caller.session, VIEW_SECONDS):
            stored = await load_session(self.db, caller.session)
        chain = stored.chain(caller.delegation)
        now = datetime.now(UTC)
        return View(Facts(self.rulebook, chain, stored.state, {}, now, self.mark, caller.toolset))

    async def has_ended(self, session: str, delegation: str) -> bool:
        """As far as this process has heard. Only an admission is exact."""
        stored = self.ledger.remembered(session) or await load_session(self.db, session)
        authority = authority_of(stored.chain(delegation), self.rulebook)
        return bool(authority.refusals(datetime.now(UTC)))

    async def catch_up(self) -> None:
        """Bring the snapshot up to the configuration that is committed now."""
        begun = self._readings_begun
        async with undelayed(), self._rebuilding:
            # A reading that began after this was asked will do.
            if self._last_reading <= begun:
                self._readings_begun += 1
                await self._read_configuration()
                self._last_reading = self._readings_begun

    async def _read_configuration(self) -> None:
        previous = self.rulebook
        config = await load_config(self.db, previous.config, secrets=True)
        if config is previous.config:
            return
        # After a failover that lost changes, the epoch can be an earlier one.
        known = previous.relations if config.epoch > previous.config.epoch else None
        relations = await load_relations(self.db, known, previous.config.epoch)
        if config.revision == previous.config.revision:
            self.rulebook = previous.with_relations(relations, config.epoch)
            return
        rulebook = previous.with_people(config) or await asyncio.to_thread(
            self._compile, config, previous
        )
        self.rulebook = rulebook.with_relations(relations, config.epoch)
        for listener in self._rulebook_listeners:
            listener()

    def _compile(self, config: Config, previous: Rulebook | None) -> Rulebook:
        rulebook = Rulebook(config, self.installation, previous, other_names)
        prepare(rulebook.all_rows(), (upstream.dialect for upstream in config.upstreams.values()))
        return rulebook

    async def _upkeep(self) -> None:
        while True:
            await wait_for(self._config_changed, UPKEEP_SECONDS)
            self._config_changed.clear()
            await self.readiness.check(partial(expire_overdue, self.db), self.catch_up)
