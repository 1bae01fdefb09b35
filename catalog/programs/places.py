"""What follows from the folder that a program works in."""

import re
from collections.abc import Sequence

from remit.catalog.analysis import DiskQuery, Resource
from remit.catalog.consequences import Raised
from remit.catalog.identities import file_identity, path_of
from remit.catalog.programs import git_hooks
from remit.catalog.programs.arguments import Word, joined
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site

MAX_SEARCHED = 2000
_MAKES_REPOSITORY = ("git clone", "git init")
_CHANGES_NO_WORK = ("git fetch", "git ls-remote", "git remote show", *_MAKES_REPOSITORY)
_INSTALLS = (
    *("install", "i", "add", "sync", "ci", "tidy", "get", "lock", "require"),
    *("update", "up", "upgrade", "remove", "uninstall"),
)
_GENERATES = ("create", "init", "new")
_REWRITES = ("fmt", "format", "fix")
_ONLY_CHECKS = re.compile(r" --?(?:check|diff|dry-run|verify)")
_FILLS_FOLDER = re.compile(r"git init|(?:gh|glab) \w+ (?:download|checkout|co)")
# The words with which each may print a remote's address, or another setting that holds a token.
_SHOWS_SETTINGS = {
    **dict.fromkeys(("git remote get-url", "git remote show", "git config list"), ""),
    **dict.fromkeys(
        ("git config", "git config get"),
        r"(?i) -[a-z]?l| --(?:li|get-r|reg)|url|header|helper|proxy|insteadof|token|pass|\0",
    ),
    "git remote": r" --?v|\0",
    "git ls-remote": r" --get|ls-remote(?: -\S+)*\Z",
    "git var": " -l",
}


def note(reading: Reading, words: Sequence[Word], raised: list[Raised], site: Site) -> None:
    name = reading.entry.name
    changes = any(each.code in ("described", "option") for each in raised)
    if "writes_git" in reading.traits and not site.elsewhere:
        site.shell.findings.consequences.writes_git = True
    if name.startswith("git ") and not site.elsewhere:
        site.shell.findings.consequences.writes_git |= changes
        if name not in _MAKES_REPOSITORY:
            _confine_other_repositories(site)
        named = [word for flag, _, word in reading.values if flag.name == "--git-dir"]
        is_bare = name not in _MAKES_REPOSITORY and any(w.text == "--bare" for w in words)
        for word in (*named, *[Word(".")] * is_bare):
            confine_made_records(word, site)
        if name in _SHOWS_SETTINGS:
            _ask_about_settings(_SHOWS_SETTINGS[name], words, site)
        # The sandbox holds a worktree's link to its repository in place.
        site.shell.findings.consequences.host_needs += name == "git worktree remove"
        if changes and name not in _CHANGES_NO_WORK:
            write_folder(name, site)
    elif _changes_project(reading, words):
        write_folder(name, site)
    if not site.elsewhere and name.startswith(("git ", "gh ", "glab ")):
        git_hooks.note(reading, words, site)
    if "links" in reading.traits:
        site.shell.findings.programs["ln"] = None
    if name.endswith(" clone") and reading.pattern == ("repository", "write"):
        _write_clone(reading.operands, name, site)
    elif _FILLS_FOLDER.fullmatch(name) and not _names_destination(reading):
        write_folder(name, site)


def _changes_project(reading: Reading, words: Sequence[Word]) -> bool:
    verb = reading.entry.name.partition(" ")[2].rpartition(" ")[2]
    if reading.does == "installs" and verb in _INSTALLS:
        return True
    if (
        verb in _GENERATES
        and reading.does in ("installs", "runs_code")
        and not any(word.text.startswith("/") for word in words[1:])
    ):
        return True
    return verb in _REWRITES and not _ONLY_CHECKS.search(joined(words).text[:MAX_SEARCHED])


def _names_destination(reading: Reading) -> bool:
    in_operand = "write" in reading.pattern and reading.operands
    return bool(in_operand) or any(role == "write" for _, role, _ in reading.values)


def _write_clone(operands: Sequence[Word], source: str, site: Site) -> None:
    """Without a destination, git names the new folder after the repository."""
    if len(operands) == 1:
        address = operands[0].text.rstrip("/").removesuffix(".git").rstrip("/")
        name = address.rpartition("/")[2].rpartition(":")[2]
        if name.strip(".") and "\0" not in name:
            site.path(Word(name), "write", source)
        else:
            write_folder(source, site)


def write_folder(source: str, site: Site) -> None:
    """Name the working folder as written, if it lies outside the workspace."""
    workspace = site.shell.setting.workspace
    for folder in () if site.elsewhere or not workspace.folders else site.folders:
        if folder and folder[0] == "/" and not workspace.contains(folder):
            place = Resource(file_identity(folder), "write", empty_folder=True)
            site.shell.findings.touch(place, source)


def _ask_about_settings(shows: str, words: Sequence[Word], site: Site) -> None:
    if len(line := joined(words).text) > MAX_SEARCHED or re.search(shows, line):
        for folder in site.folders:
            identity = file_identity(folder) if folder and folder[0] == "/" else ""
            site.shell.findings.questions[DiskQuery("settings", identity)] = None


def confine_made_records(folder: Word, site: Site) -> None:
    """Any folder that an agent can write could be made into a repository's records."""
    workspace = site.shell.setting.workspace
    paths = [path_of(identity) for identity in site.identities(folder)]
    own = {f"{each}/.git" for each in workspace.folders}
    if not paths or any(workspace.contains(path) and path not in own for path in paths):
        site.confine()


def _confine_other_repositories(site: Site) -> None:
    """Confined code can make a repository whose settings have git run anything."""
    findings, setting = site.shell.findings, site.shell.setting
    for folder in site.folders:
        if not folder or folder in setting.workspace.folders:
            continue
        if folder[0] != "/":
            findings.consequences.confine()
        elif setting.workspace.contains(folder):
            identity = file_identity(folder)
            findings.questions[DiskQuery("repository", identity)] = None
            if identity in setting.foreign or findings.consequences.has_unread:
                findings.consequences.confine()
