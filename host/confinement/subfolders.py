"""Find the clients' settings and the repositories that appear anywhere in a workspace.

No mount can keep a name free in every folder, so the workspace is looked through while a command
runs and when it ends. Nothing tells who made a file, so the person's own are found as well.
"""

import _thread
import marshal
import os
import time

from remit.host.confinement.memo import store
from remit.host.confinement.placeholders import STAGING
from remit.host.confinement.plan import RESERVED, Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remit.host.confinement.git_records import GitRecords

UNSEARCHED = (".hg", ".svn", "node_modules", "site-packages", "__pycache__")
# Listing fewer folders than this is quicker than storing what they hold.
WORTH_STORING = 30
# The gateway's survey stands for the start of a command that follows it this closely.
SURVEY_SECONDS = 5
LOOK_SECONDS = 0.5
# In a large workspace the looks are rarer, so that they take this share of the time at most.
LOOKING_SHARE = 0.02
# A folder's version, its folders, and the names in it that matter. "" is a bare repository.
Listing = tuple[object, list[str], list[str]]


class Subfolders:
    def __init__(self, plan: Plan) -> None:
        """Also adds to what the plan guards, if the survey may have missed something."""
        self._plan, self._began = plan, time.time()
        self._tops = {os.path.realpath(top) for top in plan.watched}
        self._reserved = {
            f"{os.path.realpath(top)}/{name}"
            for top in plan.watched
            for name in (*RESERVED, ".git")
            if f"{top}/{name}" in plan.reserved
        }
        self._listings: dict[str, Listing] | None = None
        self._listed = 0
        self._turn, self._over, self._aside = _thread.allocate_lock(), False, list[str]()
        self.mended: list[str] = []
        self._git_records = _git_records(plan.git_folders) if plan.git_folders else None
        found = set(plan.surveyed)
        # An earlier part of a partly wrapped line may have cloned a repository.
        if not plan.line or self._began - plan.surveyed_at > SURVEY_SECONDS:
            found = self._find()
            nested = (path for path in found if os.path.dirname(path) not in self._tops)
            plan.read_only += tuple(p for p in nested if _is_settings(p) and p not in plan.writable)
        self._known = {p for p in found if not os.path.isdir(p) or _is_settings(p) or _has_head(p)}

    def also_watch(self, paths: list[str]) -> None:
        """These reserved names are no longer held."""
        for folder, name in map(os.path.split, paths):
            self._reserved.discard(path := f"{os.path.realpath(folder)}/{name}")
            self._known.discard(path)

    def watch(self) -> None:
        """Run this in a thread. What one look finds may be half written, so the next acts on it."""
        pause, earlier = LOOK_SECONDS, set[str]()
        while not self._over:
            time.sleep(pause)
            with self._turn:
                if self._over:
                    return
                began = time.thread_time()
                found = self._find()
                self._mend(running=True)
                pause = max(LOOK_SECONDS, (time.thread_time() - began) / LOOKING_SHARE)
                # A generator's folder loses its settings when it is moved over.
                staging = (p for p in self._plan.read_only if f"/{STAGING}" in p)
                staged = tuple(f"{os.path.realpath(path)}/" for path in staging)
                settled = {path for path in found & earlier if not path.startswith(staged)}
                self._set_aside(settled, found, running=True, with_notes=True)
            earlier |= found

    def disarm(self, *, last: bool, with_notes: bool = False) -> list[str]:
        """Set aside what is new, and would run later. Gives the new names since the last call."""
        with self._turn:
            if not self._over:
                self._mend(running=False)
                found = self._find()
                self._set_aside(found, found, running=False, with_notes=with_notes)
            self._over |= last
            aside, self._aside = self._aside, []
        return aside

    def _mend(self, *, running: bool) -> None:
        self.mended += self._git_records.mend(running=running) if self._git_records else ()

    def _set_aside(
        self, paths: set[str], found: set[str], *, running: bool, with_notes: bool
    ) -> None:
        if new := sorted(paths - self._known - self._reserved):
            from remit.host.confinement.disarming import Disarmer

            disarmer = Disarmer(self._plan, self._began, found, self._known, running=running)
            for path in new:
                self._aside += disarmer.disarm(path, with_notes=with_notes)

    def _find(self) -> set[str]:
        memo = f"{self._plan.state}/folders{min(self._tops).replace('/', '-')[-200:]}"
        is_first, self._listed = self._listings is None, 0
        earlier = _stored(memo) if self._listings is None else self._listings
        pending, found, self._listings = list(self._tops), set[str](), {}
        while pending:
            folder = pending.pop()
            try:
                listing = self._listings[folder] = self._listing(folder, earlier.get(folder))
            except OSError:
                continue
            pending += listing[1]
            if listing[2]:
                found.update(f"{folder}/{name}".rstrip("/") for name in listing[2])
        if is_first and self._listed > WORTH_STORING:
            store(memo, self._listings)
        return found

    def _listing(self, folder: str, earlier: Listing | None) -> Listing:
        status = os.lstat(folder)
        version = (status.st_ino, status.st_ctime_ns)
        if earlier and earlier[0] == version:
            return earlier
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


def _git_records(folders: tuple[str, ...]) -> "GitRecords":
    from remit.host.confinement.git_records import GitRecords

    return GitRecords(folders)


def _stored(memo: str) -> dict[str, Listing]:
    try:
        with open(memo, "rb") as file:
            return marshal.loads(file.read())  # type: ignore[no-any-return]
    except (OSError, ValueError, EOFError, TypeError):
        return {}


def _is_settings(path: str) -> bool:
    return os.path.basename(path).lower() in RESERVED


def _has_head(path: str) -> bool:
    return os.path.lexists(f"{path}/HEAD")
