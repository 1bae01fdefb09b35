"""What a new tenant starts with."""

from contextlib import suppress

from remit.catalog.tiers import TrustTier
from remit.errors import Refused
from remit.pdp.config.model import Agent, Config, Item, Person, key_of
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.store.config import load_config, save
from remit.store.database import Database

FIRST_PERSON = Person(id="owner", roles=("admin",))
FIRST_AGENT = Agent(name="assistant", trust=TrustTier.PLATFORM_TRUSTED, caps="none")


async def ensure_defaults(db: Database) -> str:
    """Add each default that was never there, and return the first administrator's id."""
    async with db.connection() as connection:
        rows = await connection.fetch(
            "SELECT DISTINCT kind, key FROM config_versions WHERE kind IN ('policies', 'agents')"
        )
    ever = {(kind, key) for kind, key in rows}
    put: list[tuple[str, Item]] = [
        ("policies", policy) for policy in DEFAULT_POLICIES if ("policies", policy.name) not in ever
    ]
    if not any(kind == "agents" for kind, _ in ever):
        put.append(("agents", FIRST_AGENT))
    config = await load_config(db)
    if not administrators(config):
        if FIRST_PERSON.id in config.people:
            raise Refused("Nobody is an administrator. Give one person `roles: [admin]`.")
        put.append(("people", FIRST_PERSON))
    # Another process that is starting may get there first.
    with suppress(Refused):
        await save(db, "remit", put, expect={(kind, key_of(kind, item)): 0 for kind, item in put})
    return await first_administrator(db, await load_config(db, config))


def administrators(config: Config) -> list[str]:
    return [p.id for p in config.people.values() if p.enabled and "admin" in p.roles]


async def first_administrator(db: Database, config: Config) -> str:
    """Of today's administrators, the one who was added first."""
    async with db.connection() as connection:
        first = await connection.fetchval(
            "SELECT key FROM config_versions WHERE kind = 'people' AND key = ANY($1)"
            " ORDER BY saved_at, ctid LIMIT 1",
            administrators(config),
        )
    return str(first)
