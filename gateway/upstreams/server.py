"""One configured upstream: a link for each session that uses it, and the tools that each sees."""

import asyncio
import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from time import monotonic
from typing import Protocol

import msgspec

from remit.gateway.state import Gateway
from remit.gateway.upstreams.accounts import Accounts
from remit.gateway.upstreams.client import HttpClient
from remit.gateway.upstreams.diagnostics import Diagnostics
from remit.gateway.upstreams.dialer import Dialer
from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.listing import MAX_PROMPTS, Listing, fetch_listing
from remit.gateway.upstreams.requester import Requester, offered
from remit.gateway.upstreams.slot import Slot, Slots
from remit.gateway.upstreams.stdio import Stdio
from remit.gateway.upstreams.tasks import Tasks, wait_for
from remit.gateway.upstreams.transport import Headers
from remit.host.deadline import Deadline
from remit.host.fairness import FairSemaphore
from remit.host.rests import arrivals
from remit.pdp.config.model import Upstream
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json, RpcError, SessionGone

# Long enough for npx or uvx to download a server.
OPEN_SECONDS = 120
# A process that is still starting after this long is taken to wait, and not to compute.
START_SECONDS = 0.5
RELIST_PATIENCE_SECONDS = 1
PINNING_SECONDS = 2
RETIRED = "was reconfigured or removed before the call was sent"
RUNS_ONCE = (
    "Another session is using it. If it can run only once, try again later, "
    "or have an administrator make it `shared`"
)
EVICTED = (
    "Remit: this server was restarted before this call, having been ended to make room for "
    "others. What it kept in memory from your earlier calls is gone."
)

_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Host(Protocol):
    """What all servers share."""

    gateway: Gateway
    http: HttpClient
    closing: Tasks
    # Starting many processes at once would leave the gateway no processor.
    starts: FairSemaphore

    async def make_room(self, for_slot: Slot) -> None:
        """Called before a process starts. Raises Failure if there is no room for it."""

    def announce(self, upstream: str, kind: str, session: str = "") -> None:
        """A list has changed, for one session or for all."""


class Server:
    def __init__(self, upstream: Upstream, host: Host) -> None:
        self.name = upstream.name
        self.upstream = upstream
        self.accounts = Accounts(host.gateway, upstream, host.closing) if upstream.oauth else None
        self.diagnostics = Diagnostics(upstream, self.accounts.tokens if self.accounts else list)
        self.own = Slot("", "", host.closing)
        self.slots = Slots()
        # From the last successful contact.
        self.hello: Json = {}
        self.listing = Listing(upstream)
        # Definitions that only some session's link has shown.
        self.seen_in_sessions: dict[str, Json] = {}
        # None until they have been listed.
        self.prompts: dict[str, Json] | None = None
        # Kept up by the monitor, which `changed` wakes.
        self.error = ""
        self.needs_account = False
        self.tried = asyncio.Event()
        self.changed = asyncio.Event()
        # No tool is about to be pinned at first sight.
        self.settled = asyncio.Event()
        self.unsettlings = 0
        # Its own part of the configuration, when that last unsettled it.
        self.configured: object = None
        self.suspect = False
        # A session's link has contradicted Remit's own, whose process may be an older version.
        self.contradicted = False
        self.retired = False
        self.in_flight = 0
        self._host = host
        self._dialer = Dialer(
            upstream,
            host.http,
            self.accounts,
            host.closing,
            partial(Stdio, upstream, host.gateway.installation, self.diagnostics.add_stderr),
        )
        # The capabilities of the latest legacy client, and what they come to.
        self._last_offer: tuple[Json | None, bytes] = (None, b"")
        self._turns = FairSemaphore(upstream.concurrency)

    def offers(self, capability: str) -> Json | None:
        offer = jsonrpc.object_at(self.hello, "capabilities").get(capability)
        return offer if isinstance(offer, dict) else None

    @property
    def instructions(self) -> str:
        """Said to an administrator's account, they may be about that person."""
        given = self.hello.get("instructions")
        return given if isinstance(given, str) and not self.upstream.per_person else ""

    def note_prompt(self, prompt: Json) -> None:
        """A session was shown one that is not accepted, so an administrator must see it."""
        known, name = self.prompts or {}, prompt["name"]
        if known.get(name) != prompt and (name in known or len(known) < MAX_PROMPTS):
            self.prompts = known | {name: prompt}
            self.changed.set()

    def unsettle(self) -> None:
        """Its tools or the configuration have changed."""
        self.unsettlings += 1
        self.settled.clear()
        self.changed.set()

    async def wait_until_settled(self, seconds: float = math.inf) -> None:
        if not self.tried.is_set():
            await wait_for(self.tried, min(seconds, self.upstream.timeout))
        if not self.settled.is_set() and not self.trouble:
            await wait_for(self.settled, min(seconds, PINNING_SECONDS))

    @property
    def trouble(self) -> str:
        """Why it cannot be used now, if it cannot."""
        return self.error or ("" if self.tried.is_set() else "is still starting")

    def trouble_for(self, requester: Requester) -> str:
        """That Remit's own link lacks an account is nothing to a person who has theirs."""
        if not (self.needs_account and self.upstream.per_person):
            return self.trouble
        slot = self.slots.get(requester.session, self._offer(requester))
        return "" if slot and slot.live else self.trouble

    async def open_personally(self, requester: Requester, seconds: float) -> None:
        """Where people have their own accounts, each may have other tools."""
        if self.accounts and self.upstream.per_person and (self.needs_account or not self.error):
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.accounts.grant(requester.person)
                    if not (slot := self.slot(requester)).live:
                        await self.open(slot, requester)
                        await wait_for(self.settled, PINNING_SECONDS)

    def is_modern_for(self, requester: Requester) -> bool:
        """An upstream that speaks both eras is spoken to in the client's, so nothing is bridged."""
        dialer = self._dialer
        return dialer.speaks_modern and (
            requester.modern or self.upstream.shared or not dialer.speaks_legacy
        )

    async def request(
        self,
        requester: Requester,
        method: str,
        params: Json,
        headers: Headers | None = None,
        check: Callable[[Listing], None] | None = None,
    ) -> Fields:
        """Ask on the session's link. `check` sees that link's tools first, and may raise."""
        slot = self.slot(requester)
        slot.busy += 1
        self.in_flight += 1
        try:
            with Deadline(self.upstream.timeout):
                await self._turns.take(requester.session)
                try:
                    return await self._request(slot, requester, method, params, headers, check)
                except SessionGone:
                    return await self._request(slot, requester, method, params, headers, check)
                finally:
                    self._turns.give_back(requester.session)
        except TimeoutError:
            raise self._failure(f"did not answer within {self.upstream.timeout:g} s") from None
        except Failure as failure:
            raise self._failure(str(failure)) from None
        finally:
            self.in_flight -= 1
            slot.busy -= 1
            slot.used_at = monotonic()

    async def _request(
        self,
        slot: Slot,
        requester: Requester,
        method: str,
        params: Json,
        headers: Headers | None,
        check: Callable[[Listing], None] | None,
    ) -> Fields:
        link = slot.live or await self.open(slot, requester)
        if link.doubted and not await link.is_remembered():
            # While the upstream is merely out of order this fails, and the old session is kept.
            forgotten, link = link, await self._reopen(slot, link, requester)
            forgotten.lose(Failure("no longer knows Remit's session"))
        # It may have waited long for its turn or its link.
        if await self._host.gateway.has_ended(requester.session, requester.delegation):
            raise Failure("was not sent the call, whose delegation ended while it waited")
        if check:
            check(slot.listing or self.listing)
        if requester.log_level and not link.modern and slot.session:
            await _lower_log_level(link, requester.log_level)
        result = await link.request(method, params, requester, headers)
        slot.restarts = 0
        if slot.evicted and method == "tools/call" and "content" in result:
            slot.evicted = False
            return _with_note(result, EVICTED)
        return result

    async def _reopen(self, slot: Slot, old: Link, requester: Requester) -> Link:
        return slot.live if slot.live and slot.live is not old else await self.open(slot, requester)

    def _failure(self, cause: str) -> Failure:
        self.suspect = True
        self.changed.set()
        return Failure(self.diagnostics.mask(cause))

    def slot(self, requester: Requester) -> Slot:
        if self.retired:
            raise Failure(RETIRED)
        if self.upstream.shared:
            return self.own
        offer = self._offer(requester)
        if (slot := self.slots.get(requester.session, offer)) is None:
            slot = Slot(requester.session, requester.person, self._host.closing)
            self.slots.add(slot, offer)
        slot.mcp_sessions.add(requester.mcp_session)
        return slot

    def _offer(self, requester: Requester) -> bytes:
        """A legacy link keeps the capabilities that it was opened with."""
        if self.is_modern_for(requester):
            return b""
        capabilities = requester.capabilities
        if capabilities != self._last_offer[0]:
            self._last_offer = capabilities, _sorted_json(offered(self.upstream, capabilities))
        return self._last_offer[1]

    async def open(self, slot: Slot, requester: Requester | None) -> Link:
        if self.retired:
            raise Failure(RETIRED)
        if self.upstream.command and not slot.opening:
            if requester:
                slot.check_backoff()
            await self._host.make_room(slot)
            if self.retired:
                raise Failure(RETIRED)
            if slot.live:
                return slot.live
        return await slot.open(partial(self._connect, slot, requester))

    async def _connect(self, slot: Slot, requester: Requester | None) -> Link:
        # While nobody calls, as when Remit starts, its own processes all start at once.
        link, waits = None, self.upstream.command and (slot.session or arrivals.has_neighbours(""))
        if waits and slot.session and self.own.opening:
            # That may be in line for the same turn.
            await asyncio.wait([self.own.opening])
        turn = self._host.starts.turn(slot.session, START_SECONDS) if waits else nullcontext()
        try:
            async with turn, asyncio.timeout(OPEN_SECONDS):
                if slot.session and requester:
                    dial = self._start_process if self.upstream.command else self._dial
                    link = await dial(slot, requester)
                else:
                    link = await self._dialer.detect()
                    self.hello = link.hello
                if not slot.session or self.offers("tools") is not None or self.accounts:
                    await self._dialer.find_undeclared_tools(link)
                link.hearers.append(partial(self._hear, slot))
                # A modern HTTP upstream keeps no state by link, so Remit's own listing serves.
                alike = link.modern and self.upstream.url and not self.upstream.per_person
                if not (slot.session and alike):
                    await self.read_tools(slot, link)
            opened, link = link, None
            return opened
        except TimeoutError:
            raise Failure(f"did not finish its handshake within {OPEN_SECONDS} s") from None
        except RpcError as error:
            raise Failure(f"refused to start a conversation: {str(error)[:300]}") from None
        finally:
            if link:
                self._host.closing.start(link.close())

    async def _start_process(self, slot: Slot, requester: Requester) -> Link:
        """Some servers can run only once, because they take a lock, a pid file or a port."""
        if self.own.opening:
            await asyncio.wait([self.own.opening])
        self.own.close()
        try:
            return await self._dial(slot, requester)
        except Failure as failure:
            rivals = [other for other in self.slots if other.live]
            if len(rivals) != 1:
                raise
            if not rivals[0].gives_way_to(slot):
                raise Failure(f"{failure}. {RUNS_ONCE}") from None
        rivals[0].close()
        return await self._dial(slot, requester)

    def stand_in(self) -> Slot | None:
        """A session's process, which is running in place of Remit's own."""
        running = [slot for slot in self.slots if slot.live or slot.opening]
        return max(running, key=_freshness, default=None) if self.upstream.command else None

    async def _dial(self, slot: Slot, requester: Requester) -> Link:
        offer = self._offer(requester)
        if self.upstream.per_person and not self.hello:
            first = await self._dialer.detect(requester)
            self.hello = first.hello
            self._host.closing.start(first.close())
        link = await self._dialer.dial(requester, self.is_modern_for(requester))
        # Dialling may have shown that the upstream is modern only, which is offered nothing.
        self.slots.move(slot, offer, self._offer(requester))
        return link

    async def tools(self, requester: Requester, max_age: float = math.inf) -> Listing:
        """The tools as this session's link has them, or else as Remit's own link does."""
        slot = self.slots.get(requester.session, self._offer(requester))
        if slot is None or slot.listing is None or not slot.live:
            slot = self.own
            other = None if slot.live or max_age == math.inf else self.stand_in()
            if other and monotonic() - other.listed_at > max_age:
                self.relist(other)
        if not slot.relisting and monotonic() - slot.listed_at > max_age:
            self.relist(slot)
        if slot.relisting:
            patience = slot.listed_at + RELIST_PATIENCE_SECONDS - monotonic()
            await asyncio.wait([slot.relisting], timeout=max(patience, 0))
        return slot.listing or self.listing

    def relist(self, slot: Slot) -> None:
        slot.relist_again = True
        if (link := slot.live) and not slot.relisting:
            slot.listed_at = monotonic()
            slot.relisting = link.tasks.start(self._relist(slot, link))
            slot.relisting.add_done_callback(lambda _: setattr(slot, "relisting", None))

    async def _relist(self, slot: Slot, link: Link) -> None:
        try:
            async with asyncio.timeout(self.upstream.timeout):
                while slot.relist_again:
                    await self.read_tools(slot, link)
        except (Failure, RpcError, TimeoutError) as trouble:
            raise self._failure(str(trouble)) from None

    async def read_tools(self, slot: Slot, link: Link) -> None:
        before = slot.listing or self.listing
        slot.relist_again = False
        slot.listing = listing = await fetch_listing(link, (before, self.listing))
        slot.listed_at = monotonic()
        if listing is before:
            return
        if slot.session:
            known = self.listing.definitions | self.seen_in_sessions
            news = {name: d for name, d in listing.definitions.items() if d != known.get(name)}
            self.seen_in_sessions |= news
            self.contradicted |= not news.keys().isdisjoint(self.listing.definitions)
            # Remit's own process is not running, so it cannot announce a new tool itself.
            self.contradicted |= bool(news and self.upstream.command and not self.own.live)
        else:
            self.listing, self.seen_in_sessions = listing, {}
            for other in self.slots:
                if other.listing:
                    self.relist(other)
        self.unsettle()
        self._host.announce(self.name, "tools", slot.session)

    def adopt(self, listing: Listing) -> None:
        """Take a session's tools for everyone's."""
        self.own.listing = self.listing = listing
        self.seen_in_sessions = {}
        self._host.announce(self.name, "tools")

    def _hear(self, slot: Slot, method: str, _params: Json) -> None:
        kind = jsonrpc.LIST_CHANGES.get(method)
        if kind == "tools":
            self.relist(slot if slot.listing or not slot.live else self.own)
        if kind:
            self._host.announce(self.name, kind, slot.session)

    def retire(self) -> None:
        self.retired = True
        self.tried.set()
        self.settled.set()
        self.slots.drop(lambda _: True)
        self.own.close()


def _with_note(result: Fields, note: str) -> Fields:
    with suppress(msgspec.DecodeError):
        blocks = msgspec.json.decode(result["content"], type=list[msgspec.Raw])
        content = jsonrpc.encode([*blocks, {"type": "text", "text": note}])
        return result | {"content": msgspec.Raw(content)}
    return result


def _freshness(slot: Slot) -> tuple[bool, float]:
    return bool(slot.live), slot.used_at


async def _lower_log_level(link: Link, level: str) -> None:
    """A legacy link has one level, so it gets the lowest that any of its clients wants."""
    rank = jsonrpc.LOG_LEVELS.index
    if link.offers("logging") and (not link.log_level or rank(level) < rank(link.log_level)):
        link.log_level = level
        try:
            await link.request("logging/setLevel", {"level": level})
        except RpcError:
            link.log_level = jsonrpc.LOG_LEVELS[0]
