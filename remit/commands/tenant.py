"""`remit tenant`."""

import asyncio
import secrets
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import click

from remit.api import json_option, show
from remit.home import setting


@click.group()
def tenant() -> None:
    """Make and list the tenants of the database at REMIT_DATABASE_URL, as its owner."""


@tenant.command()
@click.argument("name")
@json_option
def create(name: str, as_json: bool) -> None:
    """Make a tenant, and print the settings for its processes. They are shown only now.

    The database is set up first if need be.
    """
    from remit.store.tenants import create_tenant

    owner_url, password = _owner_url(), secrets.token_hex(32)
    role, database, isolated = asyncio.run(create_tenant(owner_url, name, password))
    settings = {
        "REMIT_TENANT": name,
        "REMIT_DATABASE_URL": runtime_url(owner_url, role, password, database),
        "REMIT_SECRET_KEY": secrets.token_hex(32),
    }
    lines = [f"{variable}={value}" for variable, value in settings.items()]
    show(settings, as_json, lines)
    click.echo(f"Made tenant {name}. Keep these settings: they are not shown again.", err=True)
    if not isolated:
        click.echo(
            "Tenants can still read Postgres's counters of each other's activity. To stop that, "
            "run `remit migrate` once with a superuser's URL.",
            err=True,
        )


@tenant.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """Show each tenant and its runtime role."""
    roles = asyncio.run(_list(_owner_url()))
    listed = [{"tenant": name, "role": role} for name, role in roles.items()]
    lines = [f"{name:<24} {role}" for name, role in roles.items()]
    show(listed, as_json, lines or ["There are no tenants."])


def runtime_url(owner_url: str, role: str, password: str, database: str) -> str:
    """The owner's URL with another login, and nothing left of the owner's."""
    url = urlsplit(owner_url)
    own = ("user", "password", "passfile", "dbname", "database", "sslcert", "sslkey", "sslpassword")
    query = urlencode([pair for pair in parse_qsl(url.query) if pair[0] not in own])
    place = url.netloc.rpartition("@")[2]
    address = f"{url.scheme}://{role}:{password}@{place}/{quote(database, safe='')}"
    return f"{address}?{query}" if query else address


def _owner_url() -> str:
    if url := setting("REMIT_DATABASE_URL"):
        return url
    raise click.UsageError("Tenants share an external Postgres. Set REMIT_DATABASE_URL.")


async def _list(url: str) -> dict[str, str]:
    from remit.store.tenants import connected, list_tenants

    async with connected({"dsn": url}) as owner:
        return await list_tenants(owner)
