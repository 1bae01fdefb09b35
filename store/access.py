"""What a person holds: their ways in, and the delegations that they have handed out."""

from remit.pdp.config.identities import Provided
from remit.pdp.delegation.grants import Delegation
from remit.store import api_keys
from remit.store.database import Change, Database
from remit.store.delegations import revoke_within, select
from remit.store.scim import resources as scim

_LIVE = "revoked_at IS NULL AND expires_at > now()"


async def end_access(change: Change, *people: str) -> None:
    """For good, so that neither enabling the person again nor a namesake brings any of it back."""
    for statement in (
        "DELETE FROM sign_ins WHERE person = ANY($1)",
        "DELETE FROM sign_in_links WHERE person = ANY($1)",
        "UPDATE api_keys SET revoked_at = now() WHERE person = ANY($1) AND revoked_at IS NULL",
    ):
        await change.connection.execute(statement, people)


async def shut_out(db: Database, change: Change, *people: str) -> None:
    await end_access(change, *people)
    await revoke_within(db, change, person=people)


async def end_all_access(db: Database, change: Change) -> None:
    """Everyone's sessions, keys and sign-ins, and whatever is waiting to become one."""
    await revoke_within(db, change)
    await api_keys.revoke_within(change)
    for table in ("sign_ins", "sign_in_links", "confirmations", "oauth_requests"):
        await change.connection.execute(f"DELETE FROM {table}")


async def linked_people(db: Database) -> dict[str, Provided]:
    """Those who sign in through the identity provider, or whom it has provisioned."""
    rows = await db.fetch("SELECT person, groups, roles FROM identities")
    provisioned, pushed = await scim.activity(db), await scim.group_names(db)
    linked = {person: Provided(set(groups), set(roles)) for person, groups, roles in rows}
    for person, active in provisioned.items():
        linked[person] = linked.get(person, Provided()).with_provisioning(active, pushed)
    return linked


async def live_delegations(db: Database, person: str) -> dict[str, Delegation]:
    """Those of the person's live sessions that are themselves live, newest session first."""
    clauses = f"""
        JOIN (
            SELECT id AS root, created_at AS started FROM delegations
            WHERE parent IS NULL AND person = $1 AND {_LIVE}
        ) roots ON session = root
        WHERE {_LIVE} ORDER BY started DESC, created_at
    """
    return {each.id: each for each in await select(db, clauses, person)}


async def count_live_sessions(db: Database, people: list[str]) -> dict[str, int]:
    rows = await db.fetch(
        "SELECT person, count(*) FROM delegations"
        f" WHERE parent IS NULL AND person = ANY($1) AND {_LIVE} GROUP BY person",
        people,
    )
    return {row["person"]: row["count"] for row in rows}
