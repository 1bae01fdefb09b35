"""Which account at the identity provider is which person, and keeping the person in step."""

from datetime import datetime

import asyncpg
from msgspec import Struct
from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.pdp.config.model import Config, Person, Role
from remit.pdp.config.problems import Invalid
from remit.store.access import end_access
from remit.store.accounts import forget_holder
from remit.store.config import load_config, save
from remit.store.database import Database
from remit.store.delegations import revoke_within
from remit.store.scim import resources as scim

ACTOR = "identity provider"
SAVE_ATTEMPTS = 5


class Account(Struct, frozen=True):
    """Someone as the provider describes them today."""

    issuer: str
    subject: str
    # Empty unless the provider vouches for it.
    address: str
    name: str
    groups: tuple[str, ...]
    roles: tuple[Role, ...]


class Identity(Struct, frozen=True):
    person: str
    issuer: str
    subject: str
    # All that the provider has ever given this person. These are the provider's to take away.
    groups: list[str]
    roles: list[str]
    signed_in_at: datetime


_COLUMNS = ", ".join(Identity.__struct_fields__)


class NotAdmitted(Refused):
    pass


async def admit(db: Database, config: Config, account: Account) -> Person:
    """The person that this account is, brought up to date. Raises NotAdmitted."""
    identity = await _link(db, config, account)
    if await scim.activity(db, identity.person):
        # Otherwise a sign-in could give a group that provisioning would never take away.
        pushed = await scim.group_names(db)
        # One that an earlier sign-in gave goes once neither of the two gives it.
        kept = pushed & {*account.groups, *await scim.groups_given(db, identity.person)}
        account = replace(account, groups=tuple(g for g in account.groups if g not in pushed))
        identity = replace(identity, groups=[g for g in identity.groups if g not in kept])
    try:
        person = await _bring_up_to_date(db, config, account, identity)
    except Invalid as invalid:
        # The last administrator's role cannot be removed, but it can be made useless.
        async with db.change(ACTOR) as change:
            await end_access(change, identity.person)
        raise NotAdmitted(f"Your rights at the provider cannot be stored. {invalid}") from None
    if not person.roles:
        async with db.change(ACTOR) as change:
            await end_access(change, person.id)
            await revoke_within(db, change, person=person.id)
    if not (person.roles and person.enabled):
        raise NotAdmitted(f"{person.id} is not allowed to sign in. Ask an administrator.")
    return person


async def _link(db: Database, config: Config, account: Account) -> Identity:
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
        person = provisioned or _newcomer(config, account)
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


def _newcomer(config: Config, account: Account) -> str:
    by_subject = f"oidc:{account.subject}"
    listed = [
        person
        for person in config.people
        if person == by_subject or (person.isascii() and person.lower() == account.address)
    ]
    if len(listed) > 1:
        raise NotAdmitted(f"This account fits several people: {', '.join(listed)}.")
    if not (listed or account.roles):
        name = account.address or by_subject
        why = "" if account.address else "The provider does not vouch for your mail address. "
        raise NotAdmitted(f"{why}Ask an administrator to add {name} on the People page.")
    return listed[0] if listed else account.address or by_subject


async def _bring_up_to_date(
    db: Database, config: Config, account: Account, identity: Identity
) -> Person:
    key, attempts = ("people", identity.person), 0
    while True:
        config = await load_config(db, config)
        stored = config.people.get(identity.person)
        person = _updated(stored or Person(identity.person, roles=()), account, identity)
        # A save makes every gateway load the configuration again.
        if person == stored or not (stored or person.roles):
            return person
        try:
            await save(db, ACTOR, [("people", person)], expect={key: config.versions.get(key, 0)})
        except Refused:
            if (attempts := attempts + 1) == SAVE_ATTEMPTS:
                raise
        else:
            return person


def _updated(person: Person, account: Account, identity: Identity) -> Person:
    withdrawn_groups = set(identity.groups) - set(account.groups)
    withdrawn_roles = set(identity.roles) - set(account.roles)
    groups = dict.fromkeys((*person.groups, *account.groups))
    roles = dict.fromkeys((*person.roles, *account.roles))
    return replace(
        person,
        name=person.name or account.name,
        groups=tuple(group for group in groups if group not in withdrawn_groups),
        roles=tuple(role for role in roles if role not in withdrawn_roles),
    )


async def list_identities(db: Database, people: list[str]) -> dict[str, Identity]:
    rows = await db.fetch(f"SELECT {_COLUMNS} FROM identities WHERE person = ANY($1)", people)
    return {row["person"]: Identity(*row) for row in rows}


async def unlink(db: Database, actor: str, person: str) -> None:
    """Let another account become this person. Nothing that the old one held is passed on."""
    identity = (await list_identities(db, [person])).get(person)
    if identity is None:
        raise NotFound(f"No account is linked to {person}.")
    nothing = Account(identity.issuer, identity.subject, "", "", (), ())
    await _bring_up_to_date(db, await load_config(db), nothing, identity)
    async with db.change(actor) as change:
        await change.connection.execute("DELETE FROM identities WHERE person = $1", person)
        await end_access(change, person)
        await revoke_within(db, change, person=person)
        await forget_holder(db, change, person)
        change.record("account-unlinked", person=person, subject=identity.subject)
