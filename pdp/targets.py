"""Everything a call is judged on, so that no other spelling or parent folder dodges a rule."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from catalog.analysis import Resource
from catalog.identities import (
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
from pdp.labels import Labels
from pdp.policy.policy_set import PolicySet
from pdp.policy.request import Target
from pdp.prefixes import PrefixSet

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
        self._all_folded = all(fold(name) == prefix for name, prefix in names)
        # Prefixes with one label, under the same prefixes of policies, are judged alike.
        in_policies = PrefixSet(policies.prefixes)
        names.sort(key=lambda pair: fold(pair[0]))
        self._keys = [fold(name) for name, _ in names]
        likenesses: dict[object, int] = {}
        self._below = [
            (
                name,
                p,
                likenesses.setdefault((labels.of(p), *in_policies.covering(p)), len(likenesses)),
            )
            for name, p in names
        ]

    def of(self, resources: Iterable[Resource]) -> list[Judged]:
        judged: list[Judged] = []
        for resource in resources:
            judged.append(Judged(self._target(resource.id, resource, named=True), resource))
            others = respellings(resource.id)
            for alias in dict.fromkeys(self._aliases(resource.id, others)):
                judged.append(Judged(self._target(alias, resource, named=True), resource, True))
            if resource.reach != "exact":
                for inside in self._inside(resource, others):
                    judged.append(Judged(self._target(inside, resource, named=False), resource))
            for witness in self._policies.witnesses(resource):
                same = fold(witness) == fold(resource.id)
                judged.append(Judged(self._target(witness, resource, named=same), resource, True))
        return judged

    def _target(self, identity: str, via: Resource, *, named: bool) -> Target:
        return Target(identity, kind_of(identity), via.access, named, *self._labels.of(identity))

    def _aliases(self, identity: str, others: list[str]) -> Iterator[str]:
        """The identity as each rule would spell it that covers it under another spelling."""
        folded = fold(identity)
        if self._all_folded and folded == identity and not others:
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

    def _inside(self, resource: Resource, others: list[str]) -> Iterator[str]:
        """One named prefix of each likeness among those that the resource reaches."""
        seen: set[int] = set()
        for spelling in (resource, *(replace(resource, id=other) for other in others)):
            start, end = 0, len(self._keys)
            if resource.reach == "subtree" or kind_of(spelling.id) != "url":
                base = fold(spelling.id)
                base = base if resource.reach == "subtree" else base.partition(":")[0]
                start = bisect_left(self._keys, base)
                end = bisect_left(self._keys, base + "\U0010ffff")
            for name, prefix, likeness in self._below[start:end]:
                if likeness not in seen and prefix != resource.id and reaches(spelling, name):
                    seen.add(likeness)
                    yield prefix


def _names(prefix: str, links: Links) -> list[str]:
    """The prefix, and what it is called at the far end of any symlink in it."""
    if not prefix.startswith(ANY_FILE):
        return [prefix]
    others = (file_identity(path) for path in links(path_of(prefix)))
    return [prefix, *(other for other in others if other != prefix)]
