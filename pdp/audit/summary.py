"""What searches and charts need to know of one block of the chain's positions. No I/O.

A record's *place* is its offset in the block, and a set of places is an integer with those bits.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import reduce
from operator import itemgetter, or_
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from remit.catalog.pacing import pace
from remit.pdp.audit.phrases import packed

BLOCK = 4096
# What `Gathered` takes of each row.
COLUMNS = "seq, at, kind, session, person, agent, tool, outcome, decision"
# Every record but the results, which are shown with their decisions.
LISTED = "listed"
# A longer term would not fit in an index entry.
MAX_TERM = 400

Key = TypeVar("Key")
_FIELDS = ("kind", "session", "person", "agent", "tool", "outcome")
_SEQ, _AT, _KIND, _OUTCOME, _DECISION, _BODY = 0, 1, 2, 7, 8, 9
_BITS = [1 << place for place in range(BLOCK)]
# Each run of records from one minute: that minute since 1970, and the run's first place.
minute_runs = msgspec.msgpack.Decoder(list[tuple[int, int]]).decode


class Summary(Struct):
    earliest: datetime
    latest: datetime
    minutes: bytes
    phrases: str
    places: bytes
    # By term and block. Only a `status` can be of an earlier block than this one.
    terms: dict[tuple[str, int], int]


class _Resource(Struct, gc=False):
    id: str


class _Reason(Struct, gc=False):
    code: str
    message: str


class _Evidence(Struct, gc=False):
    source: str = ""


class _Call(Struct, gc=False):
    resources: list[_Resource] = []
    reasons: list[_Reason] = []
    evidence: list[_Evidence] = []
    policies: dict[str, int] = {}
    approval: str = ""


_call = msgspec.json.Decoder(_Call).decode


def term(field: str, value: str) -> str:
    return f"{field}:{value[:MAX_TERM]}"


class Gathered:
    """What a summary needs of a block's records, whose bodies need not be in memory together."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self.texts: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, rows: Iterable[Any]) -> None:
        """In order. Each has COLUMNS and then the body, or None to leave its text out."""
        texts = self.texts
        for row in rows:
            pace()
            self.rows.append(row[:_BODY])
            if row[_BODY] and row[_KIND] != "result":
                place = row[_SEQ] % BLOCK
                for text in _texts(row[_KIND], row[_BODY]):
                    texts[text].append(place)


def summarise(block: int, gathered: Gathered) -> Summary:
    """There is at least one row."""
    rows = gathered.rows
    terms: defaultdict[tuple[str, int], int] = defaultdict(int)
    results = [row for row in rows if row[_KIND] == "result"]
    for (status, of), ended in _grouped(
        [(row[_OUTCOME], (row[_DECISION] or 0) // BLOCK) for row in results],
        [(row[_DECISION] or 0) % BLOCK for row in results],
    ).items():
        terms[f"status:{status}", of] = bits_of(ended)

    listed = [row for row in rows if row[_KIND] != "result"]
    places = [row[_SEQ] % BLOCK for row in listed]
    terms[LISTED, block] = bits_of(places)
    texts: defaultdict[str, list[int]] = defaultdict(list)
    for column, field in enumerate(_FIELDS, start=_KIND):
        for value, having in _grouped(map(itemgetter(column), listed), places).items():
            pace()
            if value:
                terms[term(field, value), block] |= bits_of(having)
                if column not in (_KIND, _OUTCOME):
                    texts[value] += having
    runs = [(-1, 0)]
    for row, place in zip(listed, places, strict=True):
        pace()
        if (minute := int(row[_AT].timestamp()) // 60) != runs[-1][0]:
            runs.append((minute, place))
    for text, having in gathered.texts.items():
        pace()
        texts[text] += having
    texts.pop("", None)
    times, minutes = [row[_AT] for row in rows], msgspec.msgpack.encode(runs[1:])
    return Summary(min(times), max(times), minutes, *packed(texts), terms)


def positions(block: int, bits: int) -> list[int]:
    digits = enumerate(reversed(f"{bits:b}"), block * BLOCK)
    return [seq for seq, digit in digits if digit == "1"]


def bits_of(places: list[int]) -> int:
    return reduce(or_, map(_BITS.__getitem__, places), 0)


def _grouped(keys: Iterable[Key], places: list[int]) -> dict[Key, list[int]]:
    groups = defaultdict(list)
    for key, place in zip(keys, places, strict=True):
        groups[key].append(place)
    return groups


def _texts(kind: str, body: str) -> Iterable[str]:
    try:
        if kind != "decision":
            fields = msgspec.json.decode(body, type=dict[str, Any])
            return list(_strings([value for name, value in fields.items() if name != "at"]))
        call = _call(body)
    except msgspec.DecodeError:
        return (body,)
    texts = [resource.id for resource in call.resources]
    texts += call.policies
    for found in call.evidence:
        texts.append(found.source)
    for reason in call.reasons:
        texts += (reason.code, reason.message)
    if call.approval:
        texts.append(call.approval)
    return texts


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
