"""One-time sign-in links, and the browsers that are signed in."""

import hashlib
import hmac
import secrets
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from remit.store.database import Database

Method = Literal["link", "password", "oidc"]
LINK_LIFE = timedelta(minutes=10)
# Short for a provider, because its changes to someone's groups arrive only when they sign in.
SIGN_IN_LIFE: dict[Method, timedelta] = {
    "link": timedelta(days=7),
    "password": timedelta(days=7),
    "oidc": timedelta(hours=12),
}


def fingerprint(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class SignIn(Struct, frozen=True):
    person: str
    key_fingerprint: bytes

    def has_key(self, browser_key: str) -> bool:
        return hmac.compare_digest(self.key_fingerprint, fingerprint(browser_key))


async def create_link(db: Database, person: str) -> str:
    """The secret of a new link."""
    secret = secrets.token_urlsafe(24)
    await db.execute("DELETE FROM sign_in_links WHERE expires_at <= now()")
    await db.execute(
        "INSERT INTO sign_in_links (secret, person, expires_at)"
        " VALUES ($1, $2, now() + $3::interval)",
        fingerprint(secret),
        person,
        LINK_LIFE,
    )
    return secret


async def link_person(db: Database, secret: str, *, spend: bool = False) -> str | None:
    """Whom a link signs in."""
    link = "FROM sign_in_links WHERE secret = $1 AND expires_at > now()"
    query = f"DELETE {link} RETURNING person" if spend else f"SELECT person {link}"
    person: str | None = await db.fetchval(query, fingerprint(secret))
    return person


async def sign_in(db: Database, person: str, browser_key: str, method: Method) -> str:
    """Record the sign-in and return its cookie."""
    cookie = secrets.token_urlsafe(32)
    async with db.change(person) as change:
        await change.connection.execute("DELETE FROM sign_ins WHERE expires_at <= now()")
        await change.connection.execute(
            "INSERT INTO sign_ins (cookie, browser_key, person, expires_at)"
            " VALUES ($1, $2, $3, now() + $4::interval)",
            fingerprint(cookie),
            fingerprint(browser_key),
            person,
            SIGN_IN_LIFE[method],
        )
        change.record("sign-in", person=person, method=method)
    return cookie


async def find_sign_in(db: Database, cookie: str) -> SignIn | None:
    row = await db.fetchrow(
        "SELECT person, browser_key FROM sign_ins WHERE cookie = $1 AND expires_at > now()",
        fingerprint(cookie),
    )
    return SignIn(*row) if row else None


async def sign_out(db: Database, cookie: str) -> None:
    await db.execute("DELETE FROM sign_ins WHERE cookie = $1", fingerprint(cookie))
