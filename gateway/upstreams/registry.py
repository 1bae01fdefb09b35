"""All upstreams, kept in step with the configuration, and the limits that they share."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import NamedTuple

import msgspec

from remit.gateway.state import Gateway
from remit.gateway.upstreams.client import HttpClient, http_client
from remit.gateway.upstreams.monitor import Monitor
from remit.gateway.upstreams.roots import has_fixed_roots
from remit.gateway.upstreams.server import Server
from remit.gateway.upstreams.slot import Slot
from remit.gateway.upstreams.tasks import Tasks
from remit.host.fairness import FairSemaphore
from remit.pdp.config.model import Upstream
from remit.store.sessions import load_session
from remit.store.upstreams import CHECK_TOPIC, forget_removed
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure

MAX_PROCESSES = 64
# How long a call waits for a process to be spared.
ROOM_SECONDS = 60
POLL_SECONDS = 0.05
REAP_EVERY_SECONDS = 1.0
# Told the upstream (empty for all), the kind of list, and the session (empty for all).
Watcher = Callable[[str, str, str], None]


class _Watch(NamedTuple):
    monitor: Monitor
    task: asyncio.Task[None]


class Upstreams:
    http: HttpClient

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.servers: dict[str, Server] = {}
        self.watchers: set[Watcher] = set()
        # Work that opens or ends links. It is waited for at shutdown, so no process is left.
        self.closing = Tasks()
        self.starts = FairSemaphore(max(1, (os.cpu_count() or 1) - 1))
        self._tasks = Tasks()
        self._watches: dict[str, _Watch] = {}
        self._running = False
        self._retiring: set[Server] = set()
        self._queue = asyncio.Lock()
        self._first: list[Server] = []

    @property
    def ready(self) -> bool:
        """Whether every upstream configured at the start has been tried."""
        return self._running and all(server.tried.is_set() for server in self._first)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with http_client() as self.http:
            self._running = True
            self.gateway.on_rulebook(self._reconcile)
            self.gateway.on_session_change(self._session_changed)
            unsubscribe = self.gateway.db.notices.subscribe(CHECK_TOPIC, self._check_now)
            self._reconcile()
            self._first = list(self.servers.values())
            self._tasks.start(self._reap())
            try:
                yield
            finally:
                self._running = False
                unsubscribe()
                self._tasks.cancel()
                for server in (*self.servers.values(), *self._retiring):
                    server.retire()
                await self._tasks.wait()
                await self.closing.wait()

    def announce(self, upstream: str, kind: str, session: str = "") -> None:
        for watcher in self.watchers:
            watcher(upstream, kind, session)

    async def make_room(self, for_slot: Slot) -> None:
        """The caller must begin to open the slot before it next waits."""
        if not for_slot.session or (not self._queue.locked() and self._make_room(for_slot, 0)):
            return
        began = monotonic()
        async with self._queue:
            while not self._make_room(for_slot, monotonic() - began):
                if monotonic() - began > ROOM_SECONDS:
                    raise Failure(
                        f"cannot be started while {MAX_PROCESSES} other processes are busy"
                    )
                await asyncio.sleep(POLL_SECONDS)

    def _make_room(self, for_slot: Slot, waited: float) -> bool:
        """A session with few processes loses none while another has more."""
        running = [
            slot
            for server in self.servers.values()
            if server.upstream.command
            for slot in server.slots
            if slot.live or slot.opening
        ]
        if len(running) < MAX_PROCESSES or for_slot in running:
            return True
        counts = Counter(slot.session for slot in running)
        enough = min(max(counts.values()), 2) if waited < ROOM_SECONDS / 2 else 1
        idle = (s for s in running if s.live and not s.busy and counts[s.session] >= enough)
        victim = min(idle, key=lambda slot: (-counts[slot.session], slot.used_at), default=None)
        if victim:
            victim.evicted = True
            victim.close()
        return bool(victim)

    def leave(self, mcp_session: str) -> None:
        """A legacy client has said goodbye. Links that nobody else has used will soon close."""
        for server in self.servers.values():
            for slot in server.slots:
                slot.mcp_sessions.discard(mcp_session)

    def roots_changed(self, mcp_session: str) -> None:
        for server in self.servers.values():
            for slot in () if has_fixed_roots(server.upstream) else server.slots:
                if mcp_session in slot.mcp_sessions and slot.live and not slot.live.modern:
                    slot.live.tell(jsonrpc.notification("notifications/roots/list_changed"))

    def _reconcile(self) -> None:
        if not self._running:
            return
        config = self.gateway.rulebook.config
        wanted = {
            name: upstream
            for name, upstream in config.upstreams.items()
            if upstream.url or upstream.command
        }
        for name, server in list(self.servers.items()):
            if name not in wanted or _connection(wanted[name]) != _connection(server.upstream):
                self._watches.pop(name).task.cancel()
                del self.servers[name]
                server.retired = True
                self._retiring.add(server)
                self._tasks.start(self._retire(server))
                self._tasks.start(forget_removed(self.gateway.db))
        for name, upstream in wanted.items():
            if name not in self.servers:
                self.servers[name] = Server(upstream, self)
                monitor = Monitor(self.gateway, self, self.servers[name])
                self._watches[name] = _Watch(monitor, self._tasks.start(monitor.run()))
            # Whose account a server uses can depend on people too.
            own = upstream, config.pins.get(name), config.versions.get(("upstreams", name))
            if upstream.oauth or own != self.servers[name].configured:
                self.servers[name].configured = own
                self.servers[name].unsettle()
        # Any part of the configuration can change what a delegation sees.
        for kind in jsonrpc.LIST_CHANGES.values():
            self.announce("", kind)

    async def _retire(self, server: Server) -> None:
        """Calls that were already sent get their results."""
        while server.in_flight:
            await asyncio.sleep(REAP_EVERY_SECONDS)
        server.retire()
        self._retiring.discard(server)

    def _check_now(self, name: str) -> None:
        if watch := self._watches.get(name):
            watch.monitor.check_now()

    def _session_changed(self, session: str) -> None:
        """With no session named, any of them may have changed."""
        linked = [server.slots.by_session.keys() for server in self.servers.values()]
        for changed in set().union(*(own & {session} if session else own for own in linked)):
            self._tasks.start(self._drop_if_revoked(changed))

    async def _drop_if_revoked(self, session: str) -> None:
        root = (await load_session(self.gateway.db, session)).delegations[session]
        if root.revoked_at:
            for server in self.servers.values():
                server.slots.drop_session(session)

    async def _reap(self) -> None:
        while True:
            await asyncio.sleep(REAP_EVERY_SECONDS)
            for server in self.servers.values():
                server.slots.drop(lambda slot: slot.expired)
                if server.upstream.command and server.own.expired:
                    server.own.close()


def _connection(upstream: Upstream) -> Upstream:
    """The settings whose change needs new links."""
    return msgspec.structs.replace(upstream, tools={}, dialect="")
