"""Services, and their secrets. A secret is an API key with no scope, and is revoked like one."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta, Struct

from remit.admin.actions.api_keys import DEFAULT_DAYS, KeyName, MadeKey
from remit.admin.site import Visit
from remit.errors import NotFound
from remit.pdp.config.model import Person
from remit.store import api_keys
from remit.store.signins import fingerprint


class NewSecret(Struct, frozen=True, forbid_unknown_fields=True):
    name: KeyName = "Client secret"
    days: Annotated[float, Meta(gt=0, le=366)] = DEFAULT_DAYS


def find(visit: Visit, name: str) -> Person:
    if (person := visit.config.people.get(name)) and person.service:
        return person
    raise NotFound(f"There is no service {name!r}.")


async def make_secret(visit: Visit, name: str, wanted: NewSecret) -> MadeKey:
    service, secret, life = find(visit, name), api_keys.new_secret(), timedelta(days=wanted.days)
    key = await api_keys.create(
        visit.db, service.id, fingerprint(secret), wanted.name, [], life, actor=visit.actor
    )
    return MadeKey(key, secret)
