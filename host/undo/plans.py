"""What undoing some calls would change, and what would overwrite later work."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from stat import S_ISDIR, S_ISREG

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.pacing import pace
from remit.host.undo import journal
from remit.host.undo.copies import PASSED_OVER, UNREAD, Copies, Node, id_of
from remit.host.undo.folders import is_surely_absent, parent_of
from remit.host.undo.journal import Entry
from remit.host.undo.listings import stamp_of
from remit.host.undo.snapshot import ABSENT, Snapshot, TooLarge, leaf

CHANGED = "has changed since"
BETWEEN = "was also changed by someone else, between two calls"
UNREPORTED = "may hold later work, since the call's end is not known"
CONCURRENT = "was also changed by another call at the same time"
FROM_UNKEPT = "may hold what was in a file that was not kept"
OUTGROWN = "may hold later work, or what was in a large file that was not kept"

Difference = tuple[bytes, Node | None, Node | None]


class Step(Struct, frozen=True):
    """A folder's node has no content here: each thing in it has a step of its own."""

    path: bytes
    present: Node | None
    wanted: Node | None
    # Why taking this step could lose somebody's work. It finishes "The file …".
    doubt: str = ""


def steps_for(
    copies: Copies, entries: Sequence[Entry], *, rewind: bool = False
) -> tuple[list[Step], list[bytes]]:
    """Back to before the first entry. With `rewind`, whatever has changed since counts too.

    Also gives the files that have grown too large to replace.
    """
    history: defaultdict[bytes, list[tuple[Node | None, Node | None]]] = defaultdict(list)
    doubts: dict[bytes, str] = {}
    records = {entry.record for entry in entries}
    looks: dict[object, list[Node | None]] = {}
    unkept_is_gone = any(entry.problem for entry in entries)
    for entry in (entry for entry in entries if not entry.problem):
        after = None if rewind else entry.after
        if unknown := after is None:
            key = (tuple(entry.targets), frozenset(entry.entered))
            if key not in looks:
                looks[key] = _as_now(copies, entry)
            after = looks[key]
        changes = list(_changes(copies, entry, after or []))
        others = _changed_meanwhile(copies, entry, records) if changes and entry.checkpoint else ()
        late = set(entry.late)
        for path, old, new in changes:
            if old == PASSED_OVER:
                unkept_is_gone |= bool(entry.gap)
                continue
            history[path].append((old, new))
            if unknown and new:
                doubts[path] = CHANGED if rewind else UNREPORTED
            elif path in late or path in others:
                doubts[path] = CHANGED if path in late else CONCURRENT

    has_gap = any(entry.gap for entry in entries)
    steps, too_large = {}, []
    for path, states in sorted(history.items()):
        if states[-1][1] == PASSED_OVER and _size(path) > copies.shelf.max_snapshot_bytes:
            # Undo could not keep it, and would then refuse the other files too.
            too_large.append(path)
            continue
        present, wanted = look(path), states[0][0]
        if (
            present != wanted
            and present != PASSED_OVER
            and not (wanted and wanted.content == UNREAD)
        ):
            own = {wanted, *(new for _, new in states)}
            between = BETWEEN if any(old not in own for old, _ in states) else ""
            doubt = doubts.get(path, between)
            if present not in own:
                doubt = OUTGROWN if present and PASSED_OVER in own else CHANGED
            elif present and S_ISREG(present.mode) and not doubt:
                # A large file that was rewritten in place leaves no trace in a checkpoint.
                could_be_backup = not wanted or len(present.chunks) > 1
                doubt = FROM_UNKEPT if unkept_is_gone or (has_gap and could_be_backup) else ""
            steps[path] = Step(path, present, wanted, doubt)
    _mind_folders(steps)
    return list(steps.values()), too_large


def _as_now(copies: Copies, entry: Entry) -> list[Node | None]:
    def take(largest: int) -> list[Node | None]:
        targets = [replace(each, largest=each.largest or largest) for each in entry.targets]
        return Snapshot(copies, time.time_ns(), entry.entered).take(targets)

    # Files that have outgrown the room must not keep the others from returning.
    try:
        return take(copies.shelf.max_snapshot_bytes)
    except TooLarge:
        return take(journal.LARGE_FILE_BYTES)


def _size(path: bytes) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def look(path: bytes) -> Node | None:
    pace()
    if is_surely_absent(path):
        return None
    try:
        with parent_of(os.fsdecode(path)) as (folder, name):
            stamp = stamp_of(name, os.lstat(name, dir_fd=folder))
            try:
                is_folder = S_ISDIR(stamp[1])
                return Node(stamp[1], stamp[6:], b"") if is_folder else leaf(folder, stamp, id_of)
            except PermissionError:
                return Node(stamp[1], stamp[6:], UNREAD)
    except PermissionError:
        return PASSED_OVER
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise


def _changes(copies: Copies, entry: Entry, after: list[Node | None]) -> Iterator[Difference]:
    for target, old, new in zip(entry.targets, entry.before, after, strict=True):
        yield from _differences(copies, target.path, old, new)


def _differences(
    copies: Copies, path: bytes, old: Node | None, new: Node | None
) -> Iterator[Difference]:
    pace()
    if old == new:
        return
    if PASSED_OVER in (old, new):
        # What was passed over is gone, or a file that was kept has become too large to look at.
        if old and (old == PASSED_OVER or S_ISREG(old.mode)):
            yield path, old, new
        return
    if _bare(old) != _bare(new):
        yield path, _bare(old), _bare(new)
    if not any(node and node.is_folder and node.content == UNREAD for node in (old, new)):
        before, after = copies.tree(old), copies.tree(new)
        for name in before.keys() | after.keys():
            yield from _differences(copies, path + b"/" + name, before.get(name), after.get(name))


def _bare(node: Node | None) -> Node | None:
    return replace(node, content=b"") if node and node.is_folder else node


def _changed_meanwhile(copies: Copies, entry: Entry, records: set[int]) -> set[bytes]:
    paths: set[bytes] = set()
    for other in list(journal.during(copies, entry)):
        if other.record in records or other.undone:
            continue
        if other.after is not None:
            paths.update(path for path, _, _ in _changes(copies, other, other.after))
        elif not other.checkpoint:
            paths.update(target.path for target in other.targets)
    return paths


def _mind_folders(steps: dict[bytes, Step]) -> None:
    """A folder goes only with all that is in it, and nothing returns below what is in its way."""
    for path, step in reversed(list(steps.items())):
        if step.present and step.present.is_folder and not (step.wanted and step.wanted.is_folder):
            names = os.listdir(path) if os.access(path, os.R_OK) else []
            inside = [steps.get(path + b"/" + name) for name in names]
            if not step.wanted and not all(inside):
                del steps[path]
            elif doubt := next((s.doubt if s else CHANGED for s in inside if not s or s.doubt), ""):
                steps[path] = replace(step, doubt=doubt)
    for path, step in steps.items():
        above = steps.get(path.rpartition(b"/")[0])
        if (
            above
            and above.doubt
            and not step.doubt
            and not (above.present and above.present.is_folder)
        ):
            steps[path] = replace(step, doubt=above.doubt)
