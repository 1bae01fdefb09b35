"""The tier of a tool's ordinary call, and any reason to doubt it."""

from collections.abc import Mapping

from remit.catalog.rows import Role, Sensitive
from remit.catalog.suggest.definition import Argument, Tool
from remit.catalog.suggest.reads import further_verbs, is_operation, operations_of
from remit.catalog.suggest.vocabulary import WORDS
from remit.catalog.tiers import ActionTier

_ON_FILES = ("path", "tree", "patch", "cwd", "repository", "output")


def sensitivity(tool: Tool) -> Sensitive:
    kinds: tuple[Sensitive, ...] = ("permissions", "money", "personal")
    return next((kind for kind in kinds if tool.name & WORDS[kind]), "")


def tier_of(tool: Tool, reads: bool, role_of: Mapping[str, Role], in_service: bool) -> ActionTier:
    if reads:
        # An address that is only an option raises the tier of the calls that give one.
        browses = tool.name & WORDS["browses"] or len(tool.arguments) == 1
        fetches = any(
            role_of.get(each.selector) == "url" and (each.required or browses)
            for each in tool.arguments
        )
        return ActionTier.EXTERNAL_COMMS if fetches else ActionTier.READ_ONLY
    roles = set(role_of.values())
    judged = any(role in roles for role in ("shell", "argv", "sql"))
    if _destroys(tool, judged):
        return ActionTier.DESTRUCTIVE
    to_people = (tool.name | tool.nouns - {"message", "note"}) & WORDS["people"]
    sends = "sends" in (tool.does, tool.says) or roles & {"url", "email"}
    if sends or to_people or sensitivity(tool):
        return ActionTier.EXTERNAL_COMMS
    if judged:
        changes = tool.does == "writes" and "sql" in roles
        return ActionTier.INTERNAL_MODIFY if changes else ActionTier.READ_ONLY
    open_world = tool.hints.get("openWorldHint")
    on_files = any(role in roles for role in _ON_FILES) and "writes" in {
        tool.does,
        *further_verbs(tool),
    }
    is_remote = (tool.name | tool.nouns) & WORDS["remote"]
    harmless = open_world is False and tool.hints.get("destructiveHint") is False and not in_service
    if not is_remote and ((on_files and not open_world) or harmless):
        return ActionTier.INTERNAL_MODIFY
    # A change in a service is seen by everyone who uses it.
    return ActionTier.EXTERNAL_COMMS


def _destroys(tool: Tool, judged: bool) -> bool:
    kinds = {tool.does, *further_verbs(tool), *operations_of(tool)}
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
    return argument.is_text and is_operation(argument)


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
    if not (reads or tool.does or tool.says or operations_of(tool) - {""}):
        return "Remit does not know its verb, and takes it to change something."
    return ""
