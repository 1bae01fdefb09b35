"""One way each to be a bad neighbour. A row goes on until it returns or is cancelled."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import ExitStack, suppress

import aiohttp

from bench.cluster import Client, Cluster, Json, last_message, modern_request
from bench.neighbours.gateway import HUNG
from tests.fairness.inputs import DOUBLING, TWO_LISTS, two_lists

SERVERS = [f"own{n}" for n in range(5)]
HOLDS_THE_LOCK = """
SELECT count(*) FROM pg_stat_activity
WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL
"""


class Neighbour:
    def __init__(self, cluster: Cluster, client: Client, http: aiohttp.ClientSession) -> None:
        self.cluster, self.client, self._http = cluster, client, http
        self.session: Json = {}
        self.outcomes: Counter[str] = Counter()
        # Commands that the search found.
        self.costly: list[str] = []

    async def calls(
        self, count: int, tool: str, session: Json | None = None, gateway: int = 0, **arguments
    ) -> None:
        token = (session or self.session)["token"]
        request = modern_request(token, "tools/call", name=tool, arguments=arguments)
        body = json.dumps(request["json"]).encode()
        headers = request["headers"] | {"content-type": "application/json"}
        url = f"http://127.0.0.1:{self.cluster.ports[gateway]}/mcp"

        async def call() -> None:
            async with self._http.post(url, data=Chunks(body), headers=headers) as response:
                if arguments.get("unread"):
                    await asyncio.Event().wait()
                text = await response.read()
            result = last_message(text.decode()).get("result") if len(text) < 2**16 else {}
            self.outcomes["refused" if result is None or result.get("isError") else "ran"] += 1

        await asyncio.gather(*(call() for _ in range(count)))

    async def expanding_command(self) -> None:
        """A short line that doubles its SQL twelve times"""
        await self.calls(8, "bad__bash", command=DOUBLING)

    async def unread_results(self) -> None:
        """A hundred 30 MB results over HTTP, never read"""
        await self.calls(100, "bad__large", kind="lines", size=30_000_000, unread=True)

    async def unread_stdio_results(self) -> None:
        """The same over stdio"""
        await self.calls(100, "own0__large", kind="lines", size=30_000_000, unread=True)

    async def hung_mount(self) -> None:
        """Reads, writes and commands on a hung mount"""
        await asyncio.gather(
            self.calls(8, "bad__read_file", path=f"{HUNG}/a"),
            self.calls(8, "bad__write_file", path=f"{HUNG}/a"),
            self.calls(8, "bad__bash", command=f"git -C {HUNG} commit -m x; rm -r {HUNG}/*"),
        )

    async def large_inserts(self) -> None:
        """Thirty 1.6 MB INSERTs"""
        rows = ",".join(f"({n},'name {n}',1.5)" for n in range(68_000))
        await self.calls(30, "bad__query", sql=f"INSERT INTO t VALUES {rows}")

    async def stdout_flood(self) -> None:
        """A stdio server floods its output"""
        await self.calls(1, "own0__echo", flood=10)

    async def comment_flood(self) -> None:
        """An HTTP server streams comments"""
        await self.calls(1, "bad__echo", comments=4)

    async def slow_policy(self) -> None:
        """An XACML rule over two lists, on calls with 990 paths"""
        while True:
            await self.calls(8, "bad__read_file", **two_lists())

    async def untrusted_pages(self) -> None:
        """Eight untrusted 3 MB pages, for eight sessions"""
        sessions = [await self.client.session() for _ in range(8)]
        await asyncio.gather(
            *(self.calls(1, "bad__fetch", each, kind="page", size=3_000_000) for each in sessions)
        )

    async def found_commands(self) -> None:
        """The costliest command that the search found, 32 at a time"""
        while True:
            await asyncio.gather(*(self.calls(32, "bad__bash", command=c) for c in self.costly))

    async def paused_replica(self) -> None:
        """The other replica is paused inside a transaction"""
        process = self.cluster.gateways[1].process
        with ExitStack() as stack:
            stack.callback(process.send_signal, signal.SIGCONT)
            # One session on two replicas keeps them deciding under the lock.
            for gateway in (0, 1):
                stack.callback(asyncio.create_task(self._busy(gateway)).cancel)
            while True:
                await asyncio.sleep(0.02)
                process.send_signal(signal.SIGSTOP)
                await asyncio.sleep(0.02)
                if await self.cluster.value(f"{HOLDS_THE_LOCK} AND now() - state_change > '15 ms'"):
                    break
                process.send_signal(signal.SIGCONT)
            await asyncio.sleep(3.5)

    async def _busy(self, gateway: int) -> None:
        for number in range(10**6):
            with suppress(aiohttp.ClientError):
                await self.calls(2, "bad__echo", None, gateway, text=str(number))

    async def many_processes(self) -> None:
        """Twenty sessions each use five stdio servers"""
        sessions = [await self.client.session() for _ in range(20)]
        calls = (self.calls(1, f"{name}__echo", each) for each in sessions for name in SERVERS)
        await asyncio.gather(*calls)
        for session in sessions:
            await self.client.revoke(session)


class Chunks:
    """A body that is sent without holding up the benchmark's own event loop."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self):
        for at in range(0, len(self._body), 2**16):
            yield self._body[at : at + 2**16]


ROWS = [
    *(Neighbour.expanding_command, Neighbour.unread_results, Neighbour.unread_stdio_results),
    *(Neighbour.hung_mount, Neighbour.large_inserts, Neighbour.stdout_flood),
    *(Neighbour.comment_flood, Neighbour.untrusted_pages, Neighbour.found_commands),
    *(Neighbour.paused_replica, Neighbour.many_processes, Neighbour.slow_policy),
]
# These are measured to their end.
FINITE = (Neighbour.paused_replica, Neighbour.many_processes)
POLICIES = {Neighbour.slow_policy: {"name": "lists", "xacml": TWO_LISTS}}
