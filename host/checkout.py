"""The repository that a folder lies in, and the branch that it has checked out."""

import os
from contextlib import suppress

from remit.catalog.workspace import Checkout
from remit.host.projects import repository_of

_ON_A_BRANCH = "ref: refs/heads/"
MAX_LINE = 4096


def checkout_of(folder: str) -> Checkout:
    if not (top := repository_of(folder)):
        return Checkout()
    # In a worktree or a submodule, `.git` is a file that says where the real one is.
    git = os.path.join(top, _first_line(f"{top}/.git").removeprefix("gitdir: ") or ".git")
    head = _first_line(f"{git}/HEAD")
    return Checkout(top, head[len(_ON_A_BRANCH) :] if head.startswith(_ON_A_BRANCH) else "")


def _first_line(path: str) -> str:
    with suppress(OSError, ValueError):
        # Opening a pipe would wait for ever.
        if os.path.isfile(path):
            with open(path, encoding="utf-8") as file:
                return file.readline(MAX_LINE).strip()
    return ""
