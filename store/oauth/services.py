"""A service's session. Signing in again returns to it, with its budget and its history."""

import asyncio
from datetime import UTC, datetime

from msgspec.structs import replace

from remit.pdp.config.model import Person
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.lifetimes import service_expiry
from remit.pdp.delegation.minting import GrantRequest, new_root
from remit.store.database import Database
from remit.store.delegations import insert_session, select, set_expiry
from remit.store.sessions import new_id


async def service_session(
    db: Database, rulebook: Rulebook, person: Person, proof: str
) -> Delegation:
    """A new one only if the last has ended, or if an administrator has changed its grant."""
    assert person.service
    agent, now = person.service.agent, datetime.now(UTC)
    new = await asyncio.to_thread(
        new_root, rulebook, new_id("dlg"), person.id, agent, GrantRequest(), now
    )
    limits = rulebook.config.agents[agent]
    async with db.change(person.id) as change:
        latest = "WHERE parent IS NULL AND person = $1 ORDER BY created_at DESC LIMIT 1"
        root = next(iter(await select(change.connection, latest, person.id)), None)
        if root and root.live(now) and (root.agent, root.grant) == (agent, new.grant):
            if (until := service_expiry(root, limits, now)) > root.expires_at:
                root = await set_expiry(db, change, root, until)
        else:
            root = replace(new, expires_at=service_expiry(new, limits, now))
            await insert_session(change, root)
        change.record("service-sign-in", session=root.id, person=person.id, agent=agent, by=proof)
    return root
