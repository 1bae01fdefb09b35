"""Foresee that the sandbox would stop git halfway, which can leave work out of the tree.

Git can neither replace a guarded file there, nor read a hidden one or a signing key.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, glob
from hashlib import sha1, sha256
from itertools import chain, islice, pairwise
from typing import Literal

from remit.host.confinement.commands import RUN_LATER, named_in_config
from remit.host.confinement.git_drafts import read_plain
from remit.host.confinement.git_hooks import OF_COMMIT, OF_MERGE
from remit.host.confinement.plan import RESERVED
from remit.host.folders import TooLarge
from remit.host.plumbing import Git
from remit.host.projects import common_git_folder, repository_of
from remit.host.secrets import is_withheld, secret_files

# What of a command will run in the sandbox.
Confined = Literal["all", "hooks", "nothing"]
COMMITS = {"commit", "merge", "rebase", "cherry-pick", "revert"}
VERBS = {*COMMITS, "add", "checkout", "switch", "reset", "restore", "stash", "worktree"}
VERBS |= {"push", "pull", "am", "bisect"}
MAX_COMMANDS, MAX_SECRETS = 8, 100
# These take unstaged work out of the tree while they check a commit.
_CHECKER = re.compile(r"(?:pre[-_]?commit|prek|lefthook|lint-staged)(?:@.*)?")
_CHECKERS_FILES = (".pre-commit-config.yaml", "prek.toml", "lefthook.yml")
# The other hooks at which pre-commit can be installed, and does the same.
_STAGES: dict[str, tuple[str, ...]] = dict.fromkeys((*COMMITS, "pull", "am"), OF_MERGE)
_STAGES |= dict.fromkeys(("checkout", "switch", "restore", "bisect"), ("post-checkout",))
_STAGES |= {"commit": OF_COMMIT, "push": ("pre-push",)}
# If a check fails, this one takes staged work out too.
_LINT_STAGED = ("node_modules/.bin/lint-staged",)
_CHECKS_NOTHING_STAGED = {"-a", "--all-files", "--files", "install", "add", "validate-config"}
_MAKES_NO_COMMIT = {"--abort", "--ff-only", "--no-commit", "--squash", "--no-gpg-sign"}
_NAMES = ("--name-only", "-r", "-z", "--no-renames", "--no-commit-id")


def conflict(folder: str, commands: Iterable[tuple[list[str], Confined]]) -> str:
    """The path that would be in git's way, or the configuration that has it sign. Else empty."""
    stages = False
    with suppress(TooLarge):
        for place, verb, words, confined in islice(_concerned(folder, commands), MAX_COMMANDS):
            stages |= verb == "add" and bool({"-A", "--all", "-u", "."} & {*words})
            if verb == "add" or confined == "nothing" or not (top := repository_of(place)):
                continue
            repository = _Repository(top)
            found = repository.hooks_conflicts(verb, words, stages)
            if confined == "all":
                found = chain(repository.conflicts(verb, words), found)
            if name := next(found, ""):
                return os.path.join(top, name)
    return ""


def _concerned(
    folder: str, commands: Iterable[tuple[list[str], Confined]]
) -> Iterator[tuple[str, str, list[str], Confined]]:
    """Where each runs, git's subcommand or "check", and its other words."""
    for words, confined in commands:
        names = [word.rpartition("/")[2] for word in words[:8]]
        if names[0] == "cd" and words[1:]:
            folder = os.path.realpath(os.path.join(folder, words[1]))
        elif "git" in names:
            place, at = folder, names.index("git") + 1
            while words[at + 1 :] and words[at].startswith("-"):
                place = os.path.join(place, words[at + 1]) if words[at] == "-C" else place
                at += 1 + (words[at] in ("-C", "-c"))
            if words[at:] and words[at] in VERBS:
                unsigned = ["--no-gpg-sign"] * ("gpgsign=false" in " ".join(words[:at]).lower())
                yield os.path.realpath(place), words[at], words[at + 1 :] + unsigned, confined
        elif confined == "hooks":
            yield folder, "pull", words, confined
        elif any(map(_CHECKER.fullmatch, names[:4])) and _CHECKS_NOTHING_STAGED.isdisjoint(words):
            yield folder, "check", words, confined


class _Repository:
    """Git's own comparison with the files would run the repository's filters."""

    def __init__(self, top: str) -> None:
        self._top, self._git = top, Git(top)
        named = (path for _, path in named_in_config(top, common_git_folder(top)))
        names = (*RESERVED, *RUN_LATER)
        self._guarded = [f":(glob)**/{name}{below}" for name in names for below in ("", "/**")]
        inside = (p for p in map(os.path.normpath, named) if p.startswith(f"{top}/"))
        self._guarded += (f":(literal){path}" for path in inside)

    def conflicts(self, verb: str, words: list[str]) -> Iterator[str]:
        """What git itself would fail at."""
        letters = _letters(words)
        operands = ["@{-1}" if w == "-" else w for w in words if w == "-" or w[:1] != "-"]
        if verb in COMMITS and self._signs(verb, words, letters):
            yield ".git/config"
        if verb == "stash" and operands[:1] in (["pop"], ["apply"]):
            stash = [*operands[1:], "0"][0]
            stash = f"stash@{{{stash}}}" if stash.isdecimal() else stash
            yield from self._listed("diff-tree", "--end-of-options", f"{stash}^", stash)
        elif self._takes_all_away(verb, words, operands):
            yield from self._staged()
            yield from self._unstaged(untracked="u" in letters or "--include-untracked" in words)
        if verb in ("cherry-pick", "revert") and operands:
            log = ("log", "--format=", "--no-walk", "--max-count=200", "--end-of-options")
            yield from self._listed(*log, *operands[:5])
        elif verb in ("checkout", "switch", "rebase", "merge") or "--hard" in words:
            yield from () if "--" in words else self._moved(verb, words, operands)

    def _signs(self, verb: str, words: list[str], letters: str) -> bool:
        if _MAKES_NO_COMMIT & {*words} or (verb in ("cherry-pick", "revert") and "n" in letters):
            return False
        return "S" in letters or "--gpg-sign" in words or self._is_set("commit.gpgsign")

    def hooks_conflicts(self, verb: str, words: list[str], all_staged: bool) -> Iterator[str]:
        """What its hooks would fail at, or a checker that is run by itself."""
        if verb == "worktree" and "add" in words:
            yield from (path for path in words if {*path.split("/")} & {*RESERVED})
        letters = _letters(words) if verb == "commit" else ""
        all_staged |= verb == "commit" and ("a" in letters or "--all" in words)
        checks = verb in ("check", "commit") and "n" not in letters and "--no-verify" not in words
        if checks and (self._has(_LINT_STAGED) or any("lint-staged" in w for w in words[:4])):
            yield from chain(self._staged(), self._unstaged())
        elif not all_staged and (
            (checks and self._has(_CHECKERS_FILES)) or self._checks_at_other_stage(verb)
        ):
            yield from self._unstaged()

    def _checks_at_other_stage(self, verb: str) -> bool:
        hooks = (f"{common_git_folder(self._top)}/hooks/{name}" for name in _STAGES.get(verb, ()))
        with suppress(OSError):
            return any(b"--hook-type" in read_plain(hook) for hook in hooks if os.path.isfile(hook))
        return False

    def _takes_all_away(self, verb: str, words: list[str], operands: list[str]) -> bool:
        if verb == "stash":
            message = {after for before, after in pairwise(words) if before == "-m"}
            return operands[:1] == ["save"] or {*operands} <= {"push", ".", *message}
        if verb in ("checkout", "restore"):
            return "." in operands and "--staged" not in words
        if verb in ("merge", "rebase"):
            return "--autostash" in words or self._is_set(f"{verb}.autostash")
        return verb == "reset" and "--hard" in words

    def _moved(self, verb: str, words: list[str], operands: list[str]) -> Iterator[str]:
        if not operands and verb in ("merge", "rebase"):
            operands = ["ORIG_HEAD" if {"--abort", "--continue", "--skip"} & {*words} else "@{u}"]
        compare = ("diff-tree", *["--merge-base"] * (verb == "merge"), "--end-of-options", "HEAD")
        for name in operands[:3]:
            # Git makes a branch that only the remote has.
            is_new = verb in ("checkout", "switch") and not self._git("rev-parse", "--verify", name)
            yield from self._listed(*compare, f"origin/{name}" if is_new else name)

    def _staged(self) -> list[str]:
        return self._listed("diff-index", "--cached", "HEAD")

    def _unstaged(self, *, untracked: bool = False) -> Iterator[str]:
        hidden = (path for path in secret_files(self._top) if is_withheld(path, True))
        paths = [*self._guarded, *(f":(literal){path}" for path in islice(hidden, MAX_SECRETS))]
        for entry in _names(self._git("ls-files", "-sz", "--", *paths)):
            details, _, name = entry.partition("\t")
            if _differs(f"{self._top}/{name}", *details.split()[:2]):
                yield name
        if untracked:
            yield from _names(self._git("ls-files", "-oz", "--exclude-standard", "--", *paths))

    def _listed(self, command: str, *words: str) -> list[str]:
        return _names(self._git(command, *_NAMES, *words, "--", *self._guarded))

    def _is_set(self, setting: str) -> bool:
        return self._git("config", "--type=bool", setting) == b"true\n"

    def _has(self, names: tuple[str, ...]) -> bool:
        top = escape(self._top)
        return any(glob(f"{top}/{folder}{name}") for name in names for folder in ("", "*/"))


def _letters(words: list[str]) -> str:
    return "".join(word[1:] for word in words if re.fullmatch("-[A-Za-z]+", word))


def _differs(path: str, mode: str, blob: str) -> bool:
    try:
        data = os.fsencode(os.readlink(path)) if mode == "120000" else read_plain(path)
        if mode != "120000" and bool(os.stat(path).st_mode & 0o100) != (mode == "100755"):
            return True
    except OSError:
        return not os.path.lexists(path)
    digest = sha1 if len(blob) == 40 else sha256
    return digest(b"blob %d\0%s" % (len(data), data)).hexdigest() != blob


def _names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]
