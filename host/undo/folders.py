"""Opening paths without following links, which an agent can put anywhere at any time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Opening a named pipe would wait for a writer.
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_PASS = LIST | getattr(os, "O_PATH", 0)


@contextmanager
def opened(name: str, flags: int, folder: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def parent_of(path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds a real, absolute path, and its last name."""
    *names, last = path.split("/")[1:]
    folder = os.open("/", _PASS)
    try:
        for name in names:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            folder, above = os.open(name, _PASS, dir_fd=folder), folder
            os.close(above)
        yield folder, last or "."
    finally:
        os.close(folder)


@contextmanager
def folder_at(path: str) -> Iterator[int]:
    with parent_of(f"{path}/") as (passed, itself), opened(itself, LIST, passed) as folder:
        yield folder


def is_surely_absent(path: bytes) -> bool:
    """What is not there even through links needs no careful walk."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
