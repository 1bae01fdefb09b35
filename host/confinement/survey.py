"""What lies in a workspace that the sandbox must hide or guard."""

import os
from collections.abc import Iterable

from remit.host.confinement.commands import RESERVED, RUN_LATER
from remit.host.secrets import TooLarge, is_withheld, secret_files

_GUARDED = frozenset(RESERVED + RUN_LATER)


def survey(folders: Iterable[str], writes_git: bool) -> dict[str, list[str]] | None:
    """None if there are too many folders to look through."""
    found: dict[str, list[str]] = {"secrets": [], "nested": [], "repositories": []}

    def note(folder: str) -> bool:
        if folder.rpartition("/")[2] in _GUARDED:
            found["nested"].append(folder)
        elif os.access(f"{folder}/.git", os.F_OK):
            found["repositories"].append(folder)
        return True

    try:
        for top in dict.fromkeys(map(os.path.realpath, folders)):
            files = secret_files(top, note)
            found["secrets"] += (path for path in files if is_withheld(path, writes_git))
    except TooLarge:
        return None
    return found
