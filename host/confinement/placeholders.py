"""Keep confined code from making a guarded path that does not exist yet.

Only what exists can be mounted read-only. So an empty folder, which git does not show, holds the
name while any sandbox runs. Each sandbox has a shared lock on it, and the last one removes it.

A generator such as `npm create vite .` wants a folder with nothing in it. It gets a new one in the
project's place, and what it has made is moved over when it ends, less the guarded names.
"""

import fcntl
import os
import stat

from remit.host.confinement.plan import Plan

# The sticky bit tells a placeholder from the person's own folder, also after a crash.
MODE = stat.S_ISVTX | 0o755
STAGING = "remit-new-"


class Placeholders:
    def __init__(self, plan: Plan) -> None:
        self.staging = _staging(plan.fresh) if plan.fresh else ""
        self._fresh = plan.fresh
        self._staged = [
            p for p in plan.reserved if self.staging and os.path.dirname(p) == plan.fresh
        ]
        reserved = (path for path in plan.reserved if path not in self._staged)
        self._held = {path: lock for path in reserved if (lock := _hold(path)) is not None}
        self._banned = [path for path in plan.banned if not os.path.lexists(path)]
        # Nothing can be mounted on a link, only on what it leads to.
        self._links = {path: os.readlink(path) for path in plan.reserved if os.path.islink(path)}

    def restore(self) -> list[str]:
        """Undo what no mount could prevent. Gives the paths."""
        made = [path for path in self._banned if os.path.lexists(path)]
        changed = [path for path, target in self._links.items() if _target(path) != target]
        for path in (*made, *changed):
            try:
                if os.path.lexists(path):
                    os.rename(path, f"{path}.blocked-{os.urandom(4).hex()}")
                if path in self._links:
                    os.symlink(self._links[path], path)
            except OSError:
                continue
        return [*made, *changed]

    def lost(self) -> list[str]:
        """Those that were removed from outside, as by `git clean`. Their mounts went with them."""
        return [path for path, lock in self._held.items() if not _is_at(lock, path)]

    def move_over(self) -> list[str]:
        """Gives the guarded paths that were dropped."""
        staging, self.staging, dropped = self.staging, "", []
        if not staging:
            return []
        import shutil

        for name in os.listdir(staging):
            made, wanted = f"{staging}/{name}", f"{self._fresh}/{name}"
            try:
                if wanted in self._staged:
                    dropped += [wanted] * (not os.path.lexists(wanted))
                    is_folder = stat.S_ISDIR(os.lstat(made).st_mode)
                    shutil.rmtree(made) if is_folder else os.unlink(made)
                elif not os.path.lexists(wanted):
                    os.rename(made, wanted)
            except OSError:
                continue
        if not os.listdir(staging):
            os.rmdir(staging)
        return dropped

    def release(self) -> None:
        self.move_over()
        while self._held:
            path, lock = self._held.popitem()
            try:
                fcntl.flock(lock, fcntl.LOCK_UN)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.listdir(lock):
                    os.fchmod(lock, MODE & ~stat.S_ISVTX)
                else:
                    os.rmdir(path)
                # It stays open until the process ends: freeing a folder can wait for the disk.
                fcntl.flock(lock, fcntl.LOCK_UN)
            except OSError:
                os.close(lock)


def git_exclusions(reserved: list[str]) -> dict[str, bytes]:
    """Each repository's `info/exclude`, as it must read for git to pass over the placeholders."""
    from remit.host.confinement.git_drafts import read_plain
    from remit.host.projects import common_git_folder

    texts: dict[str, bytes] = {}
    for path in reserved:
        top, name = os.path.split(path)
        try:
            if os.path.lexists(path) and not os.lstat(path).st_mode & stat.S_ISVTX:
                continue
            file = f"{os.path.realpath(common_git_folder(top))}/info/exclude"
            if os.path.realpath(file) == file:
                texts[file] = (texts.get(file) or read_plain(file)) + f"\n/{name}/\n".encode()
        except OSError:
            continue
    return texts


def _staging(project: str) -> str:
    if not os.path.isdir(project) or set(os.listdir(project)) - {".git"}:
        return ""
    os.mkdir(folder := f"{project}/{STAGING}{os.urandom(4).hex()}")
    return folder


def _hold(path: str) -> int | None:
    while True:
        try:
            if not os.path.lexists(path):
                os.mkdir(path, MODE)
            if not os.lstat(path).st_mode & stat.S_ISVTX:
                return None
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileExistsError, FileNotFoundError):
            if os.path.isdir(os.path.dirname(path)):
                continue
            return None
        except OSError:
            # What the launcher cannot make, the sandbox cannot either, unless it changes modes.
            if os.access(os.path.dirname(path), os.W_OK) or _only_mode_forbids(path):
                raise
            return None
        fcntl.flock(lock, fcntl.LOCK_SH)
        if os.fstat(lock).st_nlink:
            return lock
        os.close(lock)


def _is_at(folder: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(folder), os.lstat(path))
    except OSError:
        return False


def _only_mode_forbids(path: str) -> bool:
    folder = os.path.dirname(path)
    return os.stat(folder).st_uid == os.getuid() and not os.statvfs(folder).f_flag & os.ST_RDONLY


def _target(path: str) -> str:
    return os.readlink(path) if os.path.islink(path) else ""
