"""What a program prints, as far as that bounds the paths that are built from its output."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from remit.catalog.programs.arguments import (
    NAME_OR_NOTHING,
    SOME_NAME,
    UNKNOWN,
    UNKNOWN_STREAM,
    Stream,
    Word,
)
from remit.catalog.programs.exclusions import FILE_NAME
from remit.catalog.programs.options import Reading
from remit.catalog.programs.processes import printed_by
from remit.catalog.programs.roles import Roles
from remit.catalog.programs.site import Site

# With these in an argument, the output may hold a slash, a blank or `..`.
_NOT_ONE_NAME = re.compile(r"[/\0]|\.\.|^\+.*(?:\s|%[-_0^#EO\d]*[Dxcnt+])|^\+\.*$", re.S)
# A query for one of GitHub's numbers or names.
_ONE_NAME = re.compile(
    r"(?:\.?\[-?\d\])?(?:\.\w+(?:\[-?\d\])?)*"
    r"\.(?:number|id|databaseId|nameWithOwner|full_name|login|sha|head(?:Sha|RefOid|RefName))"
)
_EACH_NUMBER = re.compile(r"\.\w*\[\]\.(?:number|databaseId|sha)")
_OWNER_AND_NAME = re.compile(
    r'\.name|\.owner\.login ?\+ ?"/" ?\+ ?\.name|"\\\(\.owner\.login\)/\\\(\.name\)"'
)
_PLAIN_DATE = re.compile(r"date (?:-u )?\+(?:[\w.:-]*%[FYymdHMSsT])+[\w.-]*")


def output_of(reading: Reading, roles: Roles, arguments: Sequence[Word]) -> Stream:
    traits, site = reading.traits, roles.site
    if ids := printed_by(reading.entry.name, arguments):
        return ids
    if reading.entry.name == "jq" and site.stdin and site.stdin.records:
        *options, query = [word.text for word in arguments] or [""]
        if options in ([], ["-r"]) and _ONE_NAME.fullmatch(query[:200]):
            return Stream(replace(UNKNOWN, unbroken=True))
    if "alters_lines" in traits or reading.unknown:
        return UNKNOWN_STREAM
    if reading.entry.name.startswith("gh ") and (answer := _from_git_host(reading)):
        return answer
    if "prints_top" in traits:
        return _top(site) if len(arguments) == 2 else UNKNOWN_STREAM
    if "prints_changes" in traits:
        return Stream(lines=(Word(".").below(search=roles.search),))
    if "prints_paths" in traits and roles.paths and all(v[1] != "chdir" for v in reading.values):
        return Stream(
            lines=tuple(
                word.below(roles.excluded, search=None if word.pattern else roles.search)
                for word in roles.paths
            )
        )
    if "prints_entries" in traits and not (reading.values or "recursive" in traits):
        return _entries(reading.operands)
    if "passes_lines" in traits and site.stdin and not roles.paths:
        is_copy = reading.entry.name in ("cat", "tee")
        return Stream(site.stdin.text if is_copy else None, site.stdin.lines)
    if "prints_temporary" in traits:
        return _temporary(reading, site)
    if "prints_numbers" in traits:
        return Stream(lines=(SOME_NAME,))
    if "prints_name" in traits and not any(_NOT_ONE_NAME.search(w.text[:256]) for w in arguments):
        line = " ".join((reading.entry.name, *(word.text for word in arguments)))
        cannot_fail = not arguments or (len(line) < 64 and _PLAIN_DATE.fullmatch(line))
        return Stream(SOME_NAME if cannot_fail else NAME_OR_NOTHING)
    return UNKNOWN_STREAM


def _from_git_host(reading: Reading) -> Stream | None:
    queries = [word.text for flag, _, word in reading.values if flag.name in ("-q", "--jq")]
    if not queries:
        names = {flag.name for flag in reading.flags}
        return Stream(records="--json" in names and "-t" not in names)
    is_repository = reading.entry.name == "gh repo view" and _OWNER_AND_NAME.fullmatch(queries[-1])
    if is_repository or _ONE_NAME.fullmatch(queries[-1]):
        return Stream(replace(UNKNOWN, unbroken=True))
    return Stream(lines=(NAME_OR_NOTHING,)) if _EACH_NUMBER.fullmatch(queries[-1]) else None


def _top(site: Site) -> Stream:
    """Any other folder than the one that the call starts in may have a repository of its own."""
    setting = site.shell.setting
    top = setting.repository or setting.project or setting.cwd
    is_moved = site.folders != (setting.cwd,) or "git init" in site.shell.findings.programs
    return Stream(Word(top)) if top and not is_moved else UNKNOWN_STREAM


def _entries(operands: list[Word]) -> Stream:
    """`ls` prints a file by the name that it was given, and a folder's entries without a path."""
    files = [w for w in operands if FILE_NAME.fullmatch(w.text.rpartition("/")[2][:256])]
    if operands and len(files) == len(operands):
        return Stream(lines=tuple(files))
    return Stream(lines=(*operands, SOME_NAME))


def _temporary(reading: Reading, site: Site) -> Stream:
    """The name is a new one, so its template can stand for it."""
    name = reading.operands[0].text if reading.operands else "tmp.XXXXXXXXXX"
    folders = [word.text for _, role, word in reading.values if role == "write" and word.text]
    if folders or not reading.operands or {"-t", "--tmpdir"} & {f.name for f in reading.flags}:
        default = site.environment.get("TMPDIR", Word("")).text or "/tmp"
        name = f"{folders[-1] if folders else default}/{name}"
    if any(word.pattern for word in (*reading.operands, *(v[2] for v in reading.values))):
        return UNKNOWN_STREAM
    return Stream(Word(name))


def path_part(name: str, arguments: Sequence[Word], site: Site) -> Stream:
    """`basename` and `dirname`, so that a path built with them keeps its bounds."""
    if not 0 < len(arguments) <= 1 + (name == "basename"):
        return UNKNOWN_STREAM
    word, *suffix = arguments
    if not word.known or word.text.startswith("-") or word.text.endswith("/"):
        return UNKNOWN_STREAM
    if name == "basename":
        last = word.last()
        if suffix:
            last = last.without_extension(suffix[0].text.replace("*", ""))
        return Stream(last)
    if "**" in word.pattern:
        return UNKNOWN_STREAM
    folder, slash, _ = word.text.rpartition("/")
    pattern = word.pattern.rpartition("/")[0]
    pattern = pattern if re.search(r"[*?\[]", pattern) else ""
    return Stream(replace(word, text=folder or slash or ".", pattern=pattern))
