"""Which folders hold only build output, and so need no copy."""

import os
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from remit.host.projects import git_folder, repository_of

CACHES = frozenset({
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".parcel-cache",
    ".turbo", ".next", ".nuxt", ".svelte-kit", ".angular", ".docusaurus", ".astro", ".dart_tool",
    ".gradle", ".tox", ".nox", ".zig-cache", ".stack-work", ".nyc_output",
})  # fmt: skip
# Each of these is build output unless git tracks something in it.
INSTALLED = frozenset({"node_modules", "bower_components"})
# People also give these names to their own work, so a tool or a .gitignore must vouch for them.
USUAL = frozenset({
    "build", "_build", ".build", "dist", "dist-newstyle", "out", "target", "obj", "bin", "coverage",
    "htmlcov", "_site", "zig-out", "storybook-static", "cmake-build-debug", "cmake-build-release",
    "DerivedData", "Pods", "deps", "vendor", ".cache", ".venv", "venv", "env", ".env", ".pixi",
    ".pnpm-store",
})  # fmt: skip
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
# Ignoring one of these says too little: it may as well hold secrets or scripts.
NEED_MARKER = frozenset({".venv", "venv", "env", ".env"})
NAMES = CACHES | INSTALLED | USUAL
MAX_GIT_FILE_BYTES = 2**28


class Outputs:
    """Remembers what it has read, so make one for each look at the disk."""

    def __init__(self) -> None:
        self._read: dict[str, bytes] = {}

    def include(self, folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        if name not in NAMES or "/.git/" in folder:
            return False
        if name in CACHES:
            return True
        top = repository_of(parent)
        vouched = (
            name in INSTALLED
            or any(os.path.isfile(f"{folder}/{marker}") for marker in MARKERS)
            or (name not in NEED_MARKER and top is not None and self._is_ignored(folder, top))
        )
        return vouched and not (top and _may_be_tracked(folder, top))

    def _is_ignored(self, folder: str, top: str) -> bool:
        """By a plain line of a .gitignore. A pattern that is not understood ignores nothing."""
        above, _, name = folder.rpartition("/")
        while len(above) >= len(top):
            relative = folder[len(above) + 1 :]
            text = self._file(f"{above}/.gitignore").decode("utf-8-sig", "replace")
            for line in reversed(text.splitlines()):
                pattern = line.rstrip().removeprefix("!").removesuffix("*").removesuffix("/")
                anchored = "/" in pattern.removeprefix("**/")
                pattern = pattern.removeprefix("**/").removeprefix("/")
                if fnmatchcase(relative if anchored else name, pattern) and pattern.strip("*"):
                    return not line.startswith("!")
            above = above.rpartition("/")[0]
        return False

    def _file(self, path: str) -> bytes:
        if path not in self._read:
            self._read[path] = _contents(path)
        return self._read[path]


def _may_be_tracked(folder: str, top: str) -> bool:
    index = f"{git_folder(top)}/index"
    if not os.path.isfile(index):
        return False
    relative = os.fsencode(folder[len(top) + 1 :])
    found = _indexed(index, os.stat(index).st_ctime_ns, relative.rpartition(b"/")[2])
    # Before a whole path comes its length. Before the end of a longer one comes a slash.
    return b"" in found or any(
        text.endswith(relative) and not text[1 : -len(relative)].endswith(b"/") for text in found
    )


@lru_cache(256)
def _indexed(index: str, changed: int, name: bytes) -> frozenset[bytes]:
    """The text that leads up to each folder of this name in an index. Empty text is any folder."""
    data, found = _contents(index), set()
    if data[4:8] == b"\0\0\0\4":
        # This version shortens paths, but its cache of trees still names each folder.
        return frozenset({b""} if name + b"\0" in data or name + b"/" in data else ())
    at = data.find(name + b"/")
    while at > 0:
        found.add(data[data.rfind(b"\0", 0, at) + 1 : at + len(name)])
        at = data.find(name + b"/", at + 1)
    return frozenset(found)


def _contents(path: str) -> bytes:
    readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return (
        Path(path).read_bytes() if readable and os.path.getsize(path) < MAX_GIT_FILE_BYTES else b""
    )
