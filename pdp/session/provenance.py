"""Which targets appeared in untrusted output, kept as keyed digests in bounded space."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, field

MAX_MARKS = 8192
FEW_MARKS = 512
MAX_SOURCES = 512
SPILL_BITS = 2**19


class Sighting(Struct, frozen=True):
    """One piece of untrusted output."""

    source: str
    at: float
    # The position of the call's decision in the audit chain.
    decision: int


class Marks(Struct, array_like=True):
    """Digests from one output. However many there are, `Traces` takes them in quickly."""

    listed: list[int] = []
    # If they are many, a Bloom filter of them all. The list then has only the first.
    filter: bytearray = bytearray()

    def extend(self, marks: Iterable[int]) -> Self:
        if not (marks := list(marks)):
            return self
        if self.filter or len(self.listed) + len(marks) > FEW_MARKS:
            self.filter = _filled(self.filter, marks if self.filter else self.listed + marks)
        if len(self.listed) < MAX_MARKS:
            self.listed = list(dict.fromkeys(self.listed + marks))[:MAX_MARKS]
        return self


class Addition(Struct, array_like=True):
    """What one output adds to the traces. Without a sighting, `others` were merely shown."""

    sighting: Sighting | None
    # Hosts and mail addresses.
    destinations: Marks = field(default_factory=Marks)
    others: Marks = field(default_factory=Marks)
    prose: Marks = field(default_factory=Marks)

    def size(self) -> int:
        return len(self.destinations.listed) + len(self.others.listed) + len(self.prose.listed)

    def has_filter(self) -> bool:
        return bool(self.destinations.filter or self.others.filter or self.prose.filter)


class Traces(Struct, omit_defaults=True):
    sources: list[Sighting] = []
    # For each digest, the index of its source.
    marks: dict[int, int] = {}
    # Bloom filters for the rest. A flood of output can make more calls look traced, never fewer.
    # Destinations have the first to themselves, so that a page of paths casts no doubt on them.
    spill: bytearray = bytearray()
    other_spill: bytearray = bytearray()
    # What any output showed that a remote read must not repeat. See `pdp.session.outgoing`.
    shown: set[int] = set()
    # A Bloom filter of what documents said. See `pdp.session.prose`.
    prose: bytearray = bytearray()

    def add(self, addition: Addition) -> bool:
        """Returns whether anything changed."""
        sighting, others = addition.sighting, addition.others
        before = self._extent()
        if sighting:
            rest = self._trace(addition.destinations, MAX_MARKS)
            self.spill = _joined(self.spill, addition.destinations, rest)
            rest = self._trace(others, MAX_MARKS - MAX_MARKS // 4)
            if len(self.marks) > before[0]:
                self.sources.append(sighting)
        else:
            new = [mark for mark in others.listed if mark not in self.shown]
            room = MAX_MARKS - len(self.shown)
            self.shown.update(new[:room])
            rest = new[room:]
        self.other_spill = _joined(self.other_spill, others, rest)
        if prose := addition.prose.listed:
            self.prose = _joined(self.prose, addition.prose, prose)
        return before != self._extent()

    def _extent(self) -> tuple[int, int, bytearray, bytearray, bytearray]:
        return len(self.marks), len(self.shown), self.spill, self.other_spill, self.prose

    def _trace(self, marks: Marks, limit: int) -> list[int]:
        """Gives those that found no room."""
        new = [mark for mark in marks.listed if mark not in self.marks]
        room = max(0, limit - len(self.marks)) if len(self.sources) < MAX_SOURCES else 0
        self.marks |= dict.fromkeys(new[:room], len(self.sources))
        return new[room:]

    def flood(self) -> None:
        """Output came that could not be gone through: any target may have been in it."""
        self.spill = bytearray(b"\xff" * (SPILL_BITS // 8))

    def find(self, mark: int, *, is_destination: bool = False) -> Sighting | bool:
        """Where it appeared; True if it may have, from a source unknown; False if it did not."""
        if (source := self.marks.get(mark)) is not None:
            return self.sources[source]
        if mark in self.shown or _has(self.spill, mark):
            return True
        return not is_destination and _has(self.other_spill, mark)

    def has_prose(self, mark: int) -> bool:
        return _has(self.prose, mark)


def _has(spill: bytearray, mark: int) -> bool:
    return bool(spill) and all(spill[byte] & bit for byte, bit in _bits(mark))


def _filled(spill: bytearray, marks: list[int]) -> bytearray:
    spill = bytearray(spill or SPILL_BITS // 8)
    for mark in marks:
        for byte, bit in _bits(mark):
            spill[byte] |= bit
    return spill


def _joined(spill: bytearray, marks: Marks, rest: list[int]) -> bytearray:
    if marks.filter and (rest or len(marks.listed) == MAX_MARKS):
        both = int.from_bytes(spill or b"") | int.from_bytes(marks.filter)
        return bytearray(both.to_bytes(SPILL_BITS // 8))
    return _filled(spill, rest) if rest else spill


def _bits(mark: int) -> list[tuple[int, int]]:
    places = (mark % SPILL_BITS, mark // SPILL_BITS % SPILL_BITS)
    return [(place >> 3, 1 << (place & 7)) for place in places]
