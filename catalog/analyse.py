"""From a tool's row and a call's arguments to what the call does."""

import re
import shlex
from collections.abc import Mapping
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from remit.catalog.analysis import Access, Analysis, Evidence, Reach, Resource
from remit.catalog.arguments import MAX_VALUES, member, strings_at
from remit.catalog.files import Files
from remit.catalog.findings import TIER_EFFECTS, Findings
from remit.catalog.identities import (
    ANY_FILE,
    ANY_TABLE,
    ANY_URL,
    Unidentifiable,
    canonical_uri,
    kind_of,
)
from remit.catalog.pacing import pace, paced
from remit.catalog.patches import classify_patch
from remit.catalog.row_routine import sort_row
from remit.catalog.rows import UNDESCRIBED, Role, Row
from remit.catalog.searches import globs_hidden_files, search_of_tool
from remit.catalog.services.readers import Call
from remit.catalog.services.templates import compose, parse
from remit.catalog.setting import Setting
from remit.catalog.shell import classify_command
from remit.catalog.sql import classify_sql, classify_table_name
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import located

# The characters of command, SQL and patch text in one call. More than that is opaque.
MAX_TEXT = 2_000_000
MAX_GUESSES = 200
_SECONDS_PER_CHARACTER = 5e-8

# What a tool does to its `path` and to its service's objects, by the rank of its tier.
_PATH_ACCESS: tuple[Access, ...] = ("read", "read", "write", "use", "use")
_SERVICE_ACCESS: tuple[Access, ...] = ("read", "read", "write", "send", "use")
# Each role's access, where it is not the tool's own, and whether it reaches below the path.
_FILE_ROLES: dict[Role, tuple[Access | None, bool]] = {
    "path": (None, False),
    "tree": (None, True),
    "folder": ("list", False),
    "names": ("list", True),
    "input": ("read", False),
    "output": ("write", False),
    "new_folder": ("write", False),
}
_REACH = attrgetter("reach")
_BASES = ("cwd", "repository")
# Given none of these, a tool is taken to work on its own folder.
_DEFAULTING = frozenset({"path", "tree", "folder", "names", "glob", "name_glob"})
_BROKEN_UNICODE = re.compile("[\ud800-\udfff]")
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_SEGMENT = re.compile(r"(?!\.+$)[\w.@+-]{1,256}", re.ASCII)
# It ends where JavaScript sees white space.
_LINK = re.compile(r"(?i)https?:(?:[^\s\ufeff]|[\x1c-\x1f\x85])+")
_PATH = re.compile(r"(?:(?<=file://)|(?<![\w:/.<~]))~?/[\w.][\w./@+-]{1,300}", re.ASCII)
_UNPLACED = ("relative_path", "unknown_home", "windows_path")
_MALFORMED = ("bad_url", "bad_host", "bad_port", "bad_table", "name_too_long")
_HIDDEN = re.compile(r"(?<![\w*.-])\.[^/\s]|(?i:remit)")
_OF_PROJECTS = re.compile(r"(?<![^/])\.(?:git(?:hub|lab|lab-ci|ignore|attributes)|circleci)\b")
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.(?:[/\\?#]|\s*$)|[\x00-\x1f]")


def analyse(tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting) -> Analysis:
    """Judge one call. No arguments make this raise: what cannot be judged is a fault."""
    findings = Findings()
    if not isinstance(arguments, dict):
        findings.fault("wrong_type", "arguments")
    elif len(arguments) > MAX_VALUES:
        findings.fault("too_many_arguments")
    else:
        if row.arguments:
            _read_arguments(row, arguments, setting, findings)
            if findings.faults and row.asks_if_unplaced:
                _ask_about_unplaced(row, arguments, findings)
            if setting.started_in and row.asks_if_unplaced:
                findings = _placed(row, arguments, setting, findings)
            if "subtree" in map(_REACH, findings.resources):
                _note_search(tool, row, arguments, setting, findings)
        if row.identities:
            _compose_identities(row, arguments, findings)
        sends = row.tier.rank >= ActionTier.EXTERNAL_COMMS.rank or (
            findings.untrusted_output and _fetches(row, findings)
        )
        if sends and _has_content(row, arguments):
            findings.carries_data = True
        if row.tier.rank > 1:
            sort_row(row, arguments, findings)
    return _conclude(tool, row, setting, findings)


def unanalysed(tool: str, row: Row, setting: Setting) -> Analysis:
    """For a call whose analysis was given up: it may do anything to anything."""
    findings = Findings()
    _give_up("", findings, "timed_out")
    return _conclude(tool, row, setting, findings)


def _conclude(tool: str, row: Row, setting: Setting, findings: Findings) -> Analysis:
    shown = findings.tier.rank
    if row.tier.rank > shown:
        findings.tier = row.tier
        findings.effects.add(TIER_EFFECTS[row.tier.rank] or "reads")
        findings.evidence[Evidence("row", row.tier.name)] = row.tier.rank
    elif row.tier is ActionTier.EXTERNAL_COMMS:
        findings.effects.add("sends")
    if not findings.resources:
        findings.mention(Resource(f"tool:{setting.upstream}/{tool}"))
    findings.untrusted_output |= row.untrusted_output
    # A row speaks for the tool's ordinary call, not for one whose arguments raised the tier.
    raised = shown > row.tier.rank
    analysis = findings.analysis(None if raised and row.reversible else row.reversible)
    return located(analysis, setting.workspace)


def _note_search(
    tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting, findings: Findings
) -> None:
    if findings.programs and not globs_hidden_files(arguments):
        return
    for tree in [r for r in findings.resources if r.reach == "subtree" and r.access == "read"]:
        search = tree.search or search_of_tool(setting.upstream, tool, row, arguments)
        del findings.resources[tree]
        findings.mention(replace(tree, search=search))


def _give_up(source: str, findings: Findings, why: str = "too_large") -> None:
    findings.opaque(why, source)
    findings.carries_data = findings.untrusted_output = True
    for root in (ANY_FILE, ANY_URL, ANY_TABLE):
        findings.mention(Resource(root, "use", "unknown"))


def _read_arguments(
    row: Row, arguments: Mapping[str, Any], setting: Setting, findings: Findings
) -> None:
    files = Files(setting.cwd, setting.home, findings)
    own = _PATH_ACCESS[row.tier.rank]
    given: list[tuple[str, Role, list[str]]] = []
    entered = named = False
    omitted: tuple[str, Role] | None = None
    for selector, role in row.arguments.items():
        if role == "text":
            if selector == UNDESCRIBED:
                _guess_paths(arguments, files)
            continue
        if role == "code":
            if arguments.get(re.split(r"[.\[]", selector)[0]) not in (None, False, "", [], {}):
                findings.opaque("runs_code", selector)
            member(arguments, selector, row, findings)
            continue
        values = strings_at(arguments, selector, row, findings)
        if role in _BASES:
            for value in values:
                if entered:
                    findings.fault("two_folders", selector)
                entered = True
                whole = role == "repository"
                files.enter(value, own if whole else "use", selector, subtree=whole)
            if role == "repository" and not values:
                files.default_folder(own, selector, subtree=True)
        elif values:
            given.append((selector, role, values))
            named = named or role in _DEFAULTING
        elif role in _DEFAULTING and (omitted is None or role == "tree"):
            omitted = selector, role
    if omitted and not named:
        access = _FILE_ROLES.get(omitted[1], (None,))[0] or own
        if row.asks_if_unplaced and not files.cwd:
            findings.opaque("unplaced", omitted[0])
        else:
            files.default_folder(access, omitted[0], subtree=omitted[1] != "folder")
    budget = MAX_TEXT
    for selector, role, values in given:
        for value in [shlex.join(values)] if role == "argv" else values:
            if role in _FILE_ROLES:
                fixed, subtree = _FILE_ROLES[role]
                empty = role == "new_folder"
                files.path(value, fixed or own, selector, subtree=subtree, empty_folder=empty)
            elif role not in ("shell", "argv", "sql", "patch"):
                _read_name(value, role, selector, row, files)
            elif (budget := budget - len(value)) < 0:
                _give_up(selector, findings)
            else:
                _read_text(value, role, row, setting, files)


def _guess_paths(arguments: Mapping[str, Any], files: Files) -> None:
    pace(len(text := str(arguments)) * _SECONDS_PER_CHARACTER)
    for path in paced(list(dict.fromkeys(_PATH.findall(text)))[:MAX_GUESSES]):
        if path[0] == "/" or files.home:
            files.path(path, "use", UNDESCRIBED)


def _ask_about_unplaced(row: Row, arguments: Mapping[str, Any], findings: Findings) -> None:
    """Paths that climb, or that enter hidden folders such as Remit's own, stay faults."""
    unplaced = [fault for fault in findings.faults if fault.code in _UNPLACED]
    read = [name for name, role in row.arguments.items() if role not in ("text", "code")]
    texts = (text for name in read for text in strings_at(arguments, name, row, findings))
    if unplaced and not any(_HIDDEN.search(_OF_PROJECTS.sub("", text)) for text in texts):
        for fault in unplaced:
            del findings.faults[fault]
            findings.opaque("unplaced", fault.source)


def _placed(row: Row, arguments: Mapping[str, Any], setting: Setting, first: Findings) -> Findings:
    """A mere read need not wait for want of a `cwd`. It starts where the server's process does."""
    if first.faults or all(each.code != "unplaced" for each in first.evidence):
        return first
    again = Findings()
    _read_arguments(row, arguments, setting.starting_in(setting.started_in), again)
    only_reads = max(row.tier.rank, again.tier.rank) <= ActionTier.READ_ONLY.rank
    return again if only_reads and not again.faults else first


def _read_text(text: str, role: Role, row: Row, setting: Setting, files: Files) -> None:
    if not text.isascii() and _BROKEN_UNICODE.search(text):
        files.findings.fault("bad_character")
    elif role == "sql":
        dialect = setting.dialect or row.dialect
        classify_sql(text, dialect, files.findings, cwd=files.cwd, home=files.home)
    elif role == "patch":
        classify_patch(text, files.cwd, files.home, files.findings)
    else:
        classify_command(text, setting.starting_in(files.cwd), files.findings)
        _pass_over_malformed(files.findings)


def _pass_over_malformed(findings: Findings) -> None:
    """A command's word that is no proper name is like one that is known only at run time."""
    for fault in [each for each in findings.faults if each.code in _MALFORMED]:
        del findings.faults[fault]
        _give_up(fault.source, findings, "unparsed")


def _read_name(text: str, role: Role, source: str, row: Row, files: Files) -> None:
    findings = files.findings
    own = _PATH_ACCESS[row.tier.rank]
    match role:
        case "url":
            _read_url(text, source, files)
        case "links":
            for link in _LINK.findall(text):
                findings.url(link, source)
        case "uri":
            _read_uri(text, _SERVICE_ACCESS[row.tier.rank], source, files)
        case "email" if text.strip():
            findings.mail(text, source)
        case "inputs" if not text.lstrip().startswith("["):
            for listed in filter(None, map(str.strip, text.split(","))):
                # kubectl takes `key=path`.
                for path in dict.fromkeys((listed.partition("=")[2] or listed, listed)):
                    if path != listed or "=" not in listed.partition("/")[0] or files.cwd:
                        files.path(path, "read", source, subtree=True)
        case "path_if_absolute" if text.strip("/ ") and text.lstrip().startswith(
            ("/", "~/", "file:")
        ):
            files.path(text, own, source)
        case "path_if_absolute" if files.cwd and _HIDDEN.search(text):
            files.path(text, own, source)
        case "table":
            classify_table_name(text, own, source, findings)
        case "glob":
            files.glob(text, own, source)
        case "name_glob":
            files.glob(text, "list", source)
        case "pathspec":
            files.pathspec(text, source)
        case "revision":
            files.revision(text, source)
        case "subpath" if _CLIMBS.search(unquote(text)):
            findings.fault("climbs_out", source)


def _read_url(text: str, source: str, files: Files) -> None:
    trimmed = text.strip()
    if trimmed[:11].lower() == "javascript:":
        files.findings.opaque("runs_code", source)
    elif trimmed.startswith(("/", "./", "../", "~/")) and not trimmed.startswith("//"):
        files.path(trimmed, "read", source)
    elif trimmed:
        files.findings.url(text, source)


def _read_uri(text: str, access: Access, source: str, files: Files) -> None:
    if text.startswith(("/", ".", "~")):
        files.path(text, "use" if access == "send" else access, source)
        return
    try:
        identity = canonical_uri(text)
    except Unidentifiable as error:
        files.findings.fault(error.code, source)
        return
    kind = kind_of(identity)
    if kind == "file":
        files.path(text, "use" if access == "send" else access, source)
    elif kind == "url":
        files.findings.url(text, source)
    else:
        files.findings.touch(Resource(identity, access), source)


def _compose_identities(row: Row, arguments: Mapping[str, Any], findings: Findings) -> None:
    plain = [text for text in row.identities if parse(text) is None]
    if plain:
        _compose_plain(plain, row, arguments, findings)
    if len(plain) < len(row.identities):
        rank = max(row.tier.rank, findings.tier.rank * ("sql" in row.arguments.values()))
        call = Call(arguments, findings, reads=rank <= ActionTier.READ_ONLY.rank)
        for resource in compose(
            filter(None, map(parse, row.identities)), call, _SERVICE_ACCESS[rank]
        ):
            findings.touch(resource)


def _compose_plain(
    templates: list[str], row: Row, arguments: Mapping[str, Any], findings: Findings
) -> None:
    access = _SERVICE_ACCESS[row.tier.rank]
    composed = False
    for template in templates:
        values = {
            name: member(arguments, name, row, findings) for name in _PLACEHOLDER.findall(template)
        }
        if any(value in (None, "") for value in values.values()):
            continue
        composed = True
        for name, value in values.items():
            # Servers paste these into a URL, where a slash or a dot segment leads elsewhere.
            if type(value) not in (str, int) or not _SEGMENT.fullmatch(str(value)):
                findings.fault("bad_name", name)
                return
            template = template.replace(f"{{{name}}}", str(value))
        identity = template.removesuffix("*").removesuffix("/")
        if identity.startswith("github:"):
            identity = identity.lower().removesuffix(".git")
        if not template.endswith("*"):
            findings.touch(Resource(identity, access))
        else:
            reach: Reach = "unknown" if identity.endswith(":") else "subtree"
            findings.touch(Resource(identity, access, reach))
    if not composed:
        findings.touch(Resource(kind_of(templates[0]) + ":", access, "unknown"))


def _fetches(row: Row, findings: Findings) -> bool:
    """Whether a tool that otherwise reads was given an address to contact."""
    raised = findings.tier.rank >= ActionTier.EXTERNAL_COMMS.rank
    return raised and row.tier is ActionTier.READ_ONLY and "url" in row.arguments.values()


def _has_content(row: Row, arguments: Mapping[str, Any]) -> bool:
    """Whether a tool that sends was given more than addresses, numbers and switches."""
    return any(
        value
        and isinstance(value, str | list | dict)
        and row.arguments.get(name) not in ("url", "links")
        for name, value in arguments.items()
    )
