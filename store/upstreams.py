"""What the gateway knows of its upstreams, and which of their tools have been accepted."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.pdp.config.model import Pins, Upstream
from remit.store.database import Database

Definition = dict[str, Any]
Standing = Literal["accepted", "new", "changed"]

STATUS_TOPIC = "upstream-status"
CHECK_TOPIC = "upstream-check"
# Everything in a definition that a model reads or that a client bases its own prompts on.
PINNED_FIELDS = ("title", "description", "inputSchema", "outputSchema", "annotations")


class UpstreamStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["up", "down"]
    # The upstream's entry in `Config.versions` when it was tried. A lower one is out of date.
    config_version: int
    checked_at: datetime
    # Why it is down. Like `stderr`, it has the upstream's secrets masked.
    error: str = ""
    # It is down for want of a connected account, whether or not it has `oauth` yet.
    needs_account: bool = False
    protocol: str = ""
    server_name: str = ""
    server_version: str = ""
    # How long the last check took.
    latency_ms: float | None = None
    stderr: str = ""
    # Tools that cannot be served, each with the reason.
    unusable: dict[str, str] = {}
    # The definitions last discovered, by name. They outlast an outage.
    tools: dict[str, Definition] = {}


async def load_statuses(db: Database, only: str | None = None) -> dict[str, UpstreamStatus]:
    """By name. An upstream that no gateway has tried yet is missing."""
    async with db.connection() as connection:
        rows = await connection.fetch(
            "SELECT name, body, tools FROM upstream_statuses WHERE name = coalesce($1, name)", only
        )
    return {
        name: msgspec.structs.replace(
            msgspec.json.decode(body, type=UpstreamStatus), tools=msgspec.json.decode(tools)
        )
        for name, body, tools in rows
    }


async def save_status(
    db: Database, status: UpstreamStatus, tools: Mapping[str, Definition] | None
) -> None:
    """Store a status. With `tools` None, the stored definitions stay."""
    body = msgspec.json.encode(status).decode()
    listed = None if tools is None else msgspec.json.encode(tools).decode()
    async with db.connection() as connection:
        await connection.execute(
            "INSERT INTO upstream_statuses AS s (name, body, tools)"
            " VALUES ($1, $2, coalesce($3, '{}'))"
            " ON CONFLICT (tenant, name) DO UPDATE SET body = $2, tools = coalesce($3, s.tools)",
            status.name,
            body,
            listed,
        )
        await db.notices.send(connection, STATUS_TOPIC, status.name)


async def forget_removed(db: Database) -> None:
    """Drop the statuses of upstreams that are no longer configured."""
    async with db.connection() as connection:
        await connection.execute(
            "DELETE FROM upstream_statuses"
            " WHERE name NOT IN (SELECT key FROM config WHERE kind = 'upstreams')"
        )


async def request_check(db: Database, name: str) -> None:
    """Ask every gateway to try this upstream now. STATUS_TOPIC announces the result."""
    async with db.connection() as connection:
        await db.notices.send(connection, CHECK_TOPIC, name)


def pin(definition: Definition) -> Definition:
    """The part of a tool's definition that accepting it fixes."""
    return {key: definition[key] for key in PINNED_FIELDS if definition.get(key) is not None}


def whole(definition: Definition) -> Definition:
    """As a wrapped server lists it. What is known only from calls is an outline, and binds nothing.

    An outline has no annotations, so a whole definition is given them even if they are empty.
    """
    return definition | {"annotations": definition.get("annotations") or {}}


def is_whole(definition: Definition) -> bool:
    return "annotations" in definition


def review_tools(
    upstream: Upstream, pins: Pins | None, discovered: Mapping[str, Definition]
) -> dict[str, Standing]:
    """How each discovered tool stands against its pin. To be served it also needs a row."""
    if "*" in upstream.tools:
        return dict.fromkeys(discovered, "accepted")
    pinned = pins.tools if pins else {}
    return {
        name: "new"
        if name not in pinned
        else "accepted"
        if pin(pinned[name]) == pin(definition)
        else "changed"
        for name, definition in discovered.items()
    }


def with_pinned(
    upstream: str, pins: Pins | None, discovered: Mapping[str, Definition], names: Iterable[str]
) -> Pins:
    """The pins to save when these discovered tools are accepted."""
    added = {name: pin(discovered[name]) for name in names}
    return Pins(upstream, {**(pins.tools if pins else {}), **added})


def pinned_at_first_sight(
    upstream: Upstream,
    pins: Pins | None,
    discovered: Mapping[str, Definition],
    has_row: Callable[[str], bool],
) -> list[str]:
    """The new tools that the configuration has accepted in advance.

    A row written for a tool accepts the first definition seen. A profile does so only at the
    first contact, so a tool that the upstream adds later waits for an administrator.
    """
    return [
        name
        for name, standing in review_tools(upstream, pins, discovered).items()
        if standing == "new" and (name in upstream.tools or (pins is None and has_row(name)))
    ]
