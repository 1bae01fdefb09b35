"""What the event loop may ask about a path, since the answer needs no disk and no server.

Linux 5.12 and later answer from their cache of names, or say that they cannot. Elsewhere only the
table of mounts tells what could hang.
"""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Callable
from stat import S_ISLNK, S_ISREG
from typing import Literal

from remit.catalog.identities import fold
from remit.host import mounts

# "plain" exists, meets no symbolic link, and is no file with a second hard link.
Seen = Literal["plain", "absent", "unknown"]

_OPENAT2, _AT_FDCWD, _AT_EMPTY_PATH, _AT_STATX_DONT_SYNC = 437, -100, 0x1000, 0x4000
_RESOLVE_NO_SYMLINKS, _RESOLVE_CACHED, _STATX_TYPE, _STATX_NLINK = 0x04, 0x20, 0x1, 0x4
_links_and_mode = struct.Struct("16xI8xH").unpack_from


def glance(path: str) -> Seen:
    """For an absolute path without dot segments."""
    if mounts.remote:
        below = f"{fold(path)}/"
        if any(below.startswith(f"{mount}/") for mount in mounts.remote):
            return "unknown"
    try:
        return _look(path)
    except ValueError:
        return "unknown"


def _on_the_disk(path: str) -> Seen:
    here = ""
    for name in path.split("/")[1:]:
        try:
            status = os.lstat(here := f"{here}/{name}")
        except OSError as error:
            return "absent" if error.errno == errno.ENOENT else "unknown"
        if S_ISLNK(status.st_mode) or (S_ISREG(status.st_mode) and status.st_nlink > 1):
            return "unknown"
    return "plain"


def _from_the_cache() -> Callable[[str], Seen] | None:
    if sys.platform != "linux":
        return None
    # Neither call waits, so neither need let go of the GIL.
    libc = ctypes.PyDLL(None, use_errno=True)
    syscall, statx, close = libc.syscall, getattr(libc, "statx", None), libc.close
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS | _RESOLVE_CACHED)
    size, status = ctypes.c_size_t(len(how)), ctypes.create_string_buffer(256)
    flags, wanted = _AT_EMPTY_PATH | _AT_STATX_DONT_SYNC, _STATX_TYPE | _STATX_NLINK
    if not statx:
        return None

    def look(path: str) -> Seen:
        opened = syscall(_OPENAT2, _AT_FDCWD, path.encode(), how, size)
        if opened < 0:
            return "absent" if ctypes.get_errno() == errno.ENOENT else "unknown"
        failed = statx(opened, b"", flags, wanted, status)
        close(opened)
        links, mode = _links_and_mode(status)
        return "unknown" if failed or (links > 1 and S_ISREG(mode)) else "plain"

    # An older kernel refuses, as do some sandboxes.
    # Any kernel may refuse once, if a mount is changing anywhere on the machine.
    return look if any(look("/") == "plain" for _ in range(100)) else None


_look = _from_the_cache() or _on_the_disk
