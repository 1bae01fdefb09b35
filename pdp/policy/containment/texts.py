"""An unknown text, seen only through the patterns that it matches.

Each pattern is a Boolean. How starts, ends and single patterns bear on one another is stated in
advance, which is far quicker than a theory of strings. That theory settles only what is left.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice, permutations

from remit.pdp.policy.containment.logic import Logic, Term
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.patterns import matches

_FILLERS = ("example", "", "x/y", "0")


class Text:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._atoms: dict[Pattern, Term] = {}

    def matches(self, pattern: Pattern) -> Term:
        if pattern not in self._atoms:
            self._atoms[pattern] = self._logic.boolean(object())
        return self._atoms[pattern]

    def close(self) -> None:
        """State what holds between the patterns, now that all are known."""
        logic, patterns = self._logic, list(self._atoms)
        used = {character for pattern in patterns for piece in pattern for character in piece}
        fresh = next(chr(n) for n in count() if chr(n) not in used)
        general = [pattern for pattern in patterns if any(pattern[1:]) or len(pattern) > 2]
        # The fresh character marks the end of an exact text.
        starts = {p: p[0] + fresh * (len(p) == 1) for p in patterns}
        self._arrange(starts, lambda p: len(p) == 1 or p[1:] == ("",))
        self._arrange({p: p[-1][::-1] for p in general}, lambda p: p[:-1] == ("",))
        for pattern in patterns:
            # Whatever matches this instance matches every other.
            instance = fresh.join(pattern)
            for other in general:
                if other != pattern and instance.startswith(other[0]):
                    if matches(other, instance):
                        logic.require(self._atoms[other], given=self._atoms[pattern])
                    elif len(pattern) == 1:
                        logic.require(logic.no(self._atoms[other]), given=self._atoms[pattern])

    def _arrange(self, starts: dict[Pattern, str], says_no_more: Callable[[Pattern], bool]) -> None:
        """Starts form a tree: each implies its parent, and excludes its siblings."""
        logic = self._logic
        begins = {start: self._atoms[p] for p, start in starts.items() if says_no_more(p)}
        for pattern, start in starts.items():
            if not says_no_more(pattern):
                begins.setdefault(start, logic.boolean(object()))
                logic.require(begins[start], given=self._atoms[pattern])
        logic.require(begins.setdefault("", logic.true))
        children: dict[str, list[Term]] = {}
        line = [""]
        for start in sorted(begins)[1:]:
            while not start.startswith(line[-1]):
                line.pop()
            logic.require(begins[line[-1]], given=begins[start])
            children.setdefault(line[-1], []).append(begins[start])
            line.append(start)
        for siblings in children.values():
            logic.at_most_one(siblings)

    def chosen(self) -> list[Pattern]:
        """The patterns that the solver's model has it match."""
        return [pattern for pattern, atom in self._atoms.items() if self._logic.holds(atom)]

    def example(
        self, chosen: list[Pattern], openings: tuple[str, ...], is_real: Callable[[str], bool]
    ) -> str:
        """A real text that matches the chosen patterns and, if one can be found, no others."""
        others = self._atoms.keys() - set(chosen)
        tried = list(_instances(chosen, openings)) or [""]
        real = [text for text in tried if is_real(text)] or tried
        return next((t for t in real if not any(matches(p, t) for p in others)), real[0])

    def refutation(self, chosen: list[Pattern]) -> Term | None:
        """A truth that the model breaks, if no text at all matches just the chosen patterns."""
        instance = next(_instances(chosen, ()), "")
        others = self._atoms.keys() - set(chosen)
        broken = [(other, False) for other in sorted(others) if matches(other, instance)]
        wanted = [(pattern, True) for pattern in chosen] + broken
        if not broken or self._logic.some_text_fits(wanted):
            return None
        logic, atoms = self._logic, self._atoms
        return logic.any(logic.no(atoms[p]) if truth else atoms[p] for p, truth in wanted)


def _instances(chosen: list[Pattern], openings: tuple[str, ...]) -> Iterator[str]:
    if exact := [pattern[0] for pattern in chosen if len(pattern) == 1]:
        yield exact[0]
        return
    head = max((pattern[0] for pattern in chosen), key=len, default="")
    tail = max((pattern[-1] for pattern in chosen), key=len, default="")
    starts = [opening for opening in openings if opening.startswith(head)] + [head]
    for start in starts:
        for filler in _FILLERS:
            for order in islice(permutations(p for p in chosen if len(p) > 2), 6):
                pieces = [start, tail]
                for pattern in order:
                    if not matches(pattern, filler.join(pieces)):
                        pieces[-1:-1] = pattern[1:-1]
                text = filler.join(pieces)
                if all(matches(pattern, text) for pattern in chosen):
                    yield text
