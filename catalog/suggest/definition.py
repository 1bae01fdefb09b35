"""What a tool's definition says, whatever shape its server gave it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import dropwhile, pairwise, takewhile
from typing import Any

from remit.catalog.suggest.vocabulary import LARGEST_FIRST, WORDS, singular, words_of

_MAX_DEPTH = 4
_MAX_NODES = 2000
_MAX_PROSE = 2000
_MAX_DOCSTRING = 8000
_MAX_NAME = 32
_NAMING_CODE = re.compile(rf"(?i)(?:the )?(?:{'|'.join(LARGEST_FIRST)}|country|product) code\b")

# The protocol's defaults. Some libraries send them for every tool whose author chose none.
_UNCHOSEN_HINTS = {
    "readOnlyHint": False,
    "destructiveHint": True,
    "idempotentHint": False,
    "openWorldHint": True,
}
# A tag, a label or a notice before the first verb.
_PREAMBLE = re.compile(
    r"(?i)^(?:\W*(?:(?:requires|deprecated|limit|beta|experimental)\b.{0,80}?\.(?=\W)"
    r"|[^\[\]]{0,30}\]|[\w ]{1,20}[:|])){0,2}"
)
_SENTENCE_END = re.compile(r"\.\s|\n[ \t]*\n")
# `path: ...`, `- path (str): ...` or `:param path: ...`, and the lines that are indented below it.
_DOCUMENTED = re.compile(
    r"(?m)^([ \t]{0,40})(?:[-*] |:param )?`?(\w+)`?(?: \([^()\n]{0,60}\))? ?: "
    r"(.*(?:\n\1[ \t].*)*)"
)
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_CHANGES = {verb: kind for kind in ("writes", "sends", "runs", "destroys") for verb in WORDS[kind]}
_VERBS = {
    **{prefix + verb: "writes" for prefix in ("un", "dis") for verb in _CHANGES},
    **{f"re{verb}": kind for verb, kind in _CHANGES.items()},
    **dict.fromkeys(WORDS["reads"], "reads"),
    **_CHANGES,
}


@dataclass(frozen=True)
class Argument:
    selector: str
    words: list[str]
    # What it holds, itself or as the items of a list.
    types: frozenset[str]
    is_list: bool
    required: bool
    choices: list[str]
    format: str
    about: str
    max_length: int
    # How many objects it lies in, apart from one that wraps all of the arguments.
    depth: int

    @property
    def is_text(self) -> bool:
        return self.types == {"string"} and not self.choices

    @property
    def is_short_code(self) -> bool:
        """A `code` that names something, as a project's or a country's does, and is no program."""
        short = 0 < self.max_length <= _MAX_NAME or _NAMING_CODE.match(self.about)
        return self.words == ["code"] and bool(short)

    @property
    def is_nested(self) -> bool:
        return self.depth > 0


class Tool:
    def __init__(self, definition: Mapping[str, Any]) -> None:
        self.words = words_of(str(definition.get("name", "")))
        self.name = {*self.words, *map(singular, self.words)}
        self.hints = _object(definition.get("annotations"))
        title = definition.get("title") or self.hints.get("title")
        description = str(definition.get("description") or title or "")[:_MAX_DOCSTRING]
        self.about = description[:_MAX_PROSE]
        chosen = not _UNCHOSEN_HINTS.items() <= self.hints.items()
        self.read_only = self.hints.get("readOnlyHint") if chosen else None
        notes = {name: note for _, name, note in reversed(_DOCUMENTED.findall(description))}
        self.arguments = list(_arguments(_object(definition.get("inputSchema")), notes))
        self.nouns = {singular(w) for each in self.arguments for w in each.words}
        # The first verb rules: `get_merge_request` merges nothing.
        self.verbs = [word for word in self.words if word in _VERBS]
        self.does = _VERBS[self.verbs[0]] if self.verbs else ""
        prose = words_of(first_sentence(_PREAMBLE.sub("", self.about)))
        # The description's first sentence, from its verb on.
        self.sentence = list(dropwhile(lambda w: w in WORDS["openings"] or _is_adverb(w), prose))
        self.says = _described(self.sentence, self.about)
        if self.does == "reads" and self.opens_with_own_verb:
            # In `alter_view` the view is a noun.
            self.verbs, self.does = [], ""

    @property
    def opens_with_own_verb(self) -> bool:
        """The name starts with a word that the description shows to be a verb, of no known kind."""
        first, second = [*self.sentence, "", ""][:2]
        known = self.says or singular(first) in WORDS["read_nouns"] | WORDS["derives"]
        return not known and [singular(first)] == self.words[:1] and second in WORDS["articles"]


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text.strip(), maxsplit=1)[0]


def kind_of_verb(word: str) -> str:
    return _VERBS.get(word, "")


def _described(sentence: list[str], about: str) -> str:
    """The kind of verb that a description starts with. Of "get, set", the second counts."""
    verb, after, third = [*sentence, "", "", ""][:3]
    if singular(verb) in WORDS["light"]:
        # "Run a search" searches.
        thing = {*takewhile(lambda word: word not in WORDS["prepositions"], sentence[1:7])}
        further = {b for a, b in pairwise(sentence) if a in thing & WORDS["joiners"]}
        if {*map(singular, thing)} & WORDS["inquiries"] and all(
            _kind_in_prose(word) == "reads" for word in further
        ):
            return "reads"
    if _IDEOGRAPHS.search(about[:12]):
        return _described_in_ideographs(about)
    if after == "of" and _kind_in_prose(verb) == "writes":
        # "The set of rules" sets nothing.
        return ""
    # To report a bug is to send it.
    first = "sends" if verb == "report" and after in ("a", "an") else _kind_in_prose(verb)
    listed = re.search(rf"(?i)\b{verb} ?[,/] ?{after}", about)
    second = _kind_in_prose(third if after in ("or", "and") else after if listed else "")
    return second if first == "reads" and second and third != "navigate" else first


def _described_in_ideographs(about: str) -> str:
    """Chinese and Japanese put the verb anywhere in the sentence, and no spaces around it."""
    changes, reads = (
        any(word in about for word in WORDS[name]) for name in ("cjk_changes", "cjk_reads")
    )
    return "reads" if reads and not changes else ""


def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and word not in _VERBS


def _kind_in_prose(word: str) -> str:
    verb = word if word in _VERBS else singular(word)
    return "reads" if verb in WORDS["answers"] else _VERBS.get(verb, "")


def _arguments(root: Mapping[str, Any], notes: Mapping[str, str]) -> Iterator[Argument]:
    """Each argument, at any depth, that has no members of its own.

    Python's servers often describe them only in the tool's docstring, which gives the `notes`.
    """
    pending = [("", root, 0, True)]
    members = _object(root.get("properties"))
    wrapped = len(members) == 1 and not any(
        "items" in f for m in members.values() for f in _forms(m, root)
    )
    for count, (selector, node, depth, required) in enumerate(pending):
        if count > _MAX_NODES:
            return
        forms = _forms(node, root)
        items = [each for form in forms if "items" in form for each in _forms(form["items"], root)]
        leaves = items + [form for form in forms if "items" not in form]
        inner = next((form for form in leaves if _object(form.get("properties"))), None)
        if inner and depth < _MAX_DEPTH and (len(leaves) == 1 or not selector):
            prefix = selector + "[]" * bool(items) + "." if selector else ""
            needed = _list(inner.get("required"))
            pending += [
                (
                    prefix + key,
                    _object(child),
                    depth + 1,
                    (required or (wrapped and depth == 1)) and key in needed,
                )
                for key, child in inner["properties"].items()
                if re.fullmatch(r"[^.\[\]]+", key)
            ]
        elif selector:
            types = {str(kind) for form in leaves for kind in _types(form)} - {"null"}
            choices = [str(each) for form in leaves for each in _choices(form)[:_MAX_NODES]]
            told = {key: value for form in (*leaves, node) for key, value in form.items()}
            yield Argument(
                selector,
                words_of(selector.rpartition(".")[2]),
                frozenset(types),
                bool(items),
                required,
                choices,
                str(told.get("format", "")),
                str(told.get("description") or notes.get(selector, ""))[:_MAX_PROSE],
                limit if isinstance(limit := told.get("maxLength"), int) else 0,
                max(depth - 1 - wrapped, 0),
            )


def _forms(node: object, root: Mapping[str, Any], depth: int = 0) -> list[Mapping[str, Any]]:
    """The schemas that a value may match, through choices and local references."""
    schema = _object(node)
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#/"):
        schema = root
        for step in reference[2:].split("/"):
            schema = _object(schema.get(step))
    choices = [each for key in ("anyOf", "oneOf", "allOf") for each in _list(schema.get(key))[:8]]
    if choices and depth < 2 and "properties" not in schema:
        return [form for each in choices for form in _forms(each, root, depth + 1)]
    return [] if schema.get("type") == "null" or schema.get("not") == {} else [schema]


def _types(schema: Mapping[str, Any]) -> list[Any]:
    stated = schema.get("type", "object" if "properties" in schema else "string")
    return stated if isinstance(stated, list) else [stated]


def _choices(schema: Mapping[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list(schema.get("enum"))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
