"""What is in a folder. On Linux, inotify vouches for a listing until the folder changes."""

import ctypes
import marshal
import os
import struct
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from remit.catalog.pacing import pace
from remit.host.undo.copies import id_of

# inotify misses a write through a memory map, or through a new hard link from elsewhere.
TRUST_SECONDS = 600
MAX_WATCHES = 50_000
# Where every change passes through this kernel: ext4, Btrfs, XFS, ZFS, F2FS, tmpfs and overlayfs.
LOCAL_FILE_SYSTEMS = (0xEF53, 0x9123683E, 0x58465342, 0x2FC12FC1, 0xF2F52010, 0x1021994, 0x794C7630)
# Modified, attributes, closed after writing, moved out or in, created, deleted, itself gone.
_EVENTS = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_EVENT = struct.Struct("iIII")
_OVERFLOW, _WATCH_ENDED = 0x4000, 0x8000

# Name, mode, ctime, size, mtime, inode, user, group.
Stamp = tuple[str, int, int, int, int, int, int, int]


class Listing(NamedTuple):
    # Links and special files too.
    files: list[Stamp]
    folders: list[Stamp]
    # Of the files.
    size: int
    newest: int
    digest: bytes
    hard_links: bool


def stamp_of(name: str, s: os.stat_result) -> Stamp:
    return (name, s.st_mode, s.st_ctime_ns, s.st_size, s.st_mtime_ns, s.st_ino, s.st_uid, s.st_gid)


def listing_of(stamps: list[Stamp], hard_links: bool = False) -> Listing:
    folders = [stamp for stamp in stamps if S_ISDIR(stamp[1])]
    files = [stamp for stamp in stamps if not S_ISDIR(stamp[1])] if folders else stamps
    size, newest = sum(s[3] for s in files), max((s[2] for s in files), default=0)
    return Listing(files, folders, size, newest, id_of(marshal.dumps(files, 2)), hard_links)


def read_folder(folder: int) -> Listing:
    stamps, hard_links = [], False
    with os.scandir(folder) as entries:
        for entry in entries:
            pace()
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            stamps.append(stamp_of(entry.name, status))
            if status.st_nlink > 1 and not S_ISDIR(status.st_mode):
                hard_links = True
    return listing_of(stamps, hard_links)


class Watch:
    """The kernel queues an event before the change returns, so `catch_up` misses none."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
        # Editors need watches too.
        self._most = min(MAX_WATCHES, allowed // 4)
        self._open()

    def _open(self) -> None:
        self._paths: dict[int, str] = {}
        self._listings: dict[str, tuple[int, float, Listing]] = {}
        self._opened = time.monotonic()
        self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def catch_up(self) -> None:
        stale = len(self._paths) >= self._most and time.monotonic() > self._opened + TRUST_SECONDS
        with suppress(BlockingIOError):
            while self._queue >= 0 and (events := os.read(self._queue, 2**16)):
                at = 0
                while at < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + length
                    stale |= bool(mask & _OVERFLOW)
                    self._listings.pop(self._paths.get(watch, ""), None)
                    if mask & _WATCH_ENDED:
                        self._paths.pop(watch, None)
        if stale:
            os.close(self._queue)
            self._open()

    def known(self, path: str, inode: int) -> Listing | None:
        found = self._listings.get(path)
        return found[2] if found and found[0] == inode and time.monotonic() < found[1] else None

    def read(self, path: str, folder: int) -> Listing:
        watched = (
            len(self._paths) < self._most and self._is_local(folder) and self._add(path, folder)
        )
        listing = read_folder(folder)
        if watched and not listing.hard_links:
            until = time.monotonic() + TRUST_SECONDS
            self._listings[path] = (os.fstat(folder).st_ino, until, listing)
        return listing

    def _add(self, path: str, folder: int) -> bool:
        watch = self._libc.inotify_add_watch(self._queue, b"/proc/self/fd/%d" % folder, _EVENTS)
        if watch >= 0:
            # A folder that has moved keeps its watch, which no longer speaks for its old name.
            self._listings.pop(self._paths.get(watch, ""), None)
            self._paths[watch] = path
        return bool(watch >= 0)

    def _is_local(self, folder: int) -> bool:
        status = (ctypes.c_ulong * 64)()
        return self._libc.fstatfs(folder, status) == 0 and status[0] in LOCAL_FILE_SYSTEMS


@cache
def process_watch() -> Watch | None:
    """For a process that takes one snapshot at a time."""
    with suppress(OSError):
        return Watch() if sys.platform == "linux" else None
    return None
