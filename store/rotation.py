"""New signing and sealing keys for a tenant."""

from datetime import datetime, timedelta

from msgspec import Struct

from remit.auth.keys import NOTICE_SECONDS, new_key
from remit.store.database import Database, read_keys


class Rotation(Struct):
    number: int
    in_use_from: datetime


async def rotate_keys(db: Database, actor: str) -> Rotation:
    """Old keys stay, for what they signed and sealed. The key of audit digests never changes."""
    async with db.change(actor) as change:
        connection = change.connection
        number, now = await connection.fetchval("SELECT (max(number) + 1, now()) FROM keys")
        await connection.executemany(
            "INSERT INTO keys (purpose, number, sealed) VALUES ($1, $2, $3)",
            [(use, number, new_key(db.master_key, db.tenant, use)) for use in ("sign", "seal")],
        )
        keys = await read_keys(connection, db.master_key, db.tenant)
        secrets = await connection.fetch(
            "SELECT kind, key, sealed FROM config WHERE sealed NOTNULL"
        )
        await connection.executemany(
            "UPDATE config SET sealed = $3 WHERE kind = $1 AND key = $2",
            [(kind, key, keys.reseal(f"{kind}/{key}", sealed)) for kind, key, sealed in secrets],
        )
        # Every process reads the keys again when it finds a new epoch.
        await connection.execute("UPDATE heads SET epoch = $1", change.epoch + 1)
        await db.notices.send(connection, "config")
        change.record("key_rotation", number=number)
    return Rotation(number, now + timedelta(seconds=NOTICE_SECONDS))
