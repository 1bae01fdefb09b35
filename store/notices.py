"""Prompt news between processes, over LISTEN and NOTIFY. Nothing's safety depends on it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import asyncpg

from remit.store.connections import Connection, connect_to
from remit.store.errors import UNREACHABLE

RECONNECT_SECONDS = 0.5
DEAF = "LISTEN does not work. Connect directly, or pool by session."


class Notices:
    def __init__(self, connect: dict[str, Any], channel: str) -> None:
        self._connect = connect
        self._channel = channel
        self._subscribers: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)
        self._listener: asyncio.Task[None] | None = None
        self._lost = asyncio.Event()

    def subscribe(self, topic: str, callback: Callable[[str], None]) -> Callable[[], None]:
        """Call back with each payload, and with "" whenever some may have been missed."""
        self._listener = self._listener or asyncio.create_task(self._listen())
        self._subscribers[topic].append(callback)
        return lambda: self._subscribers[topic].remove(callback)

    async def send(self, connection: Connection, topic: str, payload: str = "") -> None:
        """Delivered when the connection's transaction commits."""
        await self.send_each(connection, topic, [payload])

    async def send_each(self, connection: Connection, topic: str, payloads: Iterable[str]) -> None:
        await connection.execute(
            "SELECT pg_notify($1, notice) FROM unnest($2::text[]) notice",
            *(self._channel, [f"{topic}:{payload}" for payload in payloads]),
        )

    def reconnect(self) -> None:
        self._lost.set()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    def _deliver(self, notice: str) -> None:
        topic, _, payload = notice.partition(":")
        for callback in self._subscribers[topic]:
            asyncio.get_running_loop().call_soon(callback, payload)

    async def _listen(self) -> None:
        while True:
            with suppress(*UNREACHABLE, asyncpg.PostgresError):
                await self._listen_until_lost()
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen_until_lost(self) -> None:
        connection = await connect_to(**self._connect)
        try:
            lost = self._lost = asyncio.Event()
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(self._channel, lambda *n: self._deliver(str(n[-1])))
            for topic in list(self._subscribers):
                self._deliver(topic)
            await lost.wait()
        finally:
            connection.terminate()
