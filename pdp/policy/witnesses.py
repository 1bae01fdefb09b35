"""Identities that stand for whatever a text pattern could match among what a call touches."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.identities import ANY_TABLE, fold, kind_of, reaches
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.patterns import PatternIndex, matches, positions

# What a wildcard is filled with.
_SOMETHING = "x"
_LITERAL_END = re.compile(r"[^*?\[\]{}()\\/]*\Z")


class Restriction(Struct, frozen=True):
    """The identities and patterns that can make one rule's answer stricter."""

    identities: frozenset[str]
    patterns: frozenset[Pattern]
    # The kinds of access for which the rule could apply to something reached but not named.
    reached_by: frozenset[str]


class Witnesses:
    def __init__(self, restrictions: Iterable[Restriction]) -> None:
        patterned = [restriction for restriction in restrictions if restriction.patterns]
        self._reaching = [
            (_shared_head(each.patterns), each) for each in patterned if each.reached_by
        ]
        self._spellings: dict[Pattern, set[Pattern]] = {}
        for restriction in patterned:
            for pattern in restriction.patterns:
                self._spellings.setdefault(tuple(map(fold, pattern)), set()).add(pattern)
        self._folded = PatternIndex(self._spellings)
        self.of = lru_cache(1024)(self._find)

    def _find(self, resource: Resource) -> tuple[str, ...]:
        matched = self._folded.matching(fold(resource.id))
        if not matched and resource.reach == "exact":
            return ()
        found = set(self._respellings(resource.id, matched))
        if resource.reach != "exact":
            top = fold(_opened(resource.id)) if resource.reach == "subtree" else ""
            for head, restriction in self._reaching:
                near = head.startswith(top) or top.startswith(head)
                if near and resource.access in restriction.reached_by:
                    found.update(_reached(resource, restriction))
        return tuple(sorted(found - {resource.id}))

    def _respellings(self, identity: str, matched: list[Pattern]) -> Iterator[str]:
        """Each pattern's own spelling, and all of them together for rules that use several."""
        together = identity
        for folded in sorted(matched):
            for pattern in sorted(self._spellings[folded]):
                if not matches(pattern, identity):
                    yield _respelled(identity, pattern)
                    together = _respelled(together, pattern)
        yield together


def _shared_head(patterns: frozenset[Pattern]) -> str:
    heads = sorted(fold(pattern[0]) for pattern in patterns)
    pairs = zip(heads[0], heads[-1], strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _respelled(identity: str, pattern: Pattern) -> str:
    folded, pieces = fold(identity), tuple(map(fold, pattern))
    starts = positions(pieces, folded)
    if starts is None:
        return identity
    text = identity if len(identity) == len(folded) else folded
    for start, piece, spelled in reversed(list(zip(starts, pieces, pattern, strict=True))):
        text = text[:start] + spelled + text[start + len(piece) :]
    return text


def _reached(resource: Resource, restriction: Restriction) -> Iterator[str]:
    """A rule may ask for a pattern inside a folder that it names, so look in those too."""
    top = _opened(resource.id)
    heads = {pattern[0] for pattern in restriction.patterns if ":" in pattern[0]}
    starts = {top}
    starts.update(_opened(name) for name in restriction.identities if _is_below(resource, name))
    starts.update(head for head in heads if _is_below(resource, head + "*"))
    starts.update([_inside_all(start, restriction.patterns) for start in starts])
    for pattern in restriction.patterns:
        for start in starts:
            witness = _shortest(start, pattern)
            if witness and not _is_out_of_reach(resource, pattern, witness, witness[len(top) :]):
                yield witness


def _inside_all(start: str, patterns: frozenset[Pattern]) -> str:
    """A start that every open-ended pattern matches, for a rule that asks for several at once."""
    for pattern in sorted(patterns):
        if len(patterns) > 1 and not pattern[-1] and not matches(pattern, start):
            start = (_shortest(start, pattern) or start + _SOMETHING)[: -len(_SOMETHING)]
    return start


def _opened(identity: str) -> str:
    if identity.endswith(("/", ":", "*")):
        return identity.removesuffix("*")
    return identity + ("." if identity.startswith(ANY_TABLE) else "/")


def _is_below(resource: Resource, prefix: str) -> bool:
    if resource.reach == "unknown":
        return kind_of(prefix) == kind_of(resource.id)
    return fold(prefix).startswith(fold(_opened(resource.id))) and reaches(resource, prefix)


def _shortest(start: str, pattern: Pattern) -> str | None:
    """The shortest identity that goes on from `start` and matches."""
    pieces, folded = tuple(map(fold, pattern)), fold(start)
    if not folded.startswith(pieces[0]):
        return None
    rest = _SOMETHING.join(("", *pattern[1:]))
    for cut in reversed(range(len(rest))):
        ending = rest[cut:]
        if not (ending[0] == "/" == start[-1]) and matches(pieces, folded + fold(ending)):
            return _respelled(start + ending, pattern)
    return None


def _is_out_of_reach(resource: Resource, pattern: Pattern, witness: str, below: str) -> bool:
    """Whether the call's glob or exclusions rule out every match, and not merely this one."""
    tail = pattern[-1]
    for exclusion in resource.excluded:
        suffix = exclusion.removeprefix("*")
        if not _LITERAL_END.match(suffix):
            continue
        if suffix != exclusion:
            if tail.endswith(suffix):
                return True
        elif f"/{suffix}/" in f"/{below}/" and f"/{suffix}/" in "\0".join(pattern) + "/":
            return True
    glob = resource.glob
    if not glob or re.search(r"[{(\\]", glob):
        return False
    ending, wanted = fold(_LITERAL_END.findall(glob)[0]), fold(tail)
    if not (ending.endswith(wanted) or wanted.endswith(ending)):
        return True
    if "**" in glob or glob.count("/") > below.count("/"):
        return False
    if glob.count("/") < below.count("/"):
        return True
    return fold(tail).endswith(fold(f"/{below}")) and not reaches(
        replace(resource, excluded=()), witness
    )
