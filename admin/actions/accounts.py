"""Who may see, connect and disconnect which accounts at upstreams."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.errors import NotFound
from remit.outbound.accounts import connecting, vault
from remit.pdp.config.model import Upstream
from remit.store.accounts import Account, list_accounts
from remit.store.config import load_config


class ServerAccounts(Struct):
    server: str
    account: Literal["shared", "person"]
    # The one that the visitor's calls use.
    own: Account | None
    # Whether Remit lists the server's tools with that one.
    lists_tools: bool
    # Other people's, for those who may see them.
    others: list[Account]


async def all_accounts(visit: Visit) -> list[ServerAccounts]:
    upstreams = (await load_config(visit.db, secrets=True)).upstreams
    return [await _accounts(visit, upstream) for upstream in upstreams.values() if upstream.oauth]


async def find(visit: Visit, name: str) -> ServerAccounts:
    return await _accounts(visit, await _upstream(visit, name))


async def begin(visit: Visit, name: str) -> str:
    upstream = await _connectable(visit, name)
    return await connecting.begin(visit.db, visit.actor, upstream, visit.installation.admin_url)


async def finish(visit: Visit, name: str, answer: Mapping[str, str]) -> None:
    await connecting.finish(visit.db, visit.actor, await _connectable(visit, name), answer)


async def disconnect(visit: Visit, name: str, person: str = "") -> None:
    """With no person named, the account that the visitor's own calls use."""
    upstream = await _upstream(visit, name)
    holder = vault.holder_for(upstream, person or visit.actor)
    if holder != visit.actor:
        visit.visitor.require(Right.CONFIGURE)
    await vault.disconnect(visit.db, visit.actor, upstream, holder)


async def _accounts(visit: Visit, upstream: Upstream) -> ServerAccounts:
    assert upstream.oauth
    accounts = await list_accounts(visit.db, upstream)
    holder = vault.holder_for(upstream, visit.actor)
    own = next((account for account in accounts if account.holder == holder), None)
    lender = vault.lender(visit.config, upstream, [a.holder for a in accounts if not a.lapsed])
    others = [a for a in accounts if a is not own and visit.visitor.sees(a.holder)]
    return ServerAccounts(upstream.name, upstream.oauth.account, own, lender == holder, others)


async def _connectable(visit: Visit, name: str) -> Upstream:
    upstream = await _upstream(visit, name)
    if not upstream.per_person:
        visit.visitor.require(Right.CONFIGURE)
    return upstream


async def _upstream(visit: Visit, name: str) -> Upstream:
    upstream = (await load_config(visit.db, secrets=True)).upstreams.get(name)
    if upstream is None or upstream.oauth is None:
        raise NotFound(f"There is no server {name!r} that uses OAuth.")
    return upstream
