"""Show what an undo would do, and do it."""

import os
import time
from contextlib import suppress
from itertools import islice
from stat import S_ISLNK, S_ISREG

import msgspec
from msgspec import Struct

from remit.catalog.workspace import is_within
from remit.host.undo import journal
from remit.host.undo.copies import Copies, Node, Shelf, id_of, open_copies
from remit.host.undo.folders import READ, opened, parent_of
from remit.host.undo.journal import Entry
from remit.host.undo.plans import Step, steps_for
from remit.host.undo.restore import restore
from remit.host.undo.snapshot import Extent, Unkeepable

MAX_SEARCHED = 1000
MAX_TEXT_BYTES = 2**16
_SMALL_ONES = f"Those of up to {journal.LARGE_FILE_BYTES >> 20} MiB were kept"


class Selection(Struct, frozen=True):
    session: str
    # Zero for all the session's calls.
    record: int = 0
    rewind: bool = False


class Plan(Struct):
    steps: list[Step] = []
    # By record, why some of a call's files were not kept.
    unkept: dict[int, str] = {}
    has_copies: bool = False
    too_large: list[bytes] = []

    @property
    def digest(self) -> str:
        return id_of(msgspec.msgpack.encode(self.steps)).hex()


def plan(shelf: Shelf, selection: Selection) -> Plan:
    if not os.path.exists(shelf.file):
        return Plan()
    with open_copies(shelf) as copies:
        entries = journal.find(copies, selection.session, selection.record)
        has_copies = not all(entry.problem for entry in entries)
        unkept = {each.record: f"{each.gap}. {_SMALL_ONES}" for each in entries if each.gap}
        unkept |= {each.record: each.problem for each in entries if each.problem}
        steps, too_large = steps_for(copies, entries, rewind=selection.rewind)
        return Plan(steps, unkept, has_copies, too_large)


def has_entries(shelf: Shelf, session: str, record: int = 0) -> bool:
    if not os.path.exists(shelf.file):
        return False
    with open_copies(shelf) as copies:
        query = "SELECT 1 FROM entries WHERE session = ?1 AND record > 0 AND ?2 IN (0, record)"
        return bool(copies.sql.execute(query, (session, record)).fetchone())


def recent(shelf: Shelf, folder: str) -> list[Selection]:
    """The calls that changed files, or may have, and are not undone. The latest comes first.

    With a folder, only those that could have changed something in it.
    """
    if not os.path.exists(shelf.file):
        return []
    with open_copies(shelf) as copies:
        entries = list(islice(journal.newest(copies), MAX_SEARCHED))
    found = (
        Selection(entry.session, entry.record)
        for entry in entries
        if entry.before != entry.after and not (entry.problem or entry.undone or entry.by_undo)
        if not folder or _works_in(entry, folder)
    )
    return list(dict.fromkeys(found))


def _works_in(entry: Entry, folder: str) -> bool:
    paths = (os.fsdecode(target.path) for target in entry.targets)
    return any(is_within(path, folder) or is_within(folder, path) for path in paths)


def texts(shelf: Shelf, steps: list[Step]) -> dict[bytes, tuple[str, str]]:
    """Of each small text file or link, what it holds now and what it would hold."""
    found = {}
    with open_copies(shelf) as copies:
        for step in steps:
            with suppress(OSError):
                both = (_present(step), _kept(copies, step.wanted))
                if not any(len(data) > MAX_TEXT_BYTES or b"\0" in data for data in both):
                    found[step.path] = (
                        both[0].decode(errors="replace"),
                        both[1].decode(errors="replace"),
                    )
    return found


def _present(step: Step) -> bytes:
    if not (step.present and S_ISREG(step.present.mode)):
        return step.present.content if step.present else b""
    with parent_of(os.fsdecode(step.path)) as (folder, name), opened(name, READ, folder) as file:
        return os.read(file, MAX_TEXT_BYTES + 1)


def _kept(copies: Copies, node: Node | None) -> bytes:
    if node and S_ISLNK(node.mode):
        return node.content
    return b"".join(map(copies.get, node.chunks[:1])) if node else b""


def keep_present(shelf: Shelf, session: str, steps: list[Step]) -> Entry:
    """What the steps will replace, so that the undo can itself be undone."""
    # No name is "/", so a folder is kept without its contents. Those have steps of their own.
    targets = [Extent(step.path, names="/") for step in steps]
    entry = journal.keep(shelf, Entry(0, 0, session, time.time_ns(), 0, targets, by_undo=True))
    if entry.problem:
        raise Unkeepable(entry.problem)
    return entry


def undo(
    shelf: Shelf, selection: Selection, steps: list[Step], present: Entry, record: int
) -> dict[bytes, str]:
    """`record` is the undo's own. Returns the paths that failed, each with the cause."""
    present.record = record
    journal.add(shelf, [present])
    with open_copies(shelf) as copies:
        failed = restore(copies, steps)
        for entry in journal.find(copies, selection.session, selection.record):
            entry.undone = not failed
            journal.save(copies, entry)
    journal.finish(shelf, record, selection.session, time.time_ns())
    return failed
