"""Ask the disk which secret files a call would really reach."""

import os
import re
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from glob import escape, glob
from stat import S_ISREG

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from remit.catalog.analysis import Analysis, Evidence, History, Resource, Search
from remit.catalog.credentials import holds_credential
from remit.catalog.identities import ANY_FILE, file_identity, path_of, reaches
from remit.catalog.identities.reach import name_could_match
from remit.catalog.pacing import pace
from remit.catalog.secrets import (
    CREDENTIAL_PLACES,
    aims_at_secret,
    is_doubtful_name,
)
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace
from remit.host.dotfiles import USUAL, has_credentials, without_credentials
from remit.host.folders import Listing, TooLarge, walk
from remit.host.git_history import committed_secrets
from remit.host.projects import git_folder, repository_of
from remit.host.remotes import config_path

MAX_NAMED = 5
MAX_COMPARED = 64
MAX_BYTES = 2**18

_IGNORE_FILES = (".rgignore", ".ignore", ".gitignore")
_FOR_TESTS = re.compile(r"/(?:__)?(?:tests?|testdata|testing|spec|fixtures|e2e)(?:__)?/", re.I)
_ASSIGNED_SECRET = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|key|_auth|ident|credential)\w{0,40}[\"']?[ \t]{0,8}[:=,]"
    r"[ \t]{0,8}[\"']?[^\s\"'$<{\[]|PRIVATE KEY|://[^\s/:@]{0,200}:[^\s/@$]{1,200}@"
    r"|(?:_auth|_authToken|_password)\"? {1,8}\"?\w"
)
# Settings and certificates have some such structure. A bare key has none.
_STRUCTURE = re.compile(
    r"[:=#]|-----BEGIN|^(?:use|layout|dotenv|source)|\A\s*(?:\{\s*\})?\s*\Z", re.M
)


def secret_files(top: str, enters: Callable[[str], bool] | None = None) -> Iterator[str]:
    """The files below a folder that hold secrets, links included. Raises TooLarge."""
    return secrets_among(walk(top, enters))


def secrets_among(listings: Iterable[Listing]) -> Iterator[str]:
    seen, shared = [], set[tuple[int, int]]()
    for listing in listings:
        seen.append(listing.path)
        for path in filter(holds_secrets, listing.secret_names):
            shared.update(_shared_inode(path))
            yield path
    numbers = {number for _, number in shared}
    for folder in seen if shared else ():
        with suppress(OSError), os.scandir(folder) as entries:
            twins = [entry.path for entry in entries if entry.inode() in numbers]
            yield from (path for path in twins if shared.intersection(_shared_inode(path)))


def _shared_inode(path: str) -> list[tuple[int, int]]:
    """Empty unless it is a file that has hard links."""
    pace()
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return []
    return [(status.st_dev, status.st_ino)] * (status.st_nlink > 1 and S_ISREG(status.st_mode))


def secret_twins(path: str) -> list[str]:
    """The secret files, of its repository or in the usual places, that it is a hard link to."""
    if not (inode := _shared_inode(path)):
        return []
    known = [os.path.expanduser(place) for place in CREDENTIAL_PLACES]
    known += [inner for place in known for inner in glob(f"{escape(place)}/*")]
    with suppress(TooLarge):
        known += secret_files(repository_of(folder := os.path.dirname(path)) or folder)
    return [each for each in known if each != path and _shared_inode(each) == inode]


def holds_secrets(path: str) -> bool:
    """For a path that is named like a secret file."""
    doubtful = is_doubtful_name(os.path.basename(path))
    return os.path.isfile(path) and (not doubtful or _has_credential(path))


def is_withheld(path: str, writes_git: bool) -> bool:
    """Whether a sandbox hides a secret file. Git must see what it tracks, and tests their keys."""
    if (recorded := _as_recorded(path)) is None:
        return True
    status = os.stat(path)
    changed = recorded != (int(status.st_mtime), status.st_size)
    if changed or writes_git:
        return changed
    inside = path.removeprefix(repository_of(os.path.dirname(path)) or "")
    return not _FOR_TESTS.search(inside) and _has_credential(path)


def _has_credential(path: str) -> bool:
    try:
        text = _text(path)
    except OSError:
        return True
    return _is_credential(text)


def _is_credential(text: str) -> bool:
    found = _ASSIGNED_SECRET.search(text) or holds_credential(text)
    return bool(found) or len(text) >= MAX_BYTES or not _STRUCTURE.search(text)


def _text(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_BYTES)


def is_in_question(analysis: Analysis) -> bool:
    """Whether `with_secrets` has anything to look at."""
    for resource in analysis.resources:
        if resource.secret or (resource.reach == "subtree" and resource.access != "list"):
            return True
        if analysis.programs and resource.id.endswith(USUAL):
            return True
    return any(question.kind == "settings" for question in analysis.questions)


def with_secrets(analysis: Analysis, workspace: Workspace) -> Analysis:
    """Clear the names that prove harmless, and add the secret files that a search would open."""
    resources, found, asked = [], dict[Resource, Resource](), set[History]()
    # What the line changes first cannot be relied on to hide a file.
    meddles = any(
        r.access in ("write", "delete") and r.id.endswith((*_IGNORE_FILES, "/.git", "/exclude"))
        for r in analysis.resources
    )
    stages = "git add" in analysis.programs
    for resource in analysis.resources:
        if resource.id.startswith(ANY_FILE) and resource.reach != "unknown":
            secret = resource.secret and not resource.glob and _is_at_stake(resource, analysis)
            search = resource.search or Search()
            history = search.history if resource.access == "read" else None
            if stages and search.only in ("tracked", "committed"):
                search = Search(ignored=False)
            if search.only == "none" and _searches_what_it_writes(analysis):
                search = Search()
            if meddles and not search.only:
                search = replace(search, hidden=True, ignored=True)
            try:
                if history and history not in asked:
                    asked.add(history)
                    found |= dict.fromkeys(_in_history(history, resource), resource)
                for path, _ in zip(_reached(resource, search), range(MAX_NAMED), strict=False):
                    identity = file_identity(path.encode(errors="replace").decode())
                    found[replace(_FOUND, id=identity, access=resource.access)] = resource
            except TooLarge:
                secret = True
            resource = replace(resource, secret=secret)
        resources.append(resource)
    resources += (replace(new, in_workspace=via.in_workspace) for new, via in found.items())
    settings = list(_settings_with_tokens(analysis, workspace))
    resources += settings
    reached = (*settings, *found)
    evidence = tuple(Evidence("reaches_secret", "", new.id) for new in reached)[:MAX_NAMED]
    return replace(analysis, resources=tuple(resources), evidence=evidence + analysis.evidence)


_FOUND = Resource("", secret=True, met=True)


def _settings_with_tokens(analysis: Analysis, workspace: Workspace) -> Iterator[Resource]:
    """A command could pass a token on in a form that masking does not know."""
    home = os.path.expanduser("~")
    read = (r.id for r in analysis.resources if analysis.programs and r.access == "read")
    paths = [path_of(id_) for id_ in read if id_.startswith(ANY_FILE) and id_.endswith(USUAL)]
    for folder in (each.about for each in analysis.questions if each.kind == "settings"):
        paths += map(config_path, [path_of(folder)] if folder else workspace.folders)
        paths += (f"{home}/.gitconfig", f"{home}/.config/git/config")
    for path in filter(has_credentials, dict.fromkeys(paths)):
        # Confining the command is enough only if the sandbox shows this file without its tokens.
        redacted = without_credentials(home, map(config_path, workspace.folders), ())
        met = sys.platform == "linux" and os.path.realpath(path) in redacted
        identity = file_identity(path.encode(errors="replace").decode())
        inside = workspace.contains(path)
        yield Resource(identity, "read", in_workspace=inside, secret=True, met=met)


def _in_history(history: History, resource: Resource) -> list[Resource]:
    """Unlike a file on the disk, these cannot be hidden from the command."""
    top = repository_of(history.folder or path_of(resource.id)) or history.folder
    versions = committed_secrets(history, top) if top else ()
    paths = dict.fromkeys(path for path, text in versions if _is_credential(text[:MAX_BYTES]))
    names = (f"{top}/{path}".encode(errors="replace").decode() for path in paths)
    return [Resource(file_identity(name), "read", secret=True) for name in names][:MAX_NAMED]


def _searches_what_it_writes(analysis: Analysis) -> bool:
    """A copy that the line makes is not on the disk yet, so its source stands for it."""
    trees = [r for r in analysis.resources[:MAX_COMPARED] if r.reach == "subtree"]
    read = [r for r in trees if r.access == "read" and not (r.search and r.search.only)]
    written = (r for r in trees if r.access == "write")
    overlap = any(reaches(w, r.id) or reaches(r, w.id) for w in written for r in read)
    return overlap or len(analysis.resources) > MAX_COMPARED


def _is_at_stake(resource: Resource, analysis: Analysis) -> bool:
    """A file that is not there yet can be made freely, but may be there by the time it is read."""
    path = path_of(resource.id)
    if os.path.isfile(path):
        return holds_secrets(path)
    name = os.path.basename(path)
    if analysis.tier <= ActionTier.READ_ONLY and name[:1] == "." and is_doubtful_name(name):
        # It only looks whether the project has settings such as `.npmrc`.
        return os.path.lexists(path)
    return not os.path.isdir(path) and resource.access not in ("write", "delete")


def _reached(resource: Resource, search: Search) -> Iterator[str]:
    top = path_of(resource.id)
    # Undo keeps what goes with a whole folder. A glob picks files out, and so does `git clean`.
    picks = resource.glob and (resource.secret or "**" not in resource.glob)
    picks = picks or (search.only == "untracked" and resource.access == "delete")
    opens = resource.access == "read" or (picks and resource.access != "list")
    if resource.reach != "subtree" or not opens or search.only == "none":
        return
    way = _Walk(resource, search, top)
    if top == os.path.expanduser("~"):
        start_up = (top + name for name in USUAL)
        yield from filter(way.opens, filter(has_credentials, start_up))
    yield from filter(way.opens, secret_files(top, way.may_enter))


class _Walk:
    """One program's way through one folder."""

    def __init__(self, resource: Resource, search: Search, top: str) -> None:
        self.resource, self.search, self.top = resource, search, top.rstrip("/")
        self.repository = repository_of(top)
        self.globs = _spec(tuple(search.globs))
        self.rules = cache(self._rules)

    def may_enter(self, folder: str) -> bool:
        """Ignore files are slow to match, and the large folders that they name lie near the top."""
        names = self._names(folder)
        if (self.resource.glob or self.resource.excluded) and not self._is_matched(folder, names):
            return False
        return len(names) > 2 or self._is_visited(folder, "/")

    def opens(self, path: str) -> bool:
        names, bound = self._names(path), self.resource.glob
        if os.path.islink(path) and not (bound or self.resource.follows_links):
            return False
        if not self._is_matched(path, names) or (bound and not _fits(bound.split("/"), names)):
            return False
        steps = [f"{self.top}/{'/'.join(names[:n])}" for n in range(1, len(names))]
        if not (all(self._is_visited(step, "/") for step in steps) and self._is_visited(path, "")):
            return False
        return self._counts_in_git(path)

    def _names(self, path: str) -> list[str]:
        return path[len(self.top) + 1 :].split("/")

    def _is_matched(self, path: str, names: list[str]) -> bool:
        if self.resource.search is None:
            # The shell's wildcards do not match a leading dot.
            for pattern, name in zip(self.resource.glob.split("/"), names, strict=False):
                if "**" in pattern:
                    break
                if name[0] == "." and pattern[:1] in ("*", "?"):
                    return False
        return reaches(self.resource, file_identity(path))

    def _is_visited(self, path: str, slash: str) -> bool:
        """In ripgrep's order: globs, then ignore files, then types, and last the leading dot."""
        search, name = self.search, os.path.basename(path)
        if search.globs:
            if slash:
                # Matched by name alone, so that a glob for what is inside does not decide.
                chosen = self.globs.check_file(name + slash).include
            elif (chosen := self._is_chosen(path)) is None and any(
                g[:1] != "!" for g in search.globs
            ):
                return False
            if chosen is not None:
                return chosen
        ignored = None if search.ignored else self._is_ignored(path, slash)
        if ignored:
            return False
        if search.types and not slash:
            return any(fnmatchcase(name, each) for each in search.types)
        return search.hidden or ignored is False or not name.startswith(".")

    def _is_chosen(self, path: str) -> bool | None:
        """A glob with a slash starts from the working folder, which may be any above the file."""
        parts = path.split("/")
        chosen = self.globs.check_file(parts[-1]).include
        anchored = _spec(tuple(g for g in self.search.globs if g[:1] != "!" and "/" in g))
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return True if chosen is None and any(map(anchored.match_file, tails)) else chosen

    def _is_ignored(self, path: str, slash: str) -> bool | None:
        """False if a rule with `!` brings it back."""
        for kind in _IGNORE_FILES:
            for folder, spec in self.rules(os.path.dirname(path), kind):
                said = spec.check_file(path[len(folder) + 1 :] + slash)
                # A search that starts inside an ignored folder is not stopped by that rule.
                above = self.top.startswith(f"{folder}/") and self.top[len(folder) + 1 :] + "/"
                if said.include is not None and not (above and spec.match_file(above)):
                    return said.include
        return None

    def _rules(self, folder: str, kind: str) -> tuple[tuple[str, GitIgnoreSpec], ...]:
        """Those that apply in a folder, the nearest first. Git's count only in a repository."""
        files, is_top = [f"{folder}/{kind}"], folder in ("", "/")
        if kind == ".gitignore":
            if not repository_of(folder):
                return ()
            if is_top := os.path.lexists(f"{folder}/.git"):
                files.append(f"{git_folder(folder)}/info/exclude")
        own = tuple((folder, _spec(_lines(file))) for file in files if os.path.isfile(file))
        return own if is_top else own + self.rules(os.path.dirname(folder), kind)

    def _counts_in_git(self, path: str) -> bool:
        """What a project has committed is mostly defaults and test keys."""
        only, name = self.search.only, os.path.basename(path)
        recorded = _as_recorded(path)
        if recorded is None or only == "untracked":
            return recorded is None and only in ("", "untracked")
        status = os.stat(path)
        if recorded != (int(status.st_mtime), status.st_size):
            return True
        if self.resource.secret or any(map(aims_at_secret, self.search.globs)):
            return True
        return only != "changed" and not is_doubtful_name(name) and _has_credential(path)


def _fits(patterns: list[str], names: list[str]) -> bool:
    """Whether the glob could match the whole path. `**` is any number of names."""
    reached = {0}
    for pattern in patterns:
        if "**" in pattern or "{" in pattern:
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {
                n + 1 for n in reached if n < len(names) and name_could_match(pattern, names[n])
            }
    return len(names) in reached


def _lines(path: str) -> tuple[str, ...]:
    try:
        return tuple(_text(path).splitlines())
    except OSError:
        return ()


@lru_cache(256)
def _spec(lines: tuple[str, ...]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except Exception:
        raise TooLarge from None


def _as_recorded(path: str) -> tuple[int, int] | None:
    """The time and size that git's index has for a file, or None if it is not tracked."""
    if not (top := repository_of(os.path.dirname(path))):
        return None
    index = f"{git_folder(top)}/index"
    if not os.path.isfile(index):
        return None
    with open(index, "rb") as file:
        data = file.read()
    name = os.fsencode(path[len(top) + 1 :])
    if data[7:8] == b"\4":
        # This version shortens names, so the file may be there.
        return (0, -1) if os.path.basename(name)[-4:] + b"\0" in data else None
    # An entry has 62 bytes before its name, the last of which is the name's length.
    at = data.find(bytes([len(name) % 256]) + name + b"\0") - 61
    return None if at < 12 else struct.unpack_from(">8xI24xI", data, at)
