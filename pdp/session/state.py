"""What a session, or a person or agent today, has used and seen, in bounded space."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct, field

from remit.pdp.session.budgets import Usage
from remit.pdp.session.provenance import Addition, Sighting, Traces

SKETCH_SIZE = 512
MARK_BITS = 48
MAX_ADDITIONS = 128
MAX_ADDED_MARKS = 1024
# Ranks count from 0, so this is CONFIDENTIAL in both built-in hierarchies.
SENSITIVE_RANK = 2


def marker(digest: Callable[[bytes], bytes]) -> Callable[[str], int]:
    """What turns a text into the number under which states keep it."""
    return partial(_mark, digest)


def _mark(digest: Callable[[bytes], bytes], text: str) -> int:
    return int.from_bytes(digest(text.encode())[: MARK_BITS // 8])


class History(Struct, omit_defaults=True):
    """What policies may know of the session's past. A person can clear it."""

    calls_by_tier: dict[str, int] = {}
    calls_by_tool: dict[str, int] = {}
    programs: set[str] = set()
    bytes_read: int = 0
    denials: int = 0
    # Whether it has written a file, which a later call could run.
    wrote: bool = False
    # Whether it has done so or run inline code, and whether what it wrote is run by installs.
    edited: bool = False
    wrote_install_script: bool = False
    # Whether it has read anything but the web; and a page, an issue or notes.
    read_own: bool = False
    read_prose: bool = False
    # The bytes of its own words that it has sent. See `pdp.session.outgoing`.
    said: int = 0
    # The highest level read in each hierarchy, with its rank.
    highest: dict[str, tuple[int, str]] = {}
    # The first untrusted output.
    taint: Sighting | None = None

    def holds_secrets(self) -> bool:
        return any(rank >= SENSITIVE_RANK for rank, _ in self.highest.values())


class Counts(Struct, omit_defaults=True):
    # By account: a delegation's id, or a day.
    usage: dict[str, Usage] = {}
    history: History = field(default_factory=History)
    # Calls that wait for the client's input: by ticket, the delegation, the call's digest, what
    # its approval was bound to, and when the ticket expires.
    suspended: dict[str, tuple[str, str, str, float]] = {}
    # Whether the session has been shown a mask in place of a value.
    masked: bool = False


class Resources(Struct, omit_defaults=True):
    """Keyed digests of resources."""

    # The smallest digests of those read: their exact count at first, and a good estimate later.
    smallest: list[int] = []
    # All of those touched, for each account with a budget on resources.
    touched: dict[str, set[int]] = {}
    # What the traces have gained since they were last stored, so a small result writes little.
    additions: list[Addition] = []

    def note_read(self, marks: Iterable[int]) -> bool:
        """Returns whether anything changed."""
        smallest, changed = self.smallest, False
        for mark in marks:
            place = bisect_left(smallest, mark)
            if place < SKETCH_SIZE and smallest[place : place + 1] != [mark]:
                smallest.insert(place, mark)
                del smallest[SKETCH_SIZE:]
                changed = True
        return changed

    def distinct_read(self) -> int:
        if len(self.smallest) < SKETCH_SIZE:
            return len(self.smallest)
        return max(SKETCH_SIZE, ((SKETCH_SIZE - 1) << MARK_BITS) // self.smallest[-1])


class SessionState(Struct):
    counts: Counts = field(default_factory=Counts)
    resources: Resources = field(default_factory=Resources)
    traces: Traces = field(default_factory=Traces)
    # Set when one of the two larger parts needs to be stored again.
    resources_changed: bool = False
    traces_changed: bool = False
    # How many marks the additions list.
    added_marks: int = 0

    def __post_init__(self) -> None:
        for addition in self.resources.additions:
            self.traces.add(addition)
            self.added_marks += addition.size()

    def trace(self, addition: Addition) -> None:
        if not self.traces.add(addition):
            return
        self.resources_changed = True
        (additions := self.resources.additions).append(addition)
        self.added_marks += addition.size()
        has_filter = addition.has_filter()
        if has_filter or len(additions) > MAX_ADDITIONS or self.added_marks > MAX_ADDED_MARKS:
            additions.clear()
            self.added_marks = 0
            self.traces_changed = True

    def clear_history(self) -> None:
        """Forget what was seen. What was spent stays spent."""
        self.counts.history = History()
        self.resources.smallest, self.resources.additions = [], []
        self.traces, self.added_marks = Traces(), 0
        self.resources_changed = self.traces_changed = True
