"""Answers that are sent as they are made, so that none is ever whole in memory."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from remit.admin.failures import EXPECTED, explain

PIECE_BYTES = 2**16


class Streamed(StreamingResponse):
    """Made in the request's own task, and so in its slices. The library would start another.

    A failure before the first piece has its usual status. A later one is the last line, and the
    connection is then broken off, so that no reader takes a part for the whole.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        left, last = asyncio.create_task(self.listen_for_disconnect(receive)), None

        async def write(piece: bytes, more: bool = True) -> None:
            if last is None:
                start = {"status": self.status_code, "headers": self.raw_headers}
                await send({"type": "http.response.start", **start})
            await send({"type": "http.response.body", "body": piece, "more_body": more})

        try:
            async for made in self.body_iterator:
                await write(piece := made.encode() if isinstance(made, str) else bytes(made))
                last = piece[-1:]
                await asyncio.sleep(0)
                if left.done():
                    return
            await write(b"", more=False)
        except EXPECTED as error:
            status, failure = explain(error)
            line = msgspec.json.encode(failure) + b"\n"
            if last is not None:
                await write(line if last == b"\n" else b"\n" + line)
                raise
            await Response(line, status, media_type="application/json")(scope, receive, send)
        finally:
            left.cancel()


async def json_array(items: AsyncIterator[object]) -> AsyncIterator[bytes]:
    piece, comma = bytearray(b"["), b""
    async for item in items:
        piece += comma + msgspec.json.encode(item)
        comma = b","
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece + b"]")
