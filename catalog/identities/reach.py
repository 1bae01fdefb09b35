"""Could a call that names a folder, a glob or nothing definite touch what a rule names?"""

import re
from fnmatch import fnmatchcase
from unicodedata import normalize

from remit.catalog.analysis import Resource
from remit.catalog.identities.kinds import ANY_FILE, ANY_TABLE, fold, kind_of, lineage

# Classes that mean the same in every shell, and once folded.
_PLAIN_CLASS = re.compile(r"\[(?:[a-z]-[a-z]|[0-9]-[0-9]|[a-z0-9_.])+\]")
_BEYOND_FNMATCH = re.compile(r"[{(\\]")
_MAX_GLOB_LENGTH = 512


def covers(prefix: str, identity: str) -> bool:
    """Whether the identity is at or below the prefix, as spelled."""
    if prefix.endswith("*"):
        return identity.startswith(prefix[:-1])
    return not prefix or _is_ancestor(prefix, identity)


def _is_ancestor(prefix: str, identity: str) -> bool:
    # Only a mail domain covers what does not start with it.
    could_be = identity.startswith(prefix) or prefix.startswith("mailto:")
    return could_be and prefix in lineage(identity)


def reaches(resource: Resource, prefix: str) -> bool:
    """Whether the resource could touch the prefix, or something below it. In doubt, yes.

    Give the prefix unfolded: an exclusion counts only if it is spelled like the prefix.
    """
    base, target = fold(resource.id), fold(prefix)
    if covers(target, base):
        return True
    if resource.reach == "exact":
        return False
    if resource.reach == "unknown":
        return kind_of(target) == kind_of(base)
    if not _is_ancestor(base, target):
        return False
    below = _segments(prefix)[len(_segments(resource.id)) :]
    if _is_excluded(resource, prefix, below):
        return False
    return not resource.glob or glob_could_match(resource.glob, below)


def _segments(identity: str) -> list[str]:
    if identity.startswith(ANY_FILE):
        identity = identity.replace("%25", "%")
    separator = "." if identity.startswith(ANY_TABLE) else "/"
    return [segment for segment in identity.partition(":")[2].split(separator) if segment]


def _is_excluded(resource: Resource, prefix: str, below: list[str]) -> bool:
    partial = prefix.endswith("*")
    for exclusion in resource.excluded:
        if ":" in exclusion:
            if exclusion in lineage(prefix)[partial:]:
                return True
        elif exclusion.endswith("*") or not partial:
            if any(excludes_name(exclusion, name) for name in below):
                return True
        elif any(excludes_name(exclusion, name) for name in below[:-1]):
            return True
    return False


def excludes_name(pattern: str, name: str) -> bool:
    """Whether the pattern surely matches the name."""
    if len(pattern) > _MAX_GLOB_LENGTH or _BEYOND_FNMATCH.search(pattern):
        return pattern == name and "\\" not in name
    if name.endswith("*") and "?" in pattern:
        return False
    return "[" not in _PLAIN_CLASS.sub("", pattern) and fnmatchcase(name, pattern)


def glob_could_match(glob: str, names: list[str]) -> bool:
    """Whether the glob could match the path made of `names`, or something below it."""
    if len(glob) > _MAX_GLOB_LENGTH or _BEYOND_FNMATCH.search(glob):
        return True
    patterns = glob.split("/")
    for pattern, name in zip(patterns, names, strict=False):
        if "**" in pattern:
            return True
        if not name_could_match(pattern, name):
            return False
    return len(patterns) >= len(names)


def name_could_match(pattern: str, name: str) -> bool:
    """Whether one segment of a glob could match a name, which may itself end in `*`."""
    if _BEYOND_FNMATCH.search(pattern):
        return True
    plain = name.isascii() and pattern.isascii()
    if "[" in (_PLAIN_CLASS.sub("", pattern) if plain else pattern):
        pattern = pattern.partition("[")[0] + "*"
    if not plain:
        # One character may be several in another Unicode form or encoding.
        pattern = pattern.replace("?", "*")
    pattern, name = fold(pattern), fold(name)
    if not plain:
        pattern, name = normalize("NFD", pattern), normalize("NFD", name)
    if name.endswith("*"):
        head = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
        return head.startswith(name[:-1]) or (head != pattern and name.startswith(head))
    return fnmatchcase(name, pattern)
