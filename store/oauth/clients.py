"""OAuth clients, and where a browser may be sent for each. All are public: none has a secret."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from remit.errors import NotFound, Refused
from remit.store.database import Database
from remit.store.delegations import revoke_within
from remit.store.sessions import new_id

Source = Literal["dynamic", "document", "administrator"]

MAX_NAME = 100
MAX_REDIRECTS = 10
MAX_URI = 500
# Anyone can register. Beyond this many that nobody has consented to, the oldest go.
MAX_UNUSED = 5000
COLUMNS = "id, name, redirect_uris, source, consented_at"

_REST = r"[\w\-.~:/?@!$&'()*+,;=%]*"
_LOOPBACK = re.compile(
    rf"(https?://(?:127\.0\.0\.1|\[::1\]|localhost))(?::\d{{1,5}})?([/?]{_REST})?", re.ASCII
)
_WEB = re.compile(rf"https://[\w.-]+(?::\d{{1,5}})?(?:[/?]{_REST})?", re.ASCII)
_APP = re.compile(rf"([a-z][a-z0-9+.-]*):/{_REST}", re.ASCII)
# A browser acts on these itself, so they do not lead to an app.
_NOT_APPS = frozenset(
    {"http", "https", "ws", "wss", "ftp", "file", "filesystem", "blob", "data", "about"}
    | {"javascript", "vbscript", "view-source", "chrome", "intent"}
)


class Client(Struct, frozen=True):
    id: str
    # Whatever the client says, unless an administrator registered it.
    name: str
    redirect_uris: tuple[str, ...]
    source: Source
    consented_at: datetime | None = None

    def redirects_to(self, uri: str) -> bool:
        """Exact, except that a program on loopback takes whichever port is free (RFC 8252)."""
        return _without_port(uri) in map(_without_port, self.redirect_uris)


def is_loopback(uri: str) -> bool:
    return _LOOPBACK.fullmatch(uri) is not None


def _without_port(uri: str) -> str:
    local = _LOOPBACK.fullmatch(uri)
    return local[1] + (local[2] or "/") if local else uri


def new_client(name: str, redirect_uris: Sequence[str], source: Source, id: str = "") -> Client:
    """Raises Refused."""
    if not 0 < len(redirect_uris) <= MAX_REDIRECTS:
        raise Refused(f"A client needs from 1 to {MAX_REDIRECTS} redirect URIs.")
    for uri in redirect_uris:
        if len(uri) > MAX_URI:
            raise Refused(f"A redirect URI has {MAX_URI} characters at most.")
        app = _APP.fullmatch(uri)
        if not (is_loopback(uri) or _WEB.fullmatch(uri) or (app and app[1] not in _NOT_APPS)):
            raise Refused(
                f"{uri!a} cannot be a redirect URI. Use https, http on loopback or an app's own "
                "scheme, in lower case, with no user name, fragment or unescaped character."
            )
    words = "".join(c if c.isprintable() else " " for c in name[:MAX_NAME]).split()
    return Client(id or new_id("cli"), " ".join(words), tuple(redirect_uris), source)


async def register(db: Database, client: Client, actor: str = "") -> None:
    """Only an administrator's registration has an actor, and is recorded."""
    insert = "INSERT INTO oauth_clients (id, name, redirect_uris, source) VALUES ($1, $2, $3, $4)"
    values = (client.id, client.name, client.redirect_uris, client.source)
    if actor:
        async with db.change(actor) as change:
            await change.connection.execute(insert, *values)
            change.record(
                "client", action="create", client=client.id, redirect_uris=client.redirect_uris
            )
        return
    await db.execute(insert, *values)
    await db.execute(
        """
        DELETE FROM oauth_clients WHERE consented_at IS NULL AND id IN (
            SELECT id FROM oauth_clients WHERE source = 'dynamic' AND consented_at IS NULL
            ORDER BY created_at DESC OFFSET $1
        )
        """,
        MAX_UNUSED,
    )


async def find_client(db: Database, client_id: str) -> Client | None:
    found = await _select(db, "id = $1", client_id)
    return found[0] if found else None


async def list_clients(db: Database, after: str, limit: int) -> list[Client]:
    """Those that an administrator registered or a person has consented to, by id."""
    wanted = "(source = 'administrator' OR consented_at IS NOT NULL) AND id > $1"
    return await _select(db, f"{wanted} ORDER BY id LIMIT $2", after, limit)


async def remove_client(db: Database, actor: str, client_id: str) -> list[str]:
    """Forget a client and revoke what it was given. Returns the revoked delegations."""
    async with db.change(actor) as change:
        connection = change.connection
        if not await connection.fetchval(
            "DELETE FROM oauth_clients WHERE id = $1 RETURNING true", client_id
        ):
            raise NotFound(f"There is no client {client_id!r}.")
        change.record("client", action="delete", client=client_id)
        held = await connection.fetch(
            "SELECT id FROM oauth_grants JOIN delegations ON id = delegation"
            " WHERE client = $1 AND revoked_at IS NULL",
            client_id,
        )
        return [gone for row in held for gone in await revoke_within(db, change, id=row["id"])]


async def _select(db: Database, condition: str, *values: object) -> list[Client]:
    rows = await db.fetch(f"SELECT {COLUMNS} FROM oauth_clients WHERE {condition}", *values)
    return [Client(id_, name, tuple(uris), source, at) for id_, name, uris, source, at in rows]
