"""Foresee that the sandbox would stop git halfway, which can leave work out of the tree.

Git can neither replace a guarded file there, nor read a hidden one or a signing key.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha1, sha256

from remit.host.confinement.commands import RUN_LATER
from remit.host.confinement.git_drafts import read_plain
from remit.host.confinement.plan import RESERVED
from remit.host.folders import TooLarge
from remit.host.plumbing import Git
from remit.host.secrets import is_withheld, secret_files

GUARDED = [f":(glob)**/{name}{below}" for name in (*RESERVED, *RUN_LATER) for below in ("", "/**")]
# What each compares, to learn which files a revision changes.
REVISIONS = {
    **dict.fromkeys(("checkout", "switch", "reset", "rebase"), "HEAD..{}"),
    **dict.fromkeys(("cherry-pick", "revert"), "{}^!"),
    "merge": "HEAD...{}",
}
COMMITS = {"commit", "merge", "rebase", "cherry-pick", "revert"}
VERBS = {*REVISIONS, *COMMITS, "stash", "restore"}
# These take unstaged work out of the tree while they check a commit. The file shows their use.
SET_ASIDE = {
    "pre-commit": ".pre-commit-config.yaml",
    "prek": "prek.toml",
    "lefthook": "lefthook.yml",
    "lint-staged": "node_modules/.bin/lint-staged",
}
MAX_COMMANDS, MAX_SECRETS = 8, 100
_NAMES = ("--name-only", "-z", "--no-renames", "--no-ext-diff")


def conflict(top: str, commands: Sequence[list[str]]) -> str:
    """The path that would be in git's way, or the configuration that has it sign. Else empty."""
    git = Git(top)
    found = (each for words in commands[:MAX_COMMANDS] for each in _conflicts(git, words))
    with suppress(TooLarge):
        return next(found, "")
    return ""


def concerns_git(words: list[str]) -> bool:
    names = {word.rpartition("/")[2] for word in words}
    return bool(names & {*SET_ASIDE}) or ("git" in names and bool(names & VERBS))


def _conflicts(git: Git, words: list[str]) -> Iterator[str]:
    verb = next((word for word in words if word in VERBS), "")
    rest = words[words.index(verb) + 1 :] if verb else []
    if verb in COMMITS and _signs(git, words):
        yield ".git/config"
    if _takes_changes_away(git.folder, verb, words):
        untracked = verb == "stash" and bool({"-u", "--include-untracked"} & {*rest})
        yield from _uncommitted(git, untracked)
    for revisions in _compared(verb, rest):
        yield from _names(git("diff", *_NAMES, "--end-of-options", revisions, "--", *GUARDED))


def _signs(git: Git, words: list[str]) -> bool:
    if any(word == "--no-gpg-sign" or "gpgsign=" in word.lower() for word in words):
        return False
    return git("config", "--type=bool", "commit.gpgsign") == b"true\n"


def _takes_changes_away(top: str, verb: str, words: list[str]) -> bool:
    if verb == "commit":
        used = (os.path.lexists(f"{top}/{file}") for file in SET_ASIDE.values())
        return "--no-verify" not in words and any(used)
    if verb == "stash":
        return not {"--", "list", "show", "drop", "clear", "pop", "apply"} & {*words}
    if verb in ("checkout", "restore"):
        return "." in words and "--staged" not in words
    if not verb:
        return not {"-a", "--all-files", "--files"} & {*words}
    return "--hard" in words or "--autostash" in words


def _compared(verb: str, rest: list[str]) -> list[str]:
    if verb == "stash":
        return ["stash^..stash"] * bool({"pop", "apply"} & {*rest})
    if verb not in REVISIONS or "--" in rest or (verb == "reset" and "--hard" not in rest):
        return []
    named = ["@{-1}" if word == "-" else word for word in rest if word == "-" or word[:1] != "-"]
    if not named and verb in ("merge", "rebase"):
        named = ["ORIG_HEAD" if {"--abort", "--continue", "--skip"} & {*rest} else "@{u}"]
    return [REVISIONS[verb].format(each) for each in named[:3]]


def _uncommitted(git: Git, untracked: bool) -> Iterator[str]:
    """Git's own comparison with the files would run the repository's filters."""
    yield from _names(git("diff", *_NAMES, "--cached", "--", *GUARDED))
    hidden = [path for path in secret_files(git.folder) if is_withheld(path, True)]
    paths = [*GUARDED, *(f":(literal){path}" for path in hidden[:MAX_SECRETS])]
    for entry in _names(git("ls-files", "-sz", "--", *paths)):
        details, _, name = entry.partition("\t")
        if details.startswith("100") and not _has_content(f"{git.folder}/{name}", details[7:-2]):
            yield name
    if untracked:
        yield from _names(git("ls-files", "-oz", "--exclude-standard", "--", *paths))


def _has_content(path: str, blob: str) -> bool:
    try:
        data = read_plain(path)
    except OSError:
        return os.path.lexists(path)
    digest = sha1 if len(blob) == 40 else sha256
    return digest(b"blob %d\0%s" % (len(data), data)).hexdigest() == blob


def _names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]
