"""One real Postgres for the run, and a new tenant in it for each test."""

import json
import os
import secrets
from contextlib import AsyncExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from remit.host.postgres import EmbeddedPostgres
from remit.store.database import Database
from remit.store.tenants import connected, embedded_runtime
from tests.support import MASTER_KEY


def database_url(connect):
    """The value of REMIT_DATABASE_URL for asyncpg's keywords."""
    query = urlencode({key: connect[key] for key in ("host", "port", "user", "password")})
    return f"postgresql:///{connect['database']}?{query}"


async def new_tenant(postgres):
    """The keywords that `Database.open` needs for a tenant that nobody has used."""
    return await embedded_runtime(postgres.connect, f"t{secrets.token_hex(6)}")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Shared, so never stop it. A test that needs an outage takes `own_postgres`."""
    if running := os.environ.get("REMIT_TEST_POSTGRES"):
        # A mutation run starts pytest thousands of times.
        yield SimpleNamespace(connect=json.loads(running))
        return
    with EmbeddedPostgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def own_postgres(tmp_path):
    """A server that the test may `stop()` and `start()`."""
    with EmbeddedPostgres(tmp_path / "postgres") as server:
        yield server


@pytest.fixture
async def tenant(postgres):
    return await new_tenant(postgres)


@pytest.fixture
async def open_db():
    """`await open_db(tenant)` opens a tenant, as one more replica would."""
    async with AsyncExitStack() as stack:

        async def open_tenant(connect):
            database = await Database.open(connect, MASTER_KEY)
            stack.push_async_callback(database.close)
            return database

        yield open_tenant


@pytest.fixture
async def db(open_db, tenant):
    return await open_db(tenant)


@pytest.fixture
async def other_db(open_db, postgres):
    """Another tenant of the same database."""
    return await open_db(await new_tenant(postgres))


@pytest.fixture
async def superuser(postgres):
    """A connection that sees, and can damage, every tenant's rows."""
    async with connected(postgres.connect) as connection:
        yield connection
