"""What a repository would have git run: its hooks, and other programs."""

import os
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from remit.catalog.analysis import DiskQuery, Question
from remit.catalog.identities import path_of
from remit.host.confinement.git_drafts import read_plain
from remit.host.confinement.git_hooks import FREQUENT, NAMES, OF_MERGE
from remit.host.confinement.plan import SEQUENCES
from remit.host.folders import TooLarge
from remit.host.plumbing import Git
from remit.host.projects import common_git_folder, git_folder, repository_of

_RARE = (*FREQUENT, "pre-auto-gc")
_HOOKS = {
    "read_hooks": ("post-index-change",),
    "frequent_hooks": FREQUENT,
    "write_hooks": _RARE,
    "checkout_hooks": (*_RARE, "post-checkout"),
    "pull_hooks": (*_RARE, *OF_MERGE),
    "push_hooks": (*_RARE, "pre-push"),
}
_QUESTIONS = {"no_hooks", "merges_plainly", *_HOOKS}
# A file that the configuration includes may change unseen for this long.
SETTINGS_SECONDS = 30

_LFS_HOOK = re.compile(rb'#!/bin/sh\ncommand -v git-lfs .*\ngit lfs [\w-]+ "\$@"\n')
# Husky has one for every hook, which looks for a script in the folder above.
_HUSKY_STUB = re.compile(rb'#!/usr/bin/env sh\n\. "[^\n]*/h"\n?')
_MAY_MATTER = re.compile(rb"hookspath|worktreeconfig|driver|\[\s*(?:include|hook)", re.I)
# An agent must ask to write in these.
_GUARDED = re.compile(r"/\.(?:git|husky|githooks)/")
# What git has written down for the rest of a rebase or the like, and what in it runs code.
_STEPS = {
    "git-rebase-todo": rb"(?m)^\s*(?:x|exec)\s",
    "strategy": rb"[^a-z\n-]",
    "opts": rb"(?i)strategy\s*=|include",
    "apply-opt": rb"\S",
}


class _Settings(NamedTuple):
    folder: str
    # Commands that the configuration itself names. No stub can stand before these.
    has_hooks: bool = False
    has_drivers: bool = False


def confirmed_among(questions: Sequence[DiskQuery], home: str | None) -> frozenset[DiskQuery]:
    """Empty for most calls, which then need no second analysis."""
    asked = [each for each in questions if each.kind in _QUESTIONS]
    stubs = [each for each in questions if each.kind == "stubs_suffice"]
    found = [each for each in asked if confirms(each.kind, path_of(each.about), home)]
    # Stubs matter only where a hook may run.
    if found or any(each.kind == "no_hooks" for each in asked):
        found += (each for each in stubs if confirms(each.kind, path_of(each.about), home))
    return frozenset(found)


def confirms(question: Question, folder: str, home: str | None) -> bool:
    """In doubt, the repository has hooks and other programs."""
    if not (top := repository_of(folder)) or not home:
        return False
    try:
        settings = _settings(top, home)
        if question == "stubs_suffice":
            return not settings.has_hooks
        if question == "merges_plainly":
            return not (settings.has_drivers or _resumes_with_code(top))
        return _has_hooks(question, top, settings) != (question == "no_hooks")
    except (OSError, TooLarge):
        return question in _HOOKS


def _has_hooks(question: Question, top: str, settings: _Settings) -> bool:
    hooks = settings.folder
    # The line that runs git may first put a hook there.
    is_open = hooks.startswith(f"{top}/") and not _GUARDED.search(f"{hooks[len(top) :]}/")
    if (is_open or settings.has_hooks) and question != "read_hooks":
        return True
    return any(_is_code(hooks, name) for name in _HOOKS.get(question, NAMES))


def _settings(top: str, home: str) -> _Settings:
    common = common_git_folder(top)
    paths = (f"{common}/config", f"{home}/.gitconfig", f"{home}/.config/git/config")
    files = filter(os.path.exists, map(os.path.realpath, (*paths, "/etc/gitconfig")))
    if not _MAY_MATTER.search(text := b"".join(map(read_plain, files))):
        return _Settings(f"{common}/hooks")
    return _as_git_reads(top, home, (text, time.monotonic() // SETTINGS_SECONDS))


@lru_cache(64)
def _as_git_reads(top: str, home: str, _version: object) -> _Settings:
    git = Git(top, home)
    if not (named := git("rev-parse", "--git-path", "hooks").removesuffix(b"\n")):
        raise OSError("git could not be asked")
    commands = git("config", "--get-regexp", r"^(merge\..*\.driver|hook\..*\.command)$")
    return _Settings(
        os.path.normpath(os.path.join(top, os.fsdecode(named))),
        has_hooks=bool(re.search(rb"(?m)^hook\.", commands)),
        has_drivers=bool(re.search(rb"(?m)^merge\.(?!\S+ (?:true|false)$)", commands)),
    )


def _is_code(folder: str, name: str) -> bool:
    if not os.path.isfile(hook := f"{folder}/{name}"):
        return False
    text = read_plain(os.path.realpath(hook))
    if folder.endswith("/.husky/_") and _HUSKY_STUB.fullmatch(text):
        return os.path.isfile(f"{folder[:-1]}{name}")
    return not _LFS_HOOK.fullmatch(text)


def _resumes_with_code(top: str) -> bool:
    states = filter(os.path.isdir, (f"{git_folder(top)}/{name}" for name in SEQUENCES))
    files = ((f"{state}/{name}", code) for state in states for name, code in _STEPS.items())
    return any(re.search(code, read_plain(path)) for path, code in files if os.path.lexists(path))
