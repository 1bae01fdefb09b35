"""Remove the links that confined code makes among git's records.

Git follows them, so a later `git commit` outside the sandbox would write wherever one leads.
"""

import os
from contextlib import suppress

from remit.catalog.git_records import FOLDERS
from remit.host.undo.folders import LIST, opened, parent_of


class GitLinks:
    def __init__(self, folders: tuple[str, ...]) -> None:
        real = {os.path.realpath(folder) for folder in folders}
        self._folders = [each for each in real if not each.startswith(tuple(f"{r}/" for r in real))]
        self._known = self._find()

    def remove_new(self) -> list[str]:
        """Gives their paths."""
        removed = []
        for path, _ in sorted(self._find() - self._known):
            with suppress(OSError), parent_of(path) as (folder, name):
                os.unlink(name, dir_fd=folder)
                removed.append(path)
        return removed

    def _find(self) -> set[tuple[str, str]]:
        found: set[tuple[str, str]] = set()
        for top in self._folders:
            # Paths are relative, as git's are: an absolute one could be made too long to open.
            with suppress(OSError), opened(_unlocked(top, None), LIST) as root:
                pending = [""]
                for folder in pending:
                    with suppress(OSError):
                        links, folders = _listed(folder, root)
                        found.update((f"{top}/{path}", target) for path, target in links)
                        pending += filter(_is_searched, folders)
        return found


def _listed(path: str, root: int) -> tuple[list[tuple[str, str]], list[str]]:
    links, folders = [], []
    with opened(_unlocked(path or ".", root), LIST, root) as folder, os.scandir(folder) as entries:
        for entry in entries:
            below = os.path.join(path, entry.name)
            if entry.is_symlink():
                with suppress(FileNotFoundError):
                    links.append((below, os.readlink(entry.name, dir_fd=folder)))
            elif entry.is_dir():
                folders.append(below)
    return links, folders


def _unlocked(path: str, root: int | None) -> str:
    """Git needs no right to list a folder, so a link could hide behind its mode."""
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK, dir_fd=root):
        with suppress(PermissionError):
            os.chmod(path, os.stat(path, dir_fd=root).st_mode | 0o700, dir_fd=root)
    return path


def _is_searched(folder: str) -> bool:
    """Loose objects are many, and git never writes into an existing one."""
    above, _, name = folder.rpartition("/")
    return not (above == "objects" and len(name) == 2) if above else name in FOLDERS
