"""`remit migrate`: the only step that needs the database's owner."""

import asyncio

import click

from remit.home import setting


@click.command()
def migrate() -> None:
    """Set up or upgrade the database at REMIT_DATABASE_URL, as its owner.

    This also makes the runtime role of REMIT_TENANT. With REMIT_RUNTIME_PASSWORD that role can
    log in, so that the gateway and the admin app need not be given the owner's URL. With
    REMIT_RUNTIME_USER too, they log in under that name instead.
    """
    if not (url := setting("REMIT_DATABASE_URL")):
        raise click.UsageError(
            "`remit migrate` needs REMIT_DATABASE_URL. `remit up` migrates its own database."
        )
    if setting("REMIT_RUNTIME_USER") and not setting("REMIT_RUNTIME_PASSWORD"):
        raise click.UsageError("REMIT_RUNTIME_USER needs REMIT_RUNTIME_PASSWORD.")
    asyncio.run(_migrate(url))


async def _migrate(url: str) -> None:
    from remit.store.isolation import isolate_tenants
    from remit.store.migrate import add_login
    from remit.store.migrate import migrate as run_missing
    from remit.store.tenants import DEFAULT_TENANT, add_tenant, connected, list_tenants

    tenant = setting("REMIT_TENANT") or DEFAULT_TENANT
    async with connected({"dsn": url}) as owner:
        for name in await run_missing(owner):
            click.echo(f"Applied {name}")
        password, known = setting("REMIT_RUNTIME_PASSWORD"), await list_tenants(owner)
        done = "The schema is up to date."
        # Upgrading a database of named tenants must not add a default one.
        if setting("REMIT_TENANT") or password or tenant in known or not known:
            login = setting("REMIT_RUNTIME_USER")
            role = await add_tenant(owner, tenant, None if login else password)
            if login and password:
                await add_login(owner, login, role, password)
            done += f" The runtime role of tenant {tenant} is {role}"
        if (await list_tenants(owner)).keys() - {DEFAULT_TENANT}:
            await isolate_tenants(owner)
    click.echo(done)
