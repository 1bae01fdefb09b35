"""The process in which candidate policies judge the calls that the gateway has decided."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from remit.host.links import other_names
from remit.host.workers import serve
from remit.pdp.verdict import Outcome
from remit.pdp.workbench.candidates import Asked, Comparison, Flip, Setup, note_flip

_decode = msgspec.json.Decoder(Asked).decode


class Batch(Struct, tag=True):
    # Each call's record, its verdict, what came of it after any approval, and an `Asked`.
    calls: list[tuple[int, Outcome, Outcome, msgspec.Raw]]


class Judged(Struct):
    count: int
    flips: list[Flip]


class _Judge:
    _comparison: Comparison

    def answers(self, job: Setup | Batch) -> Iterator[Judged]:
        if isinstance(job, Setup):
            self._comparison = Comparison(job, other_names)
            return
        count, flips = 0, dict[str, Flip]()
        for record, verdict, outcome, raw in job.calls:
            try:
                asked = _decode(raw)
            except (msgspec.DecodeError, RecursionError):
                continue
            count += 1
            if difference := self._comparison.difference(asked, verdict):
                at = datetime.fromtimestamp(asked.request.now, UTC)
                note_flip(flips, difference, asked, record, at, outcome)
        yield Judged(count, list(flips.values()))


if __name__ == "__main__":
    serve(Setup | Batch, _Judge().answers)
