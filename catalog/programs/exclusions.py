"""What a recursive program is sure to leave out."""

import re
from fnmatch import fnmatchcase
from typing import Literal

from remit.catalog.analysis import DiskQuery
from remit.catalog.programs.arguments import Word
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site

EXCLUDING_PATHSPEC = re.compile(r":[!^]|:\(exclude\)")
FILE_NAME = re.compile(r"[^/]*[^/.]\.[A-Za-z]\w*\*?|\.env[\w.*]*|\.\w+rc")

Kind = Literal["folder", "file"]
_KINDS: dict[str, Kind] = {"exclude_folder": "folder", "exclude_file": "file"}
_FOLDER_NAME = re.compile(r"\.?[\w-][\w.-]*")


def exclusions(reading: Reading, site: Site) -> tuple[str, ...]:
    """Names and identities, in the form of `Resource.excluded`."""
    if reading.wanders or len(site.folders) > 1:
        return ()
    excluded: list[str] = []
    given = {(role, word.text) for _, role, word in reading.values}
    for _, role, word in reading.values:
        if role == "glob" and word.text.startswith("!"):
            excluded += _ignored(word.text[1:], reading, site)
        elif role in ("glob", "include"):
            site.shell.spend(len(excluded))
            excluded = [name for name in excluded if not _brings_back(word.text, name)]
        elif role.startswith("exclude") and _surely_excludes(role, word.text):
            names = (word.text.removesuffix("/"),)
            is_sure = role == "exclude" or {(r, word.text) for r in _KINDS} <= given
            excluded += names if is_sure else presumed(_KINDS[role], names, site)
    for word in reading.operands if reading.entry.paths else ():
        if magic := EXCLUDING_PATHSPEC.match(word.text):
            excluded += site.identities(word.after(magic.end()))
    return tuple(excluded)


def _ignored(glob: str, reading: Reading, site: Site) -> tuple[str, ...]:
    """A glob as in .gitignore, where a slash before the end ties it to the working folder."""
    name = glob.removeprefix("**/").removesuffix("/**").removesuffix("/")
    role = "exclude" if glob.endswith(name) else "exclude_folder"
    if not _surely_excludes(role, name):
        return ()
    if glob != name + "/**":
        return (name,) if role == "exclude" else presumed("folder", (name,), site)
    moves = any(word.text.startswith(("/", "..")) for word in reading.operands)
    return () if moves else presumed("folder", site.identities(Word(name)), site)


def presumed(kind: Kind, names: tuple[str, ...], site: Site) -> tuple[str, ...]:
    """Exclusions that leave out only one kind of entry. The gateway checks them on the disk."""
    site.shell.findings.questions.update((DiskQuery(kind, name), None) for name in names)
    return names


def _brings_back(glob: str, name: str) -> bool:
    if re.search(r"[/{\0\\]", glob) or "*" in name or len(glob) > 100:
        return True
    return fnmatchcase(name.rpartition("/")[2].lower(), glob.lower())


def _surely_excludes(role: str, name: str) -> bool:
    if role == "exclude_folder":
        return bool(_FOLDER_NAME.fullmatch(name.removesuffix("/")))
    if not 0 < len(name) < 256 or re.search(r"[/:\0]", name):
        return False
    return role == "exclude" or bool(FILE_NAME.fullmatch(name))
