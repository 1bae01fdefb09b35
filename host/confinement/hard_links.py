"""Files of a workspace that also have a name outside it. Writing one would change that file too.

A person's own link is kept, and mounted read-only. Installers link a store's files only to save
room, and must be able to replace them, which a mount would prevent. So those become copies.
"""

import errno
import os
import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from stat import S_IMODE, S_ISREG

from remit.host import libc
from remit.host.confinement.plan import is_within
from remit.host.folders import SETTLING_SECONDS, Listing, linked_in

COPYING_SECONDS = 20
# Each copy holds its folder open until all of these are on the disk.
BATCH = 200
SPARE_BYTES = 2**30
# A link that is made from elsewhere changes no folder here.
PACKAGES_TRUSTED_SECONDS = 3600
MAX_REMEMBERED = 4096
_PACKAGES = frozenset({"node_modules", "site-packages"})
_ENVIRONMENTS = frozenset({"pyvenv.cfg", "conda-meta"})
# An install changes the folder of packages itself, or one of these in it.
_INDEXES = ("", "/.pnpm", "/.bun", "/.store", "/pack")

_remembered: dict[str, tuple[object, list[str]]] = {}
_copying = threading.Lock()


def linked_outside(listings: list[Listing], writes_git: bool) -> list[str]:
    """What must be read-only, after copies have taken the place of all that they can."""
    now, own = time.time(), []
    stores: list[str] = []
    installed: list[str] = []
    for listing in listings:
        own += listing.linked(now)
        if signs := listing.signs:
            folder = listing.path
            stores += (f"{folder}/{name}" for name in _PACKAGES.intersection(signs))
            # A local clone links these.
            stores += [f"{folder}/.git/objects"] * (writes_git and ".git" in signs)
            installed += [f"{folder}/objects"] * (f"{folder}/refs" in listing.folders)
            installed += [folder] * (not _ENVIRONMENTS.isdisjoint(signs))
    packaged = [path for folder in stores for path in _linked_below(folder, now)]
    # pnpm also links a project's own files into `node_modules`, and those links stay.
    inodes = _inodes(own + packaged)
    names = Counter(inodes.values())
    shared = {path for path, inode in inodes.items() if names[inode] < inode[2]}
    within = tuple(f"{folder}/" for folder in (*stores, *installed))
    if borrowed := sorted(path for path in shared if path.startswith(within)):
        shared -= _copied(borrowed)
        for folder in stores:
            if any(is_within(path, folder) for path in borrowed):
                _remembered.pop(folder, None)
    return [*shared, *(listing.path for listing in listings if listing.is_closed)]


def _linked_below(top: str, now: float) -> list[str]:
    """A walk through all packages takes long, so it waits for a sign that they have changed."""
    if os.path.islink(top):
        return []
    changes = [os.stat(top + name).st_ctime for name in _INDEXES if os.path.isdir(top + name)]
    version = (changes, now // PACKAGES_TRUSTED_SECONDS)
    if (known := _remembered.get(top)) and known[0] == version:
        return known[1]
    found, pending = [], [top]
    while pending:
        files, folders = linked_in(pending.pop())
        found += files
        pending += folders
    if len(_remembered) >= MAX_REMEMBERED:
        _remembered.clear()
    if now - max(changes, default=0) > SETTLING_SECONDS:
        _remembered[top] = version, found
    return found


def _inodes(paths: list[str]) -> dict[str, tuple[int, int, int]]:
    """Each one's device, number and count of names."""
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            found[path] = (status.st_dev, status.st_ino, status.st_nlink)
    return found


def _copied(paths: list[str]) -> set[str]:
    """Those that now have no other name. The next command goes on where time ran out."""
    done, deadline = set[str](), time.monotonic() + COPYING_SECONDS
    with _copying:
        for start in range(0, len(paths), BATCH):
            with ExitStack() as cleanup, suppress(OSError):
                copies = {}
                for path in paths[start : start + BATCH]:
                    if time.monotonic() < deadline:
                        with suppress(OSError):
                            copies[path] = _Copy(path, cleanup)
                # Otherwise a crash could leave an empty file under the name.
                for copy in {each.old.st_dev: each for each in copies.values()}.values():
                    _sync(copy.folder)
                done.update(path for path, copy in copies.items() if copy.replace())
    return done


def _sync(folder: int) -> None:
    """Its whole file system at once. Syncing each file would take eight times as long."""
    libc.call("syncfs", folder) if sys.platform == "linux" else os.sync()


class _Copy:
    """Within one open folder: a job that is still running could swap a path for a link."""

    def __init__(self, path: str, cleanup: ExitStack) -> None:
        self.folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
        cleanup.callback(os.close, self.folder)
        self._name, self._draft = os.path.basename(path), f".remit-{os.urandom(6).hex()}"
        with open(self._name, "rb", opener=self._open) as source:
            self.old = old = os.fstat(source.fileno())
            room = os.fstatvfs(self.folder)
            if not S_ISREG(old.st_mode):
                raise OSError("it is not a file")
            if old.st_size + SPARE_BYTES > room.f_bavail * room.f_frsize:
                raise OSError("no room for a copy")
            with open(self._draft, "xb", opener=self._open) as copy:
                cleanup.callback(self._discard)
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fchown(copy.fileno(), old.st_uid, old.st_gid)
                _copy_attributes(source.fileno(), copy.fileno())
                os.fchmod(copy.fileno(), S_IMODE(old.st_mode))
                os.utime(copy.fileno(), ns=(old.st_atime_ns, old.st_mtime_ns))

    def replace(self) -> bool:
        """Unless the file has changed meanwhile."""
        with suppress(OSError):
            old, new = self.old, os.lstat(self._name, dir_fd=self.folder)
            written = (new.st_size, new.st_mtime_ns) != (old.st_size, old.st_mtime_ns)
            if os.path.samestat(old, new) and not written:
                os.rename(self._draft, self._name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
                return True
        return False

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self.folder)

    def _discard(self) -> None:
        with suppress(OSError):
            os.unlink(self._draft, dir_fd=self.folder)


def _copy_attributes(source: int, copy: int) -> None:
    """Access lists and capabilities are among them. Python reads them only on Linux."""
    try:
        names = os.listxattr(source) if sys.platform == "linux" else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return
    for name in names:
        os.setxattr(copy, name, os.getxattr(source, name))
