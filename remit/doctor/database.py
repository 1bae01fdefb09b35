"""Checks of an external Postgres."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import asyncpg

from remit.doctor.findings import Finding, Level
from remit.errors import Refused
from remit.home import setting
from remit.host.datafolder import master_key
from remit.store.database import POOL_SIZE, Connection, read_keys
from remit.store.migrate import missing
from remit.store.notices import DEAF
from remit.store.tenants import RUNTIME_ROLE, connected

MAX_SKEW_SECONDS = 5
NOTICE_SECONDS = 3
# The pool, the ledger's own connection and the listener.
CONNECTIONS_PER_PROCESS = POOL_SIZE + 2


async def examine(url: str, folder: Path) -> list[Finding]:
    async with connected({"dsn": url}) as connection:
        findings = [finding async for finding in _server(connection, url)]
        try:
            async for finding in _contents(connection, folder):
                findings.append(finding)
        except Refused as refusal:
            findings.append(("fault", str(refusal)))
    return findings


async def _server(connection: Connection, url: str) -> AsyncIterator[Finding]:
    before = time.time()
    version, fsync, clock = await connection.fetchval(
        "SELECT (current_setting('server_version'), current_setting('fsync')::bool,"
        " extract(epoch FROM clock_timestamp())::float)"
    )
    skew = max(before - clock, clock - time.time())
    yield "ok", f"Postgres {version} answers."
    if not fsync:
        yield "fault", "Postgres has fsync off, so a crash can lose the record of a call that ran."
    if skew > MAX_SKEW_SECONDS:
        yield "fault", f"This clock and the database's differ by {skew:.0f} s. Synchronise them."
    # Where tenants share a database, they may not count each other's connections.
    with suppress(asyncpg.InsufficientPrivilegeError):
        spare = await connection.fetchval(
            "SELECT current_setting('max_connections')::int - sum(numbackends)"
            " FROM pg_stat_database"
        )
        if spare < CONNECTIONS_PER_PROCESS:
            need = f"a process needs {CONNECTIONS_PER_PROCESS}"
            yield "warning", f"{spare} connections are left, and {need}. Raise max_connections."
    if not await _notices_arrive(connection, url):
        yield "fault", DEAF


async def _notices_arrive(connection: Connection, url: str) -> bool:
    channel, heard = f"doctor_{secrets.token_hex(8)}", asyncio.Event()
    await connection.add_listener(channel, lambda *_: heard.set())
    async with connected({"dsn": url}) as other:
        await other.execute("SELECT pg_notify($1, '')", channel)
    try:
        return await asyncio.wait_for(heard.wait(), NOTICE_SECONDS)
    except TimeoutError:
        return False


async def _contents(connection: Connection, folder: Path) -> AsyncIterator[Finding]:
    runtime = RUNTIME_ROLE.fullmatch(await connection.fetchval("SELECT current_user"))
    if not runtime:
        yield (
            "warning",
            "REMIT_DATABASE_URL is not a runtime role's, so whoever reads it can rewrite the audit "
            "log. Give the owner's URL to `remit migrate` alone.",
        )
    if todo := await missing(connection):
        level: Level = "fault" if runtime else "warning"
        yield level, f"{len(todo)} migrations have not run. Run `remit migrate` as the owner."
        return
    yield "ok", "The schema is up to date."
    if not setting("REMIT_SECRET_KEY"):
        yield "warning", "REMIT_SECRET_KEY is not set. Every replica needs the same master key."
        if not (folder / "master.key").exists():
            return
    if runtime and await connection.fetchval("SELECT count(*) FROM keys"):
        await read_keys(connection, master_key(folder), runtime[1])
        yield "ok", f"The master key opens the keys of tenant {runtime[1]}."
