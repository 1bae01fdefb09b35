"""JSON-RPC as MCP uses it: versions, reserved keys, errors, and messages from an upstream."""

import base64
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from itertools import count
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from remit.wire.huge import PIECE_BYTES, count_values, encode_object, is_utf8

Json = dict[str, Any]
# A result's top level. Its values are left as they came, and are never built in memory.
Fields = dict[str, Raw]

MODERN = "2026-07-28"
# Newest first. These open with `initialize`.
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REMIT = {"name": "remit", "title": "Remit", "version": version("remit-gateway")}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
ENVELOPE_KEYS = frozenset({VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY})

# The methods that are decided, and the parameter that names what each acts on.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
# A result's fields that go back to the upstream. They may well look like tokens.
HANDLES = ("requestState", "nextCursor")
LISTEN = "subscriptions/listen"
LIST_CHANGES = {
    f"notifications/{kind}/list_changed": kind for kind in ("tools", "prompts", "resources")
}
# What an upstream may ask of a client, and the capability that each needs.
QUESTIONS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

MAX_MESSAGE_BYTES = 64 * 2**20
# Unlike a result, a message's parameters and its error are built in memory.
MAX_BUILT_BYTES, MAX_BUILT_VALUES = 8 * 2**20, 100_000
# Messages in a batch, and fields at the top of a large result.
MAX_BATCH, MAX_FIELDS = 100, 10_000
BOM = b"\xef\xbb\xbf"

encode = msgspec.json.Encoder().encode


class RpcError(Exception):
    """A JSON-RPC error, ours or relayed. `status` is the HTTP status that must carry it."""

    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.body: Json = {"code": code, "message": message}
        if data is not None:
            self.body["data"] = data

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self)), vars(self)

    @classmethod
    def relayed(cls, body: Any) -> "RpcError":
        if not isinstance(body, dict) or type(body.get("code")) is not int:
            return cls(INTERNAL_ERROR, "The other side answered with a malformed error.")
        error = cls(body["code"], str(body.get("message", "")))
        error.body = body | error.body
        return error


class Failure(Exception):
    """An upstream gave no usable answer. The message continues a sentence that begins with it."""


class Rejected(Failure):
    """An HTTP upstream answered with an error status and no JSON-RPC answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class SessionGone(Failure):
    """A request was not read, because the session or the process it was meant for has ended."""


class _Array(Struct, array_like=True):
    """Any array. Its items are passed over."""


class Message(Struct):
    id: int | str | None = None
    method: str = ""
    params: Json | None = None
    # Only an object is valid, but anything else must fail its own request and no other.
    result: Fields | _Array | str | float | bool | None = None
    error: Any = None


class _Key(str):
    """Decoded by a hook, which can stop at too many."""


class _Unbuilt(Message):
    params: Raw = Raw(b"null")  # type: ignore[assignment]
    result: dict[_Key, Raw] | _Array | str | float | bool | None = None  # type: ignore[assignment]
    error: Raw = Raw(b"null")


_decode = msgspec.json.Decoder(Message).decode
_BATCH = re.compile(rb"\s*\[")
_NO_PARAMS = re.compile(rb'"params"\s*:\s*\[\s*\](?=\s*(?:}\s*\Z|,\s*"(?:id|jsonrpc|method)"))')
_HALF_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F]..)"
)


def decode_messages(data: bytes, *, bounded: bool = True) -> list[Message]:
    """One message or a batch. Raises Failure for anything else."""
    if not (data.isascii() or is_utf8(data)):
        # Results are relayed unread, and a strict client fails on bytes that are not UTF-8.
        data = data.decode(errors="replace").encode()
    decode = _decode_large if bounded and len(data) > PIECE_BYTES else _decode_small
    try:
        try:
            return decode(data)
        except msgspec.DecodeError:
            return decode(_mended(data))
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent something that is not JSON-RPC ({error})") from None


def _mended(data: bytes) -> bytes:
    # No UTF-8 has this byte, so it can stand for an escaped backslash meanwhile.
    plain = data.removeprefix(BOM).replace(rb"\\", b"\xff")
    # JavaScript that cuts a string inside an emoji writes half a surrogate pair.
    whole = _HALF_PAIR.sub(rb"\\ufffd", plain, MAX_BUILT_VALUES).replace(b"\xff", rb"\\")
    # PHP writes an empty object as an empty list.
    return _NO_PARAMS.sub(b'"params":{}', whole, count=1)


def _decode_small(data: bytes) -> list[Message]:
    return [*map(_decode, _members(data))] if _BATCH.match(data) else [_decode(data)]


def _decode_large(data: bytes) -> list[Message]:
    """A notification that is too large is left out, so that the call beside it still ends well."""
    keys = count(1)

    def counted(_kind: type, key: str) -> _Key:
        if next(keys) > MAX_FIELDS:
            raise Failure(f"sent a result of over {MAX_FIELDS:,} fields")
        return _Key(key)

    decode, messages = msgspec.json.Decoder(_Unbuilt, dec_hook=counted).decode, []
    size_left, values_left = MAX_BUILT_BYTES, MAX_BUILT_VALUES
    for each in map(decode, _members(data)) if _BATCH.match(data) else [decode(data)]:
        size = len(each.params) + len(each.error)
        values = count_values(b"".join((each.params, each.error))) if size <= size_left else 0
        # An answer has only the two nulls.
        if (size <= size_left and values <= values_left) or size <= 2 * len("null"):
            size_left, values_left = size_left - size, values_left - values
            params = msgspec.json.decode(each.params, type=Json | None)
            result: Any = each.result
            if isinstance(result, dict):
                result = {str(key): raw for key, raw in result.items()}
            error = msgspec.json.decode(each.error)
            messages.append(Message(each.id, each.method, params, result, error))
        elif each.id is not None:
            limits = f"{MAX_BUILT_BYTES >> 20} MiB or {MAX_BUILT_VALUES:,} values"
            raise Failure(f"sent a question or an error of over {limits}")
    return messages


def _members(batch: bytes) -> Iterator[Raw]:
    try:
        return filter(None, astuple(_batch_decoder().decode(batch)))
    except msgspec.ValidationError:
        raise Failure(f"sent a batch of over {MAX_BATCH} messages") from None


@cache
def _batch_decoder() -> "msgspec.json.Decoder[Struct]":
    """A struct stops at the first item too many. A list's length is checked once it is built."""
    places = [(f"message{number}", Raw, Raw()) for number in range(MAX_BATCH)]
    batch = msgspec.defstruct("Batch", places, array_like=True, forbid_unknown_fields=True)
    return msgspec.json.Decoder(batch)


def fields_of(message: Message) -> Fields:
    if not isinstance(message.result, dict):
        raise Failure("sent an answer whose result is not an object")
    return message.result


def decode_result(fields: Fields) -> Json:
    try:
        return {key: msgspec.json.decode(raw) for key, raw in fields.items()}
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent a malformed result ({error})") from None


def size_of(fields: Fields) -> int:
    """Of the result when encoded, if its keys are plain."""
    return sum(map(len, fields)) + sum(map(len, fields.values())) + 4 * len(fields) + 1


def is_object(raw: Raw) -> bool:
    return bytes(memoryview(raw)[:1]) == b"{"


def object_at(holder: Json, key: str) -> Json:
    """The object under a key, or an empty one if anything else is there."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def notification(method: str, params: Json | None = None) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})})


def answer(request_id: int | str | None, outcome: Json | RpcError) -> bytes:
    if isinstance(outcome, RpcError):
        return encode({"jsonrpc": "2.0", "id": request_id, "error": outcome.body})
    return encode({"jsonrpc": "2.0", "id": request_id, "result": outcome})


async def huge_answer(request_id: int | str, result: Json) -> bytes:
    before = b'{"jsonrpc":"2.0","id":%b,"result":' % encode(request_id)
    return await encode_object(result, before, b"}")


def header_value(text: str) -> str:
    """Text in the form that the Mcp-Name header carries it."""
    if text.isascii() and text.isprintable() and text == text.strip() and text[:2] != "=?":
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
