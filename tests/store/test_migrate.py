import asyncio
import secrets

import asyncpg
import pytest

from remit.errors import Refused
from remit.store import migrate as migrations
from remit.store.migrate import migrate, shipped
from remit.store.tenants import add_tenant, connected, external_runtime
from tests.support.databases import database_url


@pytest.fixture
async def owner(postgres, superuser):
    """An empty database whose owner is no superuser, as hosted services give."""
    name = f"owner_{secrets.token_hex(4)}"
    await superuser.execute(f"CREATE ROLE {name} LOGIN CREATEROLE PASSWORD 'secret'")
    await superuser.execute(f"CREATE DATABASE {name} OWNER {name}")
    return {**postgres.connect, "user": name, "password": "secret", "database": name}


async def test_replicas_that_start_together_migrate_once_and_are_confined(owner, open_db):
    url = database_url(owner)
    runtimes = await asyncio.gather(*(external_runtime(url, t) for t in ("a", "a", "b", None)))
    databases = [await open_db(runtime) for runtime in runtimes]
    assert [db.tenant for db in databases] == ["a", "a", "b", "default"]
    assert await databases[0].pool.fetchval("SELECT array_agg(tenant) FROM heads") == ["a"]
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await databases[0].pool.execute("DELETE FROM audit")


async def test_a_runtime_roles_url_connects_but_never_migrates(owner, open_db, monkeypatch):
    async with connected(owner) as connection:
        await migrate(connection)
        role = await add_tenant(connection, "acme", "it's a \\ password")
    url = database_url({**owner, "user": role, "password": "it's a \\ password"})
    assert (await open_db(await external_runtime(url, None))).tenant == "acme"
    with pytest.raises(Refused, match="tenant 'acme'"):
        await external_runtime(url, "other")
    monkeypatch.setattr(migrations, "shipped", lambda: {**shipped(), "9999_new.sql": "SELECT 1"})
    with pytest.raises(Refused, match="remit migrate"):
        await external_runtime(url, None)


async def test_failed_changed_and_unknown_migrations(owner, monkeypatch):
    files = shipped()
    first = next(iter(files))

    async def migrate_with(connection, changed):
        monkeypatch.setattr(migrations, "shipped", lambda: dict(changed))
        return await migrate(connection)

    async with connected(owner) as connection:
        with pytest.raises(asyncpg.DivisionByZeroError):
            await migrate_with(connection, {**files, "9999_bad.sql": "SELECT 1 / 0"})
        assert await migrate_with(connection, files) == list(files)
        assert await migrate_with(connection, files) == []
        with pytest.raises(Refused, match="differs"):
            await migrate_with(connection, {**files, first: "SELECT 1"})
        with pytest.raises(Refused, match="newer Remit"):
            await migrate_with(connection, {first: files[first]})


@pytest.mark.parametrize("name", ["", "Acme", 'a"; DROP ROLE x', "a" * 49, "a\n"])
async def test_a_bad_tenant_name_is_refused(superuser, name):
    with pytest.raises(Refused, match="cannot name a tenant"):
        await add_tenant(superuser, name)


@pytest.mark.parametrize("url", ["mysql://u:hunter2@127.0.0.1/d", "postgresql://u:hunter2/x@h/d"])
async def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(Refused, match="not of the form") as refusal:
        await external_runtime(url, None)
    assert "hunter2" not in str(refusal.value)
