"""Make new settings and repositories run nothing. Files are renamed, and none is deleted."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from remit.host.confinement.caches import remits_cache
from remit.host.confinement.plan import RESERVED, Plan, is_within
from remit.host.front_matter import acts
from remit.host.projects import git_folder
from remit.host.undo.folders import folder_at

MAX_COMPARED = 1000
NOTE = """\
Remit renamed {name} to {aside}.

It appeared while an agent's command ran in the sandbox, and it could make a coding client or git
run a program outside it. Remit cannot tell who made it. If you did, bring it back with:

    remit keep {path}

Otherwise, delete it and this note.
"""
MAX_CONFIG_BYTES = 2**20
# Git's settings that name no program, file or address. A branch's name is left out of each.
PREFERENCES = re.compile(
    r"user\.(?:name|email)|(?:advice|color)\.\w+|branch\.(?:rebase|description)|pull\.(?:rebase|ff)"
    r"|core\.(?:filemode|ignorecase|autocrlf|safecrlf|eol|quotepath|longpaths|untrackedcache)"
    r"|merge\.(?:ff|conflictstyle)|diff\.(?:renames|algorithm)|rerere\.enabled|fetch\.prune"
    r"|(?:gc|maintenance)\.auto|init\.defaultbranch|lfs\.repositoryformatversion"
)
# And what `git init`, `git clone` and their usual companions write. None names a program.
HARMLESS = re.compile(
    rf"{PREFERENCES.pattern}|core\.(?:repositoryformatversion|bare|logallrefupdates|symlinks"
    r"|worktree|precomposeunicode|sparsecheckout(?:cone)?)|branch\.[\w-]+|push\.default"
    r"|remote\.(?:url|pushurl|fetch|mirror|tagopt|promisor|partialclonefilter)"
    r"|extensions\.(?:objectformat|refstorage|worktreeconfig|relativeworktrees)|index\.sparse"
    r"|submodule\.(?:url|active)|(?:commit|tag)\.gpgsign"
)
# A client's settings that name no program or address, and allow nothing.
INERT_SETTINGS = re.compile(
    r"\$schema|version|model|theme|includeCoAuthoredBy|permissions\.(?:deny|ask)"
)
_SECTION = re.compile(r'\s*\[(\w+)(?: "[^"\\]*")?\]\s*')
_SETTING = re.compile(r"\s*([\w-]+)\s*=[^\\]*")
_ASIDE = re.compile(r"(.+)\.blocked-[0-9a-f]{8}")


class Disarmer:
    def __init__(
        self, plan: Plan, began: float, found: set[str], known: set[str], *, running: bool
    ) -> None:
        """`found` are the workspace's settings and repositories, and `known` the earlier ones."""
        self._plan, self._began, self._running = plan, began, running
        self._found, self._known = found, known

    def disarm(self, path: str, *, with_notes: bool) -> list[str]:
        """Gives the new names. Notes are for the person, who may not see the command's output."""
        renamed: list[str] = []
        with suppress(OSError):
            for aside in filter(None, self._disarm(path)):
                renamed.append(aside)
                if with_notes:
                    self._tell_person(os.path.dirname(path), aside)
        return renamed

    def _disarm(self, path: str) -> Iterator[str]:
        folder, name = os.path.split(path)
        is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
        if name.lower() in RESERVED:
            if is_folder and not self._running and _is_copied_placeholder(path):
                with folder_at(folder) as above:
                    os.rmdir(name, dir_fd=above)
            elif not (_is_only_text(path) or self._is_committed(path)):
                yield self._set_aside(folder, name)
        elif is_folder:
            yield from self._disarm_records(path, self._known)
        else:
            records = git_folder(folder)
            homes = (f"{each}/{part}" for each in self._found for part in ("worktrees", "modules"))
            if any(is_within(records, home) for home in homes):
                yield from self._disarm_records(records, self._found)
            else:
                yield self._set_aside(folder, name)

    def _disarm_records(self, records: str, repositories: set[str]) -> Iterator[str]:
        with folder_at(records) as folder:
            names = {name.lower(): name for name in sorted(os.listdir(folder))}
            if "hooks" in names and _has_hooks(f"{records}/hooks"):
                yield self._set_aside(records, "hooks")
            if "commondir" in names:
                common = os.path.join(records, (_text(folder, "commondir") or "").rstrip("\n"))
                if os.path.realpath(common) not in repositories:
                    yield self._set_aside(records, "commondir")
            for name in names.keys() & {"config", "config.worktree"}:
                text = _text(folder, name)
                if (harmless := _harmless(text or "")) != text and (
                    aside := self._set_aside(records, name)
                ):
                    _create(folder, name, harmless)
                    yield aside

    def _is_committed(self, path: str) -> bool:
        """Whether the project tracks just these settings, as after a checkout or in a copy."""
        start = len(os.path.dirname(path)) + 1
        below = (f"{at}/{name}" for at, folders, names in os.walk(path) for name in folders + names)
        entries = list(islice(below, MAX_COMPARED))
        files = [each for each in (path, *entries) if not _is_open_folder(each)]
        for top in self._plan.watched if len(entries) < MAX_COMPARED else ():
            if not (index := Path(git_folder(top), "index")).is_file():
                continue
            # A checkout writes the files first, and the index last.
            if self._running and index.with_suffix(".lock").exists():
                return True
            # A command that can write the index is left to finish, and then not believed.
            guarded = f"{top}/.git" in self._plan.reserved or index.stat().st_ctime < self._began
            data = index.read_bytes() if guarded or self._running else b""
            if data and all(_is_tracked(data, file, file[start:]) for file in files):
                return True
        return False

    def _set_aside(self, path: str, name: str) -> str:
        """Nothing, if the person has brought it back since the command began."""
        with suppress(OSError):
            if _mark_of(f"{path}/{name}").stat().st_mtime >= self._began:
                return ""
        aside = f"{name}.blocked-{os.urandom(4).hex()}"
        with folder_at(path) as folder:
            if not (mode := os.fstat(folder).st_mode) & stat.S_IWUSR:
                os.fchmod(folder, mode | stat.S_IWUSR)
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
        return f"{path}/{aside}"

    def _tell_person(self, visible: str, aside: str) -> None:
        import asyncio

        from remit.host.desktop import Desktop

        name = os.path.basename(aside)
        note = NOTE.format(name=name.rpartition(".")[0], aside=name, path=shlex.quote(aside))
        with suppress(OSError), folder_at(visible) as folder:
            _create(folder, f"{name}.txt", note)
        desktop = Desktop(self._plan.outer_environment.get("PATH", os.defpath))
        asyncio.run(desktop.notify("Remit set a file aside", f"See {visible}/{name}.txt"))


def bring_back(aside: str) -> str:
    """Give it its name again, and have the sandboxes that are running leave it alone."""
    folder, name = os.path.split(os.path.abspath(aside))
    if not (named := _ASIDE.fullmatch(name.removesuffix(".txt"))):
        raise ValueError("its name does not end in `.blocked-` and eight digits or letters")
    folder = os.path.realpath(folder)
    aside, path = f"{folder}/{named[0]}", f"{folder}/{named[1]}"
    os.lstat(aside)
    # The configuration that stands in for a repository's own is Remit's work.
    if os.path.lexists(path) and not named[1].startswith("config"):
        raise ValueError(f"there is a new {named[1]} in its place")
    (mark := _mark_of(path)).parent.mkdir(0o700, parents=True, exist_ok=True)
    mark.touch()
    os.replace(aside, path)
    for near in (folder, os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))):
        Path(near, f"{named[0]}.txt").unlink(missing_ok=True)
    return path


def _mark_of(path: str) -> Path:
    """No sandbox can write there."""
    name = hashlib.sha256(os.fsencode(path)).hexdigest()
    return Path(remits_cache(os.path.expanduser("~")), "kept", name)


def _is_copied_placeholder(path: str) -> bool:
    """Not one that a sandbox in that folder holds."""
    if not os.lstat(path).st_mode & stat.S_ISVTX or os.listdir(path):
        return False
    with folder_at(path) as folder, suppress(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_only_text(path: str) -> bool:
    """Whether it holds just rules, notes, plain skills, and settings that make nothing happen."""
    pending, seen = [path], 0
    while pending and (seen := seen + 1) < MAX_COMPARED:
        if _is_open_folder(each := pending.pop()):
            pending += (f"{each}/{name}" for name in os.listdir(each))
        elif not each.startswith(f"{path}/rules/") or not path.endswith("/.cursor"):
            if not each.endswith((".md", ".json")) or "/plugins/" in each[len(path) :].lower():
                return False
            with folder_at(os.path.dirname(each)) as folder:
                text = _text(folder, os.path.basename(each))
            if text is None or (acts(text) if each.endswith(".md") else not _is_inert(text)):
                return False
    return not pending


def _is_inert(text: str) -> bool:
    def holds(key: str, value: object) -> bool:
        if isinstance(value, tuple):
            is_open = key in ("", "permissions") or (not value and key in ("mcpServers", "hooks"))
            return is_open and all(k and holds(f"{key}.{k}" if key else k, v) for k, v in value)
        return bool(INERT_SETTINGS.fullmatch(key))

    try:
        # As pairs, since a client may take either of two values for one name.
        return holds("", json.loads(text, object_pairs_hook=tuple))
    except (ValueError, RecursionError):
        return False


def _is_open_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode) and os.access(path, os.R_OK)


def _is_tracked(index: bytes, path: str, ending: str) -> bool:
    """In git's index an object's id is followed by two or four bytes of flags, and its path."""
    with folder_at(os.path.dirname(path)) as folder:
        if (text := _text(folder, os.path.basename(path))) is None:
            return False
    content = os.fsencode(text)
    blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).digest()
    entry = rb"(?s)%b.{2,4}(?:[^\0]*/)?%b\0" % (re.escape(blob), re.escape(os.fsencode(ending)))
    return bool(re.search(entry, index))


def _create(folder: int, name: str, text: str) -> None:
    made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
    with open(made, "wb") as file:
        file.write(os.fsencode(text))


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
