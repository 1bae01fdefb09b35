"""Which account at the identity provider is which person."""

import asyncpg

from remit.pdp.config.identities import Account, Identity, NotAdmitted, newcomer
from remit.pdp.config.model import Config
from remit.store.access import shut_out
from remit.store.accounts import forget_holder
from remit.store.database import Database, Sql
from remit.store.scim import resources as scim

ACTOR = "identity provider"
_COLUMNS = ", ".join(Identity.__struct_fields__)


async def link(db: Database, config: Config, account: Account) -> Identity:
    """A name finds a person only once. From then on, only the account's subject does."""
    known = f"""
        UPDATE identities SET
            signed_in_at = now(),
            groups = array(SELECT DISTINCT unnest(groups || $3::text[])),
            roles = array(SELECT DISTINCT unnest(roles || $4::text[]))
        WHERE (issuer, subject) = ($1, $2) RETURNING {_COLUMNS}
    """
    values = (account.issuer, account.subject, account.groups, account.roles)
    async with db.change(ACTOR) as change:
        if row := await change.connection.fetchrow(known, *values):
            return Identity(*row)
        provisioned = await scim.person_for(change.connection, account.subject, account.address)
        person = provisioned or newcomer(config, account)
        try:
            [row] = await change.connection.fetch(
                "INSERT INTO identities (issuer, subject, groups, roles, person)"
                f" VALUES ($1, $2, $3, $4, $5) RETURNING {_COLUMNS}",
                *values,
                person,
            )
        except asyncpg.UniqueViolationError:
            raise NotAdmitted(
                f"{person} has signed in before with another account. If both are yours, an "
                "administrator can unlink the old one on the People page."
            ) from None
        change.record("account-linked", person=person, issuer=values[0], subject=values[1])
    return Identity(*row)


async def list_identities(sql: Sql, people: list[str]) -> dict[str, Identity]:
    rows = await sql.fetch(f"SELECT {_COLUMNS} FROM identities WHERE person = ANY($1)", people)
    return {row["person"]: Identity(*row) for row in rows}


async def remove(db: Database, actor: str, identity: Identity) -> None:
    async with db.change(actor) as change:
        await change.connection.execute("DELETE FROM identities WHERE person = $1", identity.person)
        await shut_out(db, change, identity.person)
        await forget_holder(db, change, identity.person)
        change.record("account-unlinked", person=identity.person, subject=identity.subject)
