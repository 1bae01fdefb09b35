"""Find the clients' settings and the repositories that a command makes anywhere in a workspace.

No mount can keep a name free in every folder, so the workspace is compared before and after.
"""

import marshal
import os
import time

from remit.host.confinement.memo import store
from remit.host.confinement.plan import RESERVED, Plan

UNSEARCHED = ("node_modules", "site-packages", "__pycache__")
# Listing fewer folders than this is quicker than storing what they hold.
WORTH_STORING = 30
# A folder's version, its folders, and the names in it that matter. "" is a bare repository.
Listing = tuple[object, list[str], list[str]]


class Subfolders:
    def __init__(self, plan: Plan) -> None:
        self._tops = {os.path.realpath(top) for top in plan.watched}
        self._reserved = {
            f"{real}/{name}"
            for top in plan.watched
            for real in [os.path.realpath(top)]
            for name in (*RESERVED, ".git")
            if f"{top}/{name}" in plan.reserved
        }
        self._listings: dict[str, Listing] = {}
        self._listed, memo = 0, f"{plan.state}/folders"
        try:
            with open(memo, "rb") as file:
                self._listings = marshal.loads(file.read())
        except (OSError, ValueError, EOFError, TypeError):
            pass
        found = self._find()
        nested = (path for path in found if os.path.dirname(path) not in self._tops)
        # Those that are there already, and that no one has agreed to open.
        self.settings = [p for p in nested if _is_settings(p) and p not in plan.writable]
        self._known = {p for p in found if not os.path.isdir(p) or _is_settings(p) or _has_head(p)}
        if self._listed > WORTH_STORING:
            store(memo, self._listings)

    def disarm(self) -> list[str]:
        """Set aside what is new, and would run later. Gives the names that it now has."""
        found = self._find()
        if not (new := sorted(found - self._known - self._reserved)):
            return []
        from remit.host.confinement.disarming import disarm

        return [kept for path in new for kept in disarm(path, found, self._known)]

    def _find(self) -> set[str]:
        pending, found = list(self._tops), set[str]()
        listings: dict[str, Listing] = {}
        while pending:
            folder = pending.pop()
            try:
                _, folders, names = listings[folder] = self._listing(folder)
            except OSError:
                continue
            pending += folders
            if names:
                found.update(f"{folder}/{name}".rstrip("/") for name in names)
        self._listings = listings
        return found

    def _listing(self, folder: str) -> Listing:
        status = os.lstat(folder)
        version = (status.st_ino, status.st_ctime_ns)
        if (known := self._listings.get(folder)) and known[0] == version:
            return known
        self._listed += 1
        # A folder that changed just now may change again within the same tick of its clock.
        is_settled = time.time() - status.st_ctime > (0.05 if status.st_ctime % 1 else 2)
        folders, names = [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name[0] == "." and name.lower() in (*RESERVED, ".git"):
                    names.append(name)
                elif name == "HEAD" and os.path.isdir(f"{folder}/refs"):
                    names.append("")
                elif entry.is_dir(follow_symlinks=False) and name not in UNSEARCHED:
                    folders.append(entry.path)
        return version if is_settled else None, folders, names


def _is_settings(path: str) -> bool:
    return os.path.basename(path).lower() in RESERVED


def _has_head(path: str) -> bool:
    return os.path.lexists(f"{path}/HEAD")
