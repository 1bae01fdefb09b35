"""What the gateway knows of its upstreams."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from remit.catalog.pacing import pace
from remit.errors import Refused
from remit.host.threads import chores
from remit.pdp.config.model import Config
from remit.pdp.config.names import Names
from remit.pdp.config.pins import Definition
from remit.store.database import Database

STATUS_TOPIC = "upstream-status"
CHECK_TOPIC = "upstream-check"
MAX_REVISED_BYTES = 2**24
Tools = dict[str, Definition]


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


class _Read(NamedTuple):
    body: str
    tools_hash: bytes
    status: UpstreamStatus


_last_read: dict[str, _Read] = {}
_turns: WeakValueDictionary[tuple[Database, str], asyncio.Lock] = WeakValueDictionary()


async def load_statuses(db: Database, only: str | None = None) -> dict[str, UpstreamStatus]:
    """By name. An upstream that no gateway has tried yet is missing.

    A status or a list of tools that has not changed is not read again, and is the same object.
    """
    found = {}
    query = "SELECT name, body FROM upstream_statuses WHERE name = coalesce($1, name)"
    for name, body in await db.fetch(query, only):
        # Every write has a new `checked_at`.
        if not (read := _last_read.get(name)) or read.body != body:
            async with _turn(db, name):
                read = await _read(db, name)
        if read:
            found[name] = read.status
    return found


def _turn(db: Database, name: str) -> asyncio.Lock:
    """So that requests which meet the same new tools do not each decode them."""
    return _turns.setdefault((db, name), asyncio.Lock())


async def _read(db: Database, name: str) -> _Read | None:
    last = _last_read.get(name)
    row = await db.fetchrow(
        "SELECT body, hash, CASE WHEN hash IS DISTINCT FROM $2 THEN tools END"
        " FROM upstream_statuses, sha256(convert_to(tools, 'UTF8')) hash WHERE name = $1",
        *(name, last and last.tools_hash),
    )
    if not row:
        return None
    body, tools_hash, text = row
    tools = last.status.tools if last and not text else await chores.run(_decoded, text)
    status = msgspec.json.decode(body, type=UpstreamStatus)
    read = _last_read[name] = _Read(body, tools_hash, msgspec.structs.replace(status, tools=tools))
    return read


def _decoded(text: str) -> dict[str, Definition]:
    """One at a time, since nothing else runs while the library is at work."""
    tools = {}
    for name, raw in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items():
        pace()
        tools[name] = msgspec.json.decode(raw)
    return tools


def _encoded(tools: Mapping[str, Definition]) -> str:
    each = {}
    for name, definition in tools.items():
        pace()
        each[name] = msgspec.Raw(msgspec.json.encode(definition))
    return msgspec.json.encode(each).decode()


async def known_names(db: Database, config: Config, stale: Collection[str] = ()) -> Names:
    """What the `stale` upstreams last listed may be another server's."""
    statuses = await load_statuses(db)
    listed = {n: [*s.tools, *s.unusable] for n, s in statuses.items() if n not in stale}
    return await chores.run(Names.of, config, listed)


async def save_status(
    db: Database, status: UpstreamStatus, tools: Mapping[str, Definition] | None
) -> None:
    """Store a status. With `tools` None, the stored definitions stay."""
    body = msgspec.json.encode(status).decode()
    listed = None if tools is None else await chores.run(_encoded, tools)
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


async def revise_tools(
    db: Database, status: UpstreamStatus, revise: Callable[[Tools], Tools]
) -> None:
    """Change the stored definitions, in a thread. Again, if another change came first."""
    name, body = status.name, msgspec.json.encode(status).decode()

    def revised(before: Tools) -> str | None:
        text = None if (after := revise(before)) == before else _encoded(after)
        if text and len(text) > MAX_REVISED_BYTES:
            raise Refused(f"The tools of {name} take over {MAX_REVISED_BYTES >> 20} MiB.")
        return text

    async with _turn(db, name):
        while True:
            read = await _read(db, name)
            text = await chores.run(revised, read.status.tools if read else {})
            async with db.connection() as connection:
                if await connection.fetchval(
                    "INSERT INTO upstream_statuses AS s (name, body, tools)"
                    " VALUES ($1, $2, coalesce($3, '{}')) ON CONFLICT (tenant, name)"
                    " DO UPDATE SET body = $2, tools = coalesce($3, s.tools)"
                    " WHERE sha256(convert_to(s.tools, 'UTF8')) = $4 RETURNING true",
                    *(name, body, text, read and read.tools_hash),
                ):
                    if text:
                        await db.notices.send(connection, STATUS_TOPIC, name)
                    return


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
