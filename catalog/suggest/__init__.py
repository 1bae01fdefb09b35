"""A row for a tool that no profile knows, from its definition. A person accepts it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from remit.catalog.profiles import profile_rows
from remit.catalog.rows import Role, Row
from remit.catalog.services.templates import arguments_in
from remit.catalog.suggest.definition import Tool
from remit.catalog.suggest.identities import identities_of, kind_for
from remit.catalog.suggest.reads import only_reads
from remit.catalog.suggest.roles import ELSEWHERE, LOCAL, roles_of
from remit.catalog.suggest.tiers import sensitivity, tier_doubt, tier_of
from remit.catalog.suggest.vocabulary import WORDS

_OTHER_FORGE = re.compile(r"(?i)gitea|gitee|forgejo|codeberg|gitlab|bitbucket")
_ON_DISK = frozenset({"path", "tree", "folder", "names", "input", "output", "repository", "patch"})
_PLACED = _ON_DISK | {"shell", "argv", "cwd", "path_if_absolute"}


class Suggestion(NamedTuple):
    row: Row
    # Why a person should look at it, in sentences. Most have none.
    doubts: tuple[str, ...]


def suggest(definition: Mapping[str, Any], upstream: str = "", profile: str = "") -> Suggestion:
    """In doubt the tier is high. Identities take their kind from the upstream's name."""
    tool = Tool(definition)
    reads = only_reads(tool)
    roles = roles_of(tool, reads)
    identities = identities_of(
        tool, upstream, [name for name, role in roles.items() if role != "path_if_absolute"]
    )
    declared = {each.selector for each in tool.arguments}
    if known := _as_in_profile(profile, declared):
        identities = known
    elif {"owner", "repo"} <= declared and not _OTHER_FORGE.search(f"{upstream} {tool.about}"):
        # GitHub's identities end at the repository.
        own = () if kind_for(upstream) == "github" else identities
        identities = ("github:{owner?}/{repo?}", *own)
        roles |= {
            each.selector: "subpath"
            for each in tool.arguments
            if each.is_text and each.words[-1:] == ["path"]
        }
    tier = tier_of(tool, reads, roles, bool(identities))
    if reads and not (identities or roles) and tool.name & {"search", "find", "query"}:
        identities = (f"{kind_for(upstream)}:*",)
    row = Row(
        tier=tier,
        arguments=roles,
        identities=identities,
        untrusted_output=tool.hints.get("openWorldHint") is True
        or not {"url", "code"}.isdisjoint(roles.values())
        or bool(tool.name & WORDS["on_pages"])
        or (reads and bool(tool.name & WORDS["outside"] or "search" in tool.name)),
        sensitive=sensitivity(tool),
        asks_if_unplaced=not _PLACED.isdisjoint(roles.values()),
    )
    return Suggestion(row, tuple(filter(None, (tier_doubt(tool, reads), *_doubts(tool, roles)))))


def _as_in_profile(profile: str, declared: set[str]) -> tuple[str, ...]:
    """A tool that is newer than its server's profile names things as the profile's tools do."""
    rows = profile_rows(profile).values() if profile else ()
    uses = Counter(identity for row in rows for identity in row.identities)
    usual: dict[frozenset[str], str] = {}
    for identity, count in uses.most_common():
        if count > 1 and (names := arguments_in((identity,))) and names <= declared:
            usual.setdefault(names, identity)
    return tuple(usual.values())


def _doubts(tool: Tool, roles: Mapping[str, Role]) -> Iterator[str]:
    for argument in tool.arguments:
        name, role = argument.selector, roles.get(argument.selector)
        told = LOCAL.search(argument.about) or ELSEWHERE.search(f"{argument.about} {tool.about}")
        if role in _ON_DISK and not told:
            yield f"{name} is taken for a file on the server's machine."
        elif not role and argument.words in (["url"], ["urls"], ["uri"]):
            yield f"{name} is taken to name something in the service, and not to be contacted."
        elif (
            role in (None, "path_if_absolute")
            and not told
            and argument.is_text
            and WORDS["files"].intersection(argument.words[-1:])
        ):
            yield f"{name} may be a file on the server's machine. If it is, give it that role."
