"""What the gateway knows of its upstreams."""

import asyncio
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from remit.pdp.config.model import Config
from remit.pdp.config.names import Names
from remit.pdp.config.pins import Definition
from remit.store.database import Database

STATUS_TOPIC = "upstream-status"
CHECK_TOPIC = "upstream-check"

_last_read: dict[str, tuple[str, dict[str, Definition]]] = {}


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
    # Tools whose definitions clients would refuse, each with the fields that were mended.
    repaired: dict[str, list[str]] = {}
    instructions: str = ""
    prompts: dict[str, Definition] = {}
    # The definitions last discovered, by name. They outlast an outage.
    tools: dict[str, Definition] = {}


async def load_statuses(db: Database, only: str | None = None) -> dict[str, UpstreamStatus]:
    """By name. An upstream that no gateway has tried yet is missing."""
    rows = await db.fetch(
        "SELECT name, body, tools FROM upstream_statuses WHERE name = coalesce($1, name)", only
    )
    return {
        name: msgspec.structs.replace(
            msgspec.json.decode(body, type=UpstreamStatus), tools=_definitions(name, tools)
        )
        for name, body, tools in rows
    }


def _definitions(name: str, text: str) -> dict[str, Definition]:
    """Many pages read them, and thousands take long to decode."""
    if name not in _last_read or _last_read[name][0] != text:
        _last_read[name] = text, msgspec.json.decode(text)
    return _last_read[name][1]


async def known_names(db: Database, config: Config, stale: Collection[str] = ()) -> Names:
    """What the `stale` upstreams last listed may be another server's."""
    rows = await db.fetch("SELECT name, body, tools FROM upstream_statuses")

    def read() -> Names:
        listed = {
            name: [
                *msgspec.json.decode(tools, type=dict[str, msgspec.Raw]),
                *msgspec.json.decode(body, type=UpstreamStatus).unusable,
            ]
            for name, body, tools in rows
            if name not in stale
        }
        return Names.of(config, listed)

    return await asyncio.to_thread(read)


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
    await db.execute(
        "DELETE FROM upstream_statuses"
        " WHERE name NOT IN (SELECT key FROM config WHERE kind = 'upstreams')"
    )


async def request_check(db: Database, name: str) -> None:
    """Ask every gateway to try this upstream now. STATUS_TOPIC announces the result."""
    async with db.connection() as connection:
        await db.notices.send(connection, CHECK_TOPIC, name)
