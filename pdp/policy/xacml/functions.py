"""XACML's functions, by identifier. One that cannot give a result raises one of `FAILURES`."""

import calendar
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from remit.pdp.policy import regexes
from remit.pdp.policy.xacml.datatypes import TYPES, double, read

FAILURES = (ValueError, ArithmeticError)
PREFIX = "urn:oasis:names:tc:xacml:{}:function:".format
_MAX_INTEGER_BITS = 4096
# XML Schema's classes cover all of Unicode, where RE2's cover ASCII.
_CLASSES = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\w": r"\p{L}\p{M}\p{N}\p{S}",
    r"\W": r"\p{P}\p{Z}\p{C}",
}


class Function(NamedTuple):
    # A type's name, with `[]` after it for a bag.
    parameters: tuple[str, ...]
    # The type of any number of further arguments, if it takes them.
    rest: str
    result: str
    call: Callable[..., Any]


def settle(decisive: bool, tests: Iterable[Callable[[Any], Any]], subject: Any) -> bool:
    """Three-valued `or` (True is decisive) or `and`: a failure counts only if nothing decides."""
    failure = None
    for test in tests:
        try:
            if test(subject) == decisive:
                return decisive
        except FAILURES as error:
            failure = error
    if failure:
        raise failure
    return not decisive


def to_re2(pattern: str) -> str:
    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token in _CLASSES:
            return f"[{_CLASSES[token]}]"
        if not token.startswith("["):
            return token
        if "-[" in re.sub(r"\\.", "x", token):
            raise ValueError("subtraction inside a character class is not supported")
        return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), token)

    return re.sub(r"\\.|\[(?:\\.|[^\\\]])*+\]?", translate, pattern)


def _regexp_match(write: Callable[[Any], str], pattern: str, value: Any) -> bool:
    return regexes.matches(pattern, write(value), to_re2)


def _only(bag: tuple[Any, ...]) -> Any:
    if len(bag) != 1:
        raise ValueError(f"one-and-only was given {len(bag)} values")
    return bag[0]


def _product(*factors: int) -> int:
    if sum(factor.bit_length() for factor in factors) > _MAX_INTEGER_BITS:
        raise OverflowError(f"a product has more than {_MAX_INTEGER_BITS} bits")
    return math.prod(factors)


def _quotient(a: int, b: int) -> int:
    """Rounded towards zero, where Python's rounds down."""
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _substring(text: str, start: int, end: int) -> str:
    end = len(text) if end == -1 else end
    if not 0 <= start <= end <= len(text):
        raise ValueError("a substring lies outside its string")
    return text[start:end]


def _add_months(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    first = moment.replace(year=year, month=month + 1, day=1)
    return first.replace(day=min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _time_in_range(moment: datetime, start: datetime, end: datetime) -> bool:
    day = timedelta(days=1)
    return (moment - start) % day <= (end - start) % day


def _mailbox_match(pattern: str, mailbox: str) -> bool:
    if "@" in pattern:
        return bool(read("rfc822Name", pattern) == mailbox)
    domain = mailbox.rpartition("@")[2]
    return domain.endswith(pattern.lower()) if pattern[:1] == "." else domain == pattern.lower()


# The version, the name, the signature and the implementation.
Row = tuple[str, str, str, Callable[..., Any]]

_FOR_EVERY_TYPE: dict[str, tuple[str, Callable[..., Any]]] = {
    "equal": ("T T -> boolean", lambda a, b: a == b or a is b),
    "one-and-only": ("T[] -> T", _only),
    "bag-size": ("T[] -> integer", len),
    "is-in": ("T T[] -> boolean", lambda value, bag: value in bag),
    "bag": ("*T -> T[]", lambda *values: values),
    "intersection": ("T[] T[] -> T[]", lambda a, b: tuple(set(a) & set(b))),
    "union": ("T[] T[] *T[] -> T[]", lambda *bags: tuple(set().union(*bags))),
    "at-least-one-member-of": ("T[] T[] -> boolean", lambda a, b: not set(a).isdisjoint(b)),
    "subset": ("T[] T[] -> boolean", lambda a, b: set(a) <= set(b)),
    "set-equals": ("T[] T[] -> boolean", lambda a, b: set(a) == set(b)),
}
_ORDERINGS = {
    "greater-than": operator.gt,
    "greater-than-or-equal": operator.ge,
    "less-than": operator.lt,
    "less-than-or-equal": operator.le,
}
_SEARCHES: dict[str, Callable[[str, str], bool]] = {
    "starts-with": lambda part, text: text.startswith(part),
    "ends-with": lambda part, text: text.endswith(part),
    "contains": lambda part, text: part in text,
}


def _families() -> Iterator[Row]:
    for name, datatype in TYPES.items():
        for suffix, (signature, call) in _FOR_EVERY_TYPE.items():
            yield datatype.since, f"{name}-{suffix}", signature.replace("T", name), call
        if name not in ("string", "hexBinary", "base64Binary"):
            yield "3.0", f"{name}-from-string", f"string -> {name}", partial(read, name)
            yield "3.0", f"string-from-{name}", f"{name} -> string", datatype.write
    for name in ("integer", "double", "string", "time", "date", "dateTime"):
        for suffix, call in _ORDERINGS.items():
            yield "1.0", f"{name}-{suffix}", f"{name} {name} -> boolean", call
    for name in ("string", "anyURI"):
        yield "3.0", f"{name}-substring", f"{name} integer integer -> string", _substring
        for suffix, call in _SEARCHES.items():
            yield "3.0", f"{name}-{suffix}", f"string {name} -> boolean", call
    for name in ("string", "anyURI", "ipAddress", "dnsName", "rfc822Name", "x500Name"):
        version = "1.0" if name == "string" else "2.0"
        call = partial(_regexp_match, TYPES[name].write)
        yield version, f"{name}-regexp-match", f"string {name} -> boolean", call
    for name in ("date", "dateTime"):
        signature = f"{name} yearMonthDuration -> {name}"
        yield "3.0", f"{name}-add-yearMonthDuration", signature, _add_months
        yield (
            "3.0",
            f"{name}-subtract-yearMonthDuration",
            signature,
            lambda a, b: _add_months(a, -b),
        )


_INTEGERS, _DOUBLES = "integer integer -> integer", "double double -> double"
_SHIFT = "dateTime dayTimeDuration -> dateTime"
_SINGLES: list[Row] = [
    ("1.0", "integer-add", "integer integer *integer -> integer", lambda *terms: sum(terms)),
    ("1.0", "integer-multiply", "integer integer *integer -> integer", _product),
    ("1.0", "integer-subtract", _INTEGERS, operator.sub),
    ("1.0", "integer-divide", _INTEGERS, _quotient),
    ("1.0", "integer-mod", _INTEGERS, lambda a, b: a - b * _quotient(a, b)),
    ("1.0", "integer-abs", "integer -> integer", abs),
    ("1.0", "double-add", "double double *double -> double", lambda *all: double(sum(all))),
    ("1.0", "double-multiply", "double double *double -> double", lambda *n: double(math.prod(n))),
    ("1.0", "double-subtract", _DOUBLES, lambda a, b: double(a - b)),
    ("1.0", "double-divide", _DOUBLES, lambda a, b: double(a / b)),
    ("1.0", "double-abs", "double -> double", lambda a: double(abs(a))),
    ("1.0", "round", "double -> double", lambda a: double(round(a, 0))),
    ("1.0", "floor", "double -> double", lambda a: a // 1 if math.isfinite(a) else a),
    ("1.0", "double-to-integer", "double -> integer", int),
    ("1.0", "integer-to-double", "integer -> double", float),
    ("1.0", "string-normalize-space", "string -> string", lambda text: text.strip(" \t\r\n")),
    ("1.0", "string-normalize-to-lower-case", "string -> string", str.lower),
    (
        "3.0",
        "string-equal-ignore-case",
        "string string -> boolean",
        lambda a, b: a.lower() == b.lower(),
    ),
    ("2.0", "string-concatenate", "string string *string -> string", lambda *all: "".join(all)),
    ("1.0", "not", "boolean -> boolean", operator.not_),
    ("1.0", "or", "*boolean -> boolean", lambda *values: any(values)),
    ("1.0", "and", "*boolean -> boolean", lambda *values: all(values)),
    ("1.0", "n-of", "integer *boolean -> boolean", lambda n, *values: sum(values) >= n),
    ("2.0", "time-in-range", "time time time -> boolean", _time_in_range),
    ("3.0", "dateTime-add-dayTimeDuration", _SHIFT, operator.add),
    ("3.0", "dateTime-subtract-dayTimeDuration", _SHIFT, operator.sub),
    ("1.0", "rfc822Name-match", "string rfc822Name -> boolean", _mailbox_match),
    ("1.0", "x500Name-match", "x500Name x500Name -> boolean", lambda a, b: b[-len(a) :] == a),
]


def _function(signature: str, call: Callable[..., Any]) -> Function:
    *parameters, _, result = signature.split()
    rest = parameters.pop()[1:] if parameters[-1].startswith("*") else ""
    return Function(tuple(parameters), rest, result, call)


FUNCTIONS = {
    PREFIX(version) + name: _function(signature, call)
    for version, name, signature, call in (*_families(), *_SINGLES)
}
