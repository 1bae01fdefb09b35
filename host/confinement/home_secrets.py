"""The secret files in the rest of the home folder, found in a time that its size does not change.

The nearest folders are looked at for each command. An index has the others, and a process of its
own renews that while commands are being run: `python -m THIS_MODULE HOME INDEX`.
"""

import marshal
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice

from remit.catalog.identities import fold
from remit.catalog.secrets import SECRET_PLACES
from remit.catalog.workspace import TEMPORARY_FOLDERS
from remit.host import mounts
from remit.host.confinement.memo import store
from remit.host.confinement.plan import is_within
from remit.host.folders import Listing, walk
from remit.host.secrets import holds_secrets, is_withheld

NEAREST_FOLDERS = 300
RENEW_SECONDS = 60
# The index is renewed so seldom that it takes this share of the time at most.
RENEWING_SHARE = 0.02
# The longest that a command waits for the first index, and that any is worked on.
FIRST_SECONDS, LONGEST_SECONDS = 20, 600
# What is in these was published by others. Their keys are for tests, or are lists of authorities.
TOOL_FOLDERS = (
    *(".cache", ".cargo", ".rustup", "go/pkg", ".m2", ".gradle", ".nuget", ".dotnet", ".npm"),
    *(".nvm", ".volta", ".bun", ".yarn", ".pyenv", ".rbenv", ".rvm", ".gem", ".asdf", ".sdkman"),
    *(".conda", ".pub-cache", ".local/share", ".local/lib", ".vscode", ".vscode-server"),
    *(".cursor/extensions", ".cursor-server", ".var", "snap", "Library"),
)


def secrets_in_home(home: str, tops: list[str], state: str) -> list[str]:
    """Those outside `tops`, and beside the first. The index is kept in the folder `state`."""
    home = os.path.realpath(home)
    parents = (os.path.dirname(top) for top in tops[:1])
    beside = [folder for folder in parents if folder not in ("/", *TEMPORARY_FOLDERS)]
    skipped, named = _skipped(home).union(tops, [state]), set[str]()
    for start in dict.fromkeys((*beside, home)):
        near = list(islice(walk(start, partial(_enters, skipped)), NEAREST_FOLDERS))
        named.update(p for listing in near for p in listing.secret_names if _is_secret(p))
        if len(near) < NEAREST_FOLDERS:
            skipped |= {start}
        elif is_within(start, home):
            named.update(_indexed(home, f"{state}/secret-files"))
    inside = tuple(f"{top}/" for top in tops)
    return [path for path in named if not path.startswith(inside)]


def _enters(skipped: frozenset[str], folder: str) -> bool:
    if folder in skipped or (mounts.remote and fold(folder) in mounts.remote):
        return False
    # A conda installation has its packages beside `conda-meta`.
    return not (folder.endswith(("/pkgs", "/lib", "/ssl")) and _is_conda(os.path.dirname(folder)))


def _is_conda(folder: str) -> bool:
    return os.access(f"{folder}/conda-meta", os.F_OK)


@lru_cache(8)
def _skipped(home: str) -> frozenset[str]:
    hidden = (place[2:] for place in SECRET_PLACES if place.startswith("~/"))
    return frozenset(f"{home}/{name}" for name in (*TOOL_FOLDERS, *hidden))


def _is_secret(path: str) -> bool:
    try:
        status = os.stat(path)
        return _judged(path, status.st_ino, status.st_ctime_ns, status.st_size)
    except OSError:
        return False


@lru_cache(65_536)
def _judged(path: str, *_version: int) -> bool:
    return holds_secrets(path) and is_withheld(path, writes_git=False)


def _indexed(home: str, index: str) -> list[str]:
    of, due, paths = _read(index)
    if of != home:
        _renewing(home, index).join(FIRST_SECONDS)
        of, _, paths = _read(index)
    elif time.time() > due:
        store(index, (home, time.time() + LONGEST_SECONDS, paths))
        _renewing(home, index)
    return paths if of == home else []


def _read(index: str) -> tuple[str, float, list[str]]:
    """Whose it is, when to renew it, and the paths."""
    with suppress(OSError, ValueError, EOFError, TypeError), open(index, "rb") as file:
        of, due, paths = marshal.loads(file.read())
        return of, due, paths
    return "", 0, []


def _renewing(home: str, index: str) -> threading.Thread:
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-EP", "-m", __name__, home, index]
    process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/")
    (waiting := threading.Thread(target=process.wait, daemon=True)).start()
    return waiting


def renew(home: str, index: str) -> None:
    mounts.refresh()
    began, is_first = time.time(), _read(index)[0] != home
    pending, skipped, found = [home], _skipped(home), list[str]()
    for folder in pending:
        if (took := time.time() - began) > LONGEST_SECONDS:
            break
        if is_first and took > FIRST_SECONDS / 2:
            store(index, (home, began + LONGEST_SECONDS, found))
            is_first = False
        with suppress(OSError):
            listing = Listing(folder)
            found += filter(_is_secret, listing.secret_names)
            pending += filter(partial(_enters, skipped), listing.folders)
    store(index, (home, time.time() + max(RENEW_SECONDS, took / RENEWING_SHARE), found))


if __name__ == "__main__":
    renew(*sys.argv[1:])
