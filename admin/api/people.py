"""People. They are changed as the rest of the configuration is."""

from remit.admin.actions import identities, people, services
from remit.admin.actions.api_keys import MadeKey
from remit.admin.actions.confirmations import Proposal
from remit.admin.actions.people import Principal
from remit.admin.actions.services import NewSecret
from remit.admin.api.operations import Api, Input, Limit
from remit.admin.api.sessions import Done
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.pdp.delegation.effective import Effective

api = Api("People")


class PeopleQuery(Input, frozen=True):
    text: str = ""
    after: str = ""
    limit: Limit = 100


@api.get("/principals", Right.SEE_OWN)
async def list_principals(visit: Visit, query: PeopleQuery) -> list[Principal]:
    """List people, in the order of their ids.

    For the next page, pass the last one's `id` as `after`.
    """
    return await people.search(visit, query.text, query.after, query.limit)


@api.get("/principals/{id:path}/effective", Right.SEE_OWN)
async def get_effective(visit: Visit, id: str) -> Effective:
    """Report all that a person has handed out across their live delegations.

    This is an upper bound, and enforces nothing. Caps, constraints, budgets and policies may still
    refuse or hold a particular call.
    """
    return await people.handed_out(visit, id)


async def _describe_secret(visit: Visit, id: str, body: NewSecret) -> Proposal:
    facts = {"Service": services.find(visit, id).id, "Lasts": f"{body.days:g} days"}
    return Proposal("make a secret that signs in as this service, and be given it", facts)


@api.post("/principals/{id:path}/secrets", Right.CONFIGURE, _describe_secret)
async def make_service_secret(visit: Visit, id: str, body: NewSecret) -> MadeKey:
    """Make a client secret for a service. Only this answer holds it. Revoke it as an API key."""
    return await services.make_secret(visit, id, body)


async def _describe_unlinking(visit: Visit, id: str) -> Proposal:
    effect = "All that they hold ends, and the next account with their address becomes them"
    return Proposal("unlink this person's account", {"Person": id, "Effect": effect})


@api.post("/principals/{id:path}/unlink", Right.CONFIGURE, _describe_unlinking)
async def unlink_account(visit: Visit, id: str) -> Done:
    """Forget which account at the identity provider a person is, and end all that they hold."""
    await identities.unlink(visit, id)
    return Done(id)
