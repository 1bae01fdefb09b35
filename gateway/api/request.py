"""One authenticated request to the API."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from starlette.types import Receive

from remit.errors import Refused
from remit.gateway.mcp.hub import Hub
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller

Json = dict[str, Any]
Body = TypeVar("Body")


class ApiRequest(Struct):
    hub: Hub
    caller: Caller
    value: object
    receive: Receive
    watcher: asyncio.Task[None] | None = None
    gone: bool = False

    @property
    def gateway(self) -> Gateway:
        return self.hub.gateway

    def body(self, shape: type[Body]) -> Body:
        try:
            return msgspec.convert(self.value, shape)
        except msgspec.ValidationError as error:
            raise Refused(f"The request is not valid: {str(error)[:300]}") from None

    async def cancel_on_leaving(self, _held: object) -> None:
        """An approval must not be used up by a request whose client has gone."""
        if self.watcher is None and (task := asyncio.current_task()):
            self.watcher = asyncio.create_task(self._watch(task))

    async def _watch(self, task: asyncio.Task[Any]) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.gone = True
        task.cancel()


Operation = Callable[[ApiRequest], Awaitable[Json]]
