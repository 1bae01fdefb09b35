"""What a token's holder may do to its own delegation: hand part of it on, or end it."""

from gateway.api.request import Json, Request
from pdp.config import Model, Name
from pdp.minting import Wish
from store import delegations


class NewChild(Wish, frozen=True):
    # Unstated, it is the caller's own.
    agent: Name | None = None


async def delegate(request: Request) -> Json:
    gateway, caller, body = request.gateway, request.caller, request.body(NewChild)
    wish = Wish(**{name: getattr(body, name) for name in Wish.__struct_fields__})
    await gateway.catch_up()
    child = await delegations.delegate(
        gateway.db, gateway.rulebook, caller.delegation, body.agent or caller.agent, wish
    )
    return {
        "delegation": child.id,
        "token": delegations.token_for(gateway.db, child),
        "expires_at": child.expires_at,
    }


async def end(request: Request) -> Json:
    request.body(Model)
    own = request.caller.delegation
    return {"revoked": await delegations.revoke(request.gateway.db, own, own)}
