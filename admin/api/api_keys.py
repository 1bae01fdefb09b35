"""API keys, and signing the command line in and out."""

from msgspec import Struct

from remit.admin import tickets
from remit.admin.actions import api_keys
from remit.admin.actions.api_keys import Login, MadeKey, NewKey
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input, Limit, Moment
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.errors import Refused
from remit.pdp.config.model import Person
from remit.store.api_keys import ApiKey

api = Api("API keys")


class KeyQuery(Input, frozen=True):
    person: str = ""
    before: Moment | None = None
    limit: Limit = 100


class LoginOffer(Struct):
    url: str
    code: str


class Caller(Struct):
    person: Person
    key: ApiKey | None
    tenant: str
    gateway_url: str
    networked: bool


@api.get("/me", Right.SEE_OWN, scope="any")
async def get_caller(visit: Visit) -> Caller:
    """Say whom this token acts as, and where."""
    who, where = visit.visitor, visit.installation
    return Caller(who.person, who.key, visit.db.tenant, where.gateway_url, where.networked)


@api.get("/api-keys", Right.SEE_OWN)
async def list_api_keys(visit: Visit, query: KeyQuery) -> list[ApiKey]:
    """List the keys that still work, newest first.

    For the next page, pass the last one's `created_at` as `before`.
    """
    return await api_keys.search(visit, query.person, query.before, query.limit)


async def _describe_creation(visit: Visit, body: NewKey) -> Proposal:
    facts = {
        "Name": body.name,
        "Scopes": ", ".join(body.scopes),
        "Lasts": f"{body.days:g} days",
        "Its secret": "Goes to the command that asked, which then needs no confirmation for these",
    }
    return Proposal("make an API key that acts as you", facts)


@api.post("/api-keys", Right.ACT, _describe_creation)
async def create_api_key(visit: Visit, body: NewKey) -> MadeKey:
    """Make a key that acts as you, within its scopes. Only this answer holds its secret."""
    return await api_keys.create(visit, body)


async def _describe_revocation(visit: Visit, id: str) -> Proposal:
    key = await api_keys.find(visit, id)
    return Proposal("revoke this API key", {"Name": key.name, "Acts as": key.person})


@api.post("/api-keys/{id}/revoke", Right.ACT, _describe_revocation, scope="stop")
async def revoke_api_key(visit: Visit, id: str) -> ApiKey:
    """Revoke a key."""
    return await api_keys.revoke(visit, id)


@api.post("/login", Right.PUBLIC, None)
async def offer_login(visit: Visit, body: Login) -> LoginOffer:
    """Get a link and a code with which a person signs a command line in.

    Choose a random secret that begins with `remit_key_`, and send its SHA-256. Once the person has
    entered the code, the secret is a token that reads as them and asks them to confirm changes.
    """
    url = f"{visit.installation.admin_url}/login/{tickets.issue(visit.db, body)}"
    return LoginOffer(url, body.code(visit))


@api.post("/logout", Right.SEE_OWN, None, scope="any")
async def log_out(visit: Visit) -> ApiKey:
    """Revoke the key that this request came with."""
    if visit.visitor.key is None:
        raise Refused("This token is not a key, so it cannot be revoked.")
    return await api_keys.revoke(visit, visit.visitor.key.id)
