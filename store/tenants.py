"""From a connection that Remit is given to one that row-level security confines to a tenant."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from remit.errors import Refused
from remit.store.connections import Connection, check_own_sessions, connect_to
from remit.store.errors import UNREACHABLE
from remit.store.isolation import isolate_tenants
from remit.store.migrate import migrate, missing, schema_change

DEFAULT_TENANT = "default"
# With the group's name before it, this fits the 63 bytes of a role's name.
TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,47}")
RUNTIME_ROLE = re.compile(r"remit_[0-9a-f]{8}_(.+)")


@asynccontextmanager
async def connected(connect: dict[str, Any]) -> AsyncIterator[Connection]:
    """One connection for setting up, with the driver's failures put into words."""
    try:
        if "dsn" in connect:
            await check_own_sessions(connect)
        connection = await connect_to(**connect)
    except ValueError:
        # The driver's message may quote the password.
        raise Refused(
            "The database URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
            "Special characters in a password must be percent-encoded."
        ) from None
    except (*UNREACHABLE, asyncpg.PostgresError) as error:
        raise Refused(f"Cannot connect to Postgres: {str(error) or 'no answer'}") from None
    try:
        yield connection
    except asyncpg.InsufficientPrivilegeError as error:
        raise Refused(
            f"Cannot set up the database: {error.args[0]}. Setting up needs a role that owns the "
            "database and has CREATEROLE."
        ) from None
    finally:
        connection.terminate()


async def add_tenant(
    owner: Connection, tenant: str, password: str | None = None, *, only_new: bool = False
) -> str:
    """Make the tenant's runtime role if it is new, and return its name.

    The owner may act as the role. Given a password, the role can also log in by itself.
    """
    if not TENANT_NAME.fullmatch(tenant):
        raise Refused(
            f"{tenant!r} cannot name a tenant. Use up to 48 lower-case letters, digits, - and _."
        )
    async with schema_change(owner):
        group = await owner.fetchval("SELECT runtime_group()")
        role = f"{group}_{tenant}"
        if not await owner.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", role):
            await owner.execute(f'CREATE ROLE "{role}" IN ROLE "{group}" ROLE CURRENT_USER')
        elif only_new:
            raise Refused(f"Tenant {tenant!r} exists already.")
        if password:
            literal = await owner.fetchval("SELECT quote_literal($1::text)", password)
            await owner.execute(f'ALTER ROLE "{role}" LOGIN PASSWORD {literal}')
    return role


async def create_tenant(url: str, name: str, password: str) -> tuple[str, str, bool]:
    """Its role, the database's name, and whether tenants are now wholly isolated."""
    async with connected({"dsn": url}) as owner:
        await migrate(owner)
        # Together, or a failure would leave a tenant whose password nobody has seen.
        async with owner.transaction(isolation="read_committed"):
            role = await add_tenant(owner, name, password, only_new=True)
            database = await owner.fetchval("SELECT current_database()")
            return role, database, await isolate_tenants(owner)


async def list_tenants(owner: Connection) -> dict[str, str]:
    """Each tenant's runtime role."""
    if not await owner.fetchval("SELECT to_regproc('runtime_group')"):
        return {}
    rows = await owner.fetch(
        "SELECT substr(rolname, length(runtime_group()) + 2), rolname FROM pg_roles"
        " WHERE starts_with(rolname, runtime_group() || '_') ORDER BY rolname"
    )
    return {row[0]: row[1] for row in rows}


async def _set_up(owner: Connection, tenant: str, create: bool, password: str | None = None) -> str:
    if not create and tenant not in await list_tenants(owner):
        raise Refused(f"This database has no tenant {tenant!r}. Check REMIT_TENANT.")
    await migrate(owner)
    return await add_tenant(owner, tenant, password)


async def embedded_runtime(
    owner: dict[str, Any], tenant: str, *, create: bool = True
) -> dict[str, Any]:
    """Set up Remit's own server. The result logs in as the tenant, with a password made now."""
    password = secrets.token_hex(32)
    async with connected(owner) as connection:
        role = await _set_up(connection, tenant, create, password)
    return {**owner, "user": role, "password": password}


async def external_runtime(url: str, tenant: str | None, *, create: bool = True) -> dict[str, Any]:
    """An owner's URL sets the database up and then acts as the tenant. A tenant's is used as is."""
    connect = {"dsn": url}
    async with connected(connect) as connection:
        runtime = RUNTIME_ROLE.fullmatch(await connection.fetchval("SELECT current_user"))
        if not runtime:
            role = await _set_up(connection, tenant or DEFAULT_TENANT, create)
            # The default search path depends on the role's name.
            schema = await connection.fetchval("SELECT quote_ident(current_schema())")
            return {**connect, "settings": {"role": role, "search_path": schema}}
        if tenant and tenant != runtime[1]:
            raise Refused(f"The database URL is tenant {runtime[1]!r}'s, not {tenant!r}'s.")
        if await missing(connection):
            raise Refused("The database's schema is old. Run `remit migrate` with its owner's URL.")
    return connect


async def runtime_group(connection: Connection) -> str:
    return str(await connection.fetchval("SELECT runtime_group()"))


@asynccontextmanager
async def restoring(owner: dict[str, Any], group: str) -> AsyncIterator[None]:
    """A dump holds neither roles nor statistics."""
    async with connected(owner) as connection:
        await connection.execute(f"CREATE ROLE {group} NOLOGIN")
        yield
        await connection.execute("ANALYZE")
