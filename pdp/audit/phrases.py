"""A block's searchable texts, packed for finding any part of one. No I/O.

Most texts are paths and URLs, so what comes up to the last slash is written once. A line that
starts with a tab is such a folder, or a text without a slash. The lines under a folder are the
names in it. Each line has a list of the places of the records that hold it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from struct import pack, unpack_from

from remit.catalog.pacing import pace


def folded(text: str) -> str:
    return text.casefold().replace("\n", " ").replace("\t", " ").replace("\0", "\ufffd")


def packed(texts: Mapping[str, list[int]]) -> tuple[str, bytes]:
    """The lines, and their lists of places after a table of where each list starts."""
    lines: list[str] = []
    lists: list[list[int]] = []
    folders: defaultdict[str, list[tuple[str, list[int]]]] = defaultdict(list)
    for text, places in texts.items():
        pace()
        folder, slash, name = folded(text).rpartition("/")
        if slash:
            folders[folder].append((name, places))
        else:
            lines.append(f"\t{name}")
            lists.append(places)
    for folder, members in folders.items():
        pace()
        names, theirs = zip(*members, strict=True)
        lines += (f"\t{folder}/", *names)
        lists += (list(chain.from_iterable(theirs)), *theirs)
    starts = accumulate((2 * len(places) for places in lists), initial=4 * (len(lists) + 1))
    every = list(chain.from_iterable(lists))
    return "\n".join(lines), pack(f"<{len(lists) + 1}I{len(every)}H", *starts, *every)


def pieces(needle: str) -> list[str]:
    """What the lines must hold if a text holds this folded needle, the longest first."""
    head, slash, tail = needle.rpartition("/")
    return sorted(filter(None, (head + slash, tail)), key=len, reverse=True)


def matching(phrases: str, places: bytes, needle: str) -> list[int]:
    """The places of the records that have a text with this folded needle in it."""
    found: list[int] = []
    line = at = 0
    for hit in sorted((*_hits(phrases, needle), *_straddling(phrases, needle))):
        line, at = line + phrases.count("\n", at, hit), hit
        start, end = unpack_from("<2I", places, 4 * line)
        found += unpack_from(f"<{(end - start) // 2}H", places, start)
    return found


def _hits(phrases: str, wanted: str, start: int = 0, stop: int | None = None) -> Iterator[int]:
    """The last character of its first occurrence in each line."""
    while start >= 0 and (hit := phrases.find(wanted, start, stop)) >= 0:
        yield (last := hit + len(wanted) - 1)
        start = phrases.find("\n", max(last, hit + 1))


def _straddling(phrases: str, needle: str) -> Iterator[int]:
    """Where the needle starts in a folder and ends in one of its names."""
    head, slash, tail = needle.rpartition("/")
    for end in _hits(phrases, f"{head}/\n") if slash and tail else ():
        following = phrases.find("\t", end)
        yield from _hits(phrases, f"\n{tail}", end, following if following >= 0 else None)
