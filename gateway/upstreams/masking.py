"""Replacing the credentials in what an upstream sends, for one that has `mask_credentials`."""

import asyncio
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Raw

from remit.catalog.credentials import mask_credentials
from remit.gateway.upstreams.tasks import Tasks
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json

INLINE_BYTES = 2**14
MAX_WAITING = 1000
# These go back to the upstream, may well look like tokens, and reach the client only sealed.
HANDLES = ("requestState", "nextCursor")
# Numbers keep all their digits.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


async def masked_result(fields: Fields) -> Fields:
    if jsonrpc.size_of(fields) <= INLINE_BYTES:
        return _result(fields)
    return await asyncio.to_thread(_result, fields)


async def masked(value: Any) -> Any:
    if len(jsonrpc.encode(value)) <= INLINE_BYTES:
        return mask_credentials(value)
    return await asyncio.to_thread(mask_credentials, value)


def _result(fields: Fields) -> Fields:
    try:
        result = {key: _decode(raw) for key, raw in fields.items()}
        _spare(result, *HANDLES)
        for block in (*_objects(result.get("content")), *_objects(result.get("contents"))):
            # Chance puts the shape of a key into a large picture now and then.
            _spare(block, "data" if block.get("type") in ("image", "audio") else "blob")
            _spare(jsonrpc.object_at(block, "resource"), "blob")
        return {key: Raw(_encode(value)) for key, value in mask_credentials(result).items()}
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent a result that cannot be searched for credentials ({error})") from None


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _spare(holder: Json, *keys: str) -> None:
    for key in keys:
        if isinstance(holder.get(key), str):
            holder[key] = Raw(jsonrpc.encode(holder[key]))


class Notifications:
    """Masks a link's notifications, and passes them on in the order that they came."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._latest: asyncio.Task[None] | None = None
        self._waiting = 0

    def pass_on(self, hear: Callable[[str, Json], None], method: str, params: Json) -> None:
        if self._waiting < MAX_WAITING:
            self._waiting += 1
            self._latest = self._tasks.start(self._pass_on(self._latest, hear, method, params))

    async def passed_on(self) -> None:
        if self._latest:
            await asyncio.wait([self._latest])

    async def _pass_on(
        self,
        before: asyncio.Task[None] | None,
        hear: Callable[[str, Json], None],
        method: str,
        params: Json,
    ) -> None:
        try:
            if before:
                await asyncio.wait([before])
            hear(method, await masked(params))
        finally:
            self._waiting -= 1
