"""Each refresh token is replaced by the next when it is used.

A client whose answer was lost, or whose parallel calls each found the access token expired, sends
one refresh token several times. For a moment, all of those get the same successor. The line never
forks, so two holders of it still collide at a later refresh.
"""

from datetime import timedelta

from store.database import Database
from store.signins import fingerprint

REPEAT_WINDOW = timedelta(seconds=30)


def successor_of(db: Database, token: str) -> str:
    """Derived, so that it can be given again without being stored."""
    return f"{token.partition('.')[0]}.{db.keys.digest(f'refresh {token}'.encode()).hex()}"


async def rotate(db: Database, delegation: str, token: str) -> str | None:
    """The next refresh token. None if this one is being reused."""
    following = successor_of(db, token)
    async with db.connection() as connection:
        rotated = await connection.fetchval(
            """
            UPDATE oauth_grants
            SET refresh = $3, refreshed_at = CASE WHEN refresh = $2 THEN now() ELSE refreshed_at END
            WHERE delegation = $1
                AND (refresh = $2 OR refresh = $3 AND refreshed_at > now() - $4::interval)
            RETURNING true
            """,
            *(delegation, fingerprint(token), fingerprint(following), REPEAT_WINDOW),
        )
    return following if rotated else None
