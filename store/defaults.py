"""What a new tenant starts with."""

from contextlib import suppress

from remit.catalog.routine import ROUTINE
from remit.catalog.tiers import TrustTier
from remit.errors import Refused
from remit.pdp.config.model import Agent, Config, Item, Person, key_of
from remit.pdp.policy.defaults import DEFAULT_POLICIES, is_released
from remit.store.config import load_config, save
from remit.store.database import Database

FIRST_PERSON = Person(id="owner", roles=("admin",))
FIRST_AGENT = Agent(
    name="assistant", trust=TrustTier.PLATFORM_TRUSTED, caps="none", routine=ROUTINE
)


async def ensure_defaults(db: Database) -> str:
    """Returns the first administrator's id.

    Each default that was never there is added, and each that nobody has changed is kept current.
    """
    rows = await db.fetch(
        "SELECT kind, key, max(version), count(*) = count(DISTINCT body) FROM config_versions"
        " WHERE kind IN ('policies', 'agents') GROUP BY kind, key"
    )
    ever = {(kind, key): version for kind, key, version, _ in rows}
    # To go back to an earlier text, or to remove it and put it back, is a choice too.
    chosen = {
        key for kind, key, _, never_repeated in rows if kind == "policies" and not never_repeated
    }
    config = await load_config(db)
    outdated = {p.name for p in config.policies.values() if is_released(p)} - chosen
    put: list[tuple[str, Item]] = [
        ("policies", policy)
        for policy in DEFAULT_POLICIES
        if ("policies", policy.name) not in ever
        or (policy.name in outdated and config.policies[policy.name].cedar != policy.cedar)
    ]
    if not any(kind == "agents" for kind, _ in ever):
        put.append(("agents", FIRST_AGENT))
    if not administrators(config):
        if FIRST_PERSON.id in config.people:
            raise Refused("Nobody is an administrator. Give one person `roles: [admin]`.")
        put.append(("people", FIRST_PERSON))
    # Another process that is starting may get there first.
    with suppress(Refused):
        keys = ((kind, key_of(kind, item)) for kind, item in put)
        await save(db, "remit", put, expect={key: ever.get(key, 0) for key in keys})
    return await first_administrator(db, await load_config(db, config))


def administrators(config: Config) -> list[str]:
    return [p.id for p in config.people.values() if p.enabled and "admin" in p.roles]


async def first_administrator(db: Database, config: Config) -> str:
    """Of today's administrators, the one who was added first."""
    first = await db.fetchval(
        "SELECT key FROM config_versions WHERE kind = 'people' AND key = ANY($1)"
        " ORDER BY saved_at, ctid LIMIT 1",
        administrators(config),
    )
    return str(first)
