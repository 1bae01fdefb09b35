"""`remit migrate`: the only step that needs the database's owner."""

import asyncio

import click

from remit.home import setting


@click.command()
def migrate() -> None:
    """Set up or upgrade the database at REMIT_DATABASE_URL, as its owner.

    This also makes the runtime role of REMIT_TENANT. With REMIT_RUNTIME_PASSWORD that role can
    log in, so that the gateway and the admin app need not be given the owner's URL.
    """
    if not (url := setting("REMIT_DATABASE_URL")):
        raise click.UsageError(
            "`remit migrate` needs REMIT_DATABASE_URL. `remit up` migrates its own database."
        )
    asyncio.run(_migrate(url))


async def _migrate(url: str) -> None:
    from store.migrate import migrate as run_missing
    from store.tenants import DEFAULT_TENANT, add_tenant, connected

    tenant = setting("REMIT_TENANT") or DEFAULT_TENANT
    async with connected({"dsn": url}) as owner:
        for name in await run_missing(owner):
            click.echo(f"Applied {name}")
        role = await add_tenant(owner, tenant, setting("REMIT_RUNTIME_PASSWORD"))
    click.echo(f"The schema is up to date. The runtime role of tenant {tenant} is {role}")
