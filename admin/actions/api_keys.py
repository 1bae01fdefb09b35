"""Making and revoking API keys, and signing the command line in."""

from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from remit.admin.rights import SCOPE_RIGHTS, Forbidden, Right
from remit.admin.site import Visit
from remit.store import api_keys
from remit.store.api_keys import ApiKey, Scope
from remit.store.confirmations import CODE_LETTERS
from remit.store.signins import fingerprint

KeyName = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+\Z", max_length=100)]
DEFAULT_DAYS = 90
LOGIN_LIFE = timedelta(days=7)


class NewKey(Struct, frozen=True, forbid_unknown_fields=True):
    name: KeyName
    scopes: Annotated[list[Scope], Meta(min_length=1)]
    days: Annotated[float, Meta(gt=0, le=366)] = DEFAULT_DAYS


class MadeKey(Struct):
    key: ApiKey
    secret: str


class Login(Struct, frozen=True, forbid_unknown_fields=True):
    """A command line that asks to be signed in. Only it knows the secret with this digest."""

    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    name: KeyName

    def code(self, visit: Visit) -> str:
        digest = visit.db.keys.digest(f"login {self.sha256}".encode())
        letters = "".join(CODE_LETTERS[byte % len(CODE_LETTERS)] for byte in digest[:6])
        return f"{letters[:3]}-{letters[3:]}"


async def search(visit: Visit, person: str, before: datetime | None, limit: int) -> list[ApiKey]:
    if person and not visit.visitor.sees(person):
        return []
    return await api_keys.list_keys(visit.db, person or visit.visitor.confined_to, before, limit)


async def find(visit: Visit, key: str) -> ApiKey:
    return await api_keys.get_key(visit.db, key, visit.visitor.confined_to)


async def create(visit: Visit, wanted: NewKey) -> MadeKey:
    """Always for the visitor: a key made for someone else would act in their name."""
    for scope in wanted.scopes:
        visit.visitor.require(SCOPE_RIGHTS[scope])
    secret, scopes = api_keys.new_secret(), [s for s in SCOPE_RIGHTS if s in wanted.scopes]
    life = timedelta(days=wanted.days)
    key = await api_keys.create(
        visit.db, visit.actor, fingerprint(secret), wanted.name, scopes, life
    )
    return MadeKey(key, secret)


async def accept_login(visit: Visit, login: Login) -> None:
    digest = bytes.fromhex(login.sha256)
    await api_keys.create(
        visit.db, visit.actor, digest, login.name, ["read"], LOGIN_LIFE, login=True
    )


async def revoke(visit: Visit, key: str) -> ApiKey:
    found = await find(visit, key)
    if found.person != visit.actor and not visit.visitor.may(Right.CONFIGURE):
        raise Forbidden(f"Only {found.person} or an administrator can revoke this key.")
    await api_keys.revoke(visit.db, visit.actor, found)
    return found
