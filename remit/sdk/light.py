"""What the hook needs of `json`, `hashlib`, `shlex` and `typing`, without loading them.

A hook starts for every call, and those modules take twice as long to load as Python does to start.
"""

from __future__ import annotations

import _json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from hashlib import _Hash
    from typing import Any
    from typing import NamedTuple as NamedTuple
else:

    class _Fields(type):
        """For classes in a module that postpones its annotations."""

        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            from collections import namedtuple

            fields = body["__annotations__"]
            defaults = [body.pop(field) for field in fields if field in body]
            base = namedtuple(name, fields, defaults=defaults)
            return type(name, (base,), body | {"__slots__": ()})

    class NamedTuple(metaclass=_Fields):
        pass


_WHITESPACE = " \t\n\r"
_UNQUOTED = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-")


class _Decoder:
    strict, object_hook = True, None
    parse_int, parse_float, parse_constant = int, float, float

    def __init__(self, pairs: object) -> None:
        self.object_pairs_hook = pairs


def loads(data: bytes | str, pairs: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    """`json.loads`, which itself gets whatever is unusual or wrong."""
    try:
        text = (data if isinstance(data, str) else data.decode()).strip(_WHITESPACE)
        value, end = _json.make_scanner(_Decoder(pairs))(text, 0)  # type: ignore[arg-type]
        if end == len(text):
            return value
    except Exception:
        pass
    import json

    return json.loads(data, object_pairs_hook=pairs)


def dumps(value: object, *, sort_keys: bool = False, allow_nan: bool = True) -> bytes:
    """`json.dumps`, in ASCII and with no spaces."""
    encode = _json.make_encoder(
        {}, _refuse, _json.encode_basestring_ascii, None, ":", ",", sort_keys, False, allow_nan
    )
    return "".join(encode(value, 0)).encode()


def _refuse(value: object) -> object:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def sha256(data: bytes) -> _Hash:
    try:
        module = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256")
    except ImportError:
        module = __import__("hashlib")
    return module.sha256(data)  # type: ignore[no-any-return]


def shell_words(*words: str) -> str:
    """`shlex.join`."""
    return " ".join(
        word if word and _UNQUOTED.issuperset(word) else "'" + word.replace("'", "'\"'\"'") + "'"
        for word in words
    )
