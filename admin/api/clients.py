"""OAuth clients."""

from typing import Annotated

from msgspec import Meta

from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input, Limit
from remit.admin.api.sessions import Revoked
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.auth.clients import MAX_NAME, Client, new_client
from remit.store.oauth import clients as oauth_clients

api = Api("OAuth clients")
ClientId = Annotated[str, Meta(pattern=r"^[!-~]*\Z")]


class NewClient(Input, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    redirect_uris: list[str]


class ClientQuery(Input, frozen=True):
    after: ClientId = ""
    limit: Limit = 100


class Removal(Input, frozen=True):
    id: ClientId


@api.get("/clients", Right.SEE_ALL)
async def list_clients(visit: Visit, query: ClientQuery) -> list[Client]:
    """List the clients that were registered in advance or that someone has consented to.

    For the next page, pass the last one's `id` as `after`.
    """
    return await oauth_clients.list_clients(visit.db, query.after, query.limit)


async def _describe_registration(visit: Visit, body: NewClient) -> Proposal:
    facts = {"Name": body.name, "Redirect URIs": "\n".join(body.redirect_uris)}
    return Proposal("register an OAuth client", facts)


@api.post("/clients", Right.CONFIGURE, _describe_registration)
async def register_client(visit: Visit, body: NewClient) -> Client:
    """Register a client in advance."""
    client = new_client(body.name, body.redirect_uris, "administrator")
    await oauth_clients.register(visit.db, client, visit.actor)
    return client


async def _describe_removal(visit: Visit, body: Removal) -> Proposal:
    return Proposal("remove this OAuth client and revoke its sessions", {"Id": body.id})


@api.post("/clients/remove", Right.CONFIGURE, _describe_removal)
async def remove_client(visit: Visit, body: Removal) -> Revoked:
    """Remove a client, and revoke every session that it was given."""
    return Revoked(await oauth_clients.remove_client(visit.db, visit.actor, body.id))
