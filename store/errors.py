"""What can go wrong in the store, in terms that its callers can show to people."""

from collections.abc import Iterable

import asyncpg

from pdp.problems import Problem

# How the driver says that the server is down, going down, full or silent.
UNREACHABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)


class Unavailable(Exception):
    def __init__(self, cause: str = "Remit cannot reach its database") -> None:
        super().__init__(f"{cause}, so nothing was done. Try again shortly.")


class NotFound(Exception):
    """Missing, or not the asker's to see: both get this answer."""


class Refused(Exception):
    """Understood, but not allowed or no longer possible. The message says why."""


class Invalid(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))
