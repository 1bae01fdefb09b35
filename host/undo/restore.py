"""Take a plan's steps. Each file is replaced whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from stat import S_IMODE, S_IRWXU, S_ISLNK

from remit.host.undo.copies import Copies, Node
from remit.host.undo.folders import parent_of
from remit.host.undo.journal import FAILURES, cause
from remit.host.undo.plans import Step, look
from remit.host.undo.snapshot import Unkeepable


def restore(copies: Copies, steps: Sequence[Step]) -> dict[bytes, str]:
    """Returns the paths that could not be put back, each with the cause."""
    failed: dict[bytes, str] = {}

    def attempt(act: Callable[[Copies, Step, int, str], None], step: Step) -> None:
        try:
            if step.path not in failed:
                with _changing(step.path, make=act is _put) as (folder, name):
                    act(copies, step, folder, name)
        except FAILURES as error:
            failed[step.path] = cause(error)

    ordered = sorted(steps, key=lambda step: step.path)
    for step in reversed(ordered):
        if step.present and (not step.wanted or step.wanted.is_folder != step.present.is_folder):
            attempt(_remove, step)
    for step in ordered:
        if step.wanted:
            attempt(_put, step)
    # Last, since a folder's own mode may forbid filling it.
    for step in reversed(ordered):
        if step.wanted and step.wanted.is_folder:
            attempt(_set_mode, step)
    return failed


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


def _remove(copies: Copies, step: Step, folder: int, name: str) -> None:
    _expect(step.path, step.present)
    (os.rmdir if step.present and step.present.is_folder else os.unlink)(name, dir_fd=folder)


def _put(copies: Copies, step: Step, folder: int, name: str) -> None:
    assert step.wanted
    if step.wanted.is_folder:
        if not (step.present and step.present.is_folder):
            os.mkdir(name, 0o700, dir_fd=folder)
        return
    draft = f".remit-undo-{secrets.token_hex(8)}"
    try:
        if S_ISLNK(step.wanted.mode):
            os.symlink(step.wanted.content, os.fsencode(draft), dir_fd=folder)
            with suppress(PermissionError):
                os.chown(draft, *step.wanted.owner, dir_fd=folder, follow_symlinks=False)
        else:
            created = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(created, "wb") as file:
                file.writelines(map(copies.get, step.wanted.chunks))
                file.flush()
                _set_status(created, step.wanted)
                os.fsync(created)
        _expect(step.path, step.present, None)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        raise


def _set_mode(copies: Copies, step: Step, folder: int, name: str) -> None:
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
