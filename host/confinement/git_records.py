"""Undo what confined code leaves among git's records to lead a later git out of the project.

Git follows a link there, and reads and writes whatever paths its index holds.
"""

import os
import stat
from contextlib import suppress

from remit.catalog.git_records import FOLDERS
from remit.host.confinement.git_index import leads_out
from remit.host.undo.folders import LIST, READ, opened

MAX_INDEX_BYTES = 2**30
INDEXES = ("index", "next-index-", "sharedindex.")
# A repository's folder, the path in it of a link or an index, and that file's version.
Entry = tuple[str, str, object]


class GitRecords:
    def __init__(self, folders: tuple[str, ...]) -> None:
        real = {os.path.realpath(folder) for folder in folders}
        self._folders = [each for each in real if not each.startswith(tuple(f"{r}/" for r in real))]
        self._known = self._find()
        self._checked: set[Entry] = set()

    def mend(self, *, running: bool) -> list[str]:
        """Gives the paths. A file can change and keep its version, so the last look checks all."""
        new = self._find() - self._known
        new -= self._checked if running else set()
        mended = set()
        for entry in new:
            with suppress(OSError):
                mended |= {entry} if _mend(*entry[:2]) else set()
        self._checked |= new - mended
        return sorted(f"{top}/{path}" for top, path, _ in mended)

    def _find(self) -> set[Entry]:
        found: set[Entry] = set()
        for top in self._folders:
            # Paths are relative, as git's are: an absolute one could be made too long to open.
            with suppress(OSError), opened(_unlocked(top, None), LIST) as root:
                pending = [""]
                for folder in pending:
                    with suppress(OSError):
                        files, folders = _listed(folder, root)
                        found.update((top, *file) for file in files)
                        pending += filter(_is_searched, folders)
        return found


def _mend(top: str, path: str) -> bool:
    above, _, name = path.rpartition("/")
    with opened(top, LIST) as root, opened(above or ".", LIST, root) as folder:
        if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
            return True
        with open(os.open(_unlocked(name, folder, os.R_OK), READ, dir_fd=folder), "rb") as index:
            if os.fstat(index.fileno()).st_size < MAX_INDEX_BYTES and not leads_out(index.read()):
                return False
        os.rename(name, f"blocked-{os.urandom(4).hex()}", src_dir_fd=folder, dst_dir_fd=folder)
    return True


def _listed(path: str, root: int) -> tuple[list[tuple[str, object]], list[str]]:
    files: list[tuple[str, object]] = []
    folders = []
    with opened(_unlocked(path or ".", root), LIST, root) as folder, os.scandir(folder) as entries:
        for entry in entries:
            below = os.path.join(path, entry.name)
            with suppress(FileNotFoundError):
                if entry.is_symlink():
                    files.append((below, os.readlink(entry.name, dir_fd=folder)))
                elif entry.is_dir():
                    folders.append(below)
                elif entry.name.startswith(INDEXES) and entry.is_file():
                    files.append((below, (entry.inode(), entry.stat().st_ctime_ns)))
    return files, folders


def _unlocked(path: str, root: int | None, rights: int = os.R_OK | os.W_OK | os.X_OK) -> str:
    """Or something could hide behind a mode, as git needs no right to list a folder."""
    if not os.access(path, rights, dir_fd=root):
        with suppress(PermissionError):
            os.chmod(path, os.stat(path, dir_fd=root).st_mode | rights << 6, dir_fd=root)
    return path


def _is_searched(folder: str) -> bool:
    """Loose objects are many, and git never writes into an existing one."""
    above, _, name = folder.rpartition("/")
    return not (above == "objects" and len(name) == 2) if above else name in FOLDERS
