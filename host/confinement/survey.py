"""What lies in a workspace that the sandbox must hide or guard."""

import os
from collections.abc import Iterable, Iterator

from remit.host.confinement.commands import RUN_LATER
from remit.host.confinement.hard_links import linked_outside
from remit.host.confinement.plan import RESERVED, is_within
from remit.host.secrets import TooLarge, is_withheld, secret_files

MAX_NEIGHBOURS = 200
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

    tops = list(dict.fromkeys(map(os.path.realpath, folders)))
    try:
        for top in tops:
            files = secret_files(top, note)
            found["secrets"] += (path for path in files if is_withheld(path, writes_git))
            found["secrets"] += _nearby(top)
    except TooLarge:
        return None
    found["linked"] = linked_outside(tops)
    return {name: list(dict.fromkeys(paths)) for name, paths in found.items()}


def _nearby(top: str) -> Iterator[str]:
    """Searching all of the home folder takes too long. Most secrets lie at the top of a project."""
    home, parent = os.path.realpath(os.path.expanduser("~")), os.path.dirname(top)
    if is_within(parent, home) and not top.startswith(f"{home}/."):
        room = iter(range(MAX_NEIGHBOURS))

        def is_near(folder: str) -> bool:
            beside = os.path.dirname(folder) == parent and next(room, None) is not None
            return folder != top and (beside or is_within(parent, folder))

        yield from secret_files(home, is_near)
