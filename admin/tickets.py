"""What a stranger's browser carries from one request to the next, so that nothing is stored."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct

from remit.store.database import Database

T = TypeVar("T", bound=Struct)
LIFE_SECONDS = 600


def issue(db: Database, contents: Struct) -> str:
    """Text for a URL that nobody else can read or alter."""
    plain = msgspec.msgpack.encode((int(time.time()) + LIFE_SECONDS, contents))
    return urlsafe_b64encode(db.keys.seal(type(contents).__name__, plain)).decode().rstrip("=")


def read(db: Database, ticket: str, shape: type[T]) -> T | None:
    """None if it is forged, is of another shape, or has expired."""
    with suppress(ValueError):
        plain = db.keys.unseal(shape.__name__, urlsafe_b64decode(ticket + "=="))
        expires, contents = msgspec.msgpack.decode(plain)
        if time.time() < expires:
            return msgspec.convert(contents, shape)
    return None
