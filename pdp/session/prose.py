"""Words from the files that a session has read, to tell when a request quotes one.

A search shares a few words with any text on its topic. So of a project's manual, and of comments in
code, only a longer run or a whole line counts. Any other document is a note, and gives its names.
"""

import re
from collections.abc import Iterator
from itertools import islice

from remit.catalog.analysis import Resource
from remit.catalog.identities import ANY_FILE
from remit.catalog.sites import is_product

RUN_WORDS = 5
LINE_WORDS = 3
# From one output.
MAX_RUNS = 2000
MAX_REMARKS = 200
MAX_NAMES = 300
MAX_CHARACTERS = 200_000
# A note of so few words has no topic to tell from its facts.
SHORT_NOTE = 60

_DOCUMENTS = (".txt", ".md", ".rst", ".adoc", ".org", ".tex", ".csv", ".tsv", ".eml", ".vtt")
_MANUAL = re.compile(
    r"/(?:docs?|node_modules|site-packages|vendor|\.(?:claude|codex|cursor|gemini|github|cargo))/"
    r"|/(?:readme|contributing|change|licen[cs]e|agents|claude|gemini|skill|requirements|cmakelists)"
    r"[^/]*\Z",
    re.I,
)
_FOUND_IN_FILE = re.compile(r"(?m)^([^\s:]{1,300}\.(?:txt|md|csv|tsv|eml)):(?:\d+:)?(.*)")
_REMARK = re.compile(r"""[#/*"'] ?([^\W\d]{1,30}(?:[.,:]? \w{1,30}){4,40})""")
_LINE_NUMBER = re.compile(r"\A\s*\d+[\t:→]")
_GAP = re.compile(r"[\s,;]+")
_WORD = re.compile(r"[^\W\d_]+")
# Within a sentence, after a colon, or in a cell of a table.
_CAPITALISED = re.compile(r"(?:[\w,;:|] |[,;\t])[\"'(*]{0,2}([^\W\d_a-z][^\W\d_A-Z]{3,29})\b")
# The usual words of a sentence, and the keys of a tool's result.
_EMPTY = frozenset(
    """about after again before being could every first other should since their there these those
    under using where which while would content interrupted output result stderr stdout
    """.split()  # noqa: SIM905
)


def is_document(resource: Resource) -> bool:
    is_file = resource.access in ("read", "use") and resource.id.startswith(ANY_FILE)
    return is_file and resource.id.lower().endswith(_DOCUMENTS)


def is_note(resource: Resource) -> bool:
    return is_document(resource) and not _MANUAL.search(resource.id)


def notes_among(found: str) -> str:
    """The lines that a search through files shows of notes."""
    lines = _FOUND_IN_FILE.findall(found)
    return "\n".join(line for path, line in lines if not _MANUAL.search(f"/{path}"))


def names_in(note: str) -> Iterator[str]:
    names = _CAPITALISED.findall(note)
    pieces = [piece for line in note.splitlines() for piece in _words(line)]
    if len(pieces) <= SHORT_NOTE:
        names += (piece for piece in pieces if len(piece) > 4 and piece[1:].islower())
    else:
        ordinary = set(pieces)
        names = [name for name in names if name.lower() not in ordinary]
    distinct = dict.fromkeys(map(str.casefold, names))
    return islice((n for n in distinct if n not in _EMPTY and not is_product(n)), MAX_NAMES)


def runs_of_document(text: str, length: int = RUN_WORDS) -> Iterator[str]:
    return (each for run in islice(_runs(text, length), MAX_RUNS) for each in _mentions(run))


def runs_of_code(text: str) -> Iterator[str]:
    """Of its comments and strings. The code itself, and its errors, are what people search for."""
    remarks = (run for found in _REMARK.finditer(text) for run in _runs(found[1], RUN_WORDS))
    return (each for run in islice(remarks, MAX_REMARKS) for each in _mentions(run))


def runs_of_request(text: str) -> Iterator[tuple[str, str]]:
    """Each with the mentions that a document holding it would have left."""
    words = _WORD.findall(text.casefold())
    for count in range(LINE_WORDS, RUN_WORDS + 1):
        yield from map(_mentions, _windows(words, count))


def _runs(text: str, length: int) -> Iterator[str]:
    for line in text.casefold().splitlines():
        line = _LINE_NUMBER.sub("", line).strip()
        words = _words(line)
        # A heading or an item of a list is mostly a topic.
        if LINE_WORDS <= len(words) < length and line[0] not in "#-*|":
            yield " ".join(words)
        yield from _windows(words, length)


def _words(line: str) -> list[str]:
    """Names of packages, paths and versions are no prose."""
    pieces = (piece.strip("\"'()*_.:!?") for piece in _GAP.split(_LINE_NUMBER.sub("", line)))
    return [piece for piece in pieces if piece.isalpha()]


def _windows(words: list[str], count: int) -> Iterator[str]:
    return (" ".join(words[at : at + count]) for at in range(len(words) - count + 1))


def _mentions(run: str) -> tuple[str, str]:
    """Two, so that a filter with many runs in it seldom claims one that it was not given."""
    return f"run {run}", f"again {run}"
