"""Serves an ASGI app on a socket that is already listening."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn

# Longer than the idle time of common clients and proxies, so that they are the ones to hang up.
KEEP_ALIVE_SECONDS = 95
# Event streams never end by themselves.
GRACE_SECONDS = 2


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which has more to stop than one server."""
        yield


@asynccontextmanager
async def serving(apps: Mapping[socket.socket, Any]) -> AsyncIterator[None]:
    servers = {listener: Server(_config(app)) for listener, app in apps.items()}
    tasks = [asyncio.create_task(server.serve([listener])) for listener, server in servers.items()]
    try:
        while not all(server.started for server in servers.values()):
            for ended in (await asyncio.wait(tasks, timeout=0.01))[0]:
                ended.result()
        yield
    finally:
        # Cutting off the open streams is expected, and each would be logged as a crash.
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
        for server in servers.values():
            server.should_exit = True
        await asyncio.wait(tasks)


def _config(app: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="on",
        log_config=None,
        # Sign-in links are in paths.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
