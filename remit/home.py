"""The data folder, and the file in it by which commands find the running installation."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

RUNNING = "running.json"
START_SECONDS = 60
SECRET_ENDINGS = ("_TOKEN", "_KEY", "_SECRET", "_PASSWORD", "_DATABASE_URL")


class Running(NamedTuple):
    gateway_url: str
    admin_url: str
    # Where the admin app listens. That differs from `admin_url` behind a proxy. Empty if remote.
    admin_address: str
    # It lies on disk, so it can only read, and ask a person to confirm.
    read_token: str
    tenant: str
    networked: bool = False


def setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def hide_secret_settings() -> None:
    """Leave them in `os.environ` alone, so that a child gets them only if it is given that.

    `ps e` and /proc show any program of this user the environment that a process was started with.
    """
    for name in os.environ:
        if name.startswith("REMIT_") and name.endswith(SECRET_ENDINGS):
            import ctypes

            getenv = ctypes.CDLL(None).getenv
            getenv.restype = ctypes.c_void_p
            if value := getenv(os.fsencode(name)):
                ctypes.memset(value, 0, len(ctypes.string_at(value)))
            os.unsetenv(name)


def data_folder() -> Path:
    return Path(os.path.abspath(os.path.expanduser(setting("REMIT_HOME") or "~/.remit")))


@contextmanager
def announcing(folder: Path) -> Iterator[Callable[[Running], None]]:
    """The file is locked while this process lives, and is empty until the process is ready."""
    path = folder / RUNNING
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield lambda running: print(json.dumps(running._asdict()), file=file, flush=True)
        finally:
            path.unlink(missing_ok=True)


def find_running(folder: Path, patience: float = 0) -> Running | None:
    """Waits for an installation that is starting, and `patience` seconds for one to begin."""
    began = time.monotonic()
    while True:
        text = _announced(folder / RUNNING)
        if text and text.endswith("\n"):
            return Running(**json.loads(text))
        if time.monotonic() - began >= (patience if text is None else START_SECONDS):
            return None
        time.sleep(0.05)


def _announced(path: Path) -> str | None:
    """A file that nobody has locked is from a killed process, whose ports may be another's now."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
