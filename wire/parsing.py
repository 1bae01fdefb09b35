"""Reading a client's JSON so that it can mean only one thing."""

import json
import re
from typing import Any

import msgspec

from remit.catalog.pacing import pace
from remit.wire.huge import count_values
from remit.wire.jsonrpc import (
    BOM,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    Json,
    RpcError,
    encode,
)

MAX_BODY_BYTES = 8 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 250_000
# A larger body is parsed in a thread, so that other calls go on meanwhile.
INLINE_BYTES = 2**16
# Some servers' JSON parsers ignore letter case, and would read "Name" in place of "name".
JUDGED_PARAMS = frozenset(
    {"name", "arguments", "uri", "ref", "_meta", "requestState", "inputResponses"}
)
_FOLDED_PARAMS = {name.casefold() for name in JUDGED_PARAMS}
_decode = msgspec.json.Decoder().decode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_NESTING = frozenset({dict, list})
_NOT_MARKS = bytes(set(range(256)) - set(b"[{,:"))


def malformed(message: str, code: int = INVALID_REQUEST) -> RpcError:
    return RpcError(code, message, status=400)


def parse(body: bytes) -> Any:
    body = body.removeprefix(BOM)
    marks = body.translate(None, _NOT_MARKS)
    colons = marks.count(b":")
    if len(marks) - colons > MAX_VALUES and count_values(body) > MAX_VALUES:
        raise malformed(f"The request has over {MAX_VALUES:,} values.")
    try:
        value = _decode(body)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise malformed(f"The request is not valid JSON: {error}.", PARSE_ERROR) from None
    if len(marks) - colons - marks.count(b",") > MAX_DEPTH:
        _check_depth(value)
    # A repeated key loses a colon on the way back out, unless an escaped colon makes up for it.
    if encode(value).count(b":") != colons or _ESCAPED_COLON.search(body):
        json.loads(body, object_pairs_hook=_refuse_repeats)
    return value


def with_sorted_keys(data: bytes) -> bytes:
    return msgspec.json.encode(_decode(data), order="sorted")


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in _NESTING else []
    for _ in range(MAX_DEPTH):
        pace()
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in _NESTING
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> RpcError:
    return malformed(f"The request is nested over {MAX_DEPTH} levels deep.")


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise malformed(f"The request has a duplicate key, {key[:80]!r}.", PARSE_ERROR)
        seen.add(key)


def check_message(message: Any) -> Json:
    """A request, a notification or an answer, each in its proper shape."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise malformed('A message must be a JSON object with "jsonrpc": "2.0".')
    if "id" in message and type(message["id"]) not in (int, str):
        raise malformed("A message's id must be a string or an integer.")
    if "method" not in message and "id" in message and message.keys() & {"result", "error"}:
        return message
    if not isinstance(message.get("method"), str):
        raise malformed("A request must name its method.")
    if (params := message.get("params")) is None:
        params = message["params"] = {}
    if not isinstance(params, dict) or not isinstance(params.get("_meta"), dict | None):
        raise malformed("A request's params, and their _meta, must be objects.", INVALID_PARAMS)
    for key in params.keys() - JUDGED_PARAMS:
        if key.casefold() in _FOLDED_PARAMS:
            raise malformed(f"The parameter {key!r} is in the wrong letter case.", INVALID_PARAMS)
    return message
