"""Accounts at the servers that sign people in with OAuth."""

from msgspec import Struct

from remit.admin.actions import accounts
from remit.admin.actions.accounts import ServerAccounts
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit

api = Api("Accounts")


class Authorization(Struct):
    url: str


class Disconnection(Input, frozen=True):
    person: str = ""


@api.get("/accounts", Right.SEE_OWN)
async def list_accounts(visit: Visit) -> list[ServerAccounts]:
    """List the servers that use OAuth, and the accounts that are connected to them."""
    return await accounts.all_accounts(visit)


async def _describe_connection(visit: Visit, name: str) -> Proposal:
    return Proposal(f"begin connecting an account to {(await accounts.find(visit, name)).server}")


@api.post("/accounts/{name}/connect", Right.ACT, _describe_connection)
async def connect_account(visit: Visit, name: str) -> Authorization:
    """Begin connecting an account, or connecting it again.

    Open the URL in a browser that is signed in to Remit as the same person.
    """
    return Authorization(await accounts.begin(visit, name))


async def _describe_disconnection(visit: Visit, name: str, body: Disconnection) -> Proposal:
    found = await accounts.find(visit, name)
    whose = "Everyone's" if found.account == "shared" else body.person or "Yours"
    return Proposal(f"disconnect an account from {name}", {"Account": whose})


@api.post("/accounts/{name}/disconnect", Right.ACT, _describe_disconnection, scope="stop")
async def disconnect_account(visit: Visit, name: str, body: Disconnection) -> ServerAccounts:
    """Disconnect the account that your calls use. An administrator may name another person."""
    await accounts.disconnect(visit, name, body.person)
    return await accounts.find(visit, name)
