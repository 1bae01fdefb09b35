"""What the identity provider decides about people, at sign-in and by provisioning."""

from collections.abc import Mapping
from datetime import datetime
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from remit.errors import Refused
from remit.pdp.config.model import Config, Person, Role

T = TypeVar("T", bound=str)
# For each role, the traits that earn it at sign-in, such as `group:staff`.
RoleRules = Mapping[Role, frozenset[str]]
# Attributes of a person that the provider decides.
ATTRIBUTES = (
    *("title", "user_type", "employee_number", "cost_center"),
    *("organization", "division", "department"),
)


class NotAdmitted(Refused):
    pass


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


class Stated(Struct, frozen=True):
    """A user or a group, as far as Remit looks into it."""

    id: str
    kind: str
    name: str
    folded: str
    external_id: str
    body: str
    address: str = ""
    # None if the provider did not say.
    active: bool | None = None
    display_name: str = ""
    attributes: dict[str, str] = {}
    # Each one's entry as JSON, by its id.
    members: dict[str, str] = {}
    # If `members` speaks only of these ids, the other members stay.
    among: list[str] | None = None

    def against(self, stored: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """Of the members that it speaks of, those that go, and the entries that are new."""
        new = {id_: entry for id_, entry in self.members.items() if stored.get(id_) != entry}
        return [*(stored.keys() - self.members.keys())], new


class Provided(Struct):
    """What the identity provider decides for one person."""

    groups: set[str] = set()
    roles: set[str] = set()
    # Only provisioning says these.
    active: bool = True
    attributes: tuple[str, ...] = ()

    def with_provisioning(self, active: bool, pushed: set[str]) -> "Provided":
        groups = pushed if self.groups <= pushed else pushed | self.groups
        return Provided(groups, self.roles, active, ATTRIBUTES)

    def kept_in(self, stated: Person, stored: Person) -> Person:
        """A file neither drops what the provider gave nor restores what it took away."""
        return replace(
            stated,
            name=stated.name or stored.name,
            groups=_kept(stated.groups, stored.groups, self.groups),
            roles=_kept(stated.roles, stored.roles, self.roles),
            enabled=stated.enabled and self.active,
            attributes={k: v for k, v in stated.attributes.items() if k not in self.attributes}
            | {k: v for k, v in stored.attributes.items() if k in self.attributes},
        )


def _kept(stated: tuple[T, ...], stored: tuple[T, ...], provided: set[str]) -> tuple[T, ...]:
    wanted = {n for n in stated if n not in provided} | {n for n in stored if n in provided}
    return tuple(name for name in dict.fromkeys((*stored, *stated)) if name in wanted)


def newcomer(config: Config, account: Account) -> str:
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


def signed_in(person: Person, account: Account, identity: Identity) -> Person:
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


def provisioned(person: Person, stated: Stated, active: bool, was_active: bool) -> Person:
    others = {k: v for k, v in person.attributes.items() if k not in ATTRIBUTES}
    return replace(
        person,
        name=stated.display_name or person.name,
        # Whom an administrator disabled stays so, until the provider activates them anew.
        enabled=active and (person.enabled or not was_active),
        attributes=others | stated.attributes,
    )


def in_groups(person: Person, lost: set[str], given: set[str]) -> Person:
    kept = (group for group in person.groups if group not in lost)
    return replace(person, groups=tuple(dict.fromkeys((*kept, *sorted(given)))))


def after_leaving(person: Person, lost: set[str], identity: Identity, rules: RoleRules) -> Person:
    """Without the roles that rested only on the groups that they have lost."""
    traits = {"everyone", f"subject:{identity.subject}", f"email:{person.id}"}
    traits |= {f"domain:{person.id.partition('@')[2]}", *(f"group:{g}" for g in person.groups)}
    gone = {
        role
        for role, rule in rules.items()
        if role in identity.roles and rule.isdisjoint(traits)
        if any(f"group:{group}" in rule for group in lost)
    }
    return replace(person, roles=tuple(role for role in person.roles if role not in gone))
