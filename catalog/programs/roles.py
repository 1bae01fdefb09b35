"""What each role of an argument adds to the findings."""

import re
from contextlib import suppress

from msgspec.structs import replace

from remit.catalog.analysis import Access, DiskQuery, Evidence, Resource, Search
from remit.catalog.identities import Unidentifiable, url_resource
from remit.catalog.programs import execution
from remit.catalog.programs.arguments import HOLE, UNKNOWN, Word
from remit.catalog.programs.exclusions import EXCLUDING_PATHSPEC, FILE_NAME, exclusions
from remit.catalog.programs.guesses import ANCHORED, URL, guess, without_selector
from remit.catalog.programs.options import Reading
from remit.catalog.programs.planting import could_start
from remit.catalog.programs.site import Site
from remit.catalog.tiers import ActionTier

# The access of each plain file role, and whether it always covers what lies below.
FILE_ROLES: dict[str, tuple[Access, bool]] = {
    "list": ("list", False),
    "read": ("read", False),
    "write": ("write", False),
    "save": ("write", False),
    "delete": ("delete", False),
    "list_tree": ("list", True),
    "read_tree": ("read", True),
    "write_tree": ("write", True),
    "delete_tree": ("delete", True),
}

# HTTPie's way to say localhost.
_ONLY_PORT = re.compile(r":[0-9]+(?:/|\Z)")
_REMOTE_PATH = re.compile(r"(?:[^/:@]*+@)?(\[[^\]/]*+\]|[^/:]++)::?")
_HOST = re.compile(r"(?:[^@]*+@)?([\w.\0*:\[\]-]++)")
_ATTACHED_FILE = re.compile(r"(?:[\w.\[\]-]*+(?::?=)?@|[\w.-]*+=<)([^;]+)")
_HIDDEN_FOLDER = re.compile(r"(?<![^/])\.\w+/*\Z")
_STAGING = ("git add", "git stage", "git commit", "git reset")
# Git's index can take these in without changing them.
_SETTINGS = re.compile(
    r"(?:.*/)?\.(?:(?:claude|codex|cursor|gemini|husky|vscode)(?:/\w[\w.-]*)?/*|mcp\.json)", re.I
)
_BIND_SOURCE = re.compile(r"(?:^|,)(?:source|src)=([^,]*)")
_PLAIN_FILE = re.compile(r"\w[\w.-]*\.\w+")
_COMMIT = re.compile(r"(?:[A-Z]+_)?HEAD(?:[~^@].*)?|.*[~^]\d*")
# Branches are often named `docs/...` or `test/...`, so those say nothing.
_TRACKED_PATH = re.compile(
    r"(?:src|lib|tests|packages)(?:/.*)?|test|docs|app|scripts|config"
    r"|(?:.*/)?(?:[A-Z]\w+file|README|LICENSE|\.[a-z][\w.-]*|[^/]+\.(?!x$)[a-z][a-z0-9]{0,6})"
)


class Roles:
    """Applies roles for one run of one program."""

    def __init__(self, reading: Reading, site: Site) -> None:
        self.reading = reading
        self.traits = reading.traits
        self.site = self.start = site
        self.source = reading.entry.name
        self.findings = site.shell.findings
        # The paths that it was given, and those among them that it copies or moves.
        self.paths: list[Word] = []
        self.copied: list[Word] = []
        # The last name of each source on another host.
        self.fetched: list[str] = []
        self.was_given_code = False
        # Whether it was given something that may stand for a whole commit.
        self.implies_all = self.ignores_paths = False
        self.names_a_file = False
        self.search: Search | None = None
        self.excluded = exclusions(reading, site) if reading.values or reading.entry.paths else ()

    def apply(self, role: str, word: Word, *, operand: bool = False) -> None:
        if (role in FILE_ROLES or role == "use") and URL.match(word.text):
            # Many programs open a URL that is given in place of a file.
            guess(word, self.source, self.site)
        if role in FILE_ROLES:
            self._file(role, word, operand)
        elif role == "unpack":
            self._unpack(word, operand)
        elif role in ActionTier.__members__:
            if "harmless" not in self.traits:
                note_tier(ActionTier[role], self.source, self.site, "described")
        elif not (self._local(role, word) or self._remote(role, word)):
            self._code(role, word, operand)

    def _file(self, role: str, word: Word, operand: bool) -> None:
        access, subtree = FILE_ROLES[role]
        if operand:
            self.paths.append(word)
            subtree |= "recursive" in self.traits
            if access == "read":
                self.copied.append(word)
                if "in_place" in self.traits:
                    self._file("write", word, operand)
                if "names_only" in self.traits and "content" not in self.traits:
                    access = "list"
            elif "harmless" in self.traits:
                access = "list" if access == "delete" else "read" if access == "write" else access
        downloads = access == "write" and self.reading.entry.tier is ActionTier.EXTERNAL_COMMS
        self.site.path(
            word,
            access,
            self.source,
            subtree=subtree,
            authored=role == "save" or downloads,
            excluded=self.excluded,
            follows_links="follows_links" in self.traits,
            search=self.search,
        )

    def _local(self, role: str, word: Word) -> bool:
        site, source = self.site, self.source
        match role:
            case (
                "text"
                | "exclude"
                | "exclude_file"
                | "exclude_folder"
                | "include"
                | "glob"
                | "suffix"
            ):
                pass
            case "guess":
                guess(word, source, site)
            case "filter":
                if len(self.reading.operands) == 1 and not re.match(r"\.(?!env|\.?/)", word.text):
                    guess(word, source, site)
            case "use":
                if word.known:
                    stages = source in _STAGING and _SETTINGS.fullmatch(word.text)
                    site.path(without_selector(word), "read" if stages else "use", source)
            case "chdir":
                earlier = site.folders if self.reading.wanders else ()
                self.site = replace(site, folders=(*earlier, *site.enter(word, source)))
            case "archive":
                # It is opened before the program changes folder.
                if not self._far(word):
                    self.start.path(word, "write" if "creates" in self.traits else "read", source)
            case "listing":
                site.path(word, "read", source)
                site.path(UNKNOWN, "read", source)
            case "download":
                for url in self.reading.operands:
                    name = _last(url.text.partition("?")[0].rpartition("://")[2].partition("/")[2])
                    site.path(Word(name or "index.html"), "write", source, authored=True)
            case "move":
                self.traits.add("recursive")
                self._file("read", word, True)
                self._file("write", word, True)
            case "into":
                self._into(word)
            case "make_folder":
                site.path(word, "write", source, empty_folder=True)
            case "mount":
                self._mount(word)
            case "revision":
                self._revision(word)
            case _:
                return False
        return True

    def _into(self, word: Word) -> None:
        """A destination that may be a folder, in which the sources keep their names."""
        site, recursive = self.site, "recursive" in self.traits
        exists = site.is_existing_folder(word)
        is_folder = exists or word.text.endswith("/")
        access: Access = "list" if "harmless" in self.traits else "write"
        if not is_folder and len(self.copied) == 1 and FILE_NAME.fullmatch(_last(word.text)[:256]):
            site.path(word, access, self.source)
            return
        hidden = _last(word.text).startswith(".")
        if (hidden and not is_folder) or (recursive and _HIDDEN_FOLDER.search(word.text)):
            # It may become a copy of a folder, or of a link to one.
            site.path(word, access, self.source)
        for copied in self.copied or [UNKNOWN]:
            name = self._kept_name(copied)
            bounded = name and (is_folder or not recursive) and "[" not in name
            glob = (name + "/**" if recursive else name) if bounded else ""
            site.path(word, access, self.source, subtree=True, glob=glob)
            if recursive and self.reading.entry.name == "cp":
                # It writes through each link that has the name of a file that it copies.
                below = f"{name}/**" if name and "[" not in name else ""
                site.path(word, access, self.source, subtree=True, glob=below, follows_links=True)
            spelled = all(each.literal and not each.pattern for each in (copied, word))
            if name and spelled and (is_folder or hidden or name.startswith(".")):
                inside = Word(f"{word.text}/{name}")
                site.path(inside, access, self.source, subtree=recursive)
                if recursive and access == "write":
                    site.fill(inside, self.source)
        # A folder that does not exist yet becomes the source, whatever that holds.
        if access == "write" and ((recursive and not exists) or not self._tells_names()):
            site.fill(word, self.source)

    def _kept_name(self, copied: Word) -> str:
        """What a source is called at its destination, as a glob. Empty if that is not known."""
        name = _last(copied.pattern or copied.text)
        return name if name.strip(".") and copied.known and "any_names" not in self.traits else ""

    def _tells_names(self) -> bool:
        """Whether no source could bring in a file that is run later without saying so."""
        if "any_names" in self.traits or not (self.copied or self.fetched):
            return False
        for copied in self.copied:
            name = self._kept_name(copied)
            vague = copied.computed or (name.startswith(".") and "[" in name)
            if not name or (vague and could_start(name)):
                return False
        return all(map(_PLAIN_FILE.fullmatch, self.fetched))

    def _unpack(self, word: Word, operand: bool) -> None:
        self._file("write_tree", word, operand)
        if "harmless" not in self.traits:
            self.site.fill(word, self.source)
            if "escapes" in self.traits:
                self.site.path(UNKNOWN, "write", self.source)

    def land_alone(self, word: Word) -> None:
        """Given one operand, `ln` works in this folder, and a glob's last match is the target."""
        if word.pattern:
            self._file("write_tree", word, False)
        self._into(Word("."))

    def _mount(self, word: Word) -> None:
        bind = _BIND_SOURCE.search(word.text)
        folder = Word(bind[1] if bind else word.text.partition(":")[0])
        if not folder.known or ANCHORED.match(folder.text):
            self.site.path(folder, "read", self.source, subtree=True)
            if not word.text.endswith((":ro", ",readonly", ",ro")):
                self.site.path(folder, "write", self.source, subtree=True)

    def _revision(self, word: Word) -> None:
        """A word that git takes for a commit or, failing that, for a path."""
        role = self.reading.entry.paths
        _, colon, path = word.text.partition(":")
        if colon and not word.text.startswith((":!", ":^", ":(", ":/")):
            # It starts at the top of the repository, which may be the project's folder.
            inside = Word(re.sub(r"^[0-3]:", "", path) or ".")
            self.site.path(inside, "read", self.source, subtree=True)
            replace(self.site, folders=self._tops()).path(inside, "read", self.source, subtree=True)
            self.paths.append(inside)
        elif word.computed and word.text == "*" and self.reading.dashes is not None:
            self.implies_all = True
        elif ANCHORED.match(word.text) or word.text.endswith("/") or "*" in word.text:
            self.pathspec(role, word)
        elif self._exists(word):
            self.pathspec(role, word)
            self.names_a_file = True
        elif self.reading.dashes is None and _is_tracked_path(word.text):
            # A branch can be named like a file, so this bounds nothing.
            self.pathspec(role, word)
            self.implies_all = True
        else:
            self.implies_all = True
        # It may name one file's content, which is then shown whatever paths follow.
        self.ignores_paths |= "any_object" in self.traits and not (
            colon or _COMMIT.fullmatch(word.text[:256]) or word in self.paths
        )

    def _exists(self, word: Word) -> bool:
        """Without `--`, git refuses a word that names both a commit and a file."""
        if self.reading.dashes is not None or "any_object" in self.traits:
            return False
        if word.text.startswith(":") or _COMMIT.fullmatch(word.text[:256]) or not word.literal:
            return False
        identities = self.site.identities(word)
        if len(identities) != len(self.site.folders) or any("/.git/" in i for i in identities):
            return False
        self.findings.questions.update((DiskQuery("exists", each), None) for each in identities)
        return self.site.shell.setting.existing.issuperset(identities)

    def pathspec(self, role: str, word: Word) -> None:
        """Git matches wildcards itself, across folders, and has magic that starts with `:`."""
        if EXCLUDING_PATHSPEC.match(word.text):
            return
        if len(self.reading.operands) > 1 and re.fullmatch(r"HEAD[~^\d]*", word.text):
            return
        if word.text.startswith(":"):
            self.traits.add("whole_repository")
            self.imply(role)
            self.paths.append(word)
            return
        if wildcard := re.search(r"[*?\[\\]", word.text):
            folder = word.text[: word.text.rfind("/", 0, wildcard.start()) + 1]
            word = Word(folder or ".", computed=word.computed) if word.known else word
            self.traits.add("recursive")
        self.apply(role, word, operand=True)

    def imply(self, role: str) -> None:
        """Use the working folder or, for a program that works on a repository, its top."""
        site = self.site
        if "whole_repository" in self.traits:
            self.site = replace(site, folders=self._tops())
        self.apply(role, Word("."), operand=True)
        self.site = site

    def _tops(self) -> tuple[str | None, ...]:
        setting = self.site.shell.setting
        roots = [root for root in (setting.repository, setting.project, setting.cwd) if root]
        return tuple(
            next(
                (r for r in roots if f"{folder}/".lstrip(HOLE).startswith(r.rstrip("/") + "/")),
                folder,
            )
            for folder in self.site.folders
        )

    def _remote(self, role: str, word: Word) -> bool:
        site, source, text = self.site, self.source, word.text
        match role:
            case "url" if _ONLY_PORT.match(text):
                site.url(Word(f"localhost{text}", computed=word.computed), source)
            case "url":
                site.url(word, source)
            case "address":
                with suppress(Unidentifiable):
                    if word.known and URL.match(text):
                        self.findings.mention(url_resource(text))
            case "host":
                self._host(word)
            case "mail":
                if word.known and "@" in text:
                    self.findings.mail(text, source)
                elif not word.known:
                    self.findings.touch(Resource("mailto:", "send", "unknown"), source)
            case "data":
                self.findings.carries_data = True
                if attached := _ATTACHED_FILE.match(text):
                    site.path(Word(attached[1]), "read", source)
            case "source":
                if self._far(word):
                    self.fetched.append(re.split("[:/]", text)[-1][:256])
                else:
                    self._file("read", word, True)
            case "target":
                if self._far(word):
                    self.findings.carries_data = True
                elif "--delete" in {flag.name[:8] for flag in self.reading.flags}:
                    self._file("delete_tree", word, True)
                    if "harmless" not in self.traits:
                        site.fill(word, source, mirrors=True)
                else:
                    self._into(word)
            case "repository":
                if text.startswith("ext::"):
                    self.findings.opaque("inline_code", source)
                elif ANCHORED.match(text) or text.startswith("file://"):
                    self._file("read_tree", Word(text.removeprefix("file://")), False)
                else:
                    self._far(word)
            case "package":
                if URL.match(text) or ANCHORED.match(text) or _is_archive(text):
                    guess(Word(re.sub(r"\[[\w,-]*\]$", "", text)), source, site)
            case "database":
                if URL.match(text):
                    guess(word, source, site)
                elif host := re.search(r"\bhost(?:addr)?=(\S+)", text):
                    self._host(Word(host[1]))
                elif not word.known or "service=" in text:
                    note_tier(ActionTier.EXTERNAL_COMMS, source, site)
            case _:
                return False
        return True

    def _host(self, word: Word) -> None:
        if URL.match(word.text):
            self.site.url(word, self.source)
        elif (host := _HOST.fullmatch(word.text)) and not re.fullmatch(r"[A-Z]+|\d{,5}", host[1]):
            name = f"[{host[1]}]" if host[1].count(":") > 1 and "[" not in host[1] else host[1]
            scheme = "ssh" if "elsewhere" in self.traits else "tcp"
            guess(Word(f"{scheme}://{name}", computed=word.computed), self.source, self.site)

    def _far(self, word: Word) -> bool:
        """Contact what a URL or `host:path` names. False if the word is a local path."""
        if URL.match(word.text):
            self.site.url(word, self.source)
        elif remote := _REMOTE_PATH.match(word.text):
            if "elsewhere" not in self.traits:
                path = word.text[remote.end() :].lstrip("/").replace("?", HOLE)
                self.findings.raise_to(ActionTier.EXTERNAL_COMMS)
                guess(Word(f"ssh://{remote[1]}/{path}"), self.source, self.site)
        else:
            if word.text.startswith(HOLE) and "bundled" not in self.traits:
                note_tier(ActionTier.EXTERNAL_COMMS, self.source, self.site)
            return False
        return True

    def _code(self, role: str, word: Word, operand: bool) -> None:
        site, source = self.site, self.source
        self.was_given_code |= role != "git_setting"
        match role:
            case "script":
                execution.run_script(word, source, site)
            case "shell":
                arguments = (
                    self.reading.operands[1:]
                    if operand and "text..." in self.reading.pattern
                    else []
                )
                site.shell.run_text(word, source, site, arguments)
            case "code":
                execution.run_code(word, source, site)
            case "sed" | "awk":
                execution.run_editing_script(role, word, source, site)
            case "sql":
                execution.run_sql(word, self.reading.entry.dialect, source, site)
            case "patch":
                execution.apply_patch(word, source, site)
            case "git_value":
                is_global = any(w.text in ("--global", "--system") for w in self.reading.unknown)
                execution.save_git_setting(self.reading.operands[0], word, is_global, source, site)
                for _, named, file in self.reading.values:
                    if named == "use":
                        site.path(file, "write", source)
            case "git_setting":
                execution.set_git_setting(word, source, site)


def note_tier(tier: ActionTier, source: str, site: Site, why: str = "") -> None:
    """`why` is the code under which the consequence is sorted."""
    findings = site.shell.findings
    if tier.rank:
        findings.raise_to(tier, None, why or "stated")
        findings.evidence[Evidence(_TIER_CODES[tier.rank], source)] = tier.rank
        findings.untrusted_output |= tier is ActionTier.EXTERNAL_COMMS


_TIER_CODES = ("", "reads", "modifies", "sends", "destroys")


def _last(path: str) -> str:
    return path.rpartition("/")[2]


def _is_tracked_path(text: str) -> bool:
    return len(text) < 1024 and ".." not in text and bool(_TRACKED_PATH.fullmatch(text))


def _is_archive(text: str) -> bool:
    return text.endswith((".whl", ".tgz", ".tar.gz", ".zip", ".deb", ".rpm", ".gem"))
