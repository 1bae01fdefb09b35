"""A row for a tool that no profile knows, from its definition. A person accepts it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from remit.catalog.rows import Role, Row
from remit.catalog.suggest.definition import Tool
from remit.catalog.suggest.identities import identities_of, kind_for
from remit.catalog.suggest.roles import ELSEWHERE, LOCAL, roles_of
from remit.catalog.suggest.tiers import only_reads, sensitivity, tier_doubt, tier_of
from remit.catalog.suggest.vocabulary import WORDS

_ON_DISK = frozenset({"path", "tree", "folder", "names", "input", "output", "repository", "patch"})


class Suggestion(NamedTuple):
    row: Row
    # Why a person should look at it, in sentences. Most have none.
    doubts: tuple[str, ...]


def suggest(definition: Mapping[str, Any], upstream: str = "") -> Suggestion:
    """In doubt the tier is high. Identities take their kind from the upstream's name."""
    tool = Tool(definition)
    reads = only_reads(tool)
    roles = roles_of(tool, reads)
    identities = identities_of(
        tool, upstream, [name for name, role in roles.items() if role != "path_if_absolute"]
    )
    if {"owner", "repo"} <= {each.selector for each in tool.arguments} and (
        "github" in f"{upstream} {tool.about}".lower() or not upstream
    ):
        identities = ("github:{owner?}/{repo?}",)
        roles |= {
            each.selector: "subpath"
            for each in tool.arguments
            if each.is_text and each.words[-1:] == ["path"]
        }
    tier = tier_of(tool, reads, roles.values(), bool(identities))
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
        asks_if_unplaced=bool({"shell", "argv", "cwd", *_ON_DISK}.intersection(roles.values())),
    )
    return Suggestion(row, tuple(filter(None, (tier_doubt(tool, reads), *_doubts(tool, roles)))))


def suggest_row(definition: Mapping[str, Any], upstream: str = "") -> Row:
    return suggest(definition, upstream).row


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
