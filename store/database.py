"""One tenant's connection to Postgres, and the transaction in which every change is made."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeAlias

import asyncpg

from remit.auth.keys import PURPOSES, Keys, new_key
from remit.errors import Refused, Unavailable
from remit.host.slices import undelayed
from remit.pdp.audit.records import Entry, change_entry, genesis
from remit.store.connections import (
    CONNECT_SECONDS,
    Connection,
    Direct,
    ReadOnly,
    connect_to,
    is_demoted,
)
from remit.store.errors import UNREACHABLE, cause_of
from remit.store.notices import Notices

__all__ = ["LOCK", "Addition", "Change", "Connection", "Database", "Sql", "read_keys"]

COMMAND_SECONDS = 30
POOL_SIZE = 8
SESSION_SETTINGS = {
    # Whatever the server's default is, a commit that returned must be on disk.
    "synchronous_commit": "on",
    # Statements after the tenant's lock must see what its last holder committed.
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "30s",
    "jit": "off",
    # Plans are cached, and one made while a table was nearly empty would go on reading all of it.
    "enable_seqscan": "off",
}
# A process that is paused must not keep the tenant's lock. It can be in line for it twice.
_IMPATIENT = "set_config('idle_in_transaction_session_timeout', '1500ms', true)"
LOCK = f"SELECT epoch, {_IMPATIENT} FROM heads FOR NO KEY UPDATE"
# Whoever holds the lock may be waiting for a row that this transaction has written, so it yields.
_LOCK_LATER = f"SELECT epoch, {_IMPATIENT}, set_config('lock_timeout', '100ms', true) FROM heads"
# A revocation is less patient with whoever idles in its way.
URGENT_SECONDS = 0.3
# The driver looks each of these up when a connection first uses it, which takes as long as ten
# commits. That must not happen under the lock.
_TYPES = "SELECT NULL::audit_entry[], NULL::bytea[], NULL::bigint[], NULL::record[]"


class Addition:
    """A transaction whose records join the chain when it commits."""

    def __init__(self, connection: Connection, actor: str) -> None:
        self.connection = connection
        self.actor = actor
        self.entries: list[Entry] = []
        # Of the first record, once they are in the chain.
        self.position = 0

    def record(self, kind: str, /, **fields: Any) -> None:
        self.entries.append(change_entry(datetime.now(UTC), kind, self.actor, fields))

    async def append(self) -> None:
        if self.entries:
            self.position = await self.connection.fetchval(
                f"SELECT append_records($1), {_IMPATIENT}", self.entries
            )


class Change(Addition):
    """One that decides what to write under the tenant's lock."""

    def __init__(self, connection: Connection, actor: str, epoch: int) -> None:
        super().__init__(connection, actor)
        self.epoch = epoch


class Database:
    keys: Keys
    # Where the server keeps its files, if that is on this machine.
    folder: Path | None = None

    def __init__(
        self,
        pool: "asyncpg.Pool[asyncpg.Record]",
        connect: dict[str, Any],
        tenant: str,
        channel: str,
        master_key: bytes,
    ) -> None:
        self.pool = pool
        self.connect_options = connect
        self.tenant = tenant
        self.notices = Notices(connect, channel)
        self.master_key = master_key
        self._in_line, self._clearing = asyncio.Lock(), asyncio.Lock()
        # The process ids of the connections that have looked up their types.
        self._primed: deque[int] = deque(maxlen=2 * POOL_SIZE)

    @classmethod
    async def open(cls, connect: dict[str, Any], master_key: bytes) -> Self:
        """Connect as a tenant's runtime role. The first time, start its chain and make its keys."""
        settings = {**connect.get("settings", {}), **SESSION_SETTINGS}
        connect = {"command_timeout": COMMAND_SECONDS, **connect, "settings": settings}
        opening: dict[str, Any] = {**connect, "connect": connect_to}
        pool = await asyncpg.create_pool(
            min_size=1, max_size=POOL_SIZE, reset=_keep_session, **opening
        )
        try:
            tenant = await _confined_tenant(pool)
            await pool.execute(
                "INSERT INTO heads (hash) VALUES ($1) ON CONFLICT DO NOTHING", genesis(tenant)
            )
            await pool.executemany(
                "INSERT INTO keys (purpose, number, sealed) SELECT $1, 1, $2"
                " WHERE NOT EXISTS (SELECT FROM keys WHERE purpose = $1) ON CONFLICT DO NOTHING",
                [(purpose, new_key(master_key, tenant, purpose)) for purpose in PURPOSES],
            )
            channel = await pool.fetchval("SELECT channel FROM heads")
            database = cls(pool, connect, tenant, channel, master_key)
            database.keys = await read_keys(database, master_key, tenant)
        except BaseException:
            pool.terminate()
            raise
        return database

    async def load_keys(self) -> None:
        keys = await read_keys(self, self.master_key, self.tenant)
        # A slower reading that began before a rotation must not undo a later one.
        if keys.newest >= self.keys.newest:
            self.keys = keys

    async def close(self) -> None:
        await self.notices.close()
        self.pool.terminate()

    async def connect(self) -> Direct:
        """A connection outside the pool, for the caller to close."""
        return await connect_to(**self.connect_options)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """A pooled connection. Raises Unavailable if the database is down or does not answer."""
        try:
            async with undelayed(), self.pool.acquire(timeout=CONNECT_SECONDS) as connection:
                if is_demoted(connection):
                    raise ReadOnly
                yield connection
        except (ReadOnly, asyncpg.ReadOnlySQLTransactionError) as error:
            # After a failover, only new connections find the new primary.
            await self.pool.expire_connections()
            self.notices.reconnect()
            raise Unavailable from error
        except UNREACHABLE as error:
            raise Unavailable(cause_of(error, self.folder)) from error
        except asyncpg.DataError as error:
            raise Refused("A value is out of range, or is text that cannot be stored.") from error

    @asynccontextmanager
    async def change(self, actor: str, *, locked: bool = True) -> AsyncIterator[Change]:
        """No call is admitted anywhere while this is open, so keep slow work outside it.

        Unless `locked`, it gets the lock only by raising the epoch, and raises
        LockNotAvailableError if it has to wait long for any lock.
        """
        async with (
            self.connection() as connection,
            self._turn(connection),
            connection.transaction(),
        ):
            epoch = await connection.fetchval(LOCK if locked else _LOCK_LATER)
            change = Change(connection, actor, epoch)
            yield change
            await change.append()

    @asynccontextmanager
    async def revocation(self, actor: str) -> AsyncIterator[Change]:
        """A change that does not wait for a paused replica to lose the lock by itself."""
        clearing = asyncio.create_task(self._end_idle_blockers())
        try:
            async with self.change(actor) as change:
                clearing.cancel()
                yield change
        finally:
            clearing.cancel()

    async def _end_idle_blockers(self) -> None:
        """On a connection of its own, since the whole pool may be waiting for the lock."""
        await asyncio.sleep(URGENT_SECONDS)
        with suppress(*UNREACHABLE, asyncpg.PostgresError):
            async with self._clearing, AsyncExitStack() as stack:
                stack.callback((connection := await self.connect()).terminate)
                while True:
                    await connection.execute("SELECT end_idle_blockers($1)", URGENT_SECONDS)
                    await asyncio.sleep(URGENT_SECONDS / 6)

    @asynccontextmanager
    async def addition(self, actor: str) -> AsyncIterator[Addition]:
        """For new rows that depend on no others. It takes the lock only to append its records."""
        async with (
            self.connection() as connection,
            AsyncExitStack() as turn,
            connection.transaction(),
        ):
            addition = Addition(connection, actor)
            yield addition
            await turn.enter_async_context(self._turn(connection))
            await addition.append()

    @asynccontextmanager
    async def _turn(self, connection: Connection) -> AsyncIterator[None]:
        """One pooled connection at a time waits for the tenant's lock, or holds it."""
        if (process := connection.get_server_pid()) not in self._primed:
            await connection.fetch(_TYPES)
            self._primed.append(process)
        async with asyncio.timeout(COMMAND_SECONDS):
            await self._in_line.acquire()
        try:
            yield
        finally:
            self._in_line.release()

    async def fetch(self, query: str, *values: object) -> list[asyncpg.Record]:
        """Like the three below, one statement on a pooled connection."""
        async with self.connection() as connection:
            return await connection.fetch(query, *values)

    async def fetchrow(self, query: str, *values: object) -> asyncpg.Record | None:
        return next(iter(await self.fetch(query, *values)), None)

    async def fetchval(self, query: str, *values: object) -> Any:
        return row[0] if (row := await self.fetchrow(query, *values)) else None

    async def execute(self, query: str, *values: object) -> None:
        await self.fetch(query, *values)


# What a statement runs on: the pool, or the connection of a transaction.
Sql: TypeAlias = Database | Connection


async def read_keys(sql: Sql, master_key: bytes, tenant: str) -> Keys:
    rows = await sql.fetch(
        "SELECT purpose, number, sealed, extract(epoch FROM now() - created_at)::float FROM keys"
    )
    return Keys(master_key, tenant, map(tuple, rows))


async def _keep_session(_connection: Connection) -> None:
    """Nothing changes a pooled session's state, so skip the round trip that would reset it."""


async def _confined_tenant(pool: "asyncpg.Pool[asyncpg.Record]") -> str:
    tenant = await pool.fetchval(
        "SELECT current_tenant() WHERE row_security_active('audit')"
        " AND current_user = runtime_group() || '_' || current_tenant()"
        " AND NOT has_table_privilege('audit', 'UPDATE, DELETE, TRUNCATE')"
    )
    if not tenant:
        raise Refused(
            "This database role is not a tenant's runtime role, or it can bypass row-level "
            "security or change the audit log. `remit migrate` makes a role that fits."
        )
    return str(tenant)
