"""Rows for well-known servers. Each profile is a TOML file beside this one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from remit.catalog.identities import Unidentifiable, absolute_path
from remit.catalog.rows import Row

_VERSION = re.compile(r"(?<=.)(?:[@:=<>~\[]).*")
# Large servers list only the groups of tools that are switched on. Two thirds of this many tell.
_TELLING = 15
_SLOTS = re.compile(r"\{([\w-]+)\}")
_SCRIPT = re.compile(r".*node_modules/((?:@[^/]+/)?[^/.][^/]*)/.*")


class Shared(Row, frozen=True, kw_only=True):
    """One row for several tools."""

    tools: str


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tools: dict[str, Row] = {}
    rows: tuple[Shared, ...] = ()
    # The packages, programs, modules and images that start the server.
    launchers: tuple[str, ...] = ()
    # Whether its tools' names alone are telling enough to recognise it by.
    distinctive: bool = True
    # Whether relative paths start from the folder on its command line, not from where it runs.
    rooted: bool = False
    fresh_shell: bool = False

    def __post_init__(self) -> None:
        for shared in self.rows:
            row = Row(**{name: getattr(shared, name) for name in Row.__struct_fields__})
            self.tools.update(dict.fromkeys(shared.tools.split(), row))


@cache
def profile_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def _profiles() -> dict[str, Profile]:
    return {name: _profile(name) for name in profile_names()}


def profile_rows(name: str) -> dict[str, Row]:
    return dict(_profile(name).tools)


def has_fresh_shell(name: str) -> bool:
    return bool(name) and _profile(name).fresh_shell


@cache
def _profile(name: str) -> Profile:
    known = name.strip().lower()
    if known not in profile_names():
        raise ValueError(f"{name!r} is not a profile; choose from {', '.join(profile_names())}")
    return msgspec.toml.decode(files(__name__).joinpath(f"{known}.toml").read_bytes(), type=Profile)


def recognise(
    command: Sequence[str], url: str, tools: Iterable[str | Mapping[str, Any]] = ()
) -> str | None:
    """The profile of a server, from how it is started or else from the tools that it lists.

    A URL says nothing: any server can sit behind any address.
    """
    for word in command:
        for name, profile in _profiles().items():
            if _launches(word, profile):
                return name
    listed = {
        tool if isinstance(tool, str) else tool.get("name"): {} if isinstance(tool, str) else tool
        for tool in tools
    }
    fits = {}
    for name, profile in _profiles().items():
        known = [tool for tool in profile.tools if tool in listed]
        if (
            (profile.distinctive or any(listed.values()))
            and len(known) * 3 >= len(listed) * 2
            and len(known) * 3 >= min(len(profile.tools) - 1, _TELLING) * 2
            and all(_takes(listed[tool], profile.tools[tool]) for tool in known)
            and known
        ):
            fits[name] = len(known)
    return max(fits, key=fits.__getitem__, default=None)


def _takes(definition: Mapping[str, Any], row: Row) -> bool:
    """Whether the tool has the arguments that the row reads. A look-alike's would go unjudged."""
    schema = definition.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        return not definition or not row.arguments
    # Each identity must be able to name something, or the server is another with the same verbs.
    slots = [set(_SLOTS.findall(identity)) for identity in row.identities]
    if all(slots) and slots and not properties.keys() & set().union(*slots):
        return False
    return all(
        re.split(r"[.\[]", selector)[0] in properties or (role == "cwd" and len(row.arguments) > 1)
        for selector, role in row.arguments.items()
    )


def _launches(word: str, profile: Profile) -> bool:
    name = _VERSION.sub("", _SCRIPT.sub(r"\1", word))
    program = name.rpartition("/")[2] if "bin/" in name else name
    return name in profile.launchers or program in profile.launchers


def served_folders(profile: str, command: Sequence[str]) -> Sequence[str] | None:
    """The folders on the command line of a server that serves those and starts paths from them.

    Empty for any other server. None for one that is started elsewhere or through a wrapper.
    """
    for position, word in enumerate(command):
        if any(known.rooted and _launches(word, known) for known in _profiles().values()):
            if " " in word and position and command[position - 1].startswith("-"):
                # The whole script of an `sh -c`.
                return None
            rest = command[position + 1 :]
            # `npx -p PACKAGE PROGRAM` names it twice.
            return served_folders("", rest) or rest
    return None if profile and _profile(profile).rooted else ()


def base_folder(
    profile: str, command: Sequence[str], cwd: str | None, home: str | None
) -> str | None:
    """Where a running server's relative paths start, or None if that cannot be told."""
    folders = served_folders(profile, command)
    if folders is None:
        # For a URL, `cwd` can mean nothing else. For a wrapper it may be only the process's folder.
        return cwd if not command or command[-1].rstrip("/") == cwd else None
    # With several, the server tries each in turn.
    if len(folders) > 1:
        return None
    try:
        return absolute_path(folders[0], cwd, home) if folders else cwd
    except Unidentifiable:
        return None
