"""Hierarchies of levels, and the rules that put a level on an identity."""

from collections.abc import Iterable, Mapping

from remit.pdp.config.model import Hierarchy, Label
from remit.pdp.config.prefixes import PrefixSet

# For each hierarchy, the rank of each of its levels.
Ranks = Mapping[str, Mapping[str, int]]
# A hierarchy, a level and its rank.
Mark = tuple[str, str, int]

UNLABELLED: Mark = ("", "", -1)
BUILT_IN_HIERARCHIES = (
    Hierarchy("commercial", ("PUBLIC", "INTERNAL", "CONFIDENTIAL", "HIGHLY-CONFIDENTIAL")),
    Hierarchy("nato", ("UNCLASSIFIED", "RESTRICTED", "CONFIDENTIAL", "SECRET", "TOP-SECRET")),
)


def ranks_of(hierarchies: Iterable[Hierarchy]) -> Ranks:
    return {
        hierarchy.name: {level: rank for rank, level in enumerate(hierarchy.levels)}
        for hierarchy in (*hierarchies, *BUILT_IN_HIERARCHIES)
    }


def loosely(name: str) -> str:
    return name.strip().casefold().replace("_", "-").replace(" ", "-")


def spell_label(ranks: Ranks, hierarchy: str, level: str) -> tuple[str, str]:
    """The defined spelling of a hierarchy and level as a person typed them."""
    hierarchy = _spell(hierarchy, ranks, "a hierarchy")
    return hierarchy, _spell(level, ranks[hierarchy], f"a level of {hierarchy}")


def _spell(typed: str, known: Mapping[str, object], what: str) -> str:
    if typed in known:
        return typed
    for name in known:
        if loosely(name) == loosely(typed):
            return name
    raise ValueError(f"{typed!r} is not {what}. Choose from: {', '.join(known)}.")


class Labels:
    def __init__(self, hierarchies: Iterable[Hierarchy], rules: Iterable[Label]) -> None:
        self.ranks = ranks_of(hierarchies)
        self.marks: dict[str, Mark] = {
            rule.prefix: (
                rule.hierarchy,
                rule.level,
                self.ranks.get(rule.hierarchy, {}).get(rule.level, -1),
            )
            for rule in rules
        }
        self._prefixes = PrefixSet(self.marks)

    def rule_for(self, identity: str) -> str | None:
        """The prefix of the rule that `of` goes by."""
        return next(iter(self._prefixes.covering(identity)), None)

    def of(self, identity: str) -> Mark:
        """The label of the longest matching rule."""
        covering = self._prefixes.covering(identity)
        return self.marks[covering[0]] if covering else UNLABELLED
