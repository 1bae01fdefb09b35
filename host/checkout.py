"""The repository that a folder lies in, and the branch that it has checked out."""

import os
from contextlib import suppress

from remit.catalog.workspace import Checkout
from remit.host.projects import git_folder, repository_of

_ON_A_BRANCH = "ref: refs/heads/"
MAX_LINE = 4096


def checkout_of(folder: str) -> Checkout:
    if not (top := repository_of(folder)):
        return Checkout()
    head = ""
    # Opening a pipe would wait for ever.
    if os.path.isfile(path := f"{git_folder(top)}/HEAD"):
        with suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
            head = file.readline(MAX_LINE).strip()
    return Checkout(top, head[len(_ON_A_BRANCH) :] if head.startswith(_ON_A_BRANCH) else "")
