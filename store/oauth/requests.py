"""An authorization request: the gateway stores it, and a person answers it in the admin app."""

import secrets
from datetime import timedelta
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from remit.auth.clients import Client
from remit.errors import NotFound
from remit.pdp.delegation.grants import Delegation
from remit.store.database import Connection, Database, Sql
from remit.store.delegations import revoke_within
from remit.store.signins import fingerprint

REQUEST_LIFE = timedelta(minutes=15)
# Anyone can ask. Beyond this many unanswered requests, the oldest go.
MAX_WAITING = 5000
GONE = "This request has been answered or has expired. Connect again from your client."


class AuthorizationRequest(Struct, frozen=True):
    client: Client
    redirect_uri: str
    state: str
    issuer: str
    challenge: str = ""
    # The one upstream that it asks for, or empty for all.
    upstream: str = ""
    # The DPoP key that must redeem the code, if the client named one.
    thumbprint: str = ""

    def reply(self, **fields: str) -> str:
        """Where the browser takes the answer."""
        fields |= {"iss": self.issuer} | ({"state": self.state} if self.state else {})
        return f"{self.redirect_uri}{'&' if '?' in self.redirect_uri else '?'}{urlencode(fields)}"


async def ask(db: Database, request: AuthorizationRequest) -> str:
    request_id = secrets.token_urlsafe(24)
    await db.execute(
        "INSERT INTO oauth_requests (id, request, expires_at)"
        " VALUES ($1, $2, now() + $3::interval)",
        *(fingerprint(request_id), msgspec.json.encode(request).decode(), REQUEST_LIFE),
    )
    await db.execute(
        "DELETE FROM oauth_requests WHERE expires_at <= greatest(now(),"
        " (SELECT expires_at FROM oauth_requests ORDER BY expires_at DESC OFFSET $1 LIMIT 1))",
        MAX_WAITING,
    )
    return request_id


async def find_request(db: Database, request_id: str) -> AuthorizationRequest:
    if not (request := await _live(db, request_id)):
        raise NotFound(GONE)
    return request


async def refuse(db: Database, request_id: str) -> str:
    """Returns where to send the browser."""
    if not (request := await _live(db, request_id, take=True)):
        raise NotFound(GONE)
    return request.reply(error="access_denied", error_description="The person refused.")


async def consent(db: Database, request_id: str, root: Delegation) -> str:
    """Give a new session to the client that asked. Returns where to send the browser."""
    code = secrets.token_urlsafe(32)
    async with db.change(root.person) as change:
        request = await _live(change.connection, request_id, take=True)
        if request and await _note_consent(change.connection, request.client):
            await change.connection.execute(
                "INSERT INTO oauth_grants (delegation, client, upstream, thumbprint, request, code)"
                " VALUES ($1, $2, $3, $4, $5, $6)",
                *(root.id, request.client.id, request.upstream, request.thumbprint),
                *(msgspec.json.encode(request).decode(), fingerprint(code)),
            )
            change.record(
                "consent",
                session=root.id,
                person=root.person,
                agent=root.agent,
                client=request.client.id,
                client_name=request.client.name,
                redirect_uri=request.redirect_uri.partition("?")[0],
            )
            return request.reply(code=code)
        await revoke_within(db, change, id=root.id)
    raise NotFound(GONE)


async def _live(sql: Sql, request_id: str, *, take: bool = False) -> AuthorizationRequest | None:
    live = "FROM oauth_requests WHERE id = $1 AND expires_at > now()"
    query = f"DELETE {live} RETURNING request" if take else f"SELECT request {live}"
    text = await sql.fetchval(query, fingerprint(request_id))
    return msgspec.json.decode(text, type=AuthorizationRequest) if text else None


async def _note_consent(connection: Connection, client: Client) -> bool:
    """False if the client has been removed since it asked."""
    if client.source == "document":
        await connection.execute(
            "INSERT INTO oauth_clients (id, name, redirect_uris, source)"
            " VALUES ($1, $2, $3, 'document')"
            " ON CONFLICT (tenant, id) DO UPDATE SET name = $2, redirect_uris = $3",
            *(client.id, client.name, client.redirect_uris),
        )
    noted = "UPDATE oauth_clients SET consented_at = now() WHERE id = $1 RETURNING true"
    return bool(await connection.fetchval(noted, client.id))
