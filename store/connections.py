"""Opens a connection to the server that takes writes, directly or through a pooler."""

from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import asyncpg

from remit.errors import Refused

if TYPE_CHECKING:
    Direct: TypeAlias = asyncpg.Connection[asyncpg.Record]
    Connection: TypeAlias = Direct | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = Direct = asyncpg.Connection

CONNECT_SECONDS = 5


class ReadOnly(asyncpg.InterfaceError):
    def __init__(self) -> None:
        super().__init__("the server is read-only, as a standby is. Name the primary too")


async def connect_to(
    dsn: str | None = None, settings: dict[str, str] | None = None, **options: Any
) -> Direct:
    """Takes asyncpg's keywords. Poolers refuse `settings` at start-up, so they are set after it."""
    options = {"timeout": CONNECT_SECONDS, "target_session_attrs": "read-write", **options}
    try:
        connection = await asyncpg.connect(dsn, **options)
    except asyncpg.TargetServerAttributeNotMatched:
        # A pooler may greet with what its server said before it was promoted.
        options["target_session_attrs"] = "any"
        connection = await asyncpg.connect(dsn, **options)
    try:
        if await connection.fetchval(
            "SELECT current_setting('transaction_read_only')::bool,"
            " array(SELECT set_config(name, value, false)"
            " FROM unnest($1::text[], $2::text[]) setting (name, value))",
            *zip(*settings.items(), strict=True) if settings else ([], []),
        ):
            raise ReadOnly
    except BaseException:
        connection.terminate()
        raise
    return cast(Direct, connection)


def is_demoted(connection: Connection) -> bool:
    """Whether its server has turned read-only, as of its last answer."""
    return getattr(connection.get_settings(), "default_transaction_read_only", "") == "on"


async def check_own_sessions(options: dict[str, Any]) -> None:
    """A pooler that shares sessions would lose the tenant's role, or lend it to another tenant."""
    async with AsyncExitStack() as stack:
        pair: list[Direct] = []
        for _ in range(2):
            pair.append(
                await asyncpg.connect(**options, timeout=CONNECT_SECONDS, statement_cache_size=0)
            )
            stack.callback(pair[-1].terminate)
        # Pooling by statement refuses a transaction.
        with suppress(asyncpg.PostgresConnectionError, asyncpg.ProtocolViolationError):
            # Unevenly, or a pooler's own taking of turns could look like two sessions.
            seen = {(n, await _process(pair[n])) for n in (0, 1, 1, 0, 0, 0, 1, 0, 1, 1)}
            if len(seen) == len({process for _, process in seen}) == 2:
                return
    raise Refused(
        "A pooler in front of Postgres gives Remit no session of its own. Connect directly, or "
        "pool by session (PgBouncer: pool_mode = session)."
    )


async def _process(connection: Direct) -> int:
    async with connection.transaction():
        return int(await connection.fetchval("SELECT pg_backend_pid()", timeout=CONNECT_SECONDS))
