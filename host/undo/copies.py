"""Where copies rest: one private SQLite file, in which equal content is stored once."""

import fcntl
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from stat import S_ISDIR, S_ISREG

import msgspec
from msgspec import Struct

ID_BYTES = 20
CHUNK_BYTES = 2**20
# Other writers wait for a transaction, so none grows beyond this.
BATCH_BYTES = 2**24
BUSY_SECONDS = 30

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS objects (id BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS folders (
    path BLOB PRIMARY KEY, signature BLOB NOT NULL, tree BLOB NOT NULL, stamps BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, record INTEGER NOT NULL, session TEXT NOT NULL,
    began INTEGER NOT NULL, ended INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS entries_by_record ON entries (record);
CREATE INDEX IF NOT EXISTS entries_by_session ON entries (session);
CREATE INDEX IF NOT EXISTS entries_by_end ON entries (max(began, ended), began, record);
"""
# By file and inode, so that a file which was deleted is not written to.
_idle: dict[tuple[str, int], sqlite3.Connection] = {}


class Shelf(Struct, frozen=True):
    """What a worker process needs to find the copies."""

    file: str
    max_bytes: int
    # Remit's own data folder, which is never copied.
    private: str

    @property
    def max_snapshot_bytes(self) -> int:
        return self.max_bytes // 2


class Node(Struct, frozen=True, array_like=True):
    # As in `stat`, with the kind of file.
    mode: int
    owner: tuple[int, int]
    # A file's chunks by their ids, a link's target, or the id of a folder's tree.
    content: bytes

    @property
    def is_folder(self) -> bool:
        return S_ISDIR(self.mode)

    @property
    def chunks(self) -> list[bytes]:
        size = len(self.content) if S_ISREG(self.mode) and self.content != UNREAD else 0
        return [self.content[at : at + ID_BYTES] for at in range(0, size, ID_BYTES)]


# Build output, a socket or a device. Undo leaves it as it finds it.
PASSED_OVER = Node(0, (0, 0), b"")
# The content of what a call has made unreadable.
UNREAD = b"?"

Tree = dict[bytes, Node]
_decode_tree = msgspec.msgpack.Decoder(Tree).decode


def id_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:ID_BYTES]


class Copies:
    def __init__(self, shelf: Shelf, sql: sqlite3.Connection) -> None:
        self.shelf, self.sql = shelf, sql
        self._objects: dict[bytes, bytes] = {}
        self._folders: list[tuple[bytes, bytes, bytes, bytes]] = []
        self._bytes = 0

    def put(self, data: bytes) -> bytes:
        self._objects[name := id_of(data)] = data
        self._bytes += len(data)
        if self._bytes > BATCH_BYTES:
            self.flush()
        return name

    def put_tree(self, tree: Tree) -> bytes:
        return self.put(msgspec.msgpack.encode(dict(sorted(tree.items()))))

    def note_folder(self, path: bytes, signature: bytes, tree: bytes, stamps: bytes) -> None:
        self._folders.append((path, signature, tree, stamps))

    def folders_in(self, top: bytes, below: bool) -> dict[bytes, tuple[bytes, bytes]]:
        """The signature and the tree of a folder, and perhaps of each below it."""
        query = "SELECT path, signature, tree FROM folders WHERE path >= ? AND path < ?"
        rows = self.sql.execute(query, (top, top + (b"0" if below else b"\0")))
        return {row[0]: row[1:] for row in rows}

    def flush(self) -> None:
        """Add what was put to the open transaction. Only a full batch is committed here."""
        self.sql.executemany("INSERT OR IGNORE INTO objects VALUES (?, ?)", self._objects.items())
        self.sql.executemany("REPLACE INTO folders VALUES (?, ?, ?, ?)", self._folders)
        if self._bytes > BATCH_BYTES:
            self.sql.commit()
        self._objects, self._folders, self._bytes = {}, [], 0

    def get(self, name: bytes) -> bytes:
        data = self._objects.get(name)
        if data is None:
            row = self.sql.execute("SELECT data FROM objects WHERE id = ?", (name,)).fetchone()
            data = row[0] if row else b""
        if id_of(data) != name:
            raise sqlite3.DatabaseError("a copy is damaged")
        return data

    def tree(self, node: Node | None) -> Tree:
        readable = node and node.is_folder and node.content != UNREAD
        return _decode_tree(self.get(node.content)) if node and readable else {}

    def size(self) -> int:
        pages, free, each = (
            self.sql.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * each)


@contextmanager
def open_copies(shelf: Shelf, *, alone: bool = False, durable: bool = True) -> Iterator[Copies]:
    """Commits on leaving. Whoever deletes objects must be `alone`.

    What is not `durable` reaches the disk with the next commit that is.
    """
    folder = os.path.dirname(shelf.file)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    lock = os.open(folder, os.O_RDONLY)
    try:
        if not os.path.exists(shelf.file):
            fcntl.flock(lock, fcntl.LOCK_EX)
            _create(shelf.file)
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        with _connection(shelf.file) as sql, sql:
            sql.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            copies = Copies(shelf, sql)
            yield copies
            copies.flush()
    finally:
        os.close(lock)


def _create(file: str) -> None:
    if not os.path.exists(file):
        os.close(os.open(draft := f"{file}.new", os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
        with closing(sqlite3.connect(draft)) as sql:
            sql.executescript(_SCHEMA)
        os.rename(draft, file)


@contextmanager
def _connection(file: str) -> Iterator[sqlite3.Connection]:
    """One stays open: closing the last would fold the log into the file, after every call."""
    key = (file, os.stat(file).st_ino)
    if not (sql := _idle.pop(key, None)):
        sql = sqlite3.connect(file, BUSY_SECONDS, check_same_thread=False)
        sql.executescript(f"PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {BATCH_BYTES}")
    try:
        yield sql
    except BaseException:
        sql.close()
        raise
    if _idle.setdefault(key, sql) is not sql:
        sql.close()
