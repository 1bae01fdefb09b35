"""A request's JSON. A large one is read only when its session has room for it."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from starlette.types import Receive

from remit.gateway.load import Share
from remit.host.threads import computing
from remit.host.workers import Pool, WorkerFailed
from remit.wire.huge import count_values
from remit.wire.jsonrpc import INVALID_REQUEST, RpcError
from remit.wire.parsing import INLINE_BYTES, MAX_BODY_BYTES, parse

T = TypeVar("T")
BODY_SECONDS = 60
HUGE_BYTES, HUGE_VALUES = 2**21, 20_000
# Parsed, digested and encoded again.
COPIES = 3
VALUE_BYTES = 128

_workers = Pool(2, idle_seconds=10, spare_seconds=1)


async def read_json(share: Share, headers: dict[bytes, bytes], receive: Receive) -> Any:
    if not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
        raise RpcError(INVALID_REQUEST, "Content-Type must be application/json.", status=415)
    if share.is_heavy and int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large()
    event = await receive()
    pieces = [event.get("body", b"")]
    has_more = event.get("more_body") and await _read(receive, pieces, INLINE_BYTES)
    if not has_more and len(body := b"".join(pieces)) < INLINE_BYTES:
        return parse(body)
    async with share.taking_in() as keep:
        if has_more:
            await _read(receive, pieces, MAX_BODY_BYTES)
        body = b"".join(pieces)
        pieces.clear()
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
        values = await computing.run(count_values, body)
        share.is_huge = len(body) > HUGE_BYTES or values > HUGE_VALUES
        value = await (in_worker if share.is_huge else computing.run)(parse, body)
        keep(COPIES * len(body) + VALUE_BYTES * values)
    return value


async def in_worker(function: Callable[[Any], T], argument: object) -> T:
    """For work on the whole of a huge request. A thread must do if no process can be had."""
    try:
        return await _workers.run(function, argument)
    except (OSError, WorkerFailed):
        return await computing.run(function, argument)


async def _read(receive: Receive, pieces: list[bytes], enough: int) -> bool:
    """Whether there is more, past `enough` bytes."""
    size = sum(map(len, pieces))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while size <= enough:
                event = await receive()
                pieces.append(event.get("body", b""))
                size += len(pieces[-1])
                if not event.get("more_body"):
                    return False
    except TimeoutError:
        message = f"The request did not arrive within {BODY_SECONDS} s."
        raise RpcError(INVALID_REQUEST, message, status=408) from None
    return True


def _too_large() -> RpcError:
    message = f"The request is larger than {MAX_BODY_BYTES >> 20} MiB."
    return RpcError(INVALID_REQUEST, message, status=413)
