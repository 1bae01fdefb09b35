"""Answers that are sent as they are made, so that none is ever whole in memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

PIECE_BYTES = 2**16


class _Left(Exception):
    pass


class Streamed(StreamingResponse):
    """Made in the request's own task, and so in its slices. The library would start another."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        left = asyncio.create_task(self.listen_for_disconnect(receive))

        async def send_and_give_way(message: Message) -> None:
            await send(message)
            await asyncio.sleep(0)
            if message.get("more_body") and left.done():
                raise _Left

        try:
            with suppress(_Left):
                await self.stream_response(send_and_give_way)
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
