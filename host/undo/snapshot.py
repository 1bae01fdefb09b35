"""Copy what lies at some paths. A folder whose entries look as they did costs only its listing."""

import marshal
import os
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import nullcontext
from errno import ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR
from stat import S_ISDIR, S_ISLNK, S_ISREG, S_ISVTX
from typing import NamedTuple

from msgspec import Struct
from msgspec.msgpack import encode

from remit.catalog.identities.reach import name_could_match
from remit.host.confinement.plan import RESERVED
from remit.host.undo.copies import CHUNK_BYTES, PASSED_OVER, UNREAD, Copies, Node, Tree, id_of
from remit.host.undo.folders import LIST, READ, is_surely_absent, opened, parent_of
from remit.host.undo.listings import Listing, Stamp, Watch, listing_of, read_folder, stamp_of
from remit.host.undo.outputs import NAMES, Outputs

MAX_ENTRIES = 500_000
MAX_DEPTH = 200
MAX_SECONDS = 20
# The audit log lies on the same disk, and no call runs without it.
SPARE_DISK_BYTES = 2**29
# A file that is younger than a tick of its file system's clock can change again and look the same.
# These are above a tick where times have fractions of a second, and where they have none.
FINE_TICK_NANOSECONDS, COARSE_TICK_NANOSECONDS = 25 * 10**6, 2 * 10**9
ABSENT = (ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG)

# Up to here, listing every folder afresh takes a few milliseconds.
UNWATCHED_ENTRIES = 2000
LARGE_FOLDER_BYTES = 2**16


class Unkeepable(Exception):
    """Its text finishes "Remit cannot keep a copy, because …"."""


class TooLarge(Unkeepable):
    pass


class Extent(Struct, frozen=True, array_like=True):
    # Absolute, with no link above its last name. Bytes, since a name need not be text.
    path: bytes
    # Of a folder, only the entries whose names this glob could match.
    names: str = ""
    # Whether the `.git` directly in it is left out.
    spare_git: bool = False
    # Whether build output in it is kept too.
    whole: bool = False
    # If not zero, files of more bytes are passed over.
    largest: int = 0


class _Folder(NamedTuple):
    path: str
    listing: Listing
    folders: list[tuple[Stamp, "_Folder | Node"]]


def leaf(folder: int, stamp: Stamp, put: Callable[[bytes], bytes]) -> Node:
    """Anything but a folder."""
    name, mode, owner = stamp[0], stamp[1], stamp[6:]
    if S_ISLNK(mode):
        return Node(mode, owner, os.readlink(os.fsencode(name), dir_fd=folder))
    if not S_ISREG(mode):
        return PASSED_OVER
    file = os.open(name, READ, dir_fd=folder)
    try:
        chunks, left = [], os.fstat(file).st_size
        # No further than its size: a file may grow for ever.
        while left > 0 and (chunk := os.read(file, min(left, CHUNK_BYTES))):
            chunks.append(put(chunk))
            left -= len(chunk)
    finally:
        os.close(file)
    return Node(mode, owner, b"".join(chunks))


class Snapshot:
    """First lists all targets, so that what is too large is refused before anything is copied.

    With `after`, the time at which a call ended, it tolerates what cannot be read, and notes what
    has changed since then. `entered` names folders to enter even if they look like build output.
    """

    def __init__(
        self,
        copies: Copies,
        after: int = 0,
        entered: Collection[bytes] = (),
        watch: Watch | None = None,
    ) -> None:
        self._copies, self._after, self._watch = copies, after, watch
        self.entered = set(entered)
        self.late: list[bytes] = []
        self._outputs = Outputs()
        self._folders: dict[bytes, tuple[bytes, bytes]] = {}
        self._deadline = time.monotonic() + MAX_SECONDS
        self._entries = self._bytes = 0
        self._largest = (0, "")
        self._room: int | None = None

    def take(self, targets: Collection[Extent]) -> list[Node | None]:
        if self._watch:
            self._watch.catch_up()
        listed = [self._survey(target) for target in targets]
        for each in listed:
            if each and isinstance(each[2], _Folder):
                self._folders |= self._copies.folders_in(
                    os.fsencode(each[0]), bool(each[2].folders)
                )
        return [self._keep(*each) if each else None for each in listed]

    def _survey(self, target: Extent) -> tuple[str, Stamp, "_Folder | Node | None"] | None:
        if is_surely_absent(target.path):
            return None
        path = os.fsdecode(target.path)
        try:
            with parent_of(path) as (parent, name):
                stamp = stamp_of(name, os.lstat(name, dir_fd=parent))
                if S_ISDIR(stamp[1]):
                    return path, stamp, self._list(parent, stamp, path, target, 0)
        except OSError as error:
            if error.errno in ABSENT:
                return None
            raise
        if 0 < target.largest < stamp[3]:
            return path, stamp, PASSED_OVER
        self._count(path.rpartition("/")[0], listing_of([stamp]))
        return path, stamp, None

    def _list(
        self, parent: int | None, own: Stamp, path: str, target: Extent, depth: int
    ) -> "_Folder | Node":
        if path == self._copies.shelf.private:
            return PASSED_OVER
        if depth > MAX_DEPTH:
            raise Unkeepable(f"its folders are nested more than {MAX_DEPTH} deep")
        try:
            if self._watch and (listing := self._watch.known(path, own[5])):
                return self._enter(None, listing, path, target, depth)
            with (
                parent_of(path) if parent is None else nullcontext((parent, "")) as (above, _),
                opened(own[0], LIST, above) as folder,
            ):
                return self._enter(folder, self._read(path, own, folder), path, target, depth)
        except PermissionError:
            if own[6] != os.geteuid():
                # Another user's, such as a container's volume. The call cannot enter it either.
                return PASSED_OVER
            return self._unreadable(path, own)
        except OSError as error:
            if error.errno in ABSENT:
                return PASSED_OVER
            raise

    def _enter(
        self, folder: int | None, listing: Listing, path: str, target: Extent, depth: int
    ) -> _Folder:
        if target.names and not depth:
            every = listing.files + listing.folders
            listing = listing_of([s for s in every if name_could_match(target.names, s[0])])
        large = []
        if 0 < target.largest < listing.size:
            large = [stamp for stamp in listing.files if stamp[3] > target.largest]
            small = [stamp for stamp in listing.files if stamp[3] <= target.largest]
            listing = listing_of(small + listing.folders) if large else listing
        self._count(path, listing)
        listed = _Folder(path, listing, [(stamp, PASSED_OVER) for stamp in large])
        for stamp in listing.folders:
            below = f"{path}/{stamp[0]}"
            spared = stamp[0] == ".git" and target.spare_git and not depth
            if spared or (stamp[0] in NAMES and not target.whole and self._is_output(below)):
                listed.folders.append((stamp, PASSED_OVER))
            else:
                inside = self._list(folder, stamp, below, target, depth + 1)
                if not (stamp[1] & S_ISVTX and _is_placeholder(stamp[0], inside)):
                    listed.folders.append((stamp, inside))
        return listed

    def _read(self, path: str, own: Stamp, folder: int) -> Listing:
        large = self._entries > UNWATCHED_ENTRIES or own[3] > LARGE_FOLDER_BYTES
        return self._watch.read(path, folder) if self._watch and large else read_folder(folder)

    def _is_output(self, folder: str) -> bool:
        name = os.fsencode(folder)
        if name not in self.entered and self._outputs.include(folder):
            return True
        self.entered.add(name)
        return False

    def _count(self, folder: str, listing: Listing) -> None:
        self._entries += len(listing.files) + 1
        self._bytes += listing.size
        if listing.size > self._largest[0]:
            self._largest = (listing.size, folder)
        if 0 < self._after < listing.newest:
            late = (stamp[0] for stamp in listing.files if stamp[2] > self._after)
            self.late += (os.fsencode(f"{folder}/{name}") for name in late)
        if self._entries > MAX_ENTRIES:
            raise Unkeepable(f"there are more than {MAX_ENTRIES:,} files")
        if self._bytes > (most := self._copies.shelf.max_snapshot_bytes):
            raise TooLarge(
                f"the files hold more than {most >> 20:,} MiB, much of it in {self._largest[1]} "
                "(REMIT_UNDO_MIB sets twice that limit)"
            )
        self._mind_the_time()

    def _keep(self, path: str, stamp: Stamp, listed: "_Folder | Node | None") -> Node | None:
        if isinstance(listed, Node):
            return listed
        if listed:
            return Node(stamp[1], stamp[6:], self._tree(listed))
        with parent_of(path) as (parent, _):
            return self._leaf(parent, stamp, path.rpartition("/")[0])

    def _tree(self, listed: _Folder) -> bytes:
        tree: Tree = {}
        for stamp, inside in listed.folders:
            if node := self._keep("", stamp, inside):
                tree[os.fsencode(stamp[0])] = node
        signature = id_of(listed.listing.digest + encode(tree)) if tree else listed.listing.digest
        known = self._folders.get(path := os.fsencode(listed.path))
        if known and known[0] == signature:
            return known[1]

        earlier, unchanged = self._earlier(path) if known else ({}, set())
        sure, now = [], time.time_ns()
        try:
            with parent_of(f"{listed.path}/.") as (folder, _):
                for stamp in listed.listing.files:
                    name, mark = os.fsencode(stamp[0]), _mark(stamp)
                    node = earlier.get(name) if mark in unchanged else None
                    if node := node or self._leaf(folder, stamp, listed.path):
                        tree[name] = node
                    if _is_settled(stamp, now) and not (node and node.content == UNREAD):
                        sure.append(mark)
        except FileNotFoundError:
            return self._copies.put_tree(tree)
        name = self._copies.put_tree(tree)
        settled = len(sure) == len(listed.listing.files)
        self._copies.note_folder(path, signature if settled else b"", name, b"".join(sure))
        return name

    def _earlier(self, path: bytes) -> tuple[Tree, set[bytes]]:
        """The folder's last tree, and the marks of the files for which that still holds."""
        query = "SELECT tree, stamps FROM folders WHERE path = ?"
        if not (row := self._copies.sql.execute(query, (path,)).fetchone()):
            return {}, set()
        marks = {row[1][at : at + 8] for at in range(0, len(row[1]), 8)}
        return self._copies.tree(Node(0o40000, (0, 0), row[0])), marks

    def _leaf(self, folder: int, stamp: Stamp, within: str) -> Node | None:
        try:
            return leaf(folder, stamp, self._put)
        except PermissionError:
            return self._unreadable(f"{within}/{stamp[0]}", stamp)
        except FileNotFoundError:
            return None

    def _put(self, chunk: bytes) -> bytes:
        if self._room is None:
            self._room = shutil.disk_usage(self._copies.shelf.file).free - SPARE_DISK_BYTES
        self._room -= len(chunk)
        if self._room < 0:
            raise Unkeepable("the disk that holds Remit's data is nearly full")
        self._mind_the_time()
        return self._copies.put(chunk)

    def _unreadable(self, path: str, stamp: Stamp) -> Node:
        if not self._after:
            raise Unkeepable(f"it may not read {path}")
        return Node(stamp[1], stamp[6:], UNREAD)

    def _mind_the_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Unkeepable(f"copying took more than {MAX_SECONDS} seconds")


def _is_placeholder(name: str, inside: _Folder | Node) -> bool:
    """A running sandbox holds such names with empty, sticky folders. Undo must not move those."""
    is_empty = isinstance(inside, _Folder) and not (inside.listing.files or inside.folders)
    return is_empty and name in (*RESERVED, ".git")


def _is_settled(stamp: Stamp, now: int) -> bool:
    tick = FINE_TICK_NANOSECONDS if stamp[2] % 10**9 else COARSE_TICK_NANOSECONDS
    # An archive can give a file any time of writing, so one far ahead says nothing.
    return stamp[2] < now - tick and abs(stamp[4] - now) > (
        tick if stamp[4] % 10**9 else COARSE_TICK_NANOSECONDS
    )


def _mark(stamp: Stamp) -> bytes:
    return id_of(marshal.dumps(stamp, 2))[:8]
