"""The built-in functions that a Rego policy may call.

Regorus runs those on which it agrees with OPA. The rest are written here, in Rego or in Python,
and so are those whose result can be much larger than their arguments.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from remit.catalog.pacing import pace
from remit.pdp.policy import regexes
from remit.pdp.policy.rego import numbers

# A step is about one node of the syntax tree evaluated once.
MAX_STEPS = 60_000
STEPS_PER_RESOURCE = 100
_SECONDS_PER_STEP = 1e-6
_CHARACTERS_PER_STEP = 128
_REGEX_WORK_PER_STEP = 1000


def _arities(table: dict[int, str]) -> dict[str, int]:
    return {name: arity for arity, names in table.items() for name in names.split()}


# Their cost does not grow with the size of a call's arguments.
CHEAP = _arities(
    {
        0: "set",
        1: "abs ceil floor round type_name is_array is_boolean is_null is_number is_object is_set "
        "is_string",
        2: "startswith endswith",
        3: "object.get",
    }
)
NATIVE = CHEAP | _arities(
    {
        1: "max min sort union intersection array.reverse object.keys trim_space strings.reverse",
        2: "contains trim trim_left trim_right trim_prefix trim_suffix array.concat "
        "object.filter object.remove object.union",
        3: "substring",
    }
)
IN_REGO = _arities(
    {
        1: "count",
        2: "numbers.range strings.any_prefix_match strings.any_suffix_match",
        3: "array.slice",
    }
)
PRELUDE = """package remit
each(c, weight) := c if {
    type_name(c) in {"array", "set", "object"}
    remit_spend(count(c) * weight)
}
sized(x) := x if {
    is_string(x)
    remit_scan(x)
} else := each(x, 1) if { type_name(x) in {"array", "set", "object"} } else := x
minus(a, b) := sized(a) - b if { is_set(a) } else := remit_calculate("nn-", [a, b])
member(x, c) := x in c
entry(k, x, c) := (k, x in c)
own_count(x) := remit_length(x) if { is_string(x) } else := count(x)
own_numbers_range(a, b) := numbers.range(a, b) if { remit_spend(abs(a - b)) }
own_array_slice(a, i, j) := array.slice(sized(a), i, j) if {
    remit_calculate("nn%nn%+", [i, 1, j, 1]) == 0
}
breadth(x) := 1 if { is_string(x) } else := count(x)
own_strings_any_prefix_match(a, b) := strings.any_prefix_match(a, b) if {
    remit_spend(breadth(a) * breadth(b))
}
own_strings_any_suffix_match(a, b) := strings.any_suffix_match(a, b) if {
    remit_spend(breadth(a) * breadth(b))
}
"""

_GLOB_TOKEN = re.compile(r"\\.|\*\*|\[!?(?:[^\]\\-]-[^\]\\]|[^\]\\-]+)\]|.", re.S)
_VERB = re.compile(r"%(\.\d{1,2}f|[vsdf%]|)")


@lru_cache(maxsize=1024)
def glob_to_re2(pattern: str, delimiters: str) -> str:
    if len(pattern) > regexes.MAX_LENGTH:
        raise ValueError(f"a glob is longer than {regexes.MAX_LENGTH} characters")

    def escaped(text: str) -> str:
        return re.sub(r"[!-.:-@\[-`{-~]", r"\\\g<0>", text)

    one = f"[^{escaped(delimiters)}]" if delimiters else "."
    wildcards = {"**": ".*", "*": f"{one}*", "?": one, "{": "(?:"}
    pieces, depth = [], 0
    for token in _GLOB_TOKEN.findall(pattern):
        if token in ("[", "\\"):
            raise ValueError("not a valid glob")
        if token.startswith("["):
            members = escaped(token[1:-1].removeprefix("!")).replace(r"\-", "-")
            pieces.append(f"[{'^' * token.startswith('[!')}{members}]")
        elif depth and token in (",", "}"):
            pieces.append("|" if token == "," else ")")
            depth -= token == "}"
        else:
            pieces.append(wildcards.get(token) or escaped(token[-1]))
            depth += token == "{"
    return f"(?s)^{''.join(pieces)}$"


def check_format(template: str, count: int | None) -> None:
    verbs = [verb for verb in _VERB.findall(template) if verb != "%"]
    if "" in verbs:
        raise ValueError("sprintf supports %v, %s, %d, %f, %.2f and %%")
    if count is not None and count != len(verbs):
        raise ValueError(f"sprintf has {len(verbs)} verbs for {count} values")


def _in_order(members: set[Any]) -> list[Any]:
    ranks = {type(None): 0, bool: 1, int: 2, float: 2, str: 3}
    return sorted(members, key=lambda member: (ranks[type(member)], member))


def _show(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_show(key)}: {_show(item)}' for key, item in value.items())}}}"
    if isinstance(value, set):
        return f"{{{', '.join(map(_show, _in_order(value)))}}}" if value else "set()"
    return json.dumps(value, ensure_ascii=False)


def _format(verb: str, value: Any) -> str:
    """One value as Go prints it, with its complaint where the verb does not suit the type."""
    kind = {int: "int", float: "float64"}.get(type(value), "string")
    text = value if isinstance(value, str) else _show(value)
    if kind == "float64" and verb.endswith("f"):
        return f"{value:{verb}}"
    if kind == "float64" and abs(value) >= 1e6:
        digits = len(text.partition("e")[0].replace(".", "").strip("-0"))
        text = f"{value:.{digits - 1}e}"
    if verb == "v" or (verb, kind) in (("s", "string"), ("d", "int")):
        return text
    if verb.startswith("."):
        precision = int(verb[1:-1])
        text = text.zfill(precision + (value < 0)) if kind == "int" else text[:precision]
    return f"%!{verb[-1]}({kind}={text})"


def _each_letter(change: Callable[[str], str], text: str) -> str:
    """Go changes case letter by letter, and never one letter into several."""
    table = {}
    for letter in set(text):
        forms = change(letter), letter.title() if change is str.upper else change(letter)[0], letter
        table[ord(letter)] = next(form for form in forms if len(form) == 1)
    return text.translate(table)


class Meter:
    """Counts the steps of one evaluation, and runs the functions written in Python."""

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def spend(self, steps: float) -> bool:
        self.left -= int(steps)
        if self.left < 0:
            raise OverflowError(f"the policy needs more than {MAX_STEPS} steps for this call")
        pace(steps * _SECONDS_PER_STEP)
        return True

    def scan(self, *texts: Any) -> bool:
        size = 0
        for text in texts:
            if type(text) is not str:
                raise ValueError("a string function was given something else")
            size += len(text)
        return self.spend(len(texts) + size // _CHARACTERS_PER_STEP)

    def parse(self, encoded: bytes) -> None:
        self.spend(len(encoded) // _CHARACTERS_PER_STEP + encoded.count(b","))

    def length(self, text: str) -> int:
        self.scan(text)
        return len(text)

    def calculate(self, program: str, operands: list[Any]) -> int | float:
        self.spend(sum(5 if isinstance(operand, int) else 100 for operand in operands))
        return numbers.calculate(program, operands)

    def sum(self, values: Any) -> int | float:
        terms = self._items(values)
        return self.calculate("n" + "n+" * len(terms), [0, *terms])

    def to_number(self, value: Any) -> int | float:
        self.spend(100)
        return numbers.to_number(value)

    def lower(self, text: str) -> str:
        return self._in_case(str.lower, text)

    def upper(self, text: str) -> str:
        return self._in_case(str.upper, text)

    def concat(self, separator: str, values: Any) -> str:
        parts = self._items(values)
        self.scan(separator, *parts)
        self.spend(len(separator) * len(parts) // _CHARACTERS_PER_STEP)
        return separator.join(parts)

    def indexof(self, text: str, part: str) -> int:
        self.scan(text, part)
        if not part:
            raise ValueError("indexof cannot look for an empty string")
        return text.find(part)

    def split(self, text: str, separator: str) -> list[str]:
        self.scan(text, separator)
        self.spend(text.count(separator))
        return text.split(separator) if separator else list(text)

    def replace(self, text: str, old: str, new: str) -> str:
        self.scan(text, old, new)
        if not old and not text.isascii():
            raise ValueError("replace cannot look for an empty string")
        self.spend(text.count(old) * len(new) // _CHARACTERS_PER_STEP)
        return text.replace(old, new)

    def sprintf(self, template: str, values: Any) -> str:
        self.scan(template)
        if not isinstance(values, list):
            raise ValueError("sprintf expects an array")
        check_format(template, len(values))
        remaining = iter(values)
        text = _VERB.sub(lambda m: "%" if m[1] == "%" else _format(m[1], next(remaining)), template)
        # Printing a collection takes time for each of its members.
        self.spend(len(text) // _CHARACTERS_PER_STEP + 10 * text.count(", "))
        return text

    def regex_match(self, pattern: str, text: str) -> bool:
        self.scan(pattern, text)
        size = regexes.compiled(pattern, str).programsize
        self.spend(size + size * len(text) // _REGEX_WORK_PER_STEP)
        return regexes.matches(pattern, text)

    def glob_match(self, pattern: str, delimiters: Any, text: str) -> bool:
        stops = [] if delimiters is None else self._items(delimiters) or ["."]
        self.scan(pattern, *stops)
        self.spend(4 * len(pattern))
        return self.regex_match(glob_to_re2(pattern, "".join(stops)), text)

    def _in_case(self, change: Callable[[str], str], text: str) -> str:
        self.scan(text)
        if text.isascii():
            return change(text)
        self.spend(len(text) // 8)
        return _each_letter(change, text)

    def _items(self, values: Any) -> list[Any]:
        if not isinstance(values, list | set):
            raise ValueError("an array or a set is expected")
        return _in_order(values) if isinstance(values, set) else values


IN_PYTHON = _arities(
    {
        1: "sum to_number lower upper",
        2: "concat indexof split sprintf regex.match",
        3: "replace glob.match",
    }
)
# Each method of `Meter` that regorus can call, as `remit_<name>`.
EXTENSIONS = {name.replace(".", "_"): arity for name, arity in IN_PYTHON.items()} | _arities(
    {1: "spend scan length", 2: "calculate"}
)
ARITIES = NATIVE | IN_REGO | IN_PYTHON
