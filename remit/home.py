"""Settings from the environment, the data folder, and announcing a running installation in it."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from remit.sdk.running import RUNNING
from remit.sdk.running import Running as Running
from remit.sdk.running import find_running as find_running

SECRET_ENDINGS = ("_TOKEN", "_KEY", "_SECRET", "_PASSWORD", "_DATABASE_URL", "_OUTBOUND_PROXY")
KILLED = "Remit was killed or crashed the last time that it ran here"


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


def was_killed(folder: Path) -> bool:
    """Given that nothing runs there now."""
    return (folder / RUNNING).exists()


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
