"""The errors of the database driver."""

from pathlib import Path

import asyncpg

from remit.host.datafolder import is_full

# How the driver says that the server is down, going down, full, read-only or silent, or
# no longer lets Remit in.
UNREACHABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InvalidAuthorizationSpecificationError,
)

GONE = "Remit cannot reach its database"
SILENT = f"{GONE}, which does not answer"
FULL = "The disk of Remit's database is full"
SHUT_OUT = "Remit's database refuses its role or password"
_CAUSES = (
    (asyncpg.DiskFullError, FULL),
    (asyncpg.TooManyConnectionsError, "Remit's database has no connection to spare"),
    (asyncpg.OutOfMemoryError, "Remit's database is out of memory"),
    (asyncpg.ReadOnlySQLTransactionError, "Remit's database is read-only"),
    (asyncpg.InvalidAuthorizationSpecificationError, SHUT_OUT),
    (TimeoutError, SILENT),
)


def cause_of(error: Exception, folder: Path | None) -> str:
    """For one of UNREACHABLE. `folder` is the embedded server's, which a full disk can stop."""
    if folder and is_full(folder):
        return FULL
    return next((cause for kind, cause in _CAUSES if isinstance(error, kind)), GONE)
