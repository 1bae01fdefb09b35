"""Files that are run later, which a write could bring in without spelling their names."""

from collections.abc import Iterator

from remit.catalog.analysis import Resource
from remit.catalog.identities import fold
from remit.catalog.identities.reach import glob_could_match, name_could_match

# Each is hidden or in a hidden folder, so a plain `*` matches none.
RUN_LATER = (
    ".git/hooks",
    ".git/config",
    ".husky/pre-commit",
    ".vscode/tasks.json",
    ".envrc",
    ".mcp.json",
)


def aimed_at(resource: Resource) -> Iterator[str]:
    """Those that the hidden part of its glob could match."""
    _, found, hidden = f"/{resource.glob}".partition("/.")
    for path in RUN_LATER if found else ():
        if glob_could_match(f".{hidden}", path.split("/")):
            yield f"{resource.id.rstrip('/')}/{path}"


def could_start(pattern: str) -> bool:
    """Whether a name that matches the pattern could be the first in the path of one."""
    return any(name_could_match(pattern, path.partition("/")[0]) for path in RUN_LATER)


def at_top(project: str) -> Iterator[str]:
    """They could lie anywhere, but they run from the top of the project."""
    return (f"{project.rstrip('/')}/{path}" for path in RUN_LATER)


def directly_in(folder: str) -> Iterator[str]:
    """Those that belong in a folder of this name."""
    for path in RUN_LATER:
        parent, _, name = path.rpartition("/")
        if parent and fold(folder).endswith(f"/{parent}"):
            yield f"{folder}/{name}"


def is_around(folder: str, other: str) -> bool:
    """Whether the folder is the other one, or holds it."""
    return fold(f"{other}/").startswith(fold(f"{folder.rstrip('/')}/"))
