"""XACML's data types, each read into a Python value that is equal when XACML says so."""

import base64
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from remit.pdp.policy.xacml.elements import Element

# A time of day is compared as that time on this date, as in XPath.
REFERENCE_DAY = "1972-12-31"

_DATE_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d)(:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)", re.A)
_DAY_TIME = re.compile(
    r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?", re.A
)
_YEAR_MONTH = re.compile(r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)M)?", re.A)
_INTEGER = re.compile(r"[+-]?\d+", re.A)
_DOUBLE = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|INF)|NaN", re.A)
_BOOLEAN = re.compile("true|false|1|0")
_MAILBOX = re.compile(r"(.+)@([^@\s]+)")
_NAME_PART = re.compile(r'([\w. ]++)=((?:\\.|"[^"]*+"|[^\\",;+]|(?!))*+)([,;+]|\Z)')


class DataType(NamedTuple):
    uri: str
    # The version of XACML in the identifiers of its equality and bag functions.
    since: str
    read: Callable[[str], Any]
    write: Callable[[Any], str] = str


def _whole(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise ValueError("wrong form")


def double(value: str | float) -> float:
    """NaN equals itself in XACML. Python's containers agree, as long as it is one object."""
    number = float(value)
    return math.nan if math.isnan(number) else number


def _write_double(number: float) -> str:
    return repr(number).replace("inf", "INF").replace("nan", "NaN")


def _date_time(text: str) -> datetime:
    day, hour, rest = _whole(_DATE_TIME, text).groups()
    if hour == "24" and rest.startswith(":00:00"):
        return _date_time(f"{day}T00{rest}") + timedelta(days=1)
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _write_moment(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _day_time(text: str) -> timedelta:
    sign, *parts = _whole(_DAY_TIME, text).groups("0")
    days, hours, minutes, seconds = map(float, parts)
    length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    return -length if sign else length


def _write_day_time(length: timedelta) -> str:
    sign, length = "-" * (length.days < 0), abs(length)
    hours, minutes = divmod(length.seconds // 60, 60)
    seconds = f"{length.seconds % 60}.{length.microseconds:06}".rstrip("0").rstrip(".")
    clock = "".join(f"{n}{unit}" for n, unit in ((hours, "H"), (minutes, "M")) if n)
    clock += f"{seconds}S" if seconds != "0" or not length else ""
    return f"{sign}P" + (f"{length.days}D" if length.days else "") + (clock and f"T{clock}")


def _months(text: str) -> int:
    sign, years, months = _whole(_YEAR_MONTH, text).groups("0")
    return (int(years) * 12 + int(months)) * (-1 if sign else 1)


def _write_months(total: int) -> str:
    years, months = divmod(abs(total), 12)
    parts = (f"{years}Y" if years else "") + (f"{months}M" if months or not years else "")
    return f"{'-' * (total < 0)}P{parts}"


def _mailbox(text: str) -> str:
    local, domain = _whole(_MAILBOX, text).groups()
    return f"{local}@{domain.lower()}"


def _distinguished_name(text: str) -> tuple[str, ...]:
    """Its relative names, without the differences of case, spacing and order that do not count."""
    names: list[str] = []
    parts: list[str] = []
    position = 0
    while position < len(text):
        if not (match := _NAME_PART.match(text, position)):
            raise ValueError("wrong form")
        key, value, separator = match.groups()
        parts.append(f"{key.strip()}={' '.join(value.split())}".casefold())
        if separator != "+":
            names.append("+".join(sorted(parts)))
            parts = []
        position = match.end()
    if parts:
        raise ValueError("wrong form")
    return tuple(names)


_SCHEMA = "http://www.w3.org/2001/XMLSchema#"
_XACML = "urn:oasis:names:tc:xacml:{}:data-type:{}".format

TYPES = {
    re.split("[#:]", datatype.uri)[-1]: datatype
    for datatype in (
        DataType(f"{_SCHEMA}string", "1.0", str),
        DataType(f"{_SCHEMA}anyURI", "1.0", str),
        DataType(
            f"{_SCHEMA}boolean",
            "1.0",
            lambda text: _whole(_BOOLEAN, text)[0] in ("true", "1"),
            lambda value: str(value).lower(),
        ),
        DataType(f"{_SCHEMA}integer", "1.0", lambda text: int(_whole(_INTEGER, text)[0])),
        DataType(
            f"{_SCHEMA}double", "1.0", lambda text: double(_whole(_DOUBLE, text)[0]), _write_double
        ),
        DataType(f"{_SCHEMA}dateTime", "1.0", _date_time, _write_moment),
        DataType(
            f"{_SCHEMA}date",
            "1.0",
            lambda text: _date_time(f"{text[:10]}T00:00:00{text[10:]}"),
            lambda day: _write_moment(day).replace("T00:00:00", ""),
        ),
        DataType(
            f"{_SCHEMA}time",
            "1.0",
            lambda text: _date_time(f"{REFERENCE_DAY}T{text.replace('24:00:00', '00:00:00')}"),
            lambda moment: _write_moment(moment).partition("T")[2],
        ),
        DataType(f"{_SCHEMA}dayTimeDuration", "3.0", _day_time, _write_day_time),
        DataType(f"{_SCHEMA}yearMonthDuration", "3.0", _months, _write_months),
        DataType(f"{_SCHEMA}hexBinary", "1.0", bytes.fromhex, lambda raw: raw.hex().upper()),
        DataType(
            f"{_SCHEMA}base64Binary",
            "1.0",
            lambda text: base64.b64decode("".join(text.split()), validate=True),
            lambda raw: base64.b64encode(raw).decode(),
        ),
        DataType(_XACML("1.0", "rfc822Name"), "1.0", _mailbox),
        DataType(_XACML("1.0", "x500Name"), "1.0", _distinguished_name, ",".join),
        DataType(_XACML("2.0", "ipAddress"), "2.0", str),
        DataType(_XACML("2.0", "dnsName"), "2.0", str),
    )
}
NAMES = {datatype.uri: name for name, datatype in TYPES.items()}


def read(type_name: str, text: str) -> Any:
    """Raises ValueError, which never quotes the text: it may be an argument of the call."""
    try:
        return TYPES[type_name].read(text if type_name == "string" else text.strip())
    except (ValueError, OverflowError):
        raise ValueError(f"the value is not a valid {type_name}") from None


def type_of(element: Element) -> str:
    uri = element["DataType"]
    if uri not in NAMES:
        raise element.fault(f"the data type {uri} is not supported")
    return NAMES[uri]


def value_of(element: Element, type_name: str) -> Any:
    if element.children:
        raise element.fault(f"<{element.tag}> can hold only text")
    try:
        return read(type_name, element.text)
    except ValueError as error:
        raise element.fault(str(error)) from None
