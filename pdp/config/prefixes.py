"""Prefixes of identities. They match whole segments, unless they end in `*`."""

from collections.abc import Iterable
from contextlib import suppress

from remit.catalog.identities import Ancestors, as_typed, canonical_prefix, covers


def is_canonical(text: str) -> bool:
    with suppress(ValueError):
        return bool(text) and canonical_prefix(as_typed(text), None) == text
    return False


def prefix_within(inner: str, outer: str) -> bool:
    """Whether everything under `inner` is under `outer`."""
    if inner == outer or outer in ("", "*"):
        return True
    if not inner.endswith("*"):
        return bool(inner) and covers(outer, inner)
    # `/srv/app*` also matches `/srv/app-old`, so it is not within `/srv/app`.
    return covers(outer, inner if outer.endswith("*") else inner[:-1] + "_")


class PrefixSet:
    """Finds the prefixes of an identity in time that does not grow with the size of the set."""

    def __init__(self, prefixes: Iterable[str]) -> None:
        self._prefixes = frozenset(prefixes)
        self._stem_lengths = sorted({len(p) - 1 for p in self._prefixes if p.endswith("*")})
        # A file can be named `a*`: that must not be taken for the open prefix of the same text.
        self._whole = frozenset(p for p in self._prefixes if not p.endswith("*"))
        self._ancestors = Ancestors(self._whole)

    def covering(self, identity: str) -> list[str]:
        """The prefixes that match, longest first."""
        prefixes = self._prefixes
        found = [identity] if identity in self._whole else []
        found += self._ancestors.of(identity)
        if self._stem_lengths:
            stems = (f"{identity[:n]}*" for n in self._stem_lengths if n <= len(identity))
            found += (stem for stem in stems if stem in prefixes)
            found.sort(key=lambda p: (len(p.removesuffix("*")), p[-1] != "*"), reverse=True)
        if "" in prefixes:
            found.append("")
        return found
