"""What a new tenant starts with."""

from collections.abc import Collection

from remit.catalog.routine import ROUTINE
from remit.catalog.tiers import TrustTier
from remit.errors import Refused
from remit.pdp.config.model import Agent, Config, Item, Person
from remit.pdp.policy.defaults import DEFAULT_POLICIES, is_released

FIRST_PERSON = Person(id="owner", roles=("admin",))
FIRST_AGENT = Agent(
    name="assistant", trust=TrustTier.PLATFORM_TRUSTED, caps="none", routine=ROUTINE
)


def due_defaults(
    config: Config, ever: Collection[tuple[str, str]], restored: set[str]
) -> list[tuple[str, Item]]:
    """Each default that was not `ever` there, and each outdated one that nobody has changed."""
    # To go back to an earlier text, or to remove it and put it back, is a choice too.
    outdated = {p.name for p in config.policies.values() if is_released(p)} - restored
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
    return put


def administrators(config: Config) -> list[str]:
    return [p.id for p in config.people.values() if p.enabled and "admin" in p.roles]
