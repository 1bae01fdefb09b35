"""Has the gateway mask a function's output, whatever its size and type."""

import copy
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from . import client
from .client import MAX_SHOWN_BYTES, Decision, Status, Steps
from .errors import RemitError
from .guard import Unreadable, as_json, output_as_json

# A private key is not cut in two unless it is longer than this.
LONGEST_KEY = 20_000


def reporting(decision: Decision, status: Status, output: object, untrusted: bool) -> Steps[Any]:
    """Tell how a call ended, and give its output with the secrets masked."""
    plain = output_as_json(output)
    if not decision.mask or plain is None or isinstance(plain, Unreadable):
        yield from client.reporting(decision, status, plain, untrusted=untrusted)
        return output
    shown = yield from _masked(decision, status, plain, untrusted)
    return _with_masks(output, shown)


def _masked(decision: Decision, status: Status | None, value: Any, untrusted: bool) -> Steps[Any]:
    """What one request cannot carry goes in parts, and the last of them tells the status."""
    try:
        size = len(json.dumps(value, allow_nan=False))
    except ValueError:
        size = None
    if size is not None and size <= MAX_SHOWN_BYTES:
        answer = yield from client.reporting(decision, status, value, untrusted=untrusted)
        if not answer:
            raise RemitError("The gateway could not read the output to mask it.")
        return answer.get("output", value)
    if isinstance(value, float):
        # NaN has no JSON form.
        yield from client.reporting(decision, status, untrusted=untrusted)
        return value
    if isinstance(value, list | dict) and len(value) == 1:
        key = next(iter(value)) if isinstance(value, dict) else 0
        item = yield from _masked(decision, status, value[key], untrusted)
        return {key: item} if isinstance(value, dict) else [item]
    first, second = _halves(value)
    first = yield from _masked(decision, None, first, untrusted)
    second = yield from _masked(decision, status, second, untrusted)
    return first | second if isinstance(value, dict) else first + second


def _halves(value: Any) -> tuple[Any, Any]:
    middle = len(value) // 2
    if isinstance(value, dict):
        items = list(value.items())
        return dict(items[:middle]), dict(items[middle:])
    if isinstance(value, str):
        near = middle - LONGEST_KEY
        cuts = (value.rfind(mark, near, middle) for mark in ("-----BEGIN ", "\n", ", ", " ", ","))
        middle = next((cut for cut in cuts if cut > 0), middle)
    return value[:middle], value[middle:]


def _with_masks(value: Any, shown: Any) -> Any:
    """A copy of the same type, in which what differs from `shown` is replaced."""
    if shown == as_json(value):
        return value
    if isinstance(value, bytes | bytearray):
        return type(value)(shown.encode())
    if isinstance(value, Mapping):
        pairs = zip(shown.items(), value.values(), strict=False)
        return {key: _with_masks(item, masked) for (key, masked), item in pairs}
    if isinstance(value, list | tuple | set | frozenset):
        return getattr(value, "_make", type(value))(map(_with_masks, value, shown))
    if dataclasses.is_dataclass(value) or hasattr(value, "model_dump"):
        plain, changed = as_json(value), copy.copy(value)
        for name in (name for name in shown if shown[name] != plain.get(name)):
            if name not in getattr(value, "__dict__", shown):
                # It is computed, or goes by another name.
                return shown
            object.__setattr__(changed, name, _with_masks(getattr(value, name), shown[name]))
        return changed
    return shown


def masked_error(error: BaseException, text: str) -> BaseException:
    """The same exception with the masked text, or a plain one if its text cannot be changed."""
    if text != str(error):
        error.args = (text,)
    return error if text == str(error) else RemitError(f"{type(error).__name__}: {text}")
