"""Turns a call of a Python function into JSON that the gateway can judge."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Collection, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from .client import Json

RECEIVERS = ("self", "cls")


class Unreadable:
    """Stands for output that has no JSON form."""


def argument_reader(function: Callable[..., Any], ignore: Collection[str]) -> Callable[..., Json]:
    """A function that takes the same arguments and gives them by name, with their defaults."""
    signature = inspect.signature(function)
    if unknown := set(ignore) - signature.parameters.keys():
        raise TypeError(f"{function.__name__} has no parameter {unknown.pop()!r} to ignore.")
    left_out = {*ignore, *(name for name in list(signature.parameters)[:1] if name in RECEIVERS)}

    def read(*args: Any, **kwargs: Any) -> Json:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: Json = {}
        for name, value in bound.arguments.items():
            if name in left_out:
                continue
            spread = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            for key, item in value.items() if spread else [(name, value)]:
                if key in named:
                    raise TypeError(f"{function.__name__} got two arguments named {key!r}.")
                named[key] = item
        return named

    return read


def as_json(value: Any) -> Any:
    """Raises TypeError for a value whose text might hide what it holds."""
    if isinstance(value, Enum):
        return as_json(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("Remit cannot judge a mapping whose keys are not strings.")
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, date | time | Decimal | UUID):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {f.name: as_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(
        f"Remit cannot judge a {type(value).__name__}. Pass JSON values, or name the parameter "
        "in `ignore`."
    )


def output_as_json(value: object) -> object:
    try:
        return as_json(value)
    except (TypeError, ValueError, RecursionError):
        return Unreadable()
