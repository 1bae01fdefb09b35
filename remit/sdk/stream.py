"""Cuts a program's output into pieces that can each be masked alone."""

import re
from collections.abc import Callable

MAX_HELD_BYTES = 2**19
# What only later lines show to be secret, or to be over.
_OPEN_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY")
_MANIFEST = re.compile(rb'(?m)^[ "{-]*apiVersion"?:')
_NAME_OF_PAIR = re.compile(rb'(?i)name"?: [^\n]*\n\Z')


class MaskedStream:
    """Give each chunk to `feed` and pass on what it returns. At the end, pass on `flush`.

    It holds back an unfinished line, key or manifest. Call `flush` also when the program has been
    silent for a moment, so that a prompt is seen.
    """

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        held = self._held + chunk
        ready = held.rfind(b"\n") + 1
        if len(held) > MAX_HELD_BYTES:
            return self._release(held, ready or held.rfind(b" ") + 1 or len(held))
        if key := _OPEN_KEY.search(held, held.rfind(b"-----END ", 0, ready) + 1, ready):
            ready = key.start()
        if b"apiVersion" in held and (manifest := _MANIFEST.search(held, 0, ready)):
            ready = manifest.start()
        last_line = held.rfind(b"\n", 0, max(0, ready - 1)) + 1
        if _NAME_OF_PAIR.search(held, max(last_line, ready - 200), ready):
            ready = last_line
        return self._release(held, ready)

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, held: bytes, size: int) -> bytes:
        """Output in which nothing is masked keeps its bytes, whatever their encoding."""
        piece, self._held = held[:size], held[size:]
        text = piece.decode(errors="replace")
        masked = self._mask(text) if piece else text
        return piece if masked == text else masked.encode()
