"""Who holds which relation to what. Policies see it as `resource.relations`.

A relation to a prefix holds for all that is under it. Nothing here changes once built.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.identities import fold, lineage, respellings
from remit.catalog.identities.spellings import is_open
from remit.errors import Refused
from remit.pdp.checks.targets import Judged, span_in
from remit.pdp.config.model import GROUP_PREFIX, RelationSet

# A call is judged on every combination of the restricting relations within its reach.
MAX_COMBINED = 8
_SHOWN_INSIDE = 100

# A subject, a relation, the prefixes that it gains and those that it loses.
Update = tuple[str, str, Iterable[str], Iterable[str]]


class TooManyRelations(Refused):
    pass


class Prefixes(Struct, frozen=True):
    """Those to which one subject holds one relation."""

    exact: frozenset[str] = frozenset()
    # In order. These find other spellings and what lies inside a folder, and only ever restrict.
    folded: Sequence[str] = ()
    # Whether any has ever differed from its folded form.
    unusual: bool = False

    def changed(self, gained: Iterable[str], lost: Iterable[str]) -> "Prefixes":
        new, gone = frozenset(gained) - self.exact, self.exact.intersection(lost)
        # Sharing the text where it is the same halves the memory.
        added = [prefix if (key := fold(prefix)) == prefix else key for prefix in new]
        folded = list(self.folded)
        for prefix in gone:
            del folded[bisect_left(folded, fold(prefix))]
        unusual = self.unusual or not new.issuperset(added)
        return Prefixes(self.exact - gone | new, tuple(sorted(folded + added)), unusual)

    def may_bear_on(self, spellings: Sequence[Resource]) -> bool:
        folded = self.folded
        for each in spellings:
            base = fold(each.id)
            # `/docs-old` lies between `/docs` and `/docs/a`.
            if each.reach != "exact" and any(
                each.reach == "unknown" or base in lineage(folded[at])
                for at in span_in(folded, each)
            ):
                return True
            for key in lineage(base):
                if (at := bisect_left(folded, key)) < len(folded) and folded[at] == key:
                    return True
        return False


class Relations(Struct, frozen=True):
    # By subject, then by relation.
    held: Mapping[str, Mapping[str, Prefixes]] = {}

    @classmethod
    def stated(cls, sets: Iterable[RelationSet]) -> "Relations":
        found: dict[tuple[str, str], list[str]] = defaultdict(list)
        for each in sets:
            for relation, subjects in each.holders.items():
                for subject in subjects:
                    found[subject, relation].append(each.prefix)
        return cls().changed((*key, prefixes, ()) for key, prefixes in found.items())

    def changed(self, updates: Iterable[Update]) -> "Relations":
        """It shares what it keeps, so a small change to a million relations is quick."""
        held = dict(self.held)
        for subject, relation, gained, lost in updates:
            own = held.get(subject, {})
            held[subject] = {**own, relation: own.get(relation, Prefixes()).changed(gained, lost)}
        return Relations(held)

    def of(self, subjects: Iterable[str]) -> Iterator[tuple[str, Prefixes]]:
        for subject in subjects:
            yield from self.held.get(subject, {}).items()


def subjects_of(person: str, groups: Iterable[str]) -> list[str]:
    """Someone whose id looks like a group's must not get that group's relations."""
    own = () if person.startswith(GROUP_PREFIX) else (person,)
    return [*own, *(GROUP_PREFIX + group for group in groups)]


class Holdings:
    """One person's relations, their groups' included."""

    def __init__(self, held: Iterable[tuple[str, Prefixes]]) -> None:
        self._held = sorted(held, key=lambda pair: pair[0])
        self._unusual = any(prefixes.unusual for _, prefixes in self._held)

    @classmethod
    def listed(cls, prefixes: Mapping[str, Iterable[str]]) -> "Holdings":
        return cls((relation, Prefixes().changed(each, ())) for relation, each in prefixes.items())

    def to(self, *identities: str) -> tuple[str, ...]:
        line = [prefix for identity in identities for prefix in lineage(identity)]
        return tuple({name: 0 for name, each in self._held if not each.exact.isdisjoint(line)})

    def prefixes(self, is_named: Callable[[str], bool]) -> Iterator[str]:
        """Those to which they hold a relation that a policy may name."""
        return (prefix for name, each in self._held if is_named(name) for prefix in each.exact)

    def near(self, resources: Iterable[Resource]) -> dict[str, list[str]]:
        """Enough of them for another process to judge these resources, for `listed`."""
        found: dict[str, list[str]] = defaultdict(list)
        for resource in resources if self._held else ():
            line = lineage(resource.id)
            for name, each in self._held:
                found[name] += each.exact.intersection(line)
                if resource.reach != "exact":
                    inside = span_in(each.folded, resource)[:_SHOWN_INSIDE]
                    found[name] += (each.folded[at] for at in inside)
        return found

    def applied(
        self, judged: Sequence[Judged], restricts: Callable[[str], bool] | None
    ) -> Sequence[Judged]:
        """The targets with their relations. Raises TooManyRelations.

        If holding a relation can make an answer stricter, each target is followed by copies with
        the relations that the call may meet under another spelling, or further down. `restricts`
        then says which ones policies name. Any one of the others stands for them all.
        """
        if not self._held:
            return judged
        found = []
        via, possible = None, list[str]()
        for one in judged:
            # What is permitted under one name is not refused for lack of a relation to another.
            held = self.to(one.target.id, one.via.id) if one.alias else self.to(one.target.id)
            found.append(_holding(one, held) if held else one)
            if restricts:
                if one.via is not via:
                    via, possible = one.via, self._possible(one.via, restricts)
                more = [name for name in possible if name not in held]
                for count in range(1, len(more) + 1):
                    for extra in combinations(more, count):
                        named = one.target.named and one.via.reach == "exact"
                        found.append(_holding(one, tuple(sorted((*held, *extra))), named=named))
        return found

    def _possible(self, resource: Resource, restricts: Callable[[str], bool]) -> list[str]:
        spellings = [resource, *(replace(resource, id=each) for each in respellings(resource.id))]
        if is_open(resource.id):
            spellings = [replace(resource, reach="unknown")]
        is_plain = len(spellings) == 1 and spellings[0].reach == "exact"
        if is_plain and not self._unusual and fold(resource.id) == resource.id:
            return []
        sure = self.to(resource.id)
        names = {n: 0 for n, each in self._held if n not in sure and each.may_bear_on(spellings)}
        named = [*filter(restricts, names), *[n for n in names if not restricts(n)][:1]]
        if len(named) > MAX_COMBINED:
            raise TooManyRelations(
                f"The call reaches more than {MAX_COMBINED} kinds of relation. Narrow it."
            )
        return named


def _holding(one: Judged, relations: tuple[str, ...], **more: bool) -> Judged:
    return Judged(replace(one.target, relations=relations, **more), one.via, one.alias)
