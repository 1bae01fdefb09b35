"""Changes that a command asked for, waiting for a person to confirm them in the browser."""

import secrets
from datetime import datetime, timedelta

from msgspec import Struct

from remit.errors import NotFound, Refused
from remit.store.database import Database
from remit.store.signins import fingerprint

TOPIC = "confirmation"
LIFE = timedelta(minutes=10)
MAX_WAITING = 20
CODE_LETTERS = "BCDFGHJKMNPQRSTVWXZ"
GONE = "This request has expired or has already been answered. Run the command again."


class Confirmation(Struct, frozen=True):
    id: str
    url: str
    # Shown by both the command and the page, so that the person can tell whose request it is.
    code: str
    secret: str
    expires_at: datetime


class Waiting(Struct, frozen=True):
    code: str
    request: bytes
    # The command has stopped waiting, so nobody would get what comes of it.
    abandoned: bool


async def ask(db: Database, request: bytes, admin_url: str, person: str = "") -> Confirmation:
    """Given a person, nobody else can see or answer it."""
    id_, secret = secrets.token_hex(12), secrets.token_urlsafe(32)
    code = "-".join("".join(secrets.choice(CODE_LETTERS) for _ in range(3)) for _ in range(2))
    await db.execute("DELETE FROM confirmations WHERE expires_at <= now()")
    expires_at = await db.fetchval(
        "INSERT INTO confirmations (id, secret, code, request, expires_at, person)"
        " SELECT $1, $2, $3, $4, now() + $5::interval, $7"
        " WHERE (SELECT count(request) FROM confirmations WHERE person = $7) < $6"
        " RETURNING expires_at",
        id_,
        fingerprint(secret),
        code,
        db.keys.seal(f"request/{id_}", request),
        LIFE,
        MAX_WAITING,
        person,
    )
    if expires_at is None:
        raise Refused(
            f"{MAX_WAITING} commands are already waiting to be confirmed. "
            "Answer them, or let them expire."
        )
    return Confirmation(id_, f"{admin_url}/confirm/{id_}", code, secret, expires_at)


async def waiting(db: Database, id_: str, person: str) -> Waiting:
    row = await db.fetchrow(
        "SELECT code, request, attended_until <= now() AS abandoned FROM confirmations"
        " WHERE id = $1 AND person IN ('', $2) AND request IS NOT NULL AND expires_at > now()",
        id_,
        person,
    )
    if row is None:
        raise NotFound(GONE)
    request = db.keys.unseal(f"request/{id_}", row["request"])
    return Waiting(row["code"], request, bool(row["abandoned"]))


async def attend(db: Database, id_: str, secret: str, seconds: float) -> None:
    """Count the command as waiting for this much longer."""
    await db.execute(
        "UPDATE confirmations SET attended_until = now() + $3::interval"
        " WHERE id = $1 AND secret = $2",
        *(id_, fingerprint(secret), timedelta(seconds=seconds)),
    )


async def claim(db: Database, id_: str) -> None:
    """Take the sole right to answer, leaving the command time to collect what comes of it."""
    claimed = await db.fetchval(
        "UPDATE confirmations SET request = NULL, expires_at = now() + $2::interval"
        " WHERE id = $1 AND request IS NOT NULL AND expires_at > now() RETURNING true",
        id_,
        LIFE,
    )
    if not claimed:
        raise NotFound(GONE)


async def answer(db: Database, id_: str, result: bytes) -> None:
    sealed = db.keys.seal(f"answer/{id_}", result)
    async with db.connection() as connection:
        await connection.execute("UPDATE confirmations SET answer = $2 WHERE id = $1", id_, sealed)
        await db.notices.send(connection, TOPIC, id_)


async def collect(db: Database, id_: str, secret: str) -> bytes | None:
    """The answer, which is handed out once. None while there is none yet."""
    mine = "id = $1 AND secret = $2 AND expires_at > now()"
    sealed = await db.fetchval(
        f"DELETE FROM confirmations WHERE {mine} AND answer IS NOT NULL RETURNING answer",
        id_,
        fingerprint(secret),
    )
    if sealed is not None:
        return db.keys.unseal(f"answer/{id_}", sealed)
    if not await db.fetchval(
        f"SELECT true FROM confirmations WHERE {mine}", id_, fingerprint(secret)
    ):
        raise NotFound(GONE)
    return None
