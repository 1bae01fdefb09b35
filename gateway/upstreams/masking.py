"""Masks what an upstream sends apart from the answer to a decided call, which `observe` masks."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from remit.catalog.masking.masker import Masker
from remit.gateway.upstreams.tasks import Tasks
from remit.host.threads import computing
from remit.wire import jsonrpc
from remit.wire.jsonrpc import HANDLES, Failure, Fields, Json

# To be searched on the event loop, and to be masked there.
INLINE_BYTES, INLINE_MASKED_BYTES = 2**14, 2**11
MAX_WAITING = 1000
# Tools are reviewed and pinned as they are.
PASSED_AS_IT_CAME = frozenset({"tools/list", *jsonrpc.NAMED_BY})

_decode_fields = msgspec.json.Decoder(Fields).decode


def maskable(result: Fields) -> Fields:
    if "requestState" in result or "nextCursor" in result:
        return {key: raw for key, raw in result.items() if key not in HANDLES}
    return result


def with_masked(result: Fields, masked: bytes) -> Fields:
    return _decode_fields(masked) | {key: result[key] for key in HANDLES if key in result}


def unmaskable(error: Exception) -> Failure:
    return Failure(f"sent something that cannot be searched for secrets ({error})")


class Masking:
    """Of one link. Its notifications are passed on in the order that they came."""

    def __init__(self, masker: Masker, tasks: Tasks) -> None:
        self._masker = masker
        self._tasks = tasks
        self._latest: asyncio.Task[None] | None = None
        self.waiting = 0

    async def result(self, result: Fields) -> Fields:
        masked = await self._masked(jsonrpc.encode(maskable(result)))
        return with_masked(result, masked) if masked else result

    async def value(self, value: Any) -> Any:
        masked = await self._masked(jsonrpc.encode(value))
        return msgspec.json.decode(masked) if masked else value

    def pass_on(self, hear: Callable[[str, Json], None], method: str, params: Json) -> None:
        data = jsonrpc.encode(params)
        if not self.waiting and len(data) <= INLINE_BYTES and self._masker.is_clean(data):
            hear(method, params)
        elif not self.waiting and len(data) <= INLINE_MASKED_BYTES:
            hear(method, self._masker.value(params, set()))
        elif self.waiting < MAX_WAITING:
            self.waiting += 1
            self._latest = self._tasks.start(self._pass_on(self._latest, hear, method, params))

    async def passed_on(self) -> None:
        if self._latest:
            await asyncio.wait([self._latest])

    async def _masked(self, data: bytes) -> bytes | None:
        try:
            if len(data) <= INLINE_BYTES and self._masker.is_clean(data):
                return None
            if len(data) <= INLINE_MASKED_BYTES:
                masked = self._masker.json(data, set())
            else:
                masked = await computing.run(self._masker.json, data, set())
        except (ValueError, RecursionError) as error:
            raise unmaskable(error) from None
        return None if masked is data else masked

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
            hear(method, await self.value(params))
        finally:
            self.waiting -= 1
