"""Find the values that a row's selectors name in a call's arguments."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from remit.catalog.findings import Findings
from remit.catalog.rows import UNDESCRIBED, Role, Row
from remit.catalog.services.readers import BESIDE
from remit.catalog.services.templates import arguments_in, loosely

MAX_VALUES = 1000

_EACH = "[]"
_STEP = re.compile(r"\[\]|[^.\[\]]+")
# A list of these could be one command in words or several commands, so a row must say which.
_SINGLE: frozenset[Role] = frozenset({"shell", "cwd", "repository"})


@lru_cache(maxsize=4096)
def _steps(selector: str) -> tuple[str, ...]:
    return tuple(_STEP.findall(selector))


def member(value: Mapping[str, Any], name: str, row: Row, findings: Findings) -> Any:
    """One member of an object. Some servers take other spellings of its name: those are faults."""
    if len(value) > (name in value):
        loose = loosely(name)
        for key in value:
            if key != name and key not in row.arguments and loosely(key) == loose:
                findings.fault("misspelt_argument", name)
    return value.get(name)


def strings_at(
    arguments: Mapping[str, Any], selector: str, row: Row, findings: Findings
) -> list[str]:
    """The strings under a selector. Null counts as absent; any other type is a fault."""
    steps = _steps(selector)
    values: list[Any] = [member(arguments, steps[0], row, findings)]
    if len(steps) > 1:
        if selector in arguments:
            # The argument's own name has a dot in it.
            values = [arguments[selector], *_descend(values, selector, row, findings)]
        else:
            values = _descend(values, selector, row, findings)
    role = row.arguments[selector]
    strings: list[str] = []
    for value in values:
        if isinstance(value, str) and role != "argv":
            strings.append(value)
            if value.lstrip()[:1] == "[" and role not in _SINGLE:
                strings += _encoded_list(value)
        elif isinstance(value, list) and role not in _SINGLE and _all_strings(value):
            strings += value
        elif value is not None:
            findings.fault("wrong_type", selector)
    if len(strings) > MAX_VALUES:
        findings.fault("too_many_resources", selector)
        return []
    return strings


def _descend(values: list[Any], selector: str, row: Row, findings: Findings) -> list[Any]:
    for step in _steps(selector)[1:]:
        inner: list[Any] = []
        for value in values:
            if step == _EACH and isinstance(value, list):
                inner += value
            elif step != _EACH and isinstance(value, dict):
                inner.append(member(value, step, row, findings))
            elif value is not None:
                findings.fault("wrong_type", selector)
        values = inner
    return values


def _all_strings(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _encoded_list(text: str) -> list[str]:
    """Servers built on the Python SDK accept a list written as JSON inside a string."""
    try:
        return msgspec.json.decode(text, type=list[str])
    except (msgspec.DecodeError, UnicodeError):
        return []


def without_content(row: Row, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments with the same analysis, in which lists and objects that it skips are tiny."""
    read = {
        name
        for key, role in row.arguments.items()
        if role != "text"
        for name in (key, _steps(key)[0])
    }
    read.update(_naming(row, arguments))
    return {
        name: [None] if value and isinstance(value, list | dict) and name not in read else value
        for name, value in arguments.items()
    }


def _naming(row: Row, arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that may name something without having a role, however they are spelled."""
    if UNDESCRIBED in row.arguments:
        return list(arguments)
    if not (row.identities and (names := arguments_in(row.identities))):
        return []
    loose = {*map(loosely, names), *BESIDE}
    return [name for name in arguments if loosely(name) in loose]


def is_small(row: Row, arguments: Mapping[str, Any], limit: int) -> bool:
    """Whether analysis would read at most about `limit` characters. Takes bounded time."""
    if len(arguments) > MAX_VALUES:
        return True
    pending: list[Any] = [arguments[name] for name in _naming(row, arguments)]
    for selector, role in row.arguments.items():
        if role not in ("text", "code"):
            pending.append(arguments.get(selector) or arguments.get(_steps(selector)[0]))
    limit -= len(arguments)
    while pending and limit >= 0:
        value = pending.pop()
        if isinstance(value, str):
            limit -= len(value)
        elif isinstance(value, list | dict):
            limit -= 8 * len(value)
            if limit >= 0:
                pending += value.values() if isinstance(value, dict) else value
    return limit >= 0
