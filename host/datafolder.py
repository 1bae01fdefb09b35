"""The data folder: one process at a time, private files, and the master key."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from remit.errors import Refused
from remit.sdk import sessionfile

MIN_KEY_CHARACTERS = 32
# Postgres takes room for its log in pieces of this size.
FULL_BYTES = 2**24
write_private = partial(sessionfile.write_private, durable=True)


class FolderInUse(Refused):
    pass


def try_lock(file: IO[bytes]) -> bool:
    """The lock lasts until every process that shares this open file has closed it or died."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise Refused(f"{folder} is a file. Set REMIT_HOME to a folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "remit.lock").open("ab") as lock:
        if not try_lock(lock):
            raise FolderInUse(
                f"Another Remit is using {folder}. Stop it, or set REMIT_HOME to another folder."
            )
        yield


def strong_token(variable: str, where: str = "") -> str | None:
    if 0 < len(token := os.environ.get(variable, "").strip()) < MIN_KEY_CHARACTERS:
        raise Refused(f"{where}{variable} needs at least {MIN_KEY_CHARACTERS} characters.")
    return token or None


def is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < FULL_BYTES
    return False


def master_key(folder: Path) -> bytes:
    """REMIT_SECRET_KEY, or else the folder's own key, which is made on first use."""
    source, key = "REMIT_SECRET_KEY", os.fsencode(os.environ.get("REMIT_SECRET_KEY", ""))
    if not key:
        path = folder / "master.key"
        if not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(path, secrets.token_hex(32).encode() + b"\n", replace=False)
        source, key = str(path), path.read_bytes()
    if len(key.strip()) < MIN_KEY_CHARACTERS:
        raise Refused(
            f"The master key in {source} is shorter than {MIN_KEY_CHARACTERS} characters. "
            "`openssl rand -hex 32` makes a good one."
        )
    return key.strip()
