"""Whether a tool only reads."""

import re

from remit.catalog.suggest.definition import Argument, Tool, first_sentence, kind_of_verb
from remit.catalog.suggest.identities import is_id
from remit.catalog.suggest.vocabulary import WORDS, singular, words_of

_SAYS_HARMLESS = re.compile(
    r"(?i)(?<!not )(?<!non-)(?<!or )\bread-only\b(?! (?:mode|or|and|by|unless|if|when)\b|/)"
    r"|\bno side effects\b|\bmakes no changes\b"
)
_KEEPS = re.compile(
    r"(?i)\b(?:sav|stor|writ|creat|updat|upload|import|send|insert|appl|modif|mark|set|charg|cost)"
    r"(?:e|y|ie)?(?:s|e?d|ing)?\b"
)
_SHARES = re.compile(r"(?i)\b(?:upload(?:s|ed)?|shareable|publishes|publicly)\b")
_PLACES = WORDS["files"] | WORDS["folders"] | WORDS["addresses"]
_TARGETS = WORDS["ends"] - {"source", "from", "to"}
_LISTED = re.compile(
    r"(?i)[\w .]{0,60}(?:: | \(|one of )([\w-]+(?:(?:,? or |, )(?!etc)[\w-]+)+)(?:[.)](?!\.)|$)"
)
_LOOKS_UP = re.compile(
    r"resolve .*\b(?:id|name|path|library|url|address|to)\b"
    r"|extract .*\b(?:text|content|metadata|link|table|line)s?\b"
    r"|test .*\b(?:auth|authentication|connection|connectivity|integration)$"
)
_CHANGES = {"writes", "sends", "runs", "destroys"}


def is_operation(argument: Argument) -> bool:
    name = "".join(argument.words).removesuffix("name")
    kinds = set(map(kind_of_verb, argument.choices))
    if argument.is_nested:
        return name in WORDS["operations"] and "destroys" in kinds
    mixed = {"reads", "destroys"} <= kinds
    return (
        name in WORDS["operations"]
        or (name == "command" and bool(argument.choices))
        or (mixed and argument.words[-1:] == ["mode"])
    )


def operations_of(tool: Tool) -> set[str]:
    """The kinds of verb among the choices of an `action`. Empty text stands for an unknown one."""
    return {
        next(filter(None, map(kind_of_verb, words_of(choice))), "")
        for argument in filter(is_operation, tool.arguments)
        for choice in argument.choices or _listed(argument.about)
    }


def _listed(about: str) -> list[str]:
    """The choices of an argument that states them only in its description."""
    found = _LISTED.match(" ".join(re.sub(r"""['"`]""", "", about).split()))
    is_whole = found and not re.search(r"(?i)example|e\.g|such as|common|includ", found[0])
    return re.split(r",? or |, ", found[1]) if found and is_whole else []


def further_verbs(tool: Tool) -> set[str]:
    """Those of `get_or_create`."""
    pairs = zip(tool.words, tool.words[1:], strict=False)
    return {kind_of_verb(word) for before, word in pairs if before in WORDS["joiners"]}


def only_reads(tool: Tool) -> bool:
    """The name, the description, the arguments and the annotations each have a say."""
    hint, operations = tool.read_only, operations_of(tool)
    if further_verbs(tool) & _CHANGES or (hint is not True and _makes_any_request(tool)):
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
        inquires = last in WORDS["inquiries"] and tool.says in ("", "reads")
        if hint is True or is_query or inquires or last in WORDS["views"] or _says_harmless(tool):
            return hint is not False
    # The verb may be a noun, as in `merge_request_list`.
    later = any(kind_of_verb(w) == "reads" or w in WORDS["read_nouns"] for w in tool.words[1:])
    said = tool.says == "reads" or (hint is True and _says_harmless(tool))
    votes = (hint is True) + said + later - (tool.says in _CHANGES)
    return votes >= 2 or (hint is True and last in ("search", "query", "list", "get"))


def _reads_as_named(tool: Tool, operations: set[str]) -> bool:
    """`query_or_edit` may be called `query`, and `list_delete` deletes a list."""
    hint, last = tool.read_only, kind_of_verb(tool.words[-1])
    plain = tool.verbs[0] in ("get", "list", "search", "describe", "find", "retrieve")
    if operations & _CHANGES and not (plain or hint is True):
        return False
    if tool.words[-1] in WORDS["only_verbs"] and tool.says != "reads":
        return False
    if tool.verbs[0] == "export" and _SHARES.search(tool.about):
        return False
    if tool.verbs[0] == "lint" and tool.nouns & {"fix", "autofix", "write"}:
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
    return bool(tool.arguments) and not any(map(_names_a_place, tool.arguments))


def _names_a_place(argument: Argument) -> bool:
    """A `target` is one. A `target_language` is not."""
    words = argument.words
    is_end = not _TARGETS.isdisjoint(words[-1:])
    return is_id(argument) or is_end or words[-1:] == ["index"] or not _PLACES.isdisjoint(words)


def _seems_to_read(tool: Tool) -> bool:
    """For a tool with no known verb. One that changes something is named for the change."""
    looks_up = _LOOKS_UP.search(" ".join(tool.words)) and "host" not in tool.nouns
    if looks_up or _says_harmless(tool):
        return True
    if _takes_content(tool):
        return False
    if tool.name & WORDS["read_nouns"] and tool.words[0] != "log":
        return not tool.opens_with_own_verb
    if _speaks_of_change(tool) or tool.name & WORDS["on_pages"]:
        return False
    selects = any(WORDS["selectors"].intersection(each.words[:1]) for each in tool.arguments)
    return (selects and bool(tool.about)) or not _has_unknown_verb(tool)


def _says_harmless(tool: Tool) -> bool:
    return bool(_SAYS_HARMLESS.search(first_sentence(tool.about)))


def _has_unknown_verb(tool: Tool) -> bool:
    """The description opens with a word of the name, or with one that an article follows."""
    first, *rest = tool.sentence or [""]
    if not first or WORDS["light"] & {*tool.words, singular(first)}:
        return True
    # "Domains on server" repeats the name's plural, but "Mutes hosts" would not.
    is_plural = first != singular(first) and first in tool.words
    is_verb = singular(first) in tool.name or not WORDS["articles"].isdisjoint(rest[:1])
    return is_verb and not is_plural


def _takes_content(tool: Tool) -> bool:
    return any(
        is_operation(each)
        or WORDS["payloads"].intersection(each.words[-1:])
        or each.words in (["url"], ["urls"])
        for each in tool.arguments
    )


def _speaks_of_change(tool: Tool) -> bool:
    # Later paragraphs often name other tools, such as the one that deletes.
    opening = tool.about.strip().partition("\n\n")[0]
    return bool(_KEEPS.search(tool.about)) or any(
        singular(word) in WORDS["only_verbs"] for word in words_of(opening)
    )


def is_safe_query(tool: Tool) -> bool:
    named = tool.name & WORDS["queried"] or WORDS["read_languages"] & {*tool.name, *_said(tool)}
    return bool(named) and "sql" not in tool.name | tool.nouns


def _said(tool: Tool) -> set[str]:
    """The first sentence's words, with `PromQL` kept whole. None if it also speaks of SQL."""
    words = set(re.findall(r"\w+", first_sentence(tool.about).lower()))
    return set() if "sql" in words else words
