"""Handles a message of many megabytes a piece at a time, so that nothing else waits long."""

import codecs
from io import BytesIO
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from remit.catalog.pacing import pace
from remit.host.rests import after_copying

PIECE_BYTES = 2**18
ROOMY_BYTES = 2**21
# Only the pages that are written to take memory.
ROOM_BYTES = 2**26
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{,'))


class _Roomy(BytesIO):
    def getvalue(self) -> bytes:
        self.truncate()
        return super().getvalue()


def with_room(buffer: BytesIO) -> BytesIO:
    """The buffer, or once it is large one in its place that will not be copied as it grows."""
    if buffer.tell() < ROOMY_BYTES or isinstance(buffer, _Roomy):
        return buffer
    roomy = _Roomy(bytes(ROOM_BYTES))
    roomy.write(buffer.getvalue())
    return roomy


def count_values(body: bytes) -> int:
    """Count the brackets and commas outside strings, without building anything."""
    count, in_string, escape = 0, False, b""
    for at in range(0, len(body), PIECE_BYTES):
        pace()
        piece = (escape + body[at : at + PIECE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * piece.endswith(b"\\")
        parts = piece.translate(None, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        count += sum(map(len, parts[in_string::2]))
        in_string ^= len(parts) % 2 == 0
    return count


def is_utf8(data: bytes) -> bool:
    decoder, view = codecs.getincrementaldecoder("utf-8")(), memoryview(data)
    try:
        for at in range(0, len(data), PIECE_BYTES):
            decoder.decode(view[at : at + PIECE_BYTES], final=at + PIECE_BYTES >= len(data))
    except UnicodeDecodeError:
        return False
    return True


async def encode_object(fields: dict[str, Any], before: bytes = b"", after: bytes = b"") -> bytes:
    """The event loop goes round while its raw values are copied."""
    encoded = _Roomy(bytes(ROOM_BYTES))
    encoded.write(before + b"{")
    for number, (key, value) in enumerate(fields.items()):
        encoded.write(b"," * bool(number) + encode(key) + b":")
        view = memoryview(value if isinstance(value, Raw) else encode(value))
        for at in range(0, len(view), PIECE_BYTES):
            encoded.write(view[at : at + PIECE_BYTES])
            await after_copying(min(PIECE_BYTES, len(view) - at))
    encoded.write(b"}" + after)
    return encoded.getvalue()
