"""Tools that a caller runs go up for review when it asks about one, or shows its server's list."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Raw

from remit.catalog.credentials import mask_text
from remit.gateway.decision import Attempt, runs_at_caller
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.gateway.upstreams.listing import Listing
from remit.host.threads import chores
from remit.pdp.config.model import Pins, Upstream
from remit.pdp.config.pins import Definition, Standing, is_whole, review_tools, whole, with_pinned
from remit.saving import save_pins
from remit.store.upstreams import Tools, UpstreamStatus, revise_tools
from remit.wire.jsonrpc import encode

MAX_QUEUED = 200
MAX_ARGUMENTS = 40
PIN_ATTEMPTS = 3

_NAME = re.compile(r"[\w.:/@-]{1,128}", re.ASCII)
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


async def queue_tool(gateway: Gateway, caller: Caller, attempt: Attempt) -> None:
    """Keeps the tool's name and its arguments' names and types, and none of their values."""
    config, name = gateway.rulebook.config, attempt.upstream
    upstream = config.upstreams.get(name)
    if not upstream or not runs_at_caller(upstream) or not _is_plain(attempt.tool):
        return
    if not (await gateway.view(caller)).live:
        return

    def add(tools: dict[str, Definition]) -> dict[str, Definition]:
        if is_whole(tools.get(attempt.tool, {})):
            return {}
        before = tools.get(attempt.tool, {}).get("inputSchema", {}).get("properties", {})
        properties = dict(before)
        for key, value in attempt.arguments.items():
            if len(properties) < MAX_ARGUMENTS and _is_plain(key):
                properties[key] = properties.get(key) or _schema(value)
        schema = {"type": "object", "properties": properties}
        return {attempt.tool: {"name": attempt.tool, "inputSchema": schema}}

    await _revise(gateway, name, add)


async def review_listed(
    gateway: Gateway, name: str, listed: Sequence[Definition]
) -> list[Standing | None]:
    """How each of a wrapped server's tools stands, or None if it cannot be served.

    One that has a row is pinned when it is first seen.
    """
    await gateway.catch_up()
    upstream = gateway.rulebook.config.upstreams.get(name) or Upstream(name)

    def usable(tool: Definition) -> Definition | None:
        return whole(tool) if Listing(upstream, [Raw(encode([tool]))]).tools else None

    tools = await chores.run(lambda: list(map(usable, listed)))
    seen = {tool["name"]: tool for tool in tools if tool}
    if seen and runs_at_caller(upstream):
        await _revise(gateway, name, lambda _: seen)
        await _pin_unpinned(gateway, upstream, seen)
    pins = gateway.rulebook.config.pins.get(name)

    def standing(tool: Definition) -> Standing:
        if not gateway.rulebook.row(name, tool["name"]):
            return "new"
        own = pins.tools.get(tool["name"], {}) if pins else {}
        compared = Pins(name, {"": whole(own)} if own else {})
        return review_tools(upstream, compared, {"": tool})[""]

    return [standing(tool) if tool else None for tool in tools]


async def _pin_unpinned(gateway: Gateway, upstream: Upstream, seen: dict[str, Definition]) -> None:
    name = upstream.name
    for _ in range(PIN_ATTEMPTS):
        config, row = gateway.rulebook.config, gateway.rulebook.row
        pins = config.pins.get(name)
        pinned = {tool for tool, kept in (pins.tools if pins else {}).items() if is_whole(kept)}
        names = [tool for tool in seen if tool not in pinned and row(name, tool)]
        if not names or "*" in upstream.tools:
            return
        await save_pins(gateway.db, config, with_pinned(name, pins, seen, names))
        await gateway.catch_up()


async def _revise(gateway: Gateway, name: str, news: Callable[[Tools], Tools]) -> None:
    rulebook = gateway.rulebook

    def merged(tools: Tools) -> Tools:
        tools = tools | news(tools)
        rowed = {tool for tool in tools if rulebook.row(name, tool)}
        waiting = [tool for tool in tools if tool not in rowed]
        kept = {tool: d for tool, d in tools.items() if is_whole(d) and tool in rowed}
        return kept | {tool: tools[tool] for tool in waiting[-MAX_QUEUED:]}

    version = rulebook.config.versions.get(("upstreams", name), 0)
    status = UpstreamStatus(
        name=name, state="up", config_version=version, checked_at=datetime.now(UTC)
    )
    await revise_tools(gateway.db, status, merged)


def _is_plain(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and mask_text(name) == name


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        first = _TYPES.get(type(value[0])) if value else None
        return {"type": "array", "items": {"type": first or "string"}}
    return {} if value is None else {"type": _TYPES[type(value)]}
