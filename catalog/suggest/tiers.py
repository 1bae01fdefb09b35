"""The tier of a tool's ordinary call, and any reason to doubt it."""

import re
from collections.abc import Collection

from remit.catalog.rows import Role, Sensitive
from remit.catalog.suggest.definition import Argument, Tool, kind_of_verb
from remit.catalog.suggest.identities import is_id
from remit.catalog.suggest.vocabulary import WORDS, singular, words_of
from remit.catalog.tiers import ActionTier

_ON_FILES = ("path", "tree", "patch", "cwd", "repository", "output")
_SAYS_HARMLESS = re.compile(
    r"(?i)(?<!not )(?<!non-)\bread-only\b(?! mode)|\bno side effects\b|\bmakes no changes\b"
)
_KEEPS = re.compile(
    r"(?i)\b(?:sav|stor|writ|creat|updat|upload|import|send|insert|appl|modif|mark|set|charg|cost)"
    r"(?:e|y|ie)?(?:s|e?d|ing)?\b"
)
_PLACES = WORDS["files"] | WORDS["folders"] | WORDS["addresses"] | WORDS["ends"] - {"source"}
_LISTED = re.compile(
    r"(?i)[\w .]{0,60}(?:: | \(|one of )([\w-]+(?:(?:,? or |, )(?!etc)[\w-]+)+)(?:[.)](?!\.)|$)"
)
_LOOKS_UP = re.compile(
    r"resolve .*\b(?:id|name|path|library|url|address|to)\b"
    r"|extract .*\b(?:text|content|metadata|link|table)s?\b"
)
_CHANGES = {"writes", "sends", "runs", "destroys"}


def _is_operation(argument: Argument) -> bool:
    name = "".join(argument.words).removesuffix("name")
    if argument.is_nested:
        return False
    mixed = {"reads", "destroys"} <= set(map(kind_of_verb, argument.choices))
    return (
        name in WORDS["operations"]
        or (name == "command" and bool(argument.choices))
        or (mixed and argument.words[-1:] == ["mode"])
    )


def _operations(tool: Tool) -> set[str]:
    """The kinds of verb among the choices of an `action`. Empty text stands for an unknown one."""
    return {
        next(filter(None, map(kind_of_verb, words_of(choice))), "")
        for argument in filter(_is_operation, tool.arguments)
        for choice in argument.choices or _listed(argument.about)
    }


def _listed(about: str) -> list[str]:
    """The choices of an argument that states them only in its description."""
    found = _LISTED.match(re.sub(r"""['"`]""", "", about))
    is_whole = found and not re.search(r"(?i)example|e\.g|such as|common|includ", found[0])
    return re.split(r",? or |, ", found[1]) if found and is_whole else []


def _further_verbs(tool: Tool) -> set[str]:
    """Those of `get_or_create`."""
    pairs = zip(tool.words, tool.words[1:], strict=False)
    return {kind_of_verb(word) for before, word in pairs if before in WORDS["joiners"]}


def only_reads(tool: Tool) -> bool:
    """The name, the description, the arguments and the annotations each have a say."""
    hint, operations = tool.read_only, _operations(tool)
    if _further_verbs(tool) & _CHANGES or (hint is not True and _makes_any_request(tool)):
        return False
    if hint is None and not operations and _only_derives(tool):
        return True
    if tool.does == "reads":
        return _reads_as_named(tool, operations)
    if operations & _CHANGES or operations == {"reads"}:
        return operations == {"reads"}
    if not tool.does:
        if hint is True:
            return tool.says not in ("destroys", "sends")
        return tool.says == "reads" or (not tool.says and hint is None and _seems_to_read(tool))
    last = singular(tool.words[-1])
    if tool.does == "runs":
        is_query = "query" in tool.name | tool.nouns and is_safe_query(tool)
        if hint is True or is_query or last in WORDS["views"]:
            return hint is not False
    # The verb may be a noun, as in `merge_request_list` or `leave_balance`.
    later = any(kind_of_verb(w) == "reads" or w in WORDS["read_nouns"] for w in tool.words[1:])
    idle = hint is None and tool.says == "reads" and not _may_change(tool)
    votes = (hint is True) + (tool.says == "reads") + later + idle - (tool.says in _CHANGES)
    return votes >= 2 or (hint is True and last in ("search", "query", "list", "get"))


def _reads_as_named(tool: Tool, operations: set[str]) -> bool:
    """`query_or_edit` may be called `query`, and `list_delete` deletes a list."""
    hint, last = tool.read_only, kind_of_verb(tool.words[-1])
    plain = tool.verbs[0] in ("get", "list", "search", "describe", "find", "retrieve")
    if operations & _CHANGES and not (plain or hint is True):
        return False
    if tool.words[-1] in WORDS["only_verbs"] and tool.says != "reads":
        return False
    if hint is True:
        return last != "destroys" or tool.says != "destroys"
    if tool.says in _CHANGES:
        named = tool.says == "runs" or (plain and tool.verbs[0] != "list" and hint is None)
        return named and tool.says != "destroys" and last not in _CHANGES
    return tool.says == "reads" or plain + (hint is None) + (last not in _CHANGES) >= 2


def _makes_any_request(tool: Tool) -> bool:
    """The caller chooses an HTTP method, and one of them changes things."""
    return not tool.nouns.isdisjoint({"path", "endpoint", "url"}) and any(
        each.words[-1:] == ["method"]
        and not each.is_nested
        and re.search(r"\b(?:POST|PUT|DELETE)\b", f"{each.choices} {each.about}")
        and tool.says != "reads"
        for each in tool.arguments
    )


def _only_derives(tool: Tool) -> bool:
    """It works an answer out from what it is given, and has nowhere to keep it."""
    verb = next((w for w in tool.words if w in WORDS["derives"] or kind_of_verb(w)), "")
    said = [singular(word) for word in tool.sentence]
    if (verb or "".join(said[:1])) not in WORDS["derives"] or tool.says in _CHANGES:
        return False
    if _speaks_of_change(tool) or tool.name & {"key", "token", "secret", "credential", "data"}:
        return False
    if verb == "generate" and singular(tool.words[-1]) in WORDS["texts"]:
        return tool.nouns.isdisjoint({"otp", "auth", "user", "email", "phone"})
    return bool(tool.arguments) and not any(
        is_id(each) or each.words[-1:] == ["index"] or _PLACES.intersection(each.words)
        for each in tool.arguments
    )


def _seems_to_read(tool: Tool) -> bool:
    """For a tool with no known verb. One that changes something is named for the change."""
    if _SAYS_HARMLESS.search(tool.about.partition(". ")[0]) or _LOOKS_UP.search(
        " ".join(tool.words)
    ):
        return True
    if tool.name & WORDS["read_nouns"] and tool.words[0] != "log" and not _takes_content(tool):
        return True
    if not tool.about or _may_change(tool):
        return False
    selects = any(WORDS["selectors"].intersection(each.words[:1]) for each in tool.arguments)
    return selects or not _has_unknown_verb(tool)


def _has_unknown_verb(tool: Tool) -> bool:
    """The description opens with a word of the name, or with one that an article follows."""
    first, *rest = tool.sentence or [""]
    # "Domains on server" repeats the name's plural, but "Mutes hosts" would not.
    is_plural = first != singular(first) and first in tool.words
    is_verb = not first or singular(first) in tool.name or WORDS["articles"].intersection(rest[:1])
    return (bool(is_verb) and not is_plural) or not WORDS["light"].isdisjoint(tool.words)


def _may_change(tool: Tool) -> bool:
    return _takes_content(tool) or _speaks_of_change(tool) or bool(tool.name & WORDS["on_pages"])


def _takes_content(tool: Tool) -> bool:
    return any(
        _is_operation(each)
        or WORDS["payloads"].intersection(each.words[-1:])
        or each.words in (["url"], ["urls"])
        for each in tool.arguments
    )


def _speaks_of_change(tool: Tool) -> bool:
    """In its first paragraph. Later ones often tell of other tools."""
    opening = tool.about.strip().partition("\n\n")[0]
    return bool(_KEEPS.search(tool.about)) or any(
        singular(word) in WORDS["only_verbs"] for word in words_of(opening)
    )


def is_safe_query(tool: Tool) -> bool:
    return bool(tool.name & WORDS["queried"]) and "sql" not in tool.name | tool.nouns


def sensitivity(tool: Tool) -> Sensitive:
    kinds: tuple[Sensitive, ...] = ("permissions", "money", "personal")
    return next((kind for kind in kinds if tool.name & WORDS[kind]), "")


def tier_of(tool: Tool, reads: bool, roles: Collection[Role], in_service: bool) -> ActionTier:
    if reads:
        return ActionTier.EXTERNAL_COMMS if "url" in roles else ActionTier.READ_ONLY
    judged = any(role in roles for role in ("shell", "argv", "sql"))
    if _destroys(tool, judged):
        return ActionTier.DESTRUCTIVE
    to_people = (tool.name | tool.nouns - {"message", "note"}) & WORDS["people"]
    if tool.does == "sends" or "url" in roles or "email" in roles or to_people or sensitivity(tool):
        return ActionTier.EXTERNAL_COMMS
    if judged:
        changes = tool.does == "writes" and "sql" in roles
        return ActionTier.INTERNAL_MODIFY if changes else ActionTier.READ_ONLY
    open_world = tool.hints.get("openWorldHint")
    on_files = any(role in roles for role in _ON_FILES) and "writes" in {
        tool.does,
        *_further_verbs(tool),
    }
    is_remote = (tool.name | tool.nouns) & WORDS["remote"]
    harmless = open_world is False and tool.hints.get("destructiveHint") is False and not in_service
    if not is_remote and ((on_files and not open_world) or harmless):
        return ActionTier.INTERNAL_MODIFY
    # A change in a service is seen by everyone who uses it.
    return ActionTier.EXTERNAL_COMMS


def _destroys(tool: Tool, judged: bool) -> bool:
    kinds = {tool.does, *_further_verbs(tool), *_operations(tool)}
    is_mild = bool(tool.verbs) and tool.verbs[0] in WORDS["mild"]
    if "destroys" in kinds or (
        not is_mild and (tool.says == "destroys" or tool.name & WORDS["destroys"])
    ):
        return True
    if {"send", "keys"} <= tool.name or (
        tool.name & WORDS["infrastructure"] and "apply" in tool.name
    ):
        return True
    if any(map(_may_destroy, tool.arguments)) or sensitivity(tool) == "permissions":
        return True
    hinted = tool.hints.get("destructiveHint") is True and not is_mild
    return not judged and ("runs" in kinds or hinted)


def _may_destroy(argument: Argument) -> bool:
    """A switch such as `force`, or an operation that the caller is free to name."""
    if "boolean" in argument.types:
        return not argument.is_nested and bool(WORDS["switches"].intersection(argument.words[:1]))
    return argument.is_text and _is_operation(argument)


def tier_doubt(tool: Tool, reads: bool) -> str:
    hint = tool.read_only
    if reads and "readOnlyHint" not in tool.hints and tool.hints.get("destructiveHint") is True:
        return "It seems only to read, but its server marks it destructive."
    if reads and hint is False:
        return "It seems only to read, but its server does not mark it read-only."
    if not reads and hint is True:
        return "Its server marks it read-only, but it seems to do more."
    if reads and tool.does != "reads" and (hint is True) + (tool.says == "reads") < 2:
        return "Little shows that it only reads."
    if not (reads or tool.does or tool.says or _operations(tool) - {""}):
        return "Remit does not know its verb, and takes it to change something."
    return ""
