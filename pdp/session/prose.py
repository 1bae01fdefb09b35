"""Runs of words from the documents that a session has read, to tell when a request quotes one.

A search shares a few words with any text on its topic, so only a longer run or a whole line counts.
"""

import re
from collections.abc import Iterator
from itertools import islice

from remit.catalog.analysis import Analysis
from remit.catalog.identities import ANY_FILE

RUN_WORDS = 5
LINE_WORDS = 3
# From one output.
MAX_RUNS = 2000

_DOCUMENTS = (".txt", ".md", ".rst", ".adoc", ".org", ".tex", ".csv", ".tsv", ".eml", ".vtt")
_LINE_NUMBER = re.compile(r"\A\s*\d+[\t:→]")
_GAP = re.compile(r"[\s,;]+")
_WORD = re.compile(r"[^\W\d_]+")


def reads_document(analysis: Analysis) -> bool:
    """Code and its errors are what people search for, so they are left out."""
    return any(
        each.access == "read" and each.id.startswith(ANY_FILE) and each.id.endswith(_DOCUMENTS)
        for each in analysis.resources
    )


def runs_of_document(text: str) -> Iterator[str]:
    return (each for run in islice(_runs(text), MAX_RUNS) for each in _mentions(run))


def runs_of_request(text: str) -> Iterator[tuple[str, str]]:
    """Each with the mentions that a document holding it would have left."""
    words = _WORD.findall(text[:1000].casefold())
    for count in range(LINE_WORDS, RUN_WORDS + 1):
        yield from map(_mentions, _windows(words, count))


def _runs(text: str) -> Iterator[str]:
    for line in text.casefold().splitlines():
        line = _LINE_NUMBER.sub("", line).strip()
        # Names of packages, paths and versions are no prose.
        pieces = [piece.strip("\"'()*_.:!?") for piece in _GAP.split(line)]
        words = [piece for piece in pieces if piece.isalpha()]
        # A heading or an item of a list is mostly a topic.
        if LINE_WORDS <= len(words) < RUN_WORDS and line[0] not in "#-*|":
            yield " ".join(words)
        yield from _windows(words, RUN_WORDS)


def _windows(words: list[str], count: int) -> Iterator[str]:
    return (" ".join(words[at : at + count]) for at in range(len(words) - count + 1))


def _mentions(run: str) -> tuple[str, str]:
    """Two, so that a filter with many runs in it seldom claims one that it was not given."""
    return f"run {run}", f"again {run}"
