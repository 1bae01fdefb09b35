"""Signing someone in by their account at the identity provider, and unlinking that account."""

from msgspec.structs import replace

from remit.admin.site import Visit
from remit.errors import NotFound, Refused
from remit.pdp.config.identities import Account, Identity, NotAdmitted, signed_in
from remit.pdp.config.model import Config, Person
from remit.pdp.config.problems import Invalid
from remit.saving import save
from remit.store import identities
from remit.store.access import end_access, shut_out
from remit.store.config import load_config
from remit.store.database import Database
from remit.store.identities import ACTOR
from remit.store.scim import resources as scim

SAVE_ATTEMPTS = 5


async def admit(db: Database, config: Config, account: Account) -> Person:
    """The person that this account is, brought up to date. Raises NotAdmitted."""
    identity = await identities.link(db, config, account)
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
            await shut_out(db, change, person.id)
    if not (person.roles and person.enabled):
        raise NotAdmitted(f"{person.id} is not allowed to sign in. Ask an administrator.")
    return person


async def unlink(visit: Visit, person: str) -> None:
    """Let another account become this person. Nothing that the old one held is passed on."""
    if person == visit.actor:
        raise Refused("This would lock you out. Another administrator can do it for you.")
    if not (identity := (await identities.list_identities(visit.db, [person])).get(person)):
        raise NotFound(f"No account is linked to {person}.")
    nothing = Account(identity.issuer, identity.subject, "", "", (), ())
    await _bring_up_to_date(visit.db, visit.config, nothing, identity)
    await identities.remove(visit.db, visit.actor, identity)


async def _bring_up_to_date(
    db: Database, config: Config, account: Account, identity: Identity
) -> Person:
    attempts = 0
    while True:
        config = await load_config(db, config)
        stored = config.people.get(identity.person)
        person = signed_in(stored or Person(identity.person, roles=()), account, identity)
        # A save makes every gateway load the configuration again.
        if person == stored or not (stored or person.roles):
            return person
        try:
            await save(db, ACTOR, [("people", person)], expect=config.versions)
        except Refused:
            if (attempts := attempts + 1) == SAVE_ATTEMPTS:
                raise
        else:
            return person
