"""Forms: what was typed, what is wrong with it, and how it becomes a configuration item."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException

from remit.errors import Refused
from remit.pdp.config.complaints import in_plain_words
from remit.pdp.config.problems import Invalid, Problem

T = TypeVar("T")
MAX_FIELDS = 100_000
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")


class Mistake(Exception):
    """Something wrong in one field, or with no field named, in the form as a whole."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class Form:
    """A field's name is its path in the item, with dots: `budget.calls`."""

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        self.values = {name: _as_typed(value) for name, value in (values or {}).items()}
        # The kind of configuration item that it is being saved as.
        self.kind = ""
        # The field that the page opens at.
        self.focus = ""
        # Each with its field and, inside a long text, its line.
        self.errors: list[tuple[str, int | None, str]] = []

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            fields = parse_qsl(body.decode(), True, errors="strict", max_num_fields=MAX_FIELDS)
        except ValueError:
            raise HTTPException(400, "The form is not valid UTF-8, or is too large.") from None
        if any("\0" in name + value for name, value in fields):
            raise HTTPException(400, "The form contains a NUL character.")
        return cls({name: value.replace("\r\n", "\n") for name, value in fields})

    def __getitem__(self, name: str) -> str:
        return self.text(name).strip()

    def text(self, name: str) -> str:
        """With its white space, so that line numbers stay true."""
        return self.values.get(name, "").removeprefix("\ufeff")

    def under(self, prefix: str) -> dict[str, str]:
        """The fields with this prefix that are filled in, by the rest of their names."""
        found = self.values.items()
        return {key.removeprefix(prefix): v for key, v in found if v and key.startswith(prefix)}

    def checked(self, name: str) -> bool:
        return bool(self[name])

    def words(self, name: str) -> list[str]:
        """Split at commas and line ends."""
        return [word for part in re.split("[,\n]", self[name]) if (word := part.strip())]

    def lines(self, name: str) -> list[str]:
        """For names that may have commas in them."""
        return [text for line in self[name].split("\n") if (text := line.strip())]

    def json_object(self, name: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self[name] or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            raise Mistake(_json_fault(self[name]), name) from None

    def pairs(self, name: str, separator: str) -> dict[str, str]:
        """One `key<separator>value` on each line."""
        pairs: dict[str, str] = {}
        for number, line in enumerate(self.text(name).split("\n"), 1):
            key, found, value = (part.strip() for part in line.partition(separator))
            if line.strip() and not (key and found):
                raise Mistake(f"Line {number} needs a name, “{separator}” and a value.", name)
            if key in pairs:
                raise Mistake(f"Line {number} names {key} a second time.", name)
            if key:
                pairs[key] = value
        return pairs

    def filled(self, *names: str, under: str = "") -> dict[str, Any]:
        """Those of these fields that are not blank, so that the others get their defaults."""
        return {name: self[under + name] for name in names if self[under + name]}

    def numbers(self, *names: str, under: str = "") -> dict[str, Any]:
        return {name: plain_number(v) for name, v in self.filled(*names, under=under).items()}

    def errors_in(self, field: str) -> list[tuple[int | None, str]]:
        return [(line, message) for name, line, message in self.errors if name == field]

    @contextmanager
    def keeping_errors(self, shown_in: Mapping[str, str] = {}) -> Iterator[None]:
        """Note what goes wrong inside, so that the caller goes on to show the form again.

        `shown_in` gives the form's field for each of the item's that has another name here.
        """
        try:
            yield
        except Mistake as mistake:
            self.errors.append((self._nearest(mistake.field), None, str(mistake)))
        except Invalid as invalid:
            self.errors += (self._placed(problem, shown_in) for problem in invalid.problems)
        except Refused as refusal:
            self.errors.append(("", None, str(refusal)))

    def _placed(self, problem: Problem, shown_in: Mapping[str, str]) -> tuple[str, int | None, str]:
        path = ".".join(map(str, problem.path))
        field = self._nearest(shown_in.get(path, path))
        # A change can break another item, whose fields are not in this form.
        ours = problem.kind == self.kind
        return (
            (field, problem.line, problem.message) if field and ours else ("", None, str(problem))
        )

    def _nearest(self, path: str) -> str:
        while path and path not in self.values:
            path = path.rpartition(".")[0]
        return path


def _json_fault(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        found = f"at “{text[error.pos]}”" if error.pos < len(text) else "where it ends"
        return f"This stops being JSON on line {error.lineno}, {found}. {error.msg}."
    except (RecursionError, ValueError):
        return "This is nested too deeply, or has too long a number."
    return 'Enter a JSON object, such as `{"path": "notes.txt"}`.'


def plain_number(typed: str) -> str:
    """Accept "10,000", but leave "1,5" to be refused: it means different things to people."""
    return typed.replace(",", "") if _THOUSANDS.fullmatch(typed) else typed


def convert(fields: object, kind: type[T], *, field: str = "") -> T:
    """Build an item from text. Raises Mistake at the field at fault, unless `field` names one."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        message, place = in_plain_words(error, fields)
        if field:
            raise Mistake(f"At `{place}`: {message}" if place else message, field) from None
        raise Mistake(message, re.sub(r"\[.*", "", place)) from None


def _as_typed(value: object) -> str:
    if value is None or value is False:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return str(value)


def checked(item: T) -> T:
    """Hold an item that was built in code to the limits that its type declares."""
    return convert(msgspec.to_builtins(item), type(item))
