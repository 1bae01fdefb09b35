"""Opens the tenant's database: the one in REMIT_DATABASE_URL, or else Remit's own."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from remit.errors import Refused, Unavailable
from remit.home import setting
from remit.host.datafolder import master_key
from remit.host.postgres import EmbeddedPostgres
from remit.store.database import Database
from remit.store.errors import UNREACHABLE, cause_of
from remit.store.tenants import DEFAULT_TENANT, embedded_runtime, external_runtime


def embedded_folder(folder: Path) -> Path:
    return folder / "postgres"


@asynccontextmanager
async def open_database(
    folder: Path, *, create: bool = True
) -> AsyncIterator[tuple[Database, dict[str, Any]]]:
    """The tenant's database, and how to connect as the role given, which may be its owner.

    Unless the database is external, the caller must have claimed the folder.

    Without `create`, a tenant that is not there is an error: a mistyped name has an intact log.
    """
    key_file = folder / "master.key"
    is_new = not (setting("REMIT_SECRET_KEY") or key_file.exists())
    if is_new and embedded_folder(folder).exists():
        raise Refused(f"{key_file} is missing. Put it back, or set REMIT_SECRET_KEY.")
    tenant, key = setting("REMIT_TENANT"), master_key(folder)
    async with AsyncExitStack() as stack:
        if url := setting("REMIT_DATABASE_URL"):
            given: dict[str, Any] = {"dsn": url}
            connect = await external_runtime(url, tenant, create=create)
        else:
            server = stack.enter_context(EmbeddedPostgres(embedded_folder(folder)))
            given = server.connect
            connect = await embedded_runtime(given, tenant or DEFAULT_TENANT, create=create)
        try:
            db = await Database.open(connect, key)
        except UNREACHABLE as error:
            raise Unavailable(cause_of(error, None if url else folder)) from error
        except Refused:
            # A key that opens nothing would pass for the one that is missing.
            if is_new and url:
                key_file.unlink(missing_ok=True)
            raise
        db.folder = None if url else folder
        stack.push_async_callback(db.close)
        yield db, given
