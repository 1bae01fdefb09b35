"""A server with its tools, and accepting or withdrawing them."""

import hashlib
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from remit.admin.site import Visit
from remit.catalog.pacing import pace
from remit.catalog.profiles import profile_rows, recognise
from remit.catalog.resolve import effective_rows
from remit.catalog.rows import Row
from remit.catalog.suggest import Suggestion, suggest
from remit.errors import NotFound, Refused
from remit.pdp.config.model import Item, Pins, Upstream
from remit.pdp.config.pins import (
    Definition,
    Standing,
    accepted_instructions,
    is_whole,
    pin,
    prompt_standing,
    review_tools,
    stored,
    with_pinned,
)
from remit.saving import save
from remit.store.upstreams import UpstreamStatus, load_statuses

Source = Literal["own", "profile", "wildcard", "suggested"]


@dataclass
class Tool:
    name: str
    standing: Standing
    # As the server gives it now, and as it was when accepted.
    definition: Definition
    pinned: Definition | None
    # The row in force, or else the one that accepting it would put in force.
    row: Row
    source: Source
    # Why a suggested row deserves a look.
    doubts: tuple[str, ...]
    # Accepting names this, so that a server cannot swap a definition while it is being read.
    fingerprint: str = field(init=False)
    # Someone left it unticked or withdrew it.
    declined: bool = False

    @property
    def setting(self) -> str:
        """Changes with whatever a person can change about it, so that a stale form is noticed."""
        return fingerprint_of((self.row, self.standing == "new", self.declined))

    def __post_init__(self) -> None:
        self.fingerprint = fingerprint_of(self.definition)


def fingerprint_of(reviewed: object) -> str:
    return hashlib.sha256(msgspec.json.encode(reviewed, order="sorted")).hexdigest()[:32]


class ServerView:
    """Making one goes through every tool, so it is kept for as long as those stay the same."""

    def __init__(
        self, upstream: Upstream, version: int, status: UpstreamStatus | None, pins: Pins | None
    ) -> None:
        self.upstream, self.version, self.status, self.pins = upstream, version, status, pins
        self.profile = self._profile()
        self._rows = effective_rows(self.profile, upstream.tools)
        # Every tool, by name. Far cheaper than making each `Tool`.
        self.standings = self._standings()
        self._suggestions: dict[str, Suggestion] = {}

    def with_status(self, version: int, status: UpstreamStatus | None) -> "ServerView":
        other = copy(self)
        other.version, other.status = version, status
        return other

    @property
    def state(self) -> Literal["external", "connecting", "up", "down", "unconnected"]:
        if not (self.upstream.url or self.upstream.command):
            return "external"
        if self.status is None or self.status.config_version < self.version:
            return "connecting"
        return "unconnected" if self.status.needs_account else self.status.state

    @property
    def discovered(self) -> dict[str, Definition]:
        return self.status.tools if self.status else {}

    def _profile(self) -> str:
        """The one that is set, or the one that a server with nothing accepted is recognised as."""
        upstream = self.upstream
        if upstream.profile or upstream.tools or self.state == "external":
            return upstream.profile
        return recognise(upstream.command, upstream.url, self.discovered.values()) or ""

    def _standings(self) -> dict[str, Standing]:
        in_force = self._rows if self.profile == self.upstream.profile else {}
        standings = review_tools(self.upstream, self.pins, self.discovered)
        if self.state == "external":
            # Only what a wrapped server lists is held to a pin.
            pinned = self.pins.tools if self.pins else {}
            held = {n: s for n, s in standings.items() if is_whole(pinned.get(n, {}))}
            accepted = [name for name in in_force if name != "*"]
            standings = dict.fromkeys([*self.discovered, *accepted], "accepted")
            standings |= held
        return {
            name: standing if name in in_force or "*" in in_force else "new"
            for name, standing in sorted(standings.items())
        }

    @property
    def changed_texts(self) -> tuple[Definition, Definition]:
        """Its instructions and prompts that wait for review: as accepted, and as they are now."""
        before: Definition = {}
        now: Definition = {}
        if (status := self.status) and (pins := self.pins):
            accepted = accepted_instructions(self.upstream, pins, status.instructions)
            if accepted != status.instructions:
                before["instructions"], now["instructions"] = accepted, status.instructions
            for name, prompt in status.prompts.items():
                if prompt_standing(self.upstream, pins, prompt) != "accepted":
                    before[f"prompt {name}"] = pin((pins.prompts or {}).get(name, {}))
                    now[f"prompt {name}"] = pin(prompt)
        return before, now

    @property
    def texts_fingerprint(self) -> str:
        return fingerprint_of(self.changed_texts)

    def named(self, standing: Standing) -> list[str]:
        return [name for name, found in self.standings.items() if found == standing]

    def declined(self, name: str) -> Row | None:
        waits = self.standings.get(name) == "new" and name not in self.upstream.tools
        return self.pins.declined.get(name) if self.pins and waits else None

    def row(self, name: str) -> Row:
        if kept := self.declined(name):
            return kept
        return self._rows.get(name) or self._rows.get("*") or self._suggestion(name).row

    def _suggestion(self, name: str) -> Suggestion:
        if name not in self._suggestions:
            pace()
            self._suggestions[name] = suggest(
                self.discovered[name], self.upstream.name, self.profile
            )
        return self._suggestions[name]

    def doubts(self, name: str) -> tuple[str, ...]:
        return self._suggestion(name).doubts if self._source(name) == "suggested" else ()

    def tool(self, name: str) -> Tool:
        if name not in self.standings:
            raise NotFound(f"{self.upstream.name} does not list a tool called {name!r}.")
        definition = pin(self.discovered.get(name, {}))
        pinned = pin(self.pins.tools[name]) if self.pins and name in self.pins.tools else None
        standing, source = self.standings[name], self._source(name)
        row, declined = self.row(name), self.declined(name) is not None
        return Tool(name, standing, definition, pinned, row, source, self.doubts(name), declined)

    def _source(self, name: str) -> Source:
        if name in self._rows:
            return "own" if name in self.upstream.tools else "profile"
        return "wildcard" if "*" in self._rows else "suggested"


_views: dict[str, ServerView] = {}


async def all_servers(visit: Visit, only: str | None = None) -> dict[str, ServerView]:
    config, statuses, found = visit.config, await load_statuses(visit.db, only), {}
    for name in [only] if only else sorted(config.upstreams):
        upstream, version = config.upstreams[name], config.versions["upstreams", name]
        status, pins, known = statuses.get(name), config.pins.get(name), _views.get(name)
        if known and known.upstream is upstream and known.pins is pins and _lists(known, status):
            view = known.with_status(version, status)
        else:
            view = await visit.compute(ServerView, upstream, version, status, pins)
        found[name] = _views[name] = view
    for name in _views.keys() - config.upstreams.keys():
        del _views[name]
    return found


def _lists(known: ServerView, status: UpstreamStatus | None) -> bool:
    return known.discovered is status.tools if status else not known.status


async def find(visit: Visit, name: str) -> ServerView:
    if name not in visit.config.upstreams:
        raise NotFound(f"There is no server {name!r}.")
    return (await all_servers(visit, name))[name]


async def accept(
    visit: Visit,
    server: ServerView,
    seen: Mapping[str, tuple[str, Row]],
    declined: Mapping[str, Row] = {},
) -> None:
    """Serve the tools `seen`. Each comes with the fingerprint that was reviewed and its row."""
    await _save(visit, *await visit.compute(_accepting, server, seen, declined))


def _accepting(
    server: ServerView, seen: Mapping[str, tuple[str, Row]], declined: Mapping[str, Row]
) -> tuple[Upstream, Pins]:
    built_in = profile_rows(server.profile) if server.profile else {}
    rows = dict(server.upstream.tools)
    for name, (fingerprint, row) in seen.items():
        if server.tool(name).fingerprint != fingerprint:
            raise Refused(f"The server changed {name} while you were reading. Review it again.")
        if row == built_in.get(name):
            rows.pop(name, None)
        else:
            rows[name] = row
    upstream = replace(server.upstream, profile=server.profile, tools=rows)
    listed = [name for name in seen if name in server.discovered]
    pins = with_pinned(upstream.name, server.pins, server.discovered, listed)
    left = {name: row for name, row in {**pins.declined, **declined}.items() if name not in seen}
    return upstream, replace(pins, declined=left)


async def accept_texts(visit: Visit, server: ServerView, fingerprint: str) -> None:
    status, pins = server.status, server.pins
    if not (status and pins) or server.texts_fingerprint != fingerprint:
        raise Refused("The server changed these while you were reading. Review them again.")
    prompts = (pins.prompts or {}) | {name: stored(one) for name, one in status.prompts.items()}
    pins = replace(pins, prompts=prompts, instructions=status.instructions or pins.instructions)
    await _save(visit, server.upstream, pins)


async def withdraw(visit: Visit, server: ServerView, name: str) -> None:
    """Hide and deny a tool again."""
    upstream = server.upstream
    if "*" in upstream.tools:
        raise Refused(f"The `*` row of {upstream.name} covers every tool. Remove that row first.")
    if server.state == "external" and upstream.profile and name in profile_rows(upstream.profile):
        raise Refused(f"{name} comes with the profile. Forbid it with a policy instead.")
    rows = {tool: row for tool, row in upstream.tools.items() if tool != name}
    pins = server.pins or Pins(upstream.name)
    pinned = {tool: definition for tool, definition in pins.tools.items() if tool != name}
    declined = pins.declined | {name: server.tool(name).row}
    pins = replace(pins, tools=pinned, awaits_tools=False, declined=declined)
    await _save(visit, replace(upstream, tools=rows), pins)


async def _save(visit: Visit, upstream: Upstream, pins: Pins) -> None:
    put: list[tuple[str, Item]] = [("upstreams", upstream), ("pins", pins)]
    await save(visit.db, visit.actor, put, expect=visit.config.versions)
