"""The sign-in password of a Remit that runs as a service. Only its scrypt hash is on disk."""

import asyncio
import hashlib
import hmac
import secrets
import time
from pathlib import Path
from unicodedata import normalize

from remit.errors import Refused
from remit.host.datafolder import write_private

FILE = "password.scrypt"
MIN_CHARACTERS = 12
SALT_BYTES = 16
FREE_TRIES = 5
# Between further tries. It does not grow, since whoever guesses could then lock the person out.
PAUSE_SECONDS = 10


def _hash(password: str, salt: bytes) -> bytes:
    typed = normalize("NFKC", password.strip()).encode()
    return hashlib.scrypt(typed, salt=salt, n=2**17, r=8, p=1, maxmem=2**28)


def set_password(folder: Path, password: str) -> None:
    salt = secrets.token_bytes(SALT_BYTES)
    write_private(folder / FILE, salt + _hash(password, salt))


class Password:
    """Read once, so that replacing the file lets nobody in while Remit runs."""

    def __init__(self, folder: Path) -> None:
        try:
            stored = (folder / FILE).read_bytes()
        except FileNotFoundError:
            raise Refused("No sign-in password is set. Run `remit service install`.") from None
        self._salt, self._expected = stored[:SALT_BYTES], stored[SALT_BYTES:]
        self._tries, self._next_try = 0, 0.0

    async def check(self, password: str) -> None:
        if time.monotonic() < self._next_try:
            raise Refused(f"Too many wrong passwords. Wait {PAUSE_SECONDS} seconds.")
        self._tries += 1
        if self._tries >= FREE_TRIES:
            self._next_try = time.monotonic() + PAUSE_SECONDS
        given = await asyncio.to_thread(_hash, password, self._salt)
        if not hmac.compare_digest(given, self._expected):
            raise Refused("That is not the password.")
        self._tries, self._next_try = 0, 0.0
