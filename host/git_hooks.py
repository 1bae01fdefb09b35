"""What a repository would have git run: its hooks, and other programs."""

import os
import re
import time
from functools import lru_cache

from remit.catalog.analysis import Question
from remit.host.confinement.git_drafts import read_plain
from remit.host.confinement.plan import SEQUENCES
from remit.host.folders import TooLarge
from remit.host.plumbing import Git
from remit.host.projects import common_git_folder, git_folder, repository_of

_RARE = ("reference-transaction", "post-index-change", "pre-auto-gc")
_MERGE = ("pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-merge")
_HOOKS = {
    "read_hooks": ("post-index-change",),
    "write_hooks": _RARE,
    "checkout_hooks": (*_RARE, "post-checkout"),
    "pull_hooks": (*_RARE, *_MERGE, "post-checkout", "pre-rebase", "post-rewrite"),
    "push_hooks": (*_RARE, "pre-push"),
}
QUESTIONS = {"no_hooks", "only_hooks", *_HOOKS}
# A file that the configuration includes may change unseen for this long.
SETTINGS_SECONDS = 30

_LFS_HOOK = re.compile(rb'#!/bin/sh\ncommand -v git-lfs .*\ngit lfs [\w-]+ "\$@"\n')
_MAY_MATTER = re.compile(rb"hookspath|worktreeconfig|driver|\[\s*(?:include|hook)", re.I)
_PROGRAMS = r"^(merge\..*\.driver|hook\..*\.command)$"
# An agent must ask to write in these.
_GUARDED = re.compile(r"/\.(?:git|husky|githooks)/")
# What git has written down for the rest of a rebase or the like, and what in it runs code.
_STEPS = {
    "git-rebase-todo": rb"(?m)^\s*(?:x|exec)\s",
    "strategy": rb"\S",
    "opts": rb"(?i)strategy\s*=|include",
    "apply-opt": rb"\S",
}


def confirms(question: Question, folder: str, home: str | None) -> bool:
    """In doubt, the repository has hooks and other programs."""
    if not (top := repository_of(folder)) or not home:
        return False
    try:
        hooks, has_programs = _configured(top, home)
        if question == "only_hooks":
            return not (has_programs or _resumes_with_code(top))
        # The line that runs git may first put a hook there.
        is_open = hooks.startswith(f"{top}/") and not _GUARDED.search(f"{hooks[len(top) :]}/")
        if is_open and question != "read_hooks":
            return question in _HOOKS
        present = os.listdir(hooks) if os.path.isdir(hooks) else []
        names = {name for name in present if "." not in name} & {*_HOOKS.get(question, present)}
        return any(_is_code(f"{hooks}/{name}") for name in names) == (question in _HOOKS)
    except (OSError, TooLarge):
        return question in _HOOKS


def _configured(top: str, home: str) -> tuple[str, bool]:
    """The folder of the hooks, and whether a setting names another program for a commit to run."""
    common = common_git_folder(top)
    paths = (f"{common}/config", f"{home}/.gitconfig", f"{home}/.config/git/config")
    files = filter(os.path.exists, map(os.path.realpath, (*paths, "/etc/gitconfig")))
    if not _MAY_MATTER.search(text := b"".join(map(read_plain, files))):
        return f"{common}/hooks", False
    return _asked(top, home, (text, time.monotonic() // SETTINGS_SECONDS))


@lru_cache(64)
def _asked(top: str, home: str, _version: object) -> tuple[str, bool]:
    git = Git(top, home)
    if not (named := git("rev-parse", "--git-path", "hooks").removesuffix(b"\n")):
        raise OSError("git could not be asked")
    hooks = os.path.normpath(os.path.join(top, os.fsdecode(named)))
    # Husky has a stub for every hook, which looks for a script in the folder above.
    return re.sub(r"(?<=/\.husky)/_$", "", hooks), bool(git("config", "--get-regexp", _PROGRAMS))


def _is_code(hook: str) -> bool:
    return os.path.isfile(hook) and not _LFS_HOOK.fullmatch(read_plain(os.path.realpath(hook)))


def _resumes_with_code(top: str) -> bool:
    states = filter(os.path.isdir, (f"{git_folder(top)}/{name}" for name in SEQUENCES))
    files = ((f"{state}/{name}", code) for state in states for name, code in _STEPS.items())
    return any(re.search(code, read_plain(path)) for path, code in files if os.path.lexists(path))
