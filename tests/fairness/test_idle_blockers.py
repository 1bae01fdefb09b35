"""A revocation ends the idle transaction in its way, however Remit logs in to Postgres."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import pytest

from remit.store.connections import connect_to
from remit.store.database import URGENT_SECONDS
from remit.store.isolation import isolate_tenants
from remit.store.migrate import add_login
from remit.store.tenants import connected, embedded_runtime, external_runtime
from tests.support.databases import database_url

PATIENT = "SET idle_in_transaction_session_timeout = 0; BEGIN"
LOCK = "SELECT FROM heads FOR NO KEY UPDATE"


@pytest.fixture(params=["SUPERUSER", "CREATEROLE"])
async def owner(request, postgres):
    name = f"owner_{secrets.token_hex(4)}"
    async with connected(postgres.connect) as server:
        await server.execute(f"CREATE ROLE {name} LOGIN {request.param} PASSWORD 'secret'")
        await server.execute(f"CREATE DATABASE {name} OWNER {name}")
    return postgres.connect | {"database": name, "user": name, "password": "secret"}


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def open_one(db, **changed):
            connection = await connect_to(**db.connect_options | changed)
            stack.callback(connection.terminate)
            await connection.execute(PATIENT)
            return connection

        yield open_one


async def revoke_nothing(db):
    async with db.revocation("owner"):
        pass


@pytest.mark.parametrize("login", ["owner", "tenant", "runtime user"])
async def test_only_the_one_in_its_way_is_ended(postgres, owner, open_db, connect, login):
    options = await embedded_runtime(owner, "red")
    if login == "owner":
        options = await external_runtime(database_url(owner), "red")
    elif login == "runtime user":
        async with connected(owner) as connection:
            await add_login(connection, f"app_{owner['user']}", options["user"], "x")
        options |= {"user": f"app_{owner['user']}", "password": "x"}
    async with connected(postgres.connect | {"database": owner["database"]}) as superuser:
        assert await isolate_tenants(superuser)
    db = await open_db(options)
    holder, onlooker = await connect(db), await connect(db)
    await onlooker.execute("SELECT FROM heads")
    await holder.execute(LOCK)
    await revoke_nothing(db)
    assert await onlooker.fetchval("SELECT 1") == 1


@pytest.mark.parametrize("application", ["", "psql"])
async def test_other_tenants_and_operators_are_spared(owner, open_db, connect, application):
    red, blue = [await open_db(await embedded_runtime(owner, name)) for name in ("red", "blue")]
    holder = await connect(blue, server_settings={"application_name": application})
    await holder.execute(LOCK)
    waiting = asyncio.create_task((await connect(blue)).execute(LOCK))
    await asyncio.sleep(URGENT_SECONDS)
    await (blue if application else red).execute("SELECT end_idle_blockers(0)")
    assert not (await asyncio.wait([waiting], timeout=URGENT_SECONDS))[0]
    await holder.execute("COMMIT")
    await waiting
