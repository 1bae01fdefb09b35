"""Everything a call is judged on, so that no other spelling or parent folder dodges a rule."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.identities import (
    ANY_FILE,
    covers,
    file_identity,
    fold,
    kind_of,
    path_of,
    reaches,
    respellings,
    short_names,
)
from remit.catalog.identities.spellings import filled_from, is_open
from remit.catalog.pacing import pace
from remit.pdp.config.labels import Labels
from remit.pdp.config.prefixes import PrefixSet
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Target

# Past this many in one call, a glob or an exclusion no longer spares a rule below its folder.
MAX_COMPARISONS = 200_000

_QUICK_RESOURCES = 64
_QUICK_COMPARISONS = 500

FEW = 64
# The other paths that an absolute path goes by, through symlinks.
Links = Callable[[str], Iterable[str]]


class Judged(Struct, frozen=True):
    target: Target
    # The resource of the call that led here.
    via: Resource
    # Another spelling of `via`. What restricts it applies, but it needs no permit or label.
    alias: bool = False


class Targets:
    """An index of the prefixes that labels and policies name."""

    def __init__(self, labels: Labels, policies: PolicySet, links: Links) -> None:
        self._labels = labels
        self._policies = policies
        named = (labels.marks.keys() | policies.prefixes) - {""}
        self._spellings: dict[str, list[str]] = defaultdict(list)
        self._long_names: dict[str, list[str]] = defaultdict(list)
        names = [(name, prefix) for prefix in sorted(named) for name in _names(prefix, links)]
        for name, prefix in names:
            self._spellings[fold(name)].append(prefix)
            for short in short_names(prefix):
                self._long_names[short].append(prefix)
        self._folded = PrefixSet(self._spellings)
        # Only under these can an identity that is already folded have another spelling.
        unusual = tuple(fold(name).removesuffix("*") for name, p in names if fold(name) != p)
        self._unusual = unusual if len(unusual) <= FEW else ("",)
        # Prefixes with one label, under the same prefixes of policies, are judged alike.
        in_policies = PrefixSet(policies.prefixes)
        names.sort(key=lambda pair: fold(pair[0]))
        self._keys = [fold(name) for name, _ in names]
        self._below = names
        alike: dict[object, list[int]] = defaultdict(list)
        for position, (_, prefix) in enumerate(names):
            alike[labels.of(prefix), *in_policies.covering(prefix)].append(position)
        # For each likeness, the positions of its prefixes; and for each position, its likeness.
        self._alike = list(alike.values())
        self._likeness = {p: number for number, group in enumerate(self._alike) for p in group}

    def is_quick(self, resources: Sequence[Resource]) -> bool:
        """Whether `of` surely takes no more than a few milliseconds."""
        if len(resources) > _QUICK_RESOURCES:
            return False
        comparisons = 0
        for resource in resources:
            if resource.reach != "exact":
                comparisons += len(self._span(resource))
            if is_open(resource.id):
                comparisons += len(self._of_kind(resource.id))
        return comparisons <= _QUICK_COMPARISONS

    def of(self, resources: Iterable[Resource]) -> list[Judged]:
        judged: list[Judged] = []
        comparisons = count()
        for resource in resources:
            if judged:
                pace()
            judged.append(Judged(self._target(resource.id, resource, named=True), resource))
            others = respellings(resource.id)
            if is_open(resource.id):
                others += self._fillings(resource.id, others)
            for alias in dict.fromkeys(self._aliases(resource.id, others)):
                judged.append(Judged(self._target(alias, resource, named=True), resource, True))
            if resource.reach != "exact":
                for inside in self._inside(resource, others, comparisons):
                    judged.append(Judged(self._target(inside, resource, named=False), resource))
            for witness in self._policies.witnesses(resource):
                same = fold(witness) == fold(resource.id)
                judged.append(Judged(self._target(witness, resource, named=same), resource, True))
        return judged

    def _fillings(self, identity: str, others: list[str]) -> list[str]:
        """The identity in each container that a rule names and that it may lie in."""
        prefixes = (self._below[at][0] for at in self._of_kind(identity))
        found = {filled_from(prefix, identity) for prefix in prefixes}
        return sorted(found - {identity, *others})

    def _of_kind(self, identity: str) -> range:
        return self._span(Resource(identity, reach="unknown"))

    def _target(self, identity: str, via: Resource, *, named: bool) -> Target:
        label, secret = self._labels.of(identity), named and via.secret
        return Target(
            identity, kind_of(identity), via.access, named, *label, via.in_workspace, secret
        )

    def _aliases(self, identity: str, others: list[str]) -> Iterator[str]:
        """The identity as each rule would spell it that covers it under another spelling."""
        folded = fold(identity)
        if folded == identity and not others and not folded.startswith(self._unusual):
            return
        yield from self._long_names.get(folded, ())
        for spelling in (folded, *map(fold, others)):
            for key in self._folded.covering(spelling):
                rest = spelling[len(key.removesuffix("*")) :]
                for prefix in self._spellings[key]:
                    if covers(prefix, identity):
                        continue
                    # A mail domain covers its addresses without being the start of their text.
                    begins = spelling.startswith(key.removesuffix("*"))
                    yield prefix.removesuffix("*") + rest if begins else spelling

    def _inside(
        self, resource: Resource, others: list[str], comparisons: Iterator[int]
    ) -> Iterator[str]:
        """One named prefix of each likeness among those that the resource reaches."""
        seen: set[int] = set()
        for spelling in (resource, *(replace(resource, id=other) for other in others)):
            span = self._span(spelling)
            few = len(span) < len(self._alike)
            present = {self._likeness[p] for p in span} if few else range(len(self._alike))
            for likeness in sorted(set(present) - seen):
                group = self._alike[likeness]
                for at in range(bisect_left(group, span.start), bisect_left(group, span.stop)):
                    name, prefix = self._below[group[at]]
                    if prefix != resource.id and (
                        next(comparisons) >= MAX_COMPARISONS or reaches(spelling, name)
                    ):
                        seen.add(likeness)
                        yield prefix
                        break

    def _span(self, resource: Resource) -> range:
        return span_in(self._keys, resource)


def span_in(keys: Sequence[str], resource: Resource) -> range:
    """The positions of the folded, sorted prefixes that could lie in the resource's reach."""
    if resource.reach == "unknown" and kind_of(resource.id) == "url":
        return range(len(keys))
    base, last = fold(resource.id), "\U0010ffff"
    if resource.reach == "unknown":
        base = base.partition(":")[0]
    elif base.startswith(ANY_FILE) and not base.endswith("/"):
        last = "/" + last
    return range(bisect_left(keys, base), bisect_left(keys, base + last))


def _names(prefix: str, links: Links) -> list[str]:
    """The prefix, and what it is called at the far end of any symlink in it."""
    if not prefix.startswith(ANY_FILE):
        return [prefix]
    others = (file_identity(path) for path in links(path_of(prefix)))
    return [prefix, *(other for other in others if other != prefix)]
