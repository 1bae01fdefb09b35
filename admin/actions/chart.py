"""Calls over time, as the bars of Activity's chart."""

from datetime import datetime

from msgspec import Struct

from remit.admin.actions.activity import count_calls
from remit.admin.site import Visit
from remit.pdp.audit.search import SERIES, Filter

HEIGHT = 100
# One denial among a million allowed calls must still show.
THINNEST = 2.5


class Period(Struct, frozen=True):
    title: str
    bars: int
    minutes_per_bar: int


PERIODS = {
    "hour": Period("Hour", 60, 1),
    "day": Period("Day", 48, 30),
    "week": Period("Week", 56, 180),
    "month": Period("30 days", 60, 720),
}


class Piece(Struct, frozen=True):
    outcome: str
    top: float
    height: float


class Bar(Struct, frozen=True):
    since: datetime
    counts: dict[str, int]
    pieces: list[Piece]


class Chart(Struct, frozen=True):
    bars: list[Bar]
    totals: dict[str, int]
    # The calls in the tallest bar.
    peak: int


async def chart(visit: Visit, wanted: Filter, period: Period) -> Chart:
    """Under an outcome's tab it draws that outcome alone, to its own scale."""
    counts = await count_calls(visit, wanted, period.minutes_per_bar, period.bars)
    drawn = [outcome for outcome in SERIES if outcome == wanted.outcome] or list(SERIES)
    shown = {since: {name: bucket[name] for name in drawn} for since, bucket in counts.items()}
    peak = max(sum(bucket.values()) for bucket in shown.values())
    bars = [Bar(since, bucket, _stacked(bucket, peak)) for since, bucket in shown.items()]
    totals = {name: sum(bucket[name] for bucket in counts.values()) for name in SERIES}
    return Chart(bars, totals, peak)


def _stacked(counts: dict[str, int], peak: int) -> list[Piece]:
    pieces, top = [], float(HEIGHT)
    for outcome, count in counts.items():
        if count:
            height = max(count / peak * (HEIGHT - THINNEST * (len(counts) - 1)), THINNEST)
            top -= height
            pieces.append(Piece(outcome, round(top, 2), round(height, 2)))
    return pieces
