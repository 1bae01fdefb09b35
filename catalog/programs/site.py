"""Where a program runs, and how its arguments become resources there."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Access, Resource, Search
from remit.catalog.findings import Findings
from remit.catalog.identities import (
    ANY_FILE,
    ANY_URL,
    Unidentifiable,
    absolute_path,
    file_identity,
    glob_resource,
    path_resource,
    reaches,
    url_resource,
)
from remit.catalog.programs.arguments import HOLE, Stream, Word, without_wildcards
from remit.catalog.programs.planting import aimed_at, at_top, directly_in, is_around
from remit.catalog.searches import EVERYTHING
from remit.catalog.secrets import is_doubtful_name, is_secret_name
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier

# Every folder that could be the working one. HOLE is unknowable; None was never configured.
# HOLE and then a glob is any folder that the glob matches.
Folders = tuple[str | None, ...]

_SINKS = frozenset({"-", "/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"})
_SINKS |= {"/dev/fd/1", "/dev/fd/2", "/dev/fd/63"}
_SOURCES = _SINKS | {"/dev/stdin", "/dev/fd/0", "/dev/zero", "/dev/random", "/dev/urandom"}
_SOURCES |= {":memory:"}
_DISK = re.compile(
    r"file:///(?:dev/(?:[shv]d|xvd|nvme|mmcblk|r?disk|mapper|md|dm-|loop|k?mem)|proc/sysrq-trigger)"
)
# These lead wherever the process that opens them has been.
_PROCESS_LINK = re.compile(r"file:///(?:proc/.+/(?:cwd|root|fd)|dev/fd|dev/stdin)(?:/|$)")
_FIXED_ORIGIN = re.compile(r"(?:[A-Za-z][\w+.-]*://)?[^/\0{]+/")
_VARIES = re.compile(r"[\0{]|\[\w+-\w+(?::\d+)?\]")


class Shell(Protocol):
    """What programs that run other programs need from the shell's analysis."""

    findings: Findings
    setting: Setting
    # Files that this command line fills with text of its own, or downloads.
    authored: set[str]

    def spend(self, steps: int) -> None: ...

    def run_program(self, words: Sequence[Word], site: "Site") -> Stream: ...

    def run_text(
        self, code: Word, source: str, site: "Site", arguments: Sequence[Word] = ()
    ) -> None: ...


class Site(Struct, frozen=True):
    shell: Shell
    folders: Folders
    # What the program is known to inherit.
    environment: dict[str, Word]
    stdin: Stream | None = None
    # On another host or in a container, whose files are not this machine's.
    elsewhere: bool = False

    def resources(self, word: Word, access: Access, *, subtree: bool = False) -> list[Resource]:
        """What the word could name. May raise `Unidentifiable`."""
        text = word.text
        if self.elsewhere or not text or text in (_SINKS if access == "write" else _SOURCES):
            return []
        self.shell.spend(2 * len(self.folders) + len(text) // 32)
        local = "./" if text[0] == "~" else ""
        # Brackets that match nothing stay in the name, beside whatever was computed.
        pattern = re.sub(r"\[[^/]*", "*", word.pattern) if word.computed else word.pattern
        found = []
        for folder in ("/",) if text[0] == "/" else self.folders:
            if folder == HOLE or HOLE in text:
                found.append(Resource(ANY_FILE, access, "unknown"))
                continue
            if folder and folder[0] == HOLE:
                inside = f"{folder[1:]}/{pattern or without_wildcards(text)}"
                found.append(glob_resource(inside, None, None, access, subtree=subtree))
                continue
            if word.pattern:
                bounded = glob_resource(local + pattern, folder, None, access, subtree=subtree)
                found.append(bounded if subtree else replace(bounded, excluded=word.excluded))
            # A pattern that matches nothing is passed on as it is: `app/[id]/page.tsx`.
            if not word.pattern or ("[" in text and not word.computed):
                found.append(path_resource(local + text, folder, None, access, subtree=subtree))
        if any(_PROCESS_LINK.match(resource.id) for resource in found):
            found.append(Resource(ANY_FILE, access, "unknown"))
        return found

    def identities(self, word: Word) -> tuple[str, ...]:
        """The files that the word names exactly, if any."""
        try:
            return tuple(r.id for r in self.resources(word, "use") if r.reach == "exact")
        except Unidentifiable:
            return ()

    def path(
        self,
        word: Word,
        access: Access,
        source: str,
        *,
        subtree: bool = False,
        authored: bool = False,
        glob: str = "",
        excluded: tuple[str, ...] = (),
        follows_links: bool = False,
        empty_folder: bool = False,
        search: Search | None = None,
    ) -> None:
        findings = self.shell.findings
        try:
            resources = self.resources(word, access, subtree=subtree)
        except Unidentifiable as error:
            findings.fault(error.code, source)
            resources = []
        if not resources and word.text not in _SOURCES:
            findings.raise_to(_LEAST_TIERS[access])
            name = word.text.rpartition("/")[2]
            if access == "read" and is_secret_name(name) and not is_doubtful_name(name):
                # In a container or on another host, where it has no identity of its own.
                findings.mention(Resource("env:", "read", "unknown"))
        for resource in resources:
            if resource.reach == "subtree" and (glob or excluded or follows_links):
                resource = replace(
                    resource,
                    glob=resource.glob or glob,
                    excluded=resource.excluded + excluded,
                    follows_links=follows_links,
                )
            if resource.reach == "subtree" and access != "list":
                # What another program printed may start with a dot.
                own = word.search or (EVERYTHING if word.computed and word.pattern else None)
                # What the shell matched is searched whatever the program would pass over.
                chosen = own or (None if word.pattern and search and not search.only else search)
                resource = replace(resource, search=chosen) if chosen else resource
            if access == "write" and _DISK.match(resource.id):
                resource = replace(resource, access="delete")
            if empty_folder:
                resource = replace(resource, empty_folder=True)
            findings.touch(resource, source)
            self._note_reach(resource)
            if access == "write" and resource.glob:
                self._plant(aimed_at(resource), source)
            if authored:
                self.shell.authored.add(resource.id)

    def _note_reach(self, resource: Resource) -> None:
        """Confine what the text does not bound, and what unread code may have made a link of."""
        found, private = self.shell.findings.consequences, self.shell.setting.private
        found.holds_data |= resource.access == "read"
        if resource.reach == "exact":
            is_unsure = False
        else:
            is_unsure = resource.reach == "unknown" or any(reaches(resource, p) for p in private)
        if is_unsure or (found.has_unread and resource.access != "list"):
            found.confine()

    def confine(self) -> None:
        """The program needs the sandbox, if it runs on this machine."""
        if not self.elsewhere:
            self.shell.findings.consequences.confine()

    def fill(self, word: Word, source: str, *, mirrors: bool = False) -> None:
        """The folder gets files whose names the text does not tell.

        A copy that `mirrors` deletes all others, and would fail at the sandbox's placeholders.
        """
        setting = self.shell.setting
        top = setting.project or setting.cwd
        with suppress(Unidentifiable):
            for folder in self.resources(word, "write"):
                if top and is_around(folder.id, identity := file_identity(top)):
                    self._plant(at_top(identity), source, unspelled=not mirrors)
                    if not mirrors:
                        self.shell.findings.consequences.confine()
                else:
                    self._plant(directly_in(folder.id), source)

    def _plant(self, identities: Iterable[str], source: str, *, unspelled: bool = False) -> None:
        findings = self.shell.findings
        for identity in identities:
            findings.mention(Resource(identity, "write", unspelled=unspelled))
            findings.note(ActionTier.INTERNAL_MODIFY, "could_write", source, identity)

    def is_existing_folder(self, word: Word) -> bool:
        """Whether it must be one, since the call works in it or below it."""
        setting, named = self.shell.setting, self.identities(word)
        known = [file_identity(each) for each in (setting.project, setting.cwd) if each]
        return word.text.rstrip("/").rpartition("/")[2] in (".", "..") or (
            bool(named) and all(any(is_around(one, each) for each in known) for one in named)
        )

    def enter(self, word: Word, source: str) -> Folders:
        """The folders that changing to `word` could lead to."""
        self.path(word, "list", source)
        if not word.known or word.optional or "**" in word.pattern or "[" in word.pattern:
            return (HOLE,)
        folders: dict[str | None, None] = {}
        text = "./" + word.text if word.text.startswith("~") else word.text
        for folder in ("/",) if text.startswith("/") else self.folders:
            if word.pattern or (folder and folder[0] == HOLE):
                folders[_matching(folder, word)] = None
                continue
            try:
                folders[absolute_path(text, folder, None)] = None
            except Unidentifiable:
                folders[None] = None
        return tuple(folders)

    def url(self, word: Word, source: str) -> None:
        """Contact a URL. Where part of it varies, only what comes before that part is sure."""
        findings, text = self.shell.findings, word.text
        self.shell.spend(10 + len(text) // 32)
        address = text.partition("?")[0]
        written = text.replace("*", HOLE) if word.computed else text
        varies = _VARIES.search(address.replace("*", HOLE) if word.computed else address)
        findings.carries_data |= not word.literal
        if not varies:
            findings.url(text.replace(HOLE, ""), source, written=written)
            return
        findings.raise_to(ActionTier.EXTERNAL_COMMS, None, "address", written)
        findings.untrusted_output = True
        findings.carries_data |= "?" in text
        origin = _FIXED_ORIGIN.match(address[: varies.start()])
        try:
            base = url_resource(origin[0]) if origin else None
        except Unidentifiable:
            base = None
        if base:
            findings.touch(replace(base, reach="subtree"), source)
        elif address[:5].lower() == "file:":
            findings.touch(Resource(ANY_FILE, "read", "unknown"), source)
        else:
            findings.touch(Resource(ANY_URL, "send", "unknown"), source)

    def is_in_project(self, identity: str) -> bool:
        root = self.shell.setting.project or self.shell.setting.cwd
        return root is None or identity.startswith(f"file://{root.rstrip('/')}/")


def _matching(folder: str | None, word: Word) -> str | None:
    """Where a glob leads from a folder, or a name from a folder that a glob matched."""
    if folder is None or folder == HOLE:
        return folder
    start = folder[1:] if folder[0] == HOLE else without_wildcards(folder)
    glob = f"{start.rstrip('/')}/{word.pattern or without_wildcards(word.text)}"
    return HOLE + glob if len(glob) < 1024 else HOLE


_LEAST_TIERS: dict[Access, ActionTier] = {
    "use": ActionTier.REASONING,
    "list": ActionTier.READ_ONLY,
    "read": ActionTier.READ_ONLY,
    "write": ActionTier.INTERNAL_MODIFY,
    "send": ActionTier.EXTERNAL_COMMS,
    "delete": ActionTier.DESTRUCTIVE,
}
