"""The forms that browsers have sent, and for a short while what each was answered."""

from datetime import timedelta

from msgspec import Struct

from remit.store.database import Database
from remit.store.signins import SIGN_IN_LIFE

LIFE = max(SIGN_IN_LIFE.values())
ANSWER_LIFE = timedelta(minutes=1)
# By then, the process that was carrying it out has died.
LONGEST_RUN = timedelta(minutes=2)


class Earlier(Struct, frozen=True):
    running: bool
    answer: bytes | None


async def claim(db: Database, id_: bytes) -> Earlier | None:
    """None if the caller is the one to carry it out."""
    while not await db.fetchval(
        "INSERT INTO submissions (id) VALUES ($1) ON CONFLICT DO NOTHING RETURNING true", id_
    ):
        if row := await db.fetchrow(
            "SELECT finished_at IS NULL AND sent_at > now() - $2::interval,"
            " CASE WHEN finished_at > now() - $3::interval THEN answer END"
            " FROM submissions WHERE id = $1",
            *(id_, LONGEST_RUN, ANSWER_LIFE),
        ):
            return Earlier(*row)
    return None


async def finish(db: Database, id_: bytes, answer: bytes | None) -> None:
    await db.execute(
        "UPDATE submissions SET finished_at = now(), answer = $2 WHERE id = $1", id_, answer
    )
    await db.execute(
        "UPDATE submissions SET answer = NULL"
        " WHERE answer IS NOT NULL AND finished_at < now() - $1::interval",
        ANSWER_LIFE,
    )
    await db.execute("DELETE FROM submissions WHERE sent_at < now() - $1::interval", LIFE)


async def release(db: Database, id_: bytes) -> None:
    await db.execute("DELETE FROM submissions WHERE id = $1", id_)
