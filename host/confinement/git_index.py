"""Git's index: a copy for the sandbox, and a check of one that confined code has written."""

import os
import struct

from remit.host.confinement.plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
ASSUME_UNCHANGED, EXTENDED = 0x80, 0x4000
# Where an entry has these.
MODIFIED, OBJECT = 8, 40
CHECKSUM, LONG_CHECKSUM, LONG_NAME = 20, 32, 0xFFF


def pass_over_hidden(plan: Plan) -> None:
    """Show a confined git an index in which hidden files count as unchanged.

    `git diff` would stop at the first. Also adds a remark if this keeps a change from git.
    """
    for index, (top, names) in plan.git_indexes.items():
        try:
            with open(os.open(index, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data, written = bytearray(file.read() or b""), os.fstat(file.fileno()).st_mtime
            marked = _mark(data, tuple(map(os.fsencode, names)), int(written))
        except (OSError, ValueError, IndexError, struct.error):
            continue
        if marked:
            plan.replaced = (*plan.replaced, (index, bytes(data)))
        changed = [name for name, recorded in marked.items() if _now(f"{top}/{name}") != recorded]
        if changed and "git" in plan.line.split():
            remark = f"Remit kept git from seeing changes to {', '.join(changed[:5])}."
            plan.remark = f"{plan.remark} {remark}".lstrip()


def leads_out(data: bytes) -> bool:
    """Git checks a path that it adds to the index, and trusts those that it finds there."""
    misread = 0
    for checksum in (CHECKSUM, LONG_CHECKSUM) if data.startswith(b"DIRC") else ():
        names: list[bytes] = []
        try:
            names.extend(name for _, name in entries(data, checksum))
        except IndexError:
            # Another git may be writing it.
            pass
        except ValueError:
            misread += 1
        paths = b"\0%b\0" % b"\0".join(names).lower()
        parts = paths.replace(b"\0", b"/")
        if b"\0/" in paths or b"/../" in parts or b"/.git/" in parts:
            return True
    return misread == 2


def entries(data: bytes, checksum: int = CHECKSUM) -> "Iterator[tuple[int, bytes]]":
    """Where each starts, and its path."""
    at, name, is_packed = 12, b"", data[7] == 4
    for _ in range(int.from_bytes(data[8:12])):
        start = at + OBJECT + checksum + 2
        flags = data[start - 2] << 8 | data[start - 1]
        start += 2 * bool(flags & EXTENDED)
        kept = b""
        if is_packed:
            # How much of the last path to drop, seven bits at a time.
            dropped = data[start] & 0x7F
            while data[start] & 0x80 and dropped < len(data):
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            kept, start = name[: max(len(name) - dropped, 0)], start + 1
        if (end := data.find(0, start)) < 0:
            raise IndexError(start)
        name = kept + data[start:end]
        if min(len(name), LONG_NAME) != flags & LONG_NAME or len(name) > 2**16:
            raise ValueError("not an index")
        yield at, name
        at = end + 1 if is_packed else at + ((end - at + 8) & ~7)


def _mark(data: bytearray, names: tuple[bytes, ...], written: int) -> dict[str, tuple[int, int]]:
    """Gives the time and size of each entry that is one of the names, or lies in one."""
    if data[:8] not in HEADERS or not any(n + b"\0" in data or n + b"/" in data for n in names):
        return {}
    from hashlib import sha1

    # With longer object names, entries have another form.
    if data[-CHECKSUM:] != sha1(data[:-CHECKSUM]).digest() and any(data[-CHECKSUM:]):
        return {}
    marked, folders = {}, tuple(name + b"/" for name in names)
    for at, name in entries(bytes(data)):
        modified, size = struct.unpack_from(">I24xI", data, at + MODIFIED)
        if (name + b"/").startswith(folders):
            data[at + OBJECT + CHECKSUM] |= ASSUME_UNCHANGED
            marked[os.fsdecode(name)] = (modified, size)
        elif modified >= written:
            # Git doubts an entry that is as new as its index, and the copy is newer.
            struct.pack_into(">I", data, at + MODIFIED, 0)
    data[-CHECKSUM:] = sha1(data[:-CHECKSUM]).digest()
    return marked


def _now(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return int(status.st_mtime), status.st_size
