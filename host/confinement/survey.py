"""What lies in a workspace, and around it, that the sandbox must hide or guard."""

import os
from collections import Counter
from collections.abc import Iterable

from remit.host.confinement.caches import USED_BY
from remit.host.confinement.commands import RUN_LATER
from remit.host.confinement.hard_links import linked_outside
from remit.host.confinement.home_secrets import secrets_in_home
from remit.host.confinement.plan import RESERVED
from remit.host.folders import TooLarge, walk
from remit.host.secrets import is_withheld, secrets_among

# Each path is a mount, and each mount delays the start more than the last.
MAX_LINKED, MAX_HIDDEN_ELSEWHERE = 100, 50
_MANIFESTS = frozenset().union(*USED_BY.values())


def survey(folders: Iterable[str], writes_git: bool, state: str) -> dict[str, list[str]] | None:
    """None if there are too many folders to look through. `state` is a folder of Remit's own."""
    tops = list(dict.fromkeys(map(os.path.realpath, folders)))
    try:
        # A worktree may lie in the project, and is then walked with it.
        every = {listing.path: listing for top in tops for listing in walk(top)}
    except TooLarge:
        return None
    listings = list(every.values())
    found: dict[str, list[str]] = {"nested": [], "repositories": [], "bare": [], "manifests": []}
    for listing in listings:
        for name in listing.signs:
            path = f"{listing.path}/{name}"
            if name.lower() in RESERVED or (name in RUN_LATER and path in listing.folders):
                found["nested"].append(path)
            elif name == ".git":
                found["repositories"].append(listing.path)
            elif name == "HEAD" and f"{listing.path}/refs" in listing.folders:
                found["bare"].append(listing.path)
            elif name in _MANIFESTS:
                found["manifests"].append(name)
    elsewhere = secrets_in_home(home := os.path.expanduser("~"), tops, state)
    needed = (f"{os.path.realpath(home)}/.", *tops, *os.get_exec_path())
    found["secrets"] = [path for path in secrets_among(listings) if is_withheld(path, writes_git)]
    found["secrets"] += fewer(elsewhere, MAX_HIDDEN_ELSEWHERE, needed)
    found["linked"] = fewer(linked_outside(listings, writes_git), MAX_LINKED, tops)
    return {name: list(dict.fromkeys(paths)) for name, paths in found.items()}


def fewer(paths: Iterable[str], limit: int, needed: Iterable[str]) -> list[str]:
    """Past the limit, the deepest folders stand for what is in them, unless that is `needed`."""
    left = set(paths)
    if len(left) > limit:
        spared = {folder for path in needed for folder in (path, *_above(path))}
        for depth in range(max(path.count("/") for path in left) - 1, 0, -1):
            folders = {path: "/".join(path.split("/")[: depth + 1]) for path in left}
            room, whole = limit - len(left), set()
            for folder, count in Counter(sorted(folders.values())).most_common():
                if room < 0 and count > 1 and folder not in spared:
                    whole.add(folder)
                    room += count - 1
            left = {folder if folder in whole else path for path, folder in folders.items()}
    return sorted(left)


def _above(path: str) -> list[str]:
    return [path[:at] for at, character in enumerate(path) if character == "/"]
