"""In a worker, candidate policies judge the calls that the gateway has decided."""

from datetime import UTC, datetime

import msgspec

from remit.pdp.verdict import Outcome
from remit.pdp.workbench.candidates import Asked, Comparison, Flip, note_flip

_decode = msgspec.json.Decoder(Asked).decode


def judge(
    comparison: Comparison, calls: list[tuple[int, Outcome, Outcome, bytes]]
) -> tuple[int, list[Flip]]:
    """Each call is its record, its verdict, what came of it after any approval, and an `Asked`."""
    count, flips = 0, dict[str, Flip]()
    for record, verdict, outcome, raw in calls:
        try:
            asked = _decode(raw)
        except (msgspec.DecodeError, RecursionError):
            continue
        count += 1
        if difference := comparison.difference(asked, verdict):
            at = datetime.fromtimestamp(asked.request.now, UTC)
            note_flip(flips, difference, asked, record, at, outcome)
    return count, list(flips.values())
