"""Watching one upstream: whether it answers, pinning its tools, and telling the admin app."""

import asyncio
import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from time import monotonic

from remit.errors import Refused, Unavailable
from remit.gateway.state import Gateway
from remit.gateway.upstreams.accounts import NotConnected
from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.listing import fetch_prompts
from remit.gateway.upstreams.server import Host, Server
from remit.gateway.upstreams.slot import Slot, backoff
from remit.gateway.upstreams.tasks import log, wait_for
from remit.host.fairness import SERVED
from remit.host.threads import chores
from remit.outbound.accounts.discovery import discover
from remit.pdp.config.model import Pins
from remit.pdp.config.pins import pinned_at_first_sight, review_tools, with_first_texts, with_pinned
from remit.saving import save_pins
from remit.store.upstreams import UpstreamStatus, save_status
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, Rejected, RpcError

CHECK_EVERY_SECONDS = 30.0
CHECK_SECONDS = 20
PROMPTS_SECONDS = 3
# Trying a URL costs little, unlike starting a process.
RETRY_URL_SECONDS = 5
# However often calls fail or lists change, the upstream and the database get this much rest.
PAUSE_SECONDS = 0.1
RETRY_STORE_SECONDS = 1
SNAPSHOT_SECONDS = 5


class Monitor:
    def __init__(self, gateway: Gateway, host: Host, server: Server) -> None:
        self._gateway = gateway
        self._host = host
        self._server = server
        self._due = 0.0
        self._failures = 0
        self._restart = False
        self._protocol = ""
        self._latency_ms: float | None = None
        self._saved_tools: dict[str, Json] | None = None
        self._account = ""
        # What `_pin` last found nothing to pin in.
        self._settled_on: object = None
        self._offers_oauth: bool | None = None

    def check_now(self) -> None:
        """An administrator asked. A process is started afresh, as its program may be new."""
        self._due, self._failures, self._restart = 0, 0, True
        self._offers_oauth = None
        self._server.changed.set()

    async def run(self) -> None:
        server = self._server
        # The task was started by whichever request first met the new configuration.
        SERVED.set(f"server {server.name}")
        while True:
            server.changed.clear()
            with suppress(Unavailable):
                await self._follow_accounts()
            doubted = server.suspect or server.contradicted
            if monotonic() >= self._due or (doubted and not self._failures):
                await self._check()
            wait = self._due - monotonic()
            try:
                await self._pin()
                await self._publish()
            except Unavailable:
                wait = min(wait, RETRY_STORE_SECONDS)
            except Exception:
                # What one upstream lists must not end the watch on it, or hold up readiness.
                log.exception("The tools or status of upstream %s could not be saved", server.name)
            server.tried.set()
            await asyncio.sleep(PAUSE_SECONDS)
            await wait_for(server.changed, wait)

    async def _follow_accounts(self) -> None:
        """Links end with their account, and Remit's own is tried as soon as it has another."""
        if accounts := self._server.accounts:
            await accounts.load()
            self._server.slots.drop(lambda slot: accounts.find(slot.person) is None)
            own = accounts.find("")
            if self._account != (account := own.id if own else ""):
                self._account, self._due = account, 0
                if not (own and self._server.own.busy):
                    self._server.own.close()

    async def _check(self) -> None:
        server, own = self._server, self._server.own
        restart = self._restart or server.contradicted
        self._restart = server.contradicted = False
        resting = server.upstream.command and server.tried.is_set() and not server.error
        error = ""
        if restart and not server.upstream.shared:
            own.close()
        # A process that was stopped for being idle is not started just to be asked how it is.
        if not (own.live or restart) and server.stand_in():
            await self._examine_stand_in()
        elif own.live or restart or server.suspect or not (resting and own.expired):
            error = await self._contact()
            if error and server.tried.is_set() and (slot := server.stand_in()):
                # It can run only once, so that session's process speaks for it.
                error = ""
                if restart and slot.listing:
                    server.adopt(slot.listing)
        server.suspect = False
        server.needs_account &= bool(error)
        self._failures = self._failures + 1 if error else 0
        retry = min(backoff(self._failures), RETRY_URL_SECONDS if server.upstream.url else math.inf)
        self._due = monotonic() + (retry if error else CHECK_EVERY_SECONDS)
        was_down, server.error = bool(server.error), server.diagnostics.mask(error)
        if error and not was_down:
            log.warning("The upstream %s %s.", server.name, server.error)
        elif was_down and not error:
            log.warning("The upstream %s answers again.", server.name)
        if was_down != bool(error) or not server.tried.is_set():
            for kind in jsonrpc.LIST_CHANGES.values():
                self._host.announce(server.name, kind)

    async def _contact(self) -> str:
        """What is wrong with the upstream, if anything."""
        server, own = self._server, self._server.own
        try:
            if link := own.live:
                try:
                    await self._examine(own, link)
                    return ""
                except (Failure, RpcError, TimeoutError) as trouble:
                    # A server that takes one request at a time may only be at work.
                    if own.busy and isinstance(trouble, TimeoutError):
                        return ""
                    # It may have restarted, even as another version. Calls in flight finish first.
                    if own.busy and not link.failure:
                        return str(trouble)
                    own.close()
                    for slot in server.slots:
                        if slot.live:
                            slot.live.doubt()
                    if server.stand_in():
                        return ""
            # Beside a session's process it may wait for a lock, and for ever.
            async with asyncio.timeout(CHECK_SECONDS if server.stand_in() else None):
                link = await server.open(own, None)
            self._protocol = link.version
            await self._examine(own, link)
        except TimeoutError:
            if own.opening:
                own.close()
            server.needs_account = False
            return f"did not answer within {CHECK_SECONDS} s"
        except RpcError as error:
            server.needs_account = False
            return f"refused to list its tools: {str(error)[:300]}"
        except Failure as failure:
            server.needs_account = await self._wants_account(failure)
            if server.needs_account and not server.accounts:
                return "signs people in with OAuth, and has no account connected"
            return str(failure)
        return ""

    async def _examine_stand_in(self) -> None:
        """Its troubles are its session's. If it has ended, the next check starts Remit's own."""
        if (slot := self._server.stand_in()) and (link := slot.live) and not slot.busy:
            with suppress(Failure, RpcError, TimeoutError):
                await self._examine(slot, link)

    async def _wants_account(self, failure: Failure) -> bool:
        upstream = self._server.upstream
        has_key = "authorization" in map(str.lower, upstream.headers)
        if (
            upstream.oauth
            or has_key
            or not (isinstance(failure, Rejected) and failure.status == 401)
        ):
            return isinstance(failure, NotConnected)
        if self._offers_oauth is None:
            self._offers_oauth = False
            with suppress(Refused):
                self._offers_oauth = bool(await discover(upstream.url))
        return self._offers_oauth

    async def _examine(self, slot: Slot, link: Link) -> None:
        started = monotonic()
        async with asyncio.timeout(CHECK_SECONDS):
            if link.offers("tools"):
                await self._server.read_tools(slot, link)
            else:
                with suppress(RpcError):
                    await link.request("server/discover" if link.modern else "ping", {})
        self._latency_ms = round((monotonic() - started) * 1000, 1)
        # Its tools may work although its prompts do not.
        with suppress(Failure, RpcError, TimeoutError):
            async with asyncio.timeout(PROMPTS_SECONDS):
                server, prompts = self._server, await fetch_prompts(link)
                others = server.prompts if server.upstream.per_person else None
                server.prompts = (others or {}) | prompts

    async def _discovered(self) -> dict[str, Json]:
        """Where links disagree about a tool, the form that has yet to be accepted."""
        server, config = self._server, self._gateway.rulebook.config
        seen, listed = dict(server.seen_in_sessions), server.listing.definitions
        if not seen:
            return listed
        upstream, pins = config.upstreams[server.name], config.pins.get(server.name)
        standings = await chores.run(review_tools, upstream, pins, seen)
        return seen | listed | {name: seen[name] for name in seen if standings[name] != "accepted"}

    async def _pin(self) -> None:
        gateway, server, name = self._gateway, self._server, self._server.name
        rulebook, has_listed = gateway.rulebook, bool(server.listing.digest)
        config, texts = rulebook.config, (server.instructions, server.prompts)
        upstream, pins = config.upstreams[name], config.pins.get(name)
        unsettlings, discovered = server.unsettlings, await self._discovered()

        def due() -> Pins | None:
            names = pinned_at_first_sight(upstream, pins, discovered, partial(rulebook.row, name))
            wanted = with_pinned(name, pins, discovered, names) if names else pins
            return with_first_texts(upstream, wanted, *texts) if has_listed or names else wanted

        # Each check leads here.
        facts = upstream, pins, discovered, has_listed, texts
        wanted = pins if facts == self._settled_on else await chores.run(due)
        if wanted is None or wanted == pins:
            self._settled_on = facts
            # Unless there has been news meanwhile.
            if unsettlings == server.unsettlings:
                server.settled.set()
            return
        await save_pins(gateway.db, config, wanted)
        with suppress(TimeoutError):
            async with asyncio.timeout(SNAPSHOT_SECONDS):
                while gateway.rulebook.config.pins.get(name) == pins:
                    self._server.changed.clear()
                    await self._server.changed.wait()
        self._server.changed.set()

    async def _publish(self) -> None:
        server, has_listed = self._server, bool(self._server.listing.digest)
        discovered = await self._discovered()
        hello, config = server.hello, self._gateway.rulebook.config
        meta = jsonrpc.object_at(hello, "_meta")
        about = jsonrpc.object_at(hello, "serverInfo") or jsonrpc.object_at(
            meta, jsonrpc.SERVER_KEY
        )
        status = UpstreamStatus(
            name=server.name,
            state="down" if server.error else "up",
            config_version=config.versions.get(("upstreams", server.name), 0),
            checked_at=datetime.now(UTC),
            error=server.error and f"The server {server.error}.",
            needs_account=server.needs_account,
            protocol=self._protocol,
            server_name=str(about.get("name", ""))[:100],
            server_version=str(about.get("version", ""))[:100],
            latency_ms=None if server.error else self._latency_ms,
            stderr=server.diagnostics.stderr(),
            unusable=server.listing.unusable,
            repaired=server.listing.repaired,
            instructions=server.instructions,
            prompts=server.prompts or {},
        )
        news = has_listed and discovered != self._saved_tools
        await save_status(self._gateway.db, status, discovered if news else None)
        if news:
            self._saved_tools = discovered
