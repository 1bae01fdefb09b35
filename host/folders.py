"""Walk a tree of folders, and list again only those that have changed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from remit.catalog.pacing import pace
from remit.catalog.secrets import is_secret_name

# What is in these was published by others, or is not stored as plain files.
UNSEARCHED = frozenset({".git", ".hg", ".svn", "node_modules", "site-packages", "__pycache__"})
# These say what kind of folder they lie in, as many names with a leading dot do.
SIGNS = UNSEARCHED | {"HEAD", "pyvenv.cfg", "conda-meta", "Cargo.toml", "go.mod", "pom.xml"}
SIGNS |= {"gradlew", "build.gradle", "build.gradle.kts", "pnpm-lock.yaml", "bun.lock"}
SIGNS |= {"poetry.lock", "Pipfile"}
MAX_FOLDERS = 30_000
# A folder that changed just now may change again within the same tick of its clock.
SETTLING_SECONDS = 2
# A hard link that is made from elsewhere changes no folder here.
LINKS_TRUSTED_SECONDS = 60


class TooLarge(Exception):
    pass


class Listing:
    __slots__ = ("_linked", "_linked_at", "folders", "is_closed", "path", "secret_names", "signs")

    def __init__(self, path: str) -> None:
        self.path, self.is_closed = path, False
        # These are paths, and the signs are names.
        self.folders: list[str] = []
        self.secret_names: list[str] = []
        self.signs: list[str] = []
        self._linked: list[str] = []
        self._linked_at = 0.0
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    pace()
                    if (name := entry.name)[0] == "." or name in SIGNS:
                        self.signs.append(name)
                    if not entry.is_dir(follow_symlinks=False):
                        self.secret_names += [entry.path] * is_secret_name(name)
                    elif name not in UNSEARCHED:
                        self.folders.append(entry.path)
        except PermissionError:
            self.is_closed = True

    def linked(self, now: float) -> list[str]:
        """Its files that have several names."""
        if now - self._linked_at >= LINKS_TRUSTED_SECONDS:
            self._linked, self._linked_at = linked_in(self.path)[0], now
        return self._linked


def walk(top: str, enters: Callable[[str], bool] | None = None) -> Iterator[Listing]:
    """Nearest first, through no link. Raises TooLarge."""
    pending, settled = [top], time.time() - SETTLING_SECONDS
    for count, folder in enumerate(pending):
        pace()
        if count >= MAX_FOLDERS:
            raise TooLarge
        try:
            status = os.stat(folder)
            if status.st_ctime < settled:
                listing = _remembered(folder, status.st_ino, status.st_ctime_ns)
            else:
                listing = Listing(folder)
        except OSError:
            continue
        yield listing
        pending += filter(enters, listing.folders)


@lru_cache(2 * MAX_FOLDERS)
def _remembered(folder: str, *_version: int) -> Listing:
    return Listing(folder)


def linked_in(folder: str) -> tuple[list[str], list[str]]:
    """Its files that have several names, and its folders."""
    files, folders = [], []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            pace()
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
                    files.append(entry.path)
            except FileNotFoundError:
                continue
    return files, folders
