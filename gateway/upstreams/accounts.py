"""The connected accounts of one upstream, as the credentials of its links."""

import asyncio
import time

from remit.errors import Refused, Unavailable
from remit.gateway.state import Gateway
from remit.gateway.upstreams.http import Credentials
from remit.gateway.upstreams.tasks import Tasks
from remit.gateway.upstreams.transport import Headers
from remit.outbound.accounts import vault
from remit.outbound.accounts.connecting import account_url
from remit.outbound.accounts.vault import ConnectedAccount
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import Failure, SessionGone

# After a provider has failed, it is left alone for this long.
REST_SECONDS = 2


class NotConnected(Failure):
    pass


class Accounts:
    def __init__(self, gateway: Gateway, upstream: Upstream, closing: Tasks) -> None:
        self._gateway = gateway
        self._upstream = upstream
        self._closing = closing
        self._epoch = -1
        self._grants: dict[str, ConnectedAccount] = {}
        self._loading = asyncio.Lock()
        self._renewals: dict[str, asyncio.Task[ConnectedAccount | None]] = {}

    async def load(self) -> None:
        """Connecting and disconnecting raise the epoch."""
        if self._epoch != self._gateway.rulebook.config.epoch:
            async with self._loading:
                if self._epoch != (epoch := self._gateway.rulebook.config.epoch):
                    self._grants = await vault.load_accounts(self._gateway.db, self._upstream)
                    self._epoch = epoch

    def find(self, person: str) -> ConnectedAccount | None:
        """The account for this person's calls. With no person, for Remit's own link."""
        if person:
            return self._grants.get(vault.holder_for(self._upstream, person))
        lender = vault.lender(self._gateway.rulebook.config, self._upstream, list(self._grants))
        return None if lender is None else self._grants[lender]

    def tokens(self) -> list[str]:
        return [grant.tokens.access for grant in self._grants.values()]

    async def grant(self, person: str, refused: str = "") -> ConnectedAccount:
        """One that is fit to send, renewed if it is due or has the `refused` token."""
        try:
            await self.load()
            grant = self.find(person)
            # Twice, since what another replica renewed long ago may be due again.
            for _ in range(2):
                if grant and (grant.tokens.access == refused or _is_due(grant)):
                    grant = await self._renewed(grant, grant.tokens.access == refused)
        except Unavailable:
            raise Failure("needs an account, and Remit cannot reach its database") from None
        if grant is None:
            raise NotConnected(self._how_to_connect(person))
        return grant

    async def _renewed(self, grant: ConnectedAccount, refused: bool) -> ConnectedAccount | None:
        key = f"{grant.id}/{grant.version}"
        if key not in self._renewals:
            self._renewals[key] = self._closing.start(self._renew(key, grant))
        renewal = self._renewals[key]
        if not refused and time.time() < (grant.tokens.ends_at or 0):
            return grant
        return await asyncio.shield(renewal)

    async def _renew(self, key: str, spent: ConnectedAccount) -> ConnectedAccount | None:
        rest = 0
        try:
            grant = await vault.renew(self._gateway.db, self._upstream, spent)
        except Refused as refusal:
            rest = REST_SECONDS
            link = account_url(self._gateway.installation.admin_url, self._upstream.name)
            advice = f"If this lasts, the account can be connected again at {link} instead"
            raise Failure(f"needs its sign-in renewed. {refusal} {advice}") from None
        finally:
            asyncio.get_running_loop().call_later(rest, self._renewals.pop, key)
        if self._grants.get(spent.holder) == spent:
            if grant:
                self._grants[spent.holder] = grant
            else:
                del self._grants[spent.holder]
        return grant

    def _how_to_connect(self, person: str) -> str:
        link = account_url(self._gateway.installation.admin_url, self._upstream.name)
        if not self._upstream.per_person:
            return f"has no account connected. An administrator can connect one at {link} now"
        if not person:
            return f"lists its tools once an administrator has opened {link} and connected"
        return f"needs the account of {person}. Ask them to open {link} and connect it"


def _is_due(grant: ConnectedAccount) -> bool:
    due = grant.tokens.renew_at if grant.tokens.refresh else grant.tokens.ends_at
    return due is not None and due <= time.time()


class AccountCredentials(Credentials):
    """A link stays with the account that opened it, since the upstream may keep state for that."""

    def __init__(self, headers: Headers, accounts: Accounts, person: str) -> None:
        super().__init__(headers)
        self._accounts = accounts
        self._person = person
        self._account = ""

    async def headers(self) -> Headers:
        grant = await self._accounts.grant(self._person)
        self._account = self._account or grant.id
        if grant.id != self._account:
            raise SessionGone("has had another account connected")
        return {**self._headers, "Authorization": f"Bearer {grant.tokens.access}"}

    async def renew(self, refused: Headers) -> bool:
        await self._accounts.grant(self._person, refused["Authorization"].removeprefix("Bearer "))
        return True
