"""Arithmetic that gives OPA's results.

OPA calculates with 64 significant bits and regorus with 53, so that `0.1 + 0.2 == 0.3` holds in
one and not in the other.
"""

import math
import operator
import re
from fractions import Fraction
from typing import Any

LIMIT = 2**63
Exact = int | Fraction

_DECIMAL = re.compile(r"[+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][+-]?\d{1,2})?", re.A)


def _rounded(number: Exact) -> Exact:
    if number.denominator == 1:
        if abs(number.numerator) >= LIMIT:
            raise OverflowError("a number is beyond 64 bits")
        return int(number)
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    exponent += abs(Fraction(number)) >= Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, -1000) - 64)
    return round(number / unit) * unit


def _exact(value: Any) -> Exact:
    if type(value) not in (int, float):
        raise ValueError("arithmetic expects numbers")
    return _rounded(value if isinstance(value, int) else Fraction(repr(value)))


def _held(number: Exact) -> int | float:
    """The nearest number that regorus can hold, on the same side of every short decimal."""
    if number.denominator == 1:
        return int(_rounded(number))
    nearest = float(number)
    decimal = _exact(nearest)
    if decimal == number or float(f"{nearest:.15g}") != nearest:
        return nearest
    return math.nextafter(nearest, math.inf if number > decimal else -math.inf)


def _divide(a: Exact, b: Exact) -> Exact:
    if not b:
        raise ValueError("division by zero")
    return Fraction(a) / b


def _remainder(a: Exact, b: Exact) -> Exact:
    if a.denominator != 1 or b.denominator != 1:
        raise ValueError("% expects integers")
    return a - b * math.trunc(_divide(a, b))


_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _remainder,
}


def calculate(program: str, operands: list[Any]) -> int | float:
    """Run a whole expression, in postfix order, in which each `n` takes the next operand."""
    remaining = iter(operands)
    stack: list[Exact] = []
    for step in program:
        if step == "n":
            stack.append(_exact(next(remaining)))
        else:
            right = stack.pop()
            stack[-1] = _rounded(_OPERATIONS[step](stack[-1], right))
    return _held(stack[0])


def to_number(value: Any) -> int | float:
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        return _held(_rounded(Fraction(value)))
    if isinstance(value, float):
        return value
    if value is None or isinstance(value, int):
        return int(value or 0)
    raise ValueError("to_number expects a number in decimal")
