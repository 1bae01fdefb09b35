"""File identities. Characters stay as they are, except a `%` that would read as an escape."""

import re
from fnmatch import fnmatchcase

from remit.catalog.analysis import Access, Resource
from remit.catalog.identities.errors import Unidentifiable

MAX_NAME_LENGTH = 8192
MAX_DEPTH = 256

_LOOKS_ESCAPED = re.compile(r"%(?=[0-9A-Fa-f]{2})")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_WILDCARD = re.compile(r"[*?\[]|[+@!]\(")


def check_name(text: str) -> None:
    """Refuse what no file system or database could hold, and what is absurdly long."""
    if len(text) > MAX_DEPTH and (
        len(text) > MAX_NAME_LENGTH or max(text.count("/"), text.count(".") // 2) > MAX_DEPTH
    ):
        raise Unidentifiable("name_too_long")
    if "\0" in text or (not text.isascii() and _UNSTORABLE.search(text)):
        raise Unidentifiable("bad_character")


def without_dot_segments(path: str) -> str:
    """Normalise an absolute path by its text alone. `..` stops at the root."""
    if "/." not in path and "//" not in path:
        return path.rstrip("/") or "/"
    kept: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            del kept[-1:]
        elif segment and segment != ".":
            kept.append(segment)
    return "/" + "/".join(kept)


def _anchored(text: str, cwd: str | None, home: str | None) -> str:
    if text.startswith("/"):
        path = text
    elif text == "~" or text.startswith("~/"):
        if not home:
            raise Unidentifiable("unknown_home")
        path = home + text[1:]
    elif cwd:
        path = f"{cwd}/{text}"
    else:
        raise Unidentifiable("relative_path")
    check_name(path)
    return path


def absolute_path(text: str, cwd: str | None, home: str | None) -> str:
    """Resolve a path. `~` and `~/` mean `home`: write `./~` for a file of that name."""
    return without_dot_segments(_anchored(text, cwd, home))


def file_identity(path: str) -> str:
    """The identity of a normalised absolute path."""
    return "file://" + (_LOOKS_ESCAPED.sub("%25", path) if "%" in path else path)


def path_of(identity: str) -> str:
    """The absolute path of a file identity."""
    return identity[7:].replace("%25", "%")


def path_resource(
    text: str, cwd: str | None, home: str | None, access: Access = "use", *, subtree: bool = False
) -> Resource:
    path = _anchored(text, cwd, home)
    identity = file_identity(without_dot_segments(path))
    if "/.." in path and "/../" in path + "/":
        return Resource(identity, access, "subtree" if subtree else "exact", written=path)
    return Resource(identity, access, "subtree" if subtree else "exact")


def glob_resource(
    pattern: str,
    cwd: str | None,
    home: str | None,
    access: Access = "use",
    *,
    subtree: bool = False,
) -> Resource:
    """The folder before the first wildcard, bounded by the rest of the pattern.

    With `subtree`, whatever lies below each match is reached too.
    """
    wildcard = _WILDCARD.search(pattern)
    if wildcard is None:
        return path_resource(pattern, cwd, home, access, subtree=subtree)
    check_name(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1
    folder = pattern[:cut] or "."
    segments = [segment for segment in pattern[cut:].split("/") if segment not in ("", ".")]
    if ".." in segments or any(
        each[0] == "." and fnmatchcase("..", each) for each in segments[:-1]
    ):
        # A match may be a link, and then `..` leads anywhere. In some shells `.*` matches `..`.
        return Resource("file:///", access, "unknown")
    if subtree and segments[-1] != "**":
        segments.append("**")
    base = path_resource(folder, cwd, home)
    return Resource(base.id, access, "subtree", "/".join(segments), written=base.written)
