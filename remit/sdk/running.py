"""The file in the data folder by which others find the running installation."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress

from .light import NamedTuple, loads

RUNNING = "running.json"
START_SECONDS = 60


class Running(NamedTuple):
    gateway_url: str
    admin_url: str
    # Where the admin app listens. That differs from `admin_url` behind a proxy. Empty if remote.
    admin_address: str
    # It lies on disk, so it can only read, and ask a person to confirm.
    read_token: str
    tenant: str
    networked: bool = False


def find_running(folder: str | os.PathLike[str], patience: float = 0) -> Running | None:
    """Waits for an installation that is starting, and `patience` seconds for one to begin."""
    began = time.monotonic()
    while True:
        text = _announced(os.path.join(folder, RUNNING))
        if text and text.endswith("\n"):
            # A gateway that is newer than this SDK may say more.
            return Running(**{k: v for k, v in loads(text).items() if k in Running._fields})
        if time.monotonic() - began >= (patience if text is None else START_SECONDS):
            return None
        time.sleep(0.05)


def _announced(path: str) -> str | None:
    """A file that nobody has locked is from a killed process, whose ports may be another's now."""
    with suppress(FileNotFoundError), open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
