"""Reading a stream of server-sent events."""

from collections.abc import Iterator
from io import BytesIO

from remit.wire.huge import with_room
from remit.wire.jsonrpc import BOM, MAX_MESSAGE_BYTES, Failure


class EventReader:
    def __init__(self) -> None:
        # What the server last said about resuming the stream.
        self.last_id = ""
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        """Forget an event that a broken connection left unfinished."""
        self._partial = BytesIO()
        # Whether the line being read began with `data: `, which is left out so as to save a copy.
        self._is_data = False
        self._after_return = False
        self._kind = b""
        self._data: list[bytes] = []
        # The bytes of the event that is being read.
        self.unfinished = 0

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the type and the data of each event that this chunk completes."""
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        start = 0
        while start < len(chunk):
            end = chunk.find(b"\n", start)
            piece = chunk[start:] if end < 0 else chunk[start:end]
            self.unfinished += len(piece) + 1
            if not (self._is_data or self._partial.tell()) and piece.startswith(b"data: "):
                piece, self._is_data = piece.removeprefix(b"data: "), True
            self._partial.write(piece)
            if self.unfinished > MAX_MESSAGE_BYTES:
                raise Failure(f"sent an event of over {MAX_MESSAGE_BYTES >> 20} MiB")
            if end < 0:
                self._partial = with_room(self._partial)
                return
            line, self._partial, start = self._partial.getvalue(), BytesIO(), end + 1
            if self._is_data:
                self._data.append(line)
                self._is_data = False
                continue
            if line:
                self._read_field(line.removeprefix(BOM))
                continue
            kind, data = self._kind or b"message", b"\n".join(self._data)
            self._kind, self._data, self.unfinished = b"", [], 0
            if data and not data.isspace():
                yield kind, data

    def _read_field(self, line: bytes) -> None:
        name = line[: len("retry:")].partition(b":")[0]
        value = line[len(name) + (2 if line.startswith(b": ", len(name)) else 1) :]
        if name == b"data":
            self._data.append(value)
        elif name == b"event":
            self._kind = value
        elif name == b"id" and value.isascii() and value.decode().isprintable():
            self.last_id = value.decode()
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = min(max(int(value[:9]) / 1000, 0.05), 30)
