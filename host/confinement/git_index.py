"""Show a confined git an index in which hidden files count as unchanged.

Git would take them for changed or deleted, and `git diff` would stop at the first.
"""

import os
import struct

from remit.host.confinement.plan import Plan

HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
ASSUME_UNCHANGED, EXTENDED = 0x80, 0x40
# Where an entry has these.
MODIFIED, FLAGS, NAME = 8, 60, 62
CHECKSUM = 20


def pass_over_hidden(plan: Plan) -> None:
    """Adds the copies to the plan, and a remark if they keep a change from git."""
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


def _mark(data: bytearray, names: tuple[bytes, ...], written: int) -> dict[str, tuple[int, int]]:
    """Gives the time and size of each entry that is one of the names, or lies in one."""
    if data[:8] not in HEADERS or not any(n + b"\0" in data or n + b"/" in data for n in names):
        return {}
    from hashlib import sha1

    # With longer object names, entries have another form.
    if data[-CHECKSUM:] != sha1(data[:-CHECKSUM]).digest() and any(data[-CHECKSUM:]):
        return {}
    marked, at, folders = {}, 12, tuple(name + b"/" for name in names)
    for _ in range(int.from_bytes(data[8:12])):
        start = at + NAME + 2 * bool(data[at + FLAGS] & EXTENDED)
        end = data.index(0, start)
        modified, size = struct.unpack_from(">I24xI", data, at + MODIFIED)
        if (data[start:end] + b"/").startswith(folders):
            data[at + FLAGS] |= ASSUME_UNCHANGED
            marked[os.fsdecode(bytes(data[start:end]))] = (modified, size)
        elif modified >= written:
            # Git doubts an entry that is as new as its index, and the copy is newer.
            struct.pack_into(">I", data, at + MODIFIED, 0)
        at += (end - at + 8) & ~7
    data[-CHECKSUM:] = sha1(data[:-CHECKSUM]).digest()
    return marked


def _now(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return int(status.st_mtime), status.st_size
