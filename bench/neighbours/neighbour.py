"""The requests that a neighbour can make, as an agent, a hook or an administrator."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp
from msgspec.json import encode

from bench.cluster import Client, Cluster, Json, last_message, modern_request
from bench.neighbours.search import Costliest

SCIM_TOKEN = "s" * 40
JSON = {"content-type": "application/json"}
PIECE_BYTES = 2**16


class Neighbour:
    session: Json

    def __init__(self, cluster: Cluster, client: Client, http: aiohttp.ClientSession) -> None:
        self.cluster, self.client, self.http = cluster, client, http
        self.sessions: list[Json] = []
        self.outcomes: Counter[str] = Counter()
        self.costly: list[Costliest] = []
        # What a signed-in browser sends.
        self.browser: Json = {}

    async def new_session(self) -> Json:
        self.sessions.append(session := await self.client.session(agent="builder"))
        return session

    def url(self, path: str, gateway: int = 0) -> str:
        return f"http://127.0.0.1:{self.cluster.ports[gateway]}{path}"

    async def calls(
        self, count: int, tool: str, session: Json | None = None, gateway: int = 0, **arguments: Any
    ) -> None:
        await self.asks(count, "tools/call", session, gateway, name=tool, arguments=arguments)

    async def asks(
        self,
        count: int,
        method: str,
        session: Json | None = None,
        gateway: int = 0,
        path: str = "/mcp",
        **params: Any,
    ) -> None:
        request = modern_request((session or self.session)["token"], method, **params)
        body, headers = encode(request["json"]), request["headers"] | JSON

        async def ask() -> None:
            data = _pieces(body) if len(body) > PIECE_BYTES else body
            async with self.http.post(self.url(path, gateway), data=data, headers=headers) as reply:
                if params.get("arguments", {}).get("unread"):
                    await asyncio.Event().wait()
                text = await _start_of(reply)
            result = last_message(text.decode()).get("result") if len(text) < PIECE_BYTES else {}
            self.outcomes["refused" if result is None or result.get("isError") else "ran"] += 1

        await asyncio.gather(*(ask() for _ in range(count)))

    async def api(self, path: str, body: Json) -> Json:
        headers = {"authorization": f"Bearer {self.session['token']}"}
        async with self.http.post(self.url(path), json=body, headers=headers) as reply:
            answer = await reply.json()
        self.outcomes[answer.get("outcome", str(reply.status))] += 1
        return answer

    async def visit(self, path: str, method: str = "GET", **options: Any) -> None:
        """A page, the admin API or SCIM."""
        admin = self.cluster.admin
        token = SCIM_TOKEN if path.startswith("/scim") else admin.admin_token
        is_page = not path.startswith(("/scim", "/v1"))
        headers = self.browser if is_page else {"authorization": f"Bearer {token}"}
        url = admin.admin_url + path
        async with self.http.request(method, url, headers=headers, **options) as reply:
            if reply.status >= 400:
                raise SystemExit(f"{path} gave {reply.status}: {(await reply.text())[:500]}")
            await _start_of(reply)
        self.outcomes["served"] += 1


async def without_end(*steps: Callable[[], Awaitable[object]]) -> None:
    """Repeat each step, beside the others."""

    async def repeat(step: Callable[[], Awaitable[object]]) -> None:
        while True:
            await step()

    async with asyncio.TaskGroup() as group:
        for step in steps:
            group.create_task(repeat(step))


async def _pieces(body: bytes) -> AsyncIterator[bytes]:
    for at in range(0, len(body), PIECE_BYTES):
        yield body[at : at + PIECE_BYTES]


async def _start_of(reply: aiohttp.ClientResponse) -> bytes:
    """Reads all of it."""
    start = b""
    async for piece in reply.content.iter_any():
        start += piece if len(start) < PIECE_BYTES else b""
    return start
