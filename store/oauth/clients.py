"""Registered OAuth clients."""

from remit.auth.clients import Client
from remit.errors import NotFound
from remit.store.database import Database
from remit.store.delegations import revoke_within

# Anyone can register. Beyond this many that nobody has consented to, the oldest go.
MAX_UNUSED = 5000
COLUMNS = ", ".join(Client.__struct_fields__)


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
