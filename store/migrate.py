"""Brings a database's schema up to date from the numbered files in `migrations`."""

import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from remit.errors import Refused
from remit.store.database import Connection

LOCK = int.from_bytes(b"remit")
LOGIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")


def shipped() -> dict[str, str]:
    """Each migration's SQL by its file name, in order."""
    found = sorted(files("remit.migrations").iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in found if file.name.endswith(".sql")}


@asynccontextmanager
async def schema_change(owner: Connection) -> AsyncIterator[None]:
    """A transaction that replicas starting together take in turn."""
    async with owner.transaction(isolation="read_committed"):
        await owner.execute("SELECT pg_advisory_xact_lock($1)", LOCK)
        yield


async def missing(connection: Connection) -> dict[str, str]:
    """The migrations still to run. Refuses a schema that this version of Remit did not make."""
    todo = shipped()
    if not await connection.fetchval("SELECT to_regclass('schema_migrations')"):
        return todo
    for name, checksum in await connection.fetch("SELECT name, checksum FROM schema_migrations"):
        if name not in todo:
            raise Refused(f"This database was set up by a newer Remit ({name}). Upgrade Remit.")
        if checksum != _checksum(todo.pop(name)):
            raise Refused(f"Migration {name} differs from the one that this database ran.")
    return todo


async def migrate(owner: Connection) -> list[str]:
    """Run all that is missing, or none of it, and return the names."""
    async with schema_change(owner):
        todo = await missing(owner)
        for name, sql in todo.items():
            await owner.execute(sql)
            await _note(owner, name, sql)
    return list(todo)


async def _note(owner: Connection, name: str, sql: str) -> None:
    await owner.execute(
        "CREATE TABLE IF NOT EXISTS schema_migrations (name text PRIMARY KEY,"
        " checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now());"
        "GRANT SELECT ON schema_migrations TO PUBLIC"
    )
    await owner.execute("INSERT INTO schema_migrations VALUES ($1, $2)", name, _checksum(sql))


def _checksum(sql: str) -> str:
    return hashlib.sha256(sql.encode()).hexdigest()


async def add_login(owner: Connection, login: str, role: str, password: str) -> None:
    """A name of the operator's choice that becomes the runtime role on logging in."""
    if not LOGIN_NAME.fullmatch(login):
        raise Refused(f"{login!r} cannot name a role. Use lower-case letters, digits and _.")
    async with schema_change(owner):
        found = await owner.fetchrow(
            "SELECT rolconfig = array['role=' || $2] FROM pg_roles WHERE rolname = $1", login, role
        )
        if found and not found[0]:
            raise Refused(f"The role {login} exists for something else. Choose another name.")
        if not found:
            await owner.execute(
                f'CREATE ROLE "{login}" LOGIN NOINHERIT IN ROLE "{role}";'
                f'ALTER ROLE "{login}" SET role = "{role}"'
            )
        literal = await owner.fetchval("SELECT quote_literal($1::text)", password)
        await owner.execute(f'ALTER ROLE "{login}" PASSWORD {literal}')
        # Only a member may end its connections, as `end_idle_blockers` does.
        await owner.execute(f'GRANT "{login}" TO CURRENT_USER')
