"""The roots that an upstream is given in place of a client's. They may replace what it serves."""

import os
import re
from functools import lru_cache
from pathlib import Path

from remit.catalog.profiles import served_folders
from remit.pdp.config.commands import with_values
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import Json

_SEPARATORS = re.compile(r"[\s=,:;'\"]+")
# By command and `cwd`. Until that has been looked up, any argument may name one.
_names_another_folder: dict[tuple[tuple[str, ...], str], bool] = {}


def has_fixed_roots(upstream: Upstream) -> bool:
    """If so, it never gets a client's."""
    return _roots_of(upstream) is not None


def has_own_root(upstream: Upstream) -> bool:
    return bool(_roots_of(upstream))


def fixed_roots(upstream: Upstream) -> Json:
    roots = _roots_of(upstream) or ()
    return {"roots": [{"uri": Path(root).as_uri()} for root in roots]}


def command_of(upstream: Upstream) -> tuple[str, ...]:
    """A server that takes folders and has none gets `cwd` as one. A root would reach it late."""
    profile, command = upstream.profile, _expanded(upstream)
    completed = (*command, upstream.cwd)
    lacks_folders = not served_folders(profile, command) and served_folders(profile, completed)
    return completed if upstream.cwd and lacks_folders else command


def _expanded(upstream: Upstream) -> tuple[str, ...]:
    """With `~/` for a file that is there, and `${NAME}` for a variable of its own `env`."""
    home = upstream.home or os.path.expanduser("~")
    return tuple(
        home + word[1:] if word[:2] == "~/" and os.path.exists(home + word[1:]) else word
        for word in with_values(upstream.command, upstream.env)
    )


def look_for_folders(upstream: Upstream) -> None:
    """Before its process starts, and off the event loop. The first answer stands."""
    command, cwd = upstream.command, upstream.cwd
    words = {piece for word in command[1:] for piece in (word, *_SEPARATORS.split(word)) if piece}
    paths = (os.path.join(cwd, os.path.expanduser(word)) for word in words if word[:2] != "//")
    found = any(os.path.isdir(path) and os.path.normpath(path) != cwd for path in paths)
    _names_another_folder.setdefault((command, cwd), found)


def _roots_of(upstream: Upstream) -> tuple[str, ...] | None:
    command, cwd = upstream.command, upstream.cwd
    names_another = _names_another_folder.get((command, cwd), len(command) > 1)
    return _roots(upstream.profile, command, cwd, names_another)


@lru_cache(maxsize=1024)
def _roots(
    profile: str, command: tuple[str, ...], cwd: str, names_another: bool
) -> tuple[str, ...] | None:
    """`cwd`, unless the server may have been given folders of its own."""
    folders = served_folders(profile, (*command, cwd) if cwd else command)
    if folders is None or folders or names_another:
        return ()
    if cwd:
        return (cwd,)
    return () if profile else None
