"""What lies in a workspace, and around it, that the sandbox must hide or guard."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from remit.catalog.secrets import SECRET_PLACES
from remit.host.confinement.caches import USED_BY
from remit.host.confinement.commands import CLIENTS_SERVERS, RUN_LATER
from remit.host.confinement.hard_links import linked_outside
from remit.host.confinement.home_secrets import secrets_in_home
from remit.host.confinement.plan import RESERVED, is_within
from remit.host.dotfiles import without_credentials
from remit.host.folders import TooLarge, walk
from remit.host.projects import git_folder
from remit.host.secrets import is_withheld, secrets_among

# Each path is a mount, and each mount delays the start more than the last.
MAX_LINKED, MAX_HIDDEN_ELSEWHERE = 100, 50
_MANIFESTS = frozenset().union(*USED_BY.values())
_HIDDEN = frozenset((*SECRET_PLACES, *CLIENTS_SERVERS))


def survey(folders: Iterable[str], writes_git: bool, state: str) -> dict[str, Any] | None:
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
    unique = {name: list(dict.fromkeys(paths)) for name, paths in found.items()}
    return unique | {"redacted": _redacted(home, tops, found["repositories"], writes_git)}


def _redacted(
    home: str, tops: list[str], repositories: list[str], writes_git: bool
) -> dict[str, str]:
    """A remote's URL may hold a token too."""
    records = (git_folder(top).partition("/worktrees/")[0] for top in repositories)
    texts = without_credentials(home, (f"{each}/config" for each in records), _HIDDEN)
    if sys.platform != "linux":
        # There they can only be hidden, and git stops at a configuration that it cannot read.
        return {path: text for path, text in texts.items() if "git" not in path[len(home) :]}
    # Git must not commit the stand-in of a file that the project tracks.
    return {
        path: text
        for path, text in texts.items()
        if not writes_git or "/.git/" in path or not any(is_within(path, top) for top in tops)
    }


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
