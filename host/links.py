"""Add the other names that symbolic links give to the files of a call."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from stat import S_ISLNK
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Evidence, Resource
from remit.catalog.findings import MAX_EVIDENCE
from remit.catalog.identities import ANY_FILE, file_identity, fold, path_of
from remit.catalog.identities.paths import without_dot_segments
from remit.catalog.identities.reach import excludes_name, name_could_match
from remit.catalog.pacing import pace, paced
from remit.host import mounts, threads
from remit.host.glance import glance
from remit.host.secrets import secret_twins

# Past either bound, the call is taken to reach any file.
MAX_ENTRIES = 50_000
MAX_LINKS = 1000

MOUNT_SECONDS = 1

_MAX_HOPS = 40
_MAX_QUICK_RESOURCES = 16
# These differ for each process, and the upstream is another process than this one.
_OWN_PROCESS = re.compile(r"/proc/(?:self|thread-self)|/dev/(?:fd|stdin|stdout|stderr)")

log = logging.getLogger(__name__)
# For the configuration's paths: the latest lookup on each mount, and what was last found.
_asking = threading.Lock()
_latest: dict[str, Future[list[str]]] = {}
_last_names: dict[str, list[str]] = {}


class _Remote(Exception):
    """The path enters this mount, which could hang."""


class _Unbounded(Exception):
    """Where the path leads cannot be told."""


def has_no_links(analysis: Analysis) -> bool:
    """For the event loop: whether `with_links` is sure to add nothing. It waits for no disk."""
    if len(analysis.resources) > _MAX_QUICK_RESOURCES:
        return False
    for resource in analysis.resources:
        if resource.reach != "unknown" and resource.id.startswith(ANY_FILE):
            if resource.glob or resource.follows_links or resource.written:
                return False
            seen = glance(path := path_of(resource.id))
            if seen == "unknown" or (seen == "absent" and not path.isascii()):
                return False
    return True


def with_links(analysis: Analysis) -> Analysis:
    search = _Search()
    for resource in paced(analysis.resources):
        if resource.reach != "unknown" and resource.id.startswith(ANY_FILE):
            try:
                search.follow(resource)
            except _Unbounded:
                search.found[Resource(ANY_FILE, resource.access, "unknown")] = None
                search.evidence[Evidence("links_unchecked", "", resource.id)] = None
    if not search.found:
        return analysis
    return replace(
        analysis,
        resources=tuple(dict.fromkeys((*analysis.resources, *search.found))),
        evidence=analysis.evidence + tuple(search.evidence)[:MAX_EVIDENCE],
    )


def other_names(path: str) -> list[str]:
    """Each name that an absolute path goes by as its links are followed, the real one last.

    Empty if it meets no link. What a link leads to need not exist. For a path on a mount that
    hangs, they are the names that were last found.
    """
    try:
        return _names_now(path, _stop)
    except _Remote as met:
        mount = met.args[0]
    with _asking:
        if mount not in _latest or _latest[mount].done():
            _latest[mount] = lookup = threads.start(partial(_names_now, path))
            try:
                _last_names[path] = lookup.result(MOUNT_SECONDS)
            except TimeoutError:
                log.warning("%s does not answer, so links on it could not be followed", mount)
    return _last_names.get(path, [])


def _stop(mount: str) -> None:
    raise _Remote(mount)


def _names_now(path: str, at_mount: Callable[[str], object] = bool) -> list[str]:
    try:
        return list(_other_names(path, at_mount))
    except _Unbounded:
        return []


def _other_names(path: str, at_mount: Callable[[str], object] = bool) -> Iterator[str]:
    rest = path.split("/")[::-1]
    here = ""
    hops = 0
    # Nothing below a missing folder is a link, unless `..` climbs back out.
    climbs = ".." in rest
    while rest:
        name = rest.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name and name != ".":
            parent, here = here, f"{here}/{name}"
            if here.startswith(("/proc/", "/dev/")) and _OWN_PROCESS.fullmatch(here):
                if "cwd" in rest or "root" in rest or ".." in rest:
                    raise _Unbounded
                break
            if mounts.remote and fold(here) in mounts.remote:
                at_mount(here)
            target = _link_target(here)
            if target is None and not climbs:
                break
            if not target:
                continue
            climbs = climbs or ".." in target
            hops += 1
            if hops > _MAX_HOPS:
                raise _Unbounded
            here = "" if target.startswith("/") else parent
            rest += reversed(target.split("/"))
            yield without_dot_segments("/".join((here, *reversed(rest), "")))


def _link_target(path: str) -> str | None:
    """Empty if the path is no link, None if it does not exist."""
    # Some servers accept a name in either Unicode form.
    for form in (path,) if path.isascii() else (path, *_unicode_forms(path)):
        try:
            return os.readlink(form) if S_ISLNK(os.lstat(form).st_mode) else ""
        except (OSError, UnicodeError):
            continue
    return None


def _unicode_forms(path: str) -> tuple[str, str]:
    return normalize("NFC", path), normalize("NFD", path)


class _Search(Struct):
    found: dict[Resource, None] = {}
    evidence: dict[Evidence, None] = {}
    entries: int = 0

    def follow(self, resource: Resource) -> None:
        path = path_of(resource.id)
        starts = [(path, resource)]
        # Some programs drop `link/..` from the text; the kernel follows the link first.
        if resource.written:
            starts.append((resource.written, resource))
        walked: set[tuple[str, str]] = set()
        while starts:
            start, bound = starts.pop()
            real = without_dot_segments(start)
            for real_name in _other_names(start):
                real = real_name
                self._add(real, start, bound)
            if bound.access == "read" and not bound.glob:
                for twin in secret_twins(real):
                    self._add(twin, start, bound)
            if (bound.glob or bound.follows_links) and (real, bound.glob) not in walked:
                walked.add((real, bound.glob))
                starts += self._links_inside(real, bound)

    def _add(self, path: str, start: str, bound: Resource) -> None:
        try:
            path.encode()
        except UnicodeError:
            raise _Unbounded from None
        if len(self.found) > MAX_LINKS:
            raise _Unbounded
        identity = file_identity(path)
        # An exclusion by identity holds under the other name too.
        moved = (identity + each[len(bound.id) :] for each in _excluded_below(bound))
        names = (each for each in bound.excluded if ":" not in each)
        excluded = (*names, *moved) if file_identity(start) == bound.id else tuple(names)
        self.found[replace(bound, id=identity, written="", excluded=excluded)] = None
        self.evidence[Evidence("links_to", "", identity)] = None

    def _links_inside(self, top: str, bound: Resource) -> Iterator[tuple[str, Resource]]:
        """Each link that the glob matches or the walk follows, with the bound that is left."""
        pending = [(top, bound.glob.split("/") if bound.glob else ["**"], False)]
        while pending:
            folder, patterns, deep = pending.pop()
            for entry in self._entries(folder, bound):
                for left, below in _advance(patterns, entry.name):
                    # A recursive program follows the links that it is given, not those it meets.
                    met = below and left == ["**"] and not bound.follows_links
                    if entry.is_symlink():
                        if not (met and deep):
                            yield entry.path, _remaining(bound, left)
                    elif left and not met and entry.is_dir(follow_symlinks=False):
                        pending.append((entry.path, left, left == ["**"]))

    def _entries(self, folder: str, bound: Resource) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    pace()
                    self.entries += 1
                    if self.entries > MAX_ENTRIES:
                        raise _Unbounded
                    if not (bound.excluded and _is_excluded(entry, bound)):
                        yield entry
        except (FileNotFoundError, NotADirectoryError):
            return
        except (OSError, UnicodeError):
            # The upstream may be able to list what this process cannot.
            raise _Unbounded from None


def _excluded_below(bound: Resource) -> Iterator[str]:
    return (each for each in bound.excluded if each.startswith(bound.id + "/"))


def _is_excluded(entry: os.DirEntry[str], bound: Resource) -> bool:
    return file_identity(entry.path) in bound.excluded or any(
        excludes_name(each, entry.name) for each in bound.excluded if ":" not in each
    )


def _advance(patterns: list[str], name: str) -> Iterator[tuple[list[str], bool]]:
    """What may be left of the patterns after this name, and whether `**` took the name."""
    first, *rest = patterns
    if "**" in first or "{" in first:
        yield ["**", *rest], True
        if rest and name_could_match(rest[0], name):
            yield rest[1:], False
    elif name_could_match(first, name):
        yield rest, False


def _remaining(bound: Resource, patterns: list[str]) -> Resource:
    if not patterns:
        return replace(bound, reach="exact", glob="", follows_links=False)
    return replace(bound, glob="" if patterns == ["**"] else "/".join(patterns))
