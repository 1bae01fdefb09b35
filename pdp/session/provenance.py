"""Which targets appeared in untrusted output, kept as keyed digests in bounded space."""

from collections.abc import Iterable

from msgspec import Struct

MAX_MARKS = 8192
MAX_SOURCES = 512
SPILL_BITS = 2**19


class Sighting(Struct, frozen=True):
    """One piece of untrusted output."""

    source: str
    at: float
    # The position of the call's decision in the audit chain.
    decision: int


class Traces(Struct, omit_defaults=True):
    sources: list[Sighting] = []
    # For each digest, the index of its source.
    marks: dict[int, int] = {}
    # A Bloom filter for the rest. A flood of output can make more calls look traced, never fewer.
    spill: bytearray = bytearray()
    # What any output showed that a remote read must not repeat. See `pdp.session.outgoing`.
    shown: set[int] = set()

    def add(self, marks: Iterable[int], sighting: Sighting) -> bool:
        """Returns whether anything changed."""
        new = [mark for mark in marks if self.find(mark) is False]
        room = MAX_MARKS - len(self.marks) if len(self.sources) < MAX_SOURCES else 0
        if new and room:
            self.marks |= dict.fromkeys(new[:room], len(self.sources))
            self.sources.append(sighting)
        self._spill(new[room:])
        return bool(new)

    def note(self, marks: Iterable[int]) -> bool:
        """Returns whether anything changed."""
        new = [mark for mark in marks if self.find(mark) is False]
        room = MAX_MARKS - len(self.shown)
        self.shown.update(new[:room])
        self._spill(new[room:])
        return bool(new)

    def _spill(self, marks: list[int]) -> None:
        if marks and not self.spill:
            self.spill = bytearray(SPILL_BITS // 8)
        for mark in marks:
            for byte, bit in _bits(mark):
                self.spill[byte] |= bit

    def flood(self) -> None:
        """Output came that was too large to go through: any target may have been in it."""
        self.spill = bytearray(b"\xff" * (SPILL_BITS // 8))

    def find(self, mark: int) -> Sighting | bool:
        """Where it appeared; True if it did but the source is not known; False if it did not."""
        if (source := self.marks.get(mark)) is not None:
            return self.sources[source]
        if mark in self.shown:
            return True
        return bool(self.spill) and all(self.spill[byte] & bit for byte, bit in _bits(mark))


def _bits(mark: int) -> list[tuple[int, int]]:
    places = (mark % SPILL_BITS, mark // SPILL_BITS % SPILL_BITS)
    return [(place >> 3, 1 << (place & 7)) for place in places]
