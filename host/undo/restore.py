"""Take a plan's steps. Each file is replaced whole or not at all."""

import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from stat import S_IMODE, S_IRWXU, S_ISLNK

from remit.host import libc
from remit.host.undo.copies import Copies, Node
from remit.host.undo.folders import parent_of
from remit.host.undo.journal import FAILURES, cause
from remit.host.undo.plans import Step, look
from remit.host.undo.snapshot import Unkeepable

BATCH_FILES = 2000
# Up to here, syncing each file is quicker than syncing their file system.
FEW_FILES = 64


def restore(copies: Copies, steps: Sequence[Step]) -> dict[bytes, str]:
    """Returns the paths that could not be put back, each with the cause."""
    failed: dict[bytes, str] = {}

    @contextmanager
    def noting(some: list[Step]) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            failed.update((step.path, cause(error)) for step in some)

    def attempt(act: Callable[[Step, int, str], None], some: Iterable[Step], make: bool) -> None:
        untried = (step for step in some if step.path not in failed)
        for _above, group in groupby(untried, lambda step: step.path.rpartition(b"/")[0]):
            together = list(group)
            with noting(together), _changing(together[0].path, make=make) as (folder, _):
                for step in together:
                    with noting([step]):
                        act(step, folder, os.fsdecode(step.path.rpartition(b"/")[2]))

    ordered = sorted(steps, key=lambda step: step.path)
    folders = [step for step in ordered if step.wanted and step.wanted.is_folder]
    files = [step for step in ordered if step.wanted and not step.wanted.is_folder]
    attempt(_remove, filter(_is_in_the_way, reversed(ordered)), False)
    attempt(_make_folder, folders, True)
    for start in range(0, len(files), BATCH_FILES):
        batch = files[start : start + BATCH_FILES]
        with closing(_Drafts(copies, len(batch))) as drafts:
            attempt(drafts.write, batch, True)
            attempt(drafts.install, batch, False)
    # Last, since a folder's own mode may forbid filling it.
    attempt(_set_mode, reversed(folders), False)
    return failed


class _Drafts:
    """A file is written beside its place, and is on the disk before it takes that place."""

    def __init__(self, copies: Copies, count: int) -> None:
        self._copies, self._together = copies, count > FEW_FILES and sys.platform == "linux"
        self._names: dict[bytes, str] = {}
        # An open file on each file system that is yet to be synced.
        self._unsynced: dict[int, int] = {}

    def write(self, step: Step, folder: int, name: str) -> None:
        assert step.wanted
        draft = self._names[step.path] = f".remit-undo-{secrets.token_hex(8)}"
        if S_ISLNK(step.wanted.mode):
            os.symlink(step.wanted.content, os.fsencode(draft), dir_fd=folder)
            with suppress(PermissionError):
                os.chown(draft, *step.wanted.owner, dir_fd=folder, follow_symlinks=False)
            return
        created = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(created, "wb") as file:
            file.writelines(map(self._copies.get, step.wanted.chunks))
            file.flush()
            _set_status(created, step.wanted)
            if not self._together:
                os.fsync(created)
            elif (device := os.fstat(created).st_dev) not in self._unsynced:
                self._unsynced[device] = os.dup(created)

    def install(self, step: Step, folder: int, name: str) -> None:
        for device, file in list(self._unsynced.items()):
            libc.call("syncfs", file)
            os.close(self._unsynced.pop(device))
        _expect(step.path, step.present, None)
        os.rename(self._names[step.path], name, src_dir_fd=folder, dst_dir_fd=folder)
        del self._names[step.path]

    def close(self) -> None:
        for file in self._unsynced.values():
            os.close(file)
        for path, draft in self._names.items():
            with suppress(OSError), _changing(path, make=False) as (folder, _):
                os.unlink(draft, dir_fd=folder)


@contextmanager
def _changing(path: bytes, *, make: bool) -> Iterator[tuple[int, str]]:
    with parent_of(os.fsdecode(path), make=make) as (folder, name):
        status = os.fstat(folder)
        locked = status.st_uid == os.geteuid() and status.st_mode & S_IRWXU != S_IRWXU
        if locked:
            os.chmod(".", status.st_mode | S_IRWXU, dir_fd=folder)
        try:
            yield folder, name
        finally:
            if locked:
                os.chmod(".", status.st_mode, dir_fd=folder)


def _expect(path: bytes, *expected: Node | None) -> None:
    if look(path) not in expected:
        raise Unkeepable("it changed just now")


def _is_in_the_way(step: Step) -> bool:
    return bool(
        step.present and not (step.wanted and step.wanted.is_folder == step.present.is_folder)
    )


def _remove(step: Step, folder: int, name: str) -> None:
    _expect(step.path, step.present)
    (os.rmdir if step.present and step.present.is_folder else os.unlink)(name, dir_fd=folder)


def _make_folder(step: Step, folder: int, name: str) -> None:
    if not (step.present and step.present.is_folder):
        os.mkdir(name, 0o700, dir_fd=folder)


def _set_mode(step: Step, folder: int, name: str) -> None:
    assert step.wanted
    if step.present and step.present.is_folder and not step.present.mode & 0o400:
        os.chmod(name, S_IRWXU, dir_fd=folder)
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        _set_status(descriptor, step.wanted)
    finally:
        os.close(descriptor)


def _set_status(descriptor: int, node: Node) -> None:
    with suppress(PermissionError):
        os.fchown(descriptor, *node.owner)
    os.fchmod(descriptor, S_IMODE(node.mode))
