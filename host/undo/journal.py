"""For each call, its files before it ran and after it ended. Old entries make room for new."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.errors import Refused
from remit.host.undo.copies import UNREAD, Copies, Node, Shelf, open_copies
from remit.host.undo.listings import Watch, process_watch
from remit.host.undo.snapshot import Extent, Snapshot, TooLarge, Unkeepable

DAYS = 7
DEFAULT_MIB = 4096
MAX_ENTRIES = 50_000
LARGE_FILE_BYTES = 2**20
# An entry without a record is for a call that is being decided, or whose gateway died then.
DECIDING_NANOSECONDS = 600 * 10**9
FAILURES = (Unkeepable, OSError, sqlite3.Error)
# Marks a tree's id. A file may hold the very bytes of a tree, so the id alone says too little.
_WALKED = b"tree"


class Entry(Struct):
    id: int
    # The call's position in the audit chain.
    record: int
    session: str
    began: int
    # Zero until the call's end is reported.
    ended: int
    targets: Sequence[Extent]
    # Whether it covers the workspace, and not just what the call names.
    checkpoint: bool = False
    before: list[Node | None] = []
    after: list[Node | None] | None = None
    entered: set[bytes] = set()
    # Changed between the call's end and the look that followed it.
    late: list[bytes] = []
    # Why nothing was kept.
    problem: str = ""
    undone: bool = False
    # Whether it holds what an undo replaced.
    by_undo: bool = False
    # Why a checkpoint left out the large files.
    gap: str = ""


def shelf_in(data_folder: str, tenant: str) -> Shelf:
    mebibytes = os.environ.get("REMIT_UNDO_MIB", "").strip() or str(DEFAULT_MIB)
    if not mebibytes.isdecimal():
        raise Refused(f"REMIT_UNDO_MIB must be a whole number of MiB, not {mebibytes!r}.")
    folder = os.path.realpath(data_folder)
    return Shelf(f"{folder}/undo/{tenant}.db", int(mebibytes) << 20, folder)


def cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = f"of an error: {error.strerror}"
    else:
        text = str(error) if isinstance(error, Unkeepable) else f"of an error: {error}"
    return text.encode(errors="replace").decode()


def keep(shelf: Shelf, entry: Entry, in_worker: bool = False) -> Entry:
    """Copy the entry's targets, and store it. If that fails, the result has a `problem`."""
    try:
        # Nothing runs before the entry has its record, which `add` then makes durable.
        with open_copies(shelf, durable=bool(entry.record)) as copies:
            watch = process_watch() if in_worker else None
            try:
                _take(copies, entry, watch)
            except (Unkeepable, OSError) as error:
                # What was copied so far is committed, and spares the next try that work.
                entry.problem, entry.targets = cause(error), []
            save(copies, entry)
            full = copies.size() > shelf.max_bytes
        # An undo still needs its copies, which may be the oldest. It makes room when it ends.
        if full and not entry.by_undo:
            prune(shelf)
    except FAILURES as error:
        entry.problem = cause(error)
    return entry


def _take(copies: Copies, entry: Entry, watch: Watch | None) -> None:
    snapshot = Snapshot(copies, entry.began if entry.by_undo else 0, (), watch)
    try:
        entry.before, entry.entered = snapshot.take(entry.targets), snapshot.entered
    except TooLarge as error:
        if entry.gap or not (entry.checkpoint and copies.shelf.max_bytes):
            raise
        # A build runs all the same, so a data set must not cost the code its copy.
        entry.gap = cause(error)
        entry.targets = [replace(target, largest=LARGE_FILE_BYTES) for target in entry.targets]
        _take(copies, entry, watch)


def prepare(shelf: Shelf, targets: Sequence[Extent], in_worker: bool = False) -> None:
    """Copy ahead of need, so that the first checkpoint finds little left to do."""
    with open_copies(shelf, durable=False) as copies:
        with suppress(Unkeepable, OSError):
            Snapshot(copies, watch=process_watch() if in_worker else None).take(targets)
        full = copies.size() > shelf.max_bytes
    if full:
        prune(shelf)


def add(shelf: Shelf, entries: Sequence[Entry]) -> None:
    with open_copies(shelf) as copies:
        for entry in entries:
            save(copies, entry)


def discard(shelf: Shelf, entries: Sequence[Entry]) -> None:
    with open_copies(shelf, durable=False) as copies:
        copies.sql.executemany("DELETE FROM entries WHERE id = ?", [(e.id,) for e in entries])


def finish(shelf: Shelf, record: int, session: str, ended: int, in_worker: bool = False) -> None:
    """Look at the files again. If that fails, undo will ask before it replaces any."""
    with open_copies(shelf) as copies:
        for entry in find(copies, session, record):
            if not (entry.problem or entry.ended):
                watch = process_watch() if in_worker else None
                snapshot = Snapshot(copies, ended, entry.entered, watch)
                with suppress(Unkeepable, OSError):
                    entry.after, entry.ended = snapshot.take(entry.targets), ended
                    entry.late = snapshot.late
                    save(copies, entry)
                    copies.sql.commit()
        full = copies.size() > shelf.max_bytes
    if full:
        prune(shelf)


def save(copies: Copies, entry: Entry) -> None:
    copies.flush()
    row = (entry.id or None, entry.record, entry.session, entry.began, entry.ended)
    query = "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)"
    entry.id = copies.sql.execute(query, (*row, msgspec.msgpack.encode(entry))).lastrowid or 0


def find(copies: Copies, session: str, record: int = 0) -> list[Entry]:
    """One record's entries, or else those of all the session's calls. Oldest first."""
    if record:
        return list(_entries(copies, "record = ? AND +session = ? ORDER BY began", record, session))
    found = _entries(copies, "session = ? AND record > 0 ORDER BY began", session)
    return [entry for entry in found if not entry.by_undo]


def newest(copies: Copies) -> Iterator[Entry]:
    return _entries(copies, "record > 0 ORDER BY id DESC")


def during(copies: Copies, entry: Entry) -> Iterator[Entry]:
    """The other calls that ran while this one did."""
    where = "record NOT IN (0, ?) AND began < ? AND max(began, ended) > ?"
    return _entries(copies, where, entry.record, entry.ended, entry.began)


def _entries(copies: Copies, where: str, *values: object) -> Iterator[Entry]:
    with closing(copies.sql.execute(f"SELECT id, body FROM entries WHERE {where}", values)) as rows:
        for number, body in rows:
            entry = msgspec.msgpack.decode(body, type=Entry)
            entry.id = number
            yield entry


def prune(shelf: Shelf) -> None:
    """Keep the newest entries that are young enough and fit, and erase all else."""
    if not os.path.exists(shelf.file):
        return
    with open_copies(shelf, alone=True) as copies:
        sql, now = copies.sql, time.time_ns()
        sql.execute(
            "DELETE FROM entries WHERE began < ? OR (record = 0 AND began < ?)",
            (now - DAYS * 86400 * 10**9, now - DECIDING_NANOSECONDS),
        )
        # With what the file spends on finding an object.
        sizes = dict(sql.execute("SELECT id, length(data) + 100 FROM objects"))
        live: set[bytes] = set()
        room = shelf.max_bytes * 3 // 4
        for count, entry in enumerate(_entries(copies, "true ORDER BY record > 0, id DESC")):
            needed = _objects(copies, [*entry.before, *(entry.after or ())], live)
            room -= sum(sizes.get(name, 0) for name in needed) + len(msgspec.msgpack.encode(entry))
            if count and entry.record and (room < 0 or count >= MAX_ENTRIES):
                sql.execute("DELETE FROM entries WHERE id <= ? AND record > 0", (entry.id,))
                break
            live |= needed
        sql.executemany("DELETE FROM objects WHERE id = ?", [(n,) for n in sizes.keys() - live])
        folders = sql.execute("SELECT path, tree FROM folders").fetchall()
        dead = [(path,) for path, tree in folders if _WALKED + tree not in live]
        sql.executemany("DELETE FROM folders WHERE path = ?", dead)
        sql.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")


def _objects(copies: Copies, nodes: list[Node | None], known: set[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    while nodes:
        node = nodes.pop()
        if node and node.is_folder and node.content != UNREAD:
            if (walked := _WALKED + node.content) not in known and walked not in found:
                found |= {walked, node.content}
                nodes += copies.tree(node).values()
        elif node:
            found.update(node.chunks)
    return found - known
