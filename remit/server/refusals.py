"""Behind a proxy, a refusal waits a moment for the body of its request.

nginx closes a client's connection when it is answered before it has read the body, although the
answer says keep-alive. The client would lose its next request: after a 401, the start of a sign-in.
"""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATIENCE_SECONDS = 0.5
MAX_DISCARDED_BYTES = 2**16


def hearing_out(app: ASGIApp) -> ASGIApp:
    async def patient(scope: Scope, receive: Receive, send: Send) -> None:
        unread = True

        async def receiving() -> Message:
            nonlocal unread
            event = await receive()
            unread = event.get("more_body", False)
            return event

        async def sending(event: Message) -> None:
            if unread and event.get("status", 0) >= 400:
                discarded = 0
                with suppress(TimeoutError):
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        while unread and discarded < MAX_DISCARDED_BYTES:
                            discarded += len((await receiving()).get("body", b""))
            await send(event)

        await app(scope, receiving, sending)

    return patient
