"""The little of cvc5 that the analysis needs."""

from collections.abc import Hashable, Iterable
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any

import cvc5
from cvc5 import Kind

from remit.pdp.policy.engine import Pattern

Term = Any

_OPERATORS = {
    "==": Kind.EQUAL,
    "<": Kind.LT,
    "<=": Kind.LEQ,
    ">": Kind.GT,
    ">=": Kind.GEQ,
    "+": Kind.ADD,
    "-": Kind.SUB,
    "*": Kind.MULT,
    "neg": Kind.NEG,
    "if": Kind.ITE,
    "implies": Kind.IMPLIES,
}
_LAST_CHARACTER = "\U0002ffff"


class Undecided(Exception):
    """The solver ran out of time, or cannot hold the question."""


class Logic:
    def __init__(self, seconds: float) -> None:
        self._deadline = datetime.now(UTC) + timedelta(seconds=seconds)
        self._terms = cvc5.TermManager()
        self._solver = self._new_solver("QF_LIRA")
        self._named: dict[Hashable, Term] = {}
        self.true, self.false = self._terms.mkTrue(), self._terms.mkFalse()

    def boolean(self, key: Hashable) -> Term:
        if key not in self._named:
            self._named[key] = self._terms.mkConst(self._terms.getBooleanSort())
        return self._named[key]

    def unknown_number(self, *, whole: bool) -> Term:
        if whole:
            return self._terms.mkTerm(
                Kind.TO_REAL, self._terms.mkConst(self._terms.getIntegerSort())
            )
        return self._terms.mkConst(self._terms.getRealSort())

    def apply(self, op: str, *args: Term) -> Term:
        terms = (self.number(a) if isinstance(a, int | Fraction) else a for a in args)
        return self._terms.mkTerm(_OPERATORS[op], *terms)

    def number(self, value: int | Fraction) -> Term:
        return self._terms.mkReal(str(value))

    def no(self, term: Term) -> Term:
        return self._terms.mkTerm(Kind.NOT, term)

    def all(self, terms: Iterable[Term]) -> Term:
        return self._joined(Kind.AND, self.true, terms)

    def any(self, terms: Iterable[Term]) -> Term:
        return self._joined(Kind.OR, self.false, terms)

    def require(self, term: Term, given: Term | None = None) -> None:
        self._solver.assertFormula(term if given is None else self.apply("implies", given, term))

    def at_most_one(self, terms: list[Term]) -> None:
        earlier = self.false
        for term in terms:
            self.require(self.no(earlier), given=term)
            seen = self.boolean(object())
            self.require(seen, given=self.any([earlier, term]))
            earlier = seen

    def solve(self, *assumed: Term) -> bool:
        return self._is_satisfiable(self._solver, *assumed)

    def holds(self, term: Term) -> bool:
        return bool(self._solver.getValue(term).getBooleanValue())

    def value(self, term: Term) -> Fraction:
        return Fraction(self._solver.getValue(term).getRealValue())

    def some_text_fits(self, wanted: Iterable[tuple[Pattern, bool]]) -> bool:
        """Whether any text matches, or fails to match, each pattern as asked."""
        solver, terms = self._new_solver("QF_SLIA"), self._terms
        text = terms.mkConst(terms.getStringSort())
        for pattern, truth in wanted:
            if max("".join(pattern), default="") >= _LAST_CHARACTER:
                raise Undecided
            escaped = ("".join(f"\\u{{{ord(c):x}}}" for c in piece) for piece in pattern)
            pieces = (terms.mkTerm(Kind.STRING_TO_REGEXP, terms.mkString(e, True)) for e in escaped)
            parts = [part for piece in pieces for part in (terms.mkRegexpAll(), piece)][1:]
            whole = terms.mkTerm(Kind.REGEXP_CONCAT, *parts) if len(parts) > 1 else parts[0]
            test = terms.mkTerm(Kind.STRING_IN_REGEXP, text, whole)
            solver.assertFormula(test if truth else self.no(test))
        return self._is_satisfiable(solver)

    def _joined(self, kind: Kind, neutral: Term, terms: Iterable[Term]) -> Term:
        kept = [term for term in terms if term != neutral]
        return self._terms.mkTerm(kind, *kept) if len(kept) > 1 else next(iter(kept), neutral)

    def _new_solver(self, logic: str) -> Any:
        solver = cvc5.Solver(self._terms)
        solver.setOption("produce-models", "true")
        solver.setOption("tlimit-per", str(self._milliseconds_left()))
        solver.setLogic(logic)
        return solver

    def _milliseconds_left(self) -> int:
        return max(1, (self._deadline - datetime.now(UTC)) // timedelta(milliseconds=1))

    def _is_satisfiable(self, solver: Any, *assumed: Term) -> bool:
        if datetime.now(UTC) >= self._deadline:
            raise Undecided
        if (result := solver.checkSatAssuming(*assumed)).isUnknown():
            raise Undecided
        return bool(result.isSat())
