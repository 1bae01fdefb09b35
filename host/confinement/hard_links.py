"""Files of a workspace that also have a name outside it. Writing one would change that file too."""

import os
import time
from collections import Counter
from contextlib import suppress
from functools import lru_cache

from remit.host.secrets import MAX_FOLDERS, UNSEARCHED

# Each is a mount. Past this many, their folders stand for them.
MAX_GUARDED = 100
# A link that is made from outside changes no folder here, so a listing is trusted only this long.
TRUSTED_SECONDS = 60
_PACKAGES = ("node_modules", "site-packages")


def linked_outside(tops: list[str]) -> list[str]:
    """What must be read-only. Not installed packages: installers link those, and replace them."""
    files, closed, packages = _walk(tops, UNSEARCHED)
    # pnpm also links a project's own files into `node_modules`.
    inodes = _inodes([*files, *_walk(packages, frozenset())[0]] if files else [])
    names = Counter(inodes.values())
    found = {path for path in files if path in inodes and names[inodes[path]] < inodes[path][2]}
    found.update(closed)
    while len(found) > MAX_GUARDED and (inner := found.difference(tops)):
        depth = max(path.count("/") for path in inner)
        deepest = {path for path in inner if path.count("/") == depth}
        found = found - deepest | set(map(os.path.dirname, deepest))
    return sorted(found)


def _walk(tops: list[str], skipped: frozenset[str]) -> tuple[list[str], list[str], list[str]]:
    """The files with several names, the folders that cannot be listed, and those of packages."""
    pending, seen = list(tops), set[str]()
    files: list[str] = []
    closed, packages = [], []
    now = time.time()
    while pending and (skipped or len(seen) < MAX_FOLDERS):
        if (folder := pending.pop()) in seen:
            continue
        seen.add(folder)
        try:
            status = os.stat(folder)
            age = now if now - status.st_ctime < 2 else now // TRUSTED_SECONDS
            folders, linked = _listing(folder, status.st_ino, status.st_ctime_ns, age)
        except PermissionError:
            closed.append(folder)
            continue
        except OSError:
            continue
        files += linked
        for name in folders:
            if name == "objects" and "refs" in folders:
                # A local clone links these, and must be able to add more.
                continue
            if name not in skipped:
                pending.append(f"{folder}/{name}")
            elif name in _PACKAGES:
                packages.append(f"{folder}/{name}")
    return files, closed, packages


@lru_cache(2 * MAX_FOLDERS)
def _listing(folder: str, *_version: object) -> tuple[tuple[str, ...], tuple[str, ...]]:
    folders, linked = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
                    linked.append(entry.path)
            except FileNotFoundError:
                continue
    return tuple(folders), tuple(linked)


def _inodes(paths: list[str]) -> dict[str, tuple[int, int, int]]:
    """Each one's device, number and count of names."""
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            found[path] = (status.st_dev, status.st_ino, status.st_nlink)
    return found
