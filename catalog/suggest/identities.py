"""Identities from the arguments that look like ids: `trello:board/{boardId?}/card/{cardId?}`."""

import re
from collections.abc import Container

from remit.catalog.identities.kinds import NETWORK_SCHEMES
from remit.catalog.suggest.definition import Argument, Tool, kind_of_verb
from remit.catalog.suggest.vocabulary import LARGEST_FIRST, WORDS, singular, words_of

_MOST = 12
_NUMBERS = {"integer", "number"}
_TAKEN = NETWORK_SCHEMES | {"file", "table", "tool", "mailto", "about", "data", "localhost"}
_NOUNS = WORDS["containers"] | WORDS["holders"] | WORDS["items"]
_SYNONYMS = {"org": "organization", "repository": "repo", "db": "database", "doc": "document"}
_FILLERS = frozenset({"by", "or", "and", "all", "a", "an", "the", "api", "batch", "bulk", "filter"})
_NEVER_NAMES = WORDS["content"] | WORDS["not_ids"] | WORDS["people"]
_SELECTOR = re.compile(r"[\w.\[\]-]+", re.ASCII)
_RUN_TOGETHER = re.compile(
    r"(?!sur|nick|first|last|api|pass|[xj]|json)..+(?:name|key|path)"
    r"|(?!.*(?:val|gr|pa|vo|andro|hybr|sol|merma|rap|liqu|flu)id$).+id"
)
_SAYS_ID = re.compile(
    r"(?i)^[\s(*]*(?:[\w'-]+ ){0,3}(?:id|gid|uuid|identifier|slug|arn|name)s?"
    r"(?: (?:of|or|to|for)\b| ?[.(,]|$)"
)


def kind_for(upstream: str) -> str:
    """The word before the colon, from a server's name."""
    kind = re.sub(r"[^a-z0-9]+", "-", upstream.lower()).strip("-") or "service"
    return kind if re.fullmatch(r"[a-z].+", kind) and kind not in _TAKEN else f"mcp-{kind}"


def is_id(argument: Argument) -> bool:
    words = [singular(word) for word in argument.words]
    if not words or not _SELECTOR.fullmatch(argument.selector):
        return False
    if not argument.types & {"string", "integer", "number"}:
        return words == ["parent"]
    if argument.is_short_code:
        return not _NOUNS.isdisjoint(words_of(argument.about)[:2])
    last = words[-1]
    is_public = (last == "id" and "cursor" not in words) or words[-2:] == ["secret", "name"]
    is_public |= words[1:] == ["full", "name"] and words[0] not in {"user", *WORDS["personal"]}
    if WORDS["not_ids"].intersection(words[:-1]) and not is_public:
        return False
    if last == "filter":
        return words[0] in LARGEST_FIRST
    if last in ("type", "kind"):
        typed = words[-2:-1] in (["object"], ["resource"], ["entity"], ["sobject"], ["policy"])
        return typed or (words == ["kind"] and argument.required)
    if argument.choices or words == ["page", "number"]:
        return False
    if argument.is_nested:
        return last in ("id", "gid", "uid") and argument.depth == 1
    if last in WORDS["id_suffixes"] | WORDS["files"] | {"endpoint", "parent", "dirpath"}:
        return True
    if _RUN_TOGETHER.fullmatch(last):
        return True
    if "string" not in argument.types:
        return False
    if "email" in words[-2:] and last in ("email", "address"):
        return argument.required or words[0] == "email" or words[0] in _NOUNS
    if last in WORDS["addresses"] or last == "uri":
        return words[0] in _NOUNS - {"user"} or len(words) == 1 or "id" in argument.about.lower()
    # These are as often the thing itself as its name.
    whole = last in ("message", "context", "document", "schema", "page", "secret", "policy")
    named = (
        last in _NOUNS
        and (argument.required or len(words) == 1 or last in LARGEST_FIRST)
        and (not whole or bool(re.search(r"(?i)\b(id|name)|kube", argument.about)))
    )
    told = _SAYS_ID.match(argument.about) and _NEVER_NAMES.isdisjoint(words)
    return named or (last == "schema" and not argument.about) or bool(told)


def noun_of(argument: Argument, tool: Tool) -> str:
    """What the argument names. A bare `id` or `name` names what the tool's own name ends in."""
    words = [singular(word) for word in argument.words]
    nouns = [word for word in words if word not in WORDS["id_suffixes"] and word not in _FILLERS]
    if not nouns and argument.is_nested:
        nouns = re.findall("[a-z]+", argument.selector.split(".")[-2].lower())
    if not nouns and words[-1] not in ("path", "key", "sha", "ref", "symbol"):
        others = [singular(word) for word in tool.words if not kind_of_verb(word)]
        others = [word for word in others if word not in _FILLERS | WORDS["id_suffixes"]]
        nouns = [word for word in others if word in _NOUNS] or others
    if nouns[-2:] == ["data", "source"]:
        return "datasource"
    if nouns[1:] and nouns[-1] in ("url", "uri"):
        nouns.pop()
    noun = singular((nouns or words)[-1])
    return _SYNONYMS.get(noun, noun)


def identities_of(tool: Tool, upstream: str, taken: Container[str]) -> tuple[str, ...]:
    found = [each for each in tool.arguments if is_id(each) and each.selector not in taken]
    found = [each for each in found if not _is_title(each, found, tool)]
    guessed = _guessed(tool, found, taken)
    found += guessed
    found.sort(key=lambda each: (not each.required, each.is_nested))
    nouns = {each.selector: noun_of(each, tool) for each in found[:_MOST]}
    containers: dict[str, str] = {}
    for each in found[:_MOST]:
        noun = nouns[each.selector]
        holds = noun in WORDS["containers"] or (noun in WORDS["holders"] and each.required)
        if (
            holds
            and each not in guessed
            and not each.is_nested
            and (each.required or len(each.words) < 3)
        ):
            containers.setdefault(noun, each.selector)
    steps = [f"{n}/{{{containers[n]}?}}" for n in sorted(containers, key=LARGEST_FIRST.index)]
    loose = {each.selector for each in guessed}
    sources = {each.selector for each in found if each.words[0] in ("source", "from")}
    # A second project is beside the first, and not inside it.
    paths = [
        [
            *(s for s in steps if _holds(s, noun) and name not in sources),
            f"{noun}/{{{name}{':word' if name in loose else '?'}}}",
        ]
        + ["*"] * (noun in LARGEST_FIRST)
        for name, noun in nouns.items()
        if name not in containers.values()
    ]
    needed = {each.selector for each in found if each.required} - {
        *containers.values(),
        *loose,
        *sources,
    }
    if steps and all(nouns.get(name) in containers for name in needed):
        paths.insert(0, [*steps, "*"])
    return tuple(f"{kind_for(upstream)}:{'/'.join(path)}" for path in paths)


def _guessed(tool: Tool, ids: list[Argument], taken: Container[str]) -> list[Argument]:
    """A tool mostly works on its first needed argument, or on one that is part of its name."""
    plain = [each for each in tool.arguments if not each.is_nested]
    first = [each for each in plain if each.required][:1]
    moves = tool.name & {"move", "copy", "rename", "sync"}
    return [
        each
        for each in plain
        if (
            each in first
            or tool.name.issuperset(map(singular, each.words))
            or (moves and WORDS["ends"].issuperset(each.words))
        )
        and (each.is_text or (each in first and each.types <= _NUMBERS and tool.name & _NOUNS))
        and each.words not in ([], ["name"])
        and each not in ids
        and each.selector not in taken
        and _SELECTOR.fullmatch(each.selector)
        and _NEVER_NAMES.isdisjoint(map(singular, each.words))
    ]


def _is_title(argument: Argument, ids: list[Argument], tool: Tool) -> bool:
    """The `name` that a card is given is its content, which must stay out of the record."""
    if argument.words != ["name"] or tool.does not in ("writes", "sends"):
        return False
    others = [noun_of(each, tool) for each in ids if each is not argument]
    if tool.verbs[0] in ("update", "edit") and not any(e.required for e in ids if e != argument):
        # Nothing else says what to change.
        return not argument.required
    is_new = tool.verbs[0] in ("create", "add", "update", "edit", "copy", "attach", "rename")
    return is_new and noun_of(argument, tool) in {*others, *WORDS["outside"], *WORDS["personal"]}


def _holds(step: str, noun: str) -> bool:
    return noun not in LARGEST_FIRST or LARGEST_FIRST.index(
        step.partition("/")[0]
    ) < LARGEST_FIRST.index(noun)
