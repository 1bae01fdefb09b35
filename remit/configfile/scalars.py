"""Turns a scalar's text into the value that its field needs. Raises ValueError with the reason."""

import json
import math
import os
import re
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches
from typing import Any, get_args

from msgspec import inspect

from remit.pdp.config.model import Name, PersonId, ToolPattern, UpstreamName

NULLS = ("", "~", "null", "Null", "NULL")
JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,100})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\Z")
VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(?:[0-9][0-9_]{0,30}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_PATTERNS = {
    get_args(kind)[1].pattern: rule
    for kind, rule in (
        (UpstreamName, "use a-z, A-Z and 0-9, with single - or _ between them"),
        (Name, "use letters, digits, spaces and . @ + - _, with a letter or digit at each end"),
        (PersonId, "it must be one word, such as an email address"),
        (ToolPattern, "write a tool's full name, or the start of names followed by *"),
    )
}


def expanded(text: str) -> str:
    """`${NAME}` and `${NAME:-default}` come from the environment, and `$${NAME}` is literal."""

    def value(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if os.environ.get(name) or default is not None:
            return os.environ.get(name) or default
        state = "is empty" if name in os.environ else "is not set"
        raise ValueError(f"the variable {name} {state} (for the text itself, write $${{{name}}})")

    result = VARIABLE.sub(value, text)
    if re.search("[\0\ud800-\udfff]", result):
        raise ValueError("it holds a NUL character, or bytes that are not text")
    return result


def suggestion(word: str, known: Iterable[str]) -> str:
    by_folded = {_folded(name): name for name in known}
    if close := get_close_matches(_folded(word[:100]), by_folded, 1, 0.75):
        return f"did you mean `{by_folded[close[0]]}`?"
    return f"choose from {', '.join(by_folded.values())}"


def converted(text: str, wanted: inspect.Type) -> Any:
    match wanted:
        case inspect.StrType():
            return _text(text, wanted)
        case inspect.BoolType():
            if text.strip().lower() not in _BOOLEANS:
                raise ValueError("write true or false")
            return _BOOLEANS[text.strip().lower()]
        case inspect.IntType() | inspect.FloatType():
            return _number(text.strip(), wanted)
        case inspect.EnumType():
            return _choice(text, [member.value for member in wanted.cls])
        case inspect.LiteralType():
            return _choice(text, list(map(str, wanted.values)))
        case inspect.DateTimeType():
            return _moment(text.strip())
    raise TypeError(f"no rule for reading {wanted}")


def json_scalar(plain: str) -> Any:
    """Where any value may stand, only what JSON would read as a number or a word is one."""
    if plain in NULLS:
        return None
    if plain.lower() in ("true", "false") or (
        JSON_NUMBER.match(plain) and math.isfinite(float(plain))
    ):
        return json.loads(plain.lower())
    return plain


def _folded(word: str) -> str:
    return re.sub(r"[\s_-]+", "_", word.strip().lower())


def _text(text: str, wanted: inspect.StrType) -> str:
    if wanted.max_length is not None and len(text) > wanted.max_length:
        raise ValueError(f"it may have {wanted.max_length} characters at most")
    if wanted.pattern and not re.search(wanted.pattern, text):
        raise ValueError(_PATTERNS.get(wanted.pattern, f"it must match {wanted.pattern}"))
    return text


def _choice(text: str, choices: list[str]) -> str:
    for choice in choices:
        if _folded(choice) == _folded(text):
            return choice
    raise ValueError(f"choose from {', '.join(choices)}")


def _number(text: str, wanted: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(wanted, inspect.IntType)
    number = float(text.replace("_", "")) if _NUMBER.fullmatch(text) else math.nan
    if not math.isfinite(number) or (whole and not number.is_integer()):
        raise ValueError(f"write a {'whole ' * whole}number, without commas or a unit")
    if wanted.ge is not None and number < wanted.ge:
        raise ValueError(f"it must be at least {wanted.ge}")
    if wanted.gt is not None and number <= wanted.gt:
        raise ValueError(f"it must be more than {wanted.gt}")
    if wanted.le is not None and number > wanted.le:
        raise ValueError(f"it must be at most {wanted.le}")
    return int(number) if whole else number


def _moment(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        moment = None
    if not moment or not moment.tzinfo:
        raise ValueError("write a date, a time and a zone, like 2030-01-31T17:00:00Z")
    return moment.isoformat()
