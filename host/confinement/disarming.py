"""Make new settings and repositories run nothing. Files are renamed, and none is deleted."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from remit.host.confinement.plan import RESERVED, is_within
from remit.host.projects import git_folder

MAX_CONFIG_BYTES = 2**20
# What `git init`, `git clone` and their usual companions write. None names a program.
HARMLESS = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree"
    r"|precomposeunicode|autocrlf|sparsecheckout(?:cone)?)|user\.(?:name|email)|branch\.[\w-]+"
    r"|remote\.(?:url|pushurl|fetch|mirror|tagopt|promisor|partialclonefilter)|pull\.rebase"
    r"|extensions\.(?:objectformat|refstorage|worktreeconfig|relativeworktrees)|index\.sparse"
    r"|submodule\.(?:url|active)|init\.defaultbranch|commit\.gpgsign|gc\.auto"
    r"|lfs\.repositoryformatversion"
)
_SECTION = re.compile(r'\s*\[(\w+)(?: "[^"\\]*")?\]\s*')
_SETTING = re.compile(r"\s*([\w-]+)\s*=[^\\]*")


def disarm(path: str, found: set[str], known: set[str]) -> list[str]:
    """`found` are all the workspace's settings and repositories, and `known` the earlier ones."""
    kept: list[str] = []
    with suppress(OSError):
        for each in _disarm(path, found, known):
            kept += [each]
    return kept


def _disarm(path: str, found: set[str], known: set[str]) -> Iterator[str]:
    folder, name = os.path.split(path)
    is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
    if name.lower() in RESERVED:
        # Cursor's rules are only text.
        texts = {"rules"} if name == ".cursor" else set()
        if not (is_folder and os.access(path, os.R_OK)) or set(os.listdir(path)) - texts:
            yield _set_aside(folder, name)
    elif is_folder:
        yield from _disarm_records(path, known)
    else:
        records = git_folder(folder)
        homes = (f"{each}/{part}" for each in found for part in ("worktrees", "modules"))
        if any(is_within(records, home) for home in homes):
            yield from _disarm_records(records, found)
        else:
            yield _set_aside(folder, name)


def _disarm_records(records: str, repositories: set[str]) -> Iterator[str]:
    with _opened(records) as folder:
        names = {name.lower(): name for name in sorted(os.listdir(folder))}
        if "hooks" in names and _has_hooks(f"{records}/hooks"):
            yield _set_aside(records, "hooks")
        if "commondir" in names:
            common = os.path.join(records, (_text(folder, "commondir") or "").rstrip("\n"))
            if os.path.realpath(common) not in repositories:
                yield _set_aside(records, "commondir")
        for name in names.keys() & {"config", "config.worktree"}:
            text = _text(folder, name)
            if (harmless := _harmless(text or "")) != text:
                yield _set_aside(records, name)
                made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
                with open(made, "wb") as file:
                    file.write(os.fsencode(harmless))


def _has_hooks(path: str) -> bool:
    try:
        return os.path.islink(path) or any(not n.endswith(".sample") for n in os.listdir(path))
    except OSError:
        return True


def _harmless(config: str) -> str:
    kept, section = [], ""
    for line in config.split("\n"):
        if line.lstrip().startswith("["):
            section = header[1] if (header := _SECTION.fullmatch(line)) else ""
            kept += [line] * bool(section)
        elif setting := _SETTING.fullmatch(line):
            kept += [line] * bool(HARMLESS.fullmatch(f"{section}.{setting[1]}".lower()))
        elif not line.strip():
            kept.append(line)
    return "\n".join(kept)


def _text(folder: int, name: str) -> str | None:
    """None unless it is a plain file."""
    with suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_size < MAX_CONFIG_BYTES:
                return os.fsdecode(file.read(MAX_CONFIG_BYTES))
    return None


def _set_aside(path: str, name: str) -> str:
    kept = f"{name}.blocked-{os.urandom(4).hex()}"
    with _opened(path) as folder:
        if not (mode := os.fstat(folder).st_mode) & stat.S_IWUSR:
            os.fchmod(folder, mode | stat.S_IWUSR)
        os.rename(name, kept, src_dir_fd=folder, dst_dir_fd=folder)
    return f"{path}/{kept}"


@contextmanager
def _opened(path: str) -> Iterator[int]:
    """Through no link: a job that is still running could lead one out of the workspace."""
    folder, passing = os.open("/", os.O_RDONLY), getattr(os, "O_PATH", os.O_RDONLY)
    try:
        for name, how in (*((name, passing) for name in path.split("/")[1:]), (".", os.O_RDONLY)):
            above = folder
            folder = os.open(name, how | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            os.close(above)
        yield folder
    finally:
        os.close(folder)
