"""What a search or a count asks of the summaries, and the places that they give. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import reduce
from itertools import pairwise
from operator import and_
from typing import get_args

from msgspec import Struct

from remit.pdp.audit.phrases import folded, matching
from remit.pdp.audit.records import Status
from remit.pdp.audit.summary import BLOCK, LISTED, bits_of, minute_runs, term

FIELDS = ("person", "agent", "tool", "session", "kind")
# A call that was allowed and then got no answer counts as failed, and not as allowed.
SERIES = ("allow", "pending", "deny", "failed")
SERIES_TERMS = ("outcome:allow", "outcome:pending", "outcome:deny", "status:failed")
SESSION_TERMS = ("kind:decision", "outcome:allow", "outcome:deny", "outcome:pending")
_EVERY_PLACE = (1 << BLOCK) - 1
_FOREVER = (datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC))

# The places that have each term, by term and block.
Terms = defaultdict[tuple[str, int], int]
# A block's phrases and places.
Text = tuple[str, bytes]


class Filter(Struct, frozen=True):
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    session: str | None = None
    # Of the decision (allow, deny, pending) or of the call (ok, error, failed, cancelled).
    outcome: str | None = None
    kind: str | None = None
    text: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def columns(self) -> dict[str, str]:
        return {field: value for field in FIELDS if (value := getattr(self, field))}

    def column_terms(self) -> list[str]:
        return [term(field, value) for field, value in self.columns().items()]

    def terms(self) -> list[str]:
        terms = self.column_terms()
        if outcome := self.outcome:
            terms.append(term("status" if outcome in get_args(Status) else "outcome", outcome))
        return terms or [LISTED]

    def needles(self) -> list[str]:
        """Each word, and each phrase in double quotes. A record must hold them all."""
        found = re.findall(r'"([^"]+)"|([^ ]+)', folded(self.text or ""))
        return list(dict.fromkeys(phrase or word for phrase, word in found))

    def period(self) -> tuple[datetime, datetime]:
        return self.since or _FOREVER[0], self.until or _FOREVER[1]


class SessionCount(Struct):
    # The position of its latest call.
    last: int = 0
    allowed: int = 0
    denied: int = 0
    held: int = 0


def having(terms: Terms, names: Iterable[str], block: int) -> int:
    return reduce(and_, (terms.get((name, block), 0) for name in names), _EVERY_PLACE)


def holding(places: int, text: Text | None, needles: Iterable[str]) -> int:
    """Those of a block's places whose records hold every needle."""
    for needle in needles:
        places &= bits_of(matching(*text, needle)) if places and text else 0
    return places


def count_by_span(
    terms: Terms,
    wanted: Filter,
    runs: Mapping[int, bytes],
    first_minute: int,
    minutes: int,
    spans: int,
) -> list[dict[str, int]]:
    """Each of SERIES in each span of so many minutes, given each block's runs of minutes."""
    counts = [dict.fromkeys(SERIES, 0) for _ in range(spans)]
    only = wanted.column_terms()
    for block, packed in runs.items():
        chosen = having(terms, only, block)
        allowed, held, denied, failed = (terms[name, block] & chosen for name in SERIES_TERMS)
        series = dict(zip(SERIES, (allowed & ~failed, held, denied, failed), strict=True))
        for span, places in _spans(packed, first_minute, minutes):
            if 0 <= span < spans:
                for name, bits in series.items():
                    counts[span][name] += (bits & places).bit_count()
    return counts


def count_by_session(places: Mapping[tuple[str, int], int], terms: Terms) -> list[SessionCount]:
    """For each session that has a call, given its places by block and those of SESSION_TERMS."""
    counts: defaultdict[str, SessionCount] = defaultdict(SessionCount)
    for (session, block), bits in places.items():
        calls, allowed, denied, held = (bits & terms[name, block] for name in SESSION_TERMS)
        if calls:
            count = counts[session]
            count.last = max(count.last, block * BLOCK + calls.bit_length() - 1)
            count.allowed += (calls & allowed).bit_count()
            count.denied += (calls & denied).bit_count()
            count.held += (calls & held).bit_count()
    return list(counts.values())


def _spans(packed: bytes, first_minute: int, minutes: int) -> Iterator[tuple[int, int]]:
    """Each run of a block's places that falls in one span."""
    starts: list[tuple[int, int]] = []
    for minute, place in minute_runs(packed):
        span = (minute - first_minute) // minutes
        if not starts or starts[-1][0] != span:
            starts.append((span, place))
    for (span, start), (_, end) in pairwise([*starts, (0, BLOCK)]):
        yield span, (1 << end) - (1 << start)
