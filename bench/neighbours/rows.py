"""One way each to be a bad neighbour. A row is repeated until its time is up."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from bench.neighbours.gateway import HUNG, PAUSING
from bench.neighbours.neighbour import Neighbour, without_end
from bench.neighbours.subjects import COMMANDS, POLICIES, SUBJECTS
from tests.fairness.inputs import DOUBLING, TWO_LISTS, two_lists
from tests.support import ROOT

Step = Callable[[Neighbour], Awaitable[None]]
UPSTREAM = [sys.executable, "-m", "bench.neighbours.upstream"]
STDIO = {"cwd": str(ROOT), "confine": False}
SERVERS = [f"own{n}" for n in range(5)]
SUBJECT_SECONDS = 1
_numbers = itertools.count()


class Row(NamedTuple):
    run: Step
    # Done before the bystander is timed.
    prepare: Step | None
    # If so, it is run once and to its end.
    once: bool
    tidy: Step | None


ROWS: dict[str, Row] = {}


def row(
    prepare: Step | None = None, *, once: bool = False, tidy: Step | None = None
) -> Callable[[Step], Step]:
    def add(run: Step) -> Step:
        ROWS[run.__name__] = Row(run, prepare, once, tidy)
        return run

    return add


@row()
async def nobody(_: Neighbour) -> None:
    """Nobody"""
    await asyncio.Event().wait()


@row()
async def expanding_command(it: Neighbour) -> None:
    """A short line that doubles its SQL twelve times"""
    await it.calls(8, "bad__bash", command=DOUBLING)


@row()
async def found_commands(it: Neighbour) -> None:
    """The costliest command that the search found, 32 at a time"""
    commands = (each for each in it.costly if each.name in COMMANDS)
    await it.calls(32, "bad__bash", command=max(commands, key=lambda each: each.seconds).text)


@row()
async def unread_results(it: Neighbour) -> None:
    """A hundred 30 MB results over HTTP, never read"""
    await it.calls(100, "bad__large", kind="lines", size=30_000_000, unread=True)


@row()
async def unread_stdio_results(it: Neighbour) -> None:
    """The same over stdio"""
    await it.calls(100, "own0__large", kind="lines", size=30_000_000, unread=True)


@row()
async def hung_mount(it: Neighbour) -> None:
    """Reads, writes and commands on a hung mount"""
    await asyncio.gather(
        it.calls(8, "bad__read_file", path=f"{HUNG}/a"),
        it.calls(8, "bad__write_file", path=f"{HUNG}/a"),
        it.calls(8, "bad__bash", command=f"git -C {HUNG} commit -m x; rm -r {HUNG}/*"),
    )


@row()
async def large_inserts(it: Neighbour) -> None:
    """Thirty 1.6 MB INSERTs"""
    rows = ",".join(f"({n},'name {n}',1.5)" for n in range(68_000))
    await it.calls(30, "bad__query", sql=f"INSERT INTO t VALUES {rows}")


@row()
async def stdout_flood(it: Neighbour) -> None:
    """A stdio server floods its output with text, and one with notifications"""
    await asyncio.gather(
        it.calls(1, "own0__echo", flood="text"),
        it.calls(1, "own1__echo", flood="notifications"),
    )


@row()
async def batch_flood(it: Neighbour) -> None:
    """A stdio server sends full batches, and one batches of two million messages"""
    await asyncio.gather(
        it.calls(1, "own2__echo", flood="batches"), it.calls(1, "own3__echo", flood="huge batch")
    )


@row()
async def pipelining(it: Neighbour) -> None:
    """A client pipelines 100,000 requests, and one sends a body a byte to a chunk"""
    post = b"POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\ntransfer-encoding: chunked\r\n\r\n"

    async def send(data: bytes) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", it.cluster.ports[0])
        try:
            writer.write(data)
            while await reader.read(2**16):
                pass
        finally:
            writer.transport.abort()

    await asyncio.gather(
        send(b"GET /healthz HTTP/1.1\r\n\r\n" * 100_000), send(post + b"1\r\n \r\n" * 5_000_000)
    )


@row()
async def comment_flood(it: Neighbour) -> None:
    """An HTTP server streams comments"""
    await it.calls(1, "bad__echo", comments=True)


async def _add_policy(it: Neighbour) -> None:
    it.cluster.admin.apply({"policies": [{"name": "lists", "xacml": TWO_LISTS}]})


@row(_add_policy)
async def slow_policy(it: Neighbour) -> None:
    """An XACML rule over two lists, on calls with 990 paths"""
    await it.calls(8, "bad__read_file", **two_lists())


@row()
async def untrusted_pages(it: Neighbour) -> None:
    """Eight untrusted 3 MB pages, for eight sessions"""
    sessions = [await it.new_session() for _ in range(8)]
    await asyncio.gather(
        *(it.calls(1, "bad__fetch", each, kind="page", size=3_000_000) for each in sessions)
    )


async def _add_subjects(it: Neighbour, enabled: bool = True) -> None:
    tools = {name: subject.row for name, subject in SUBJECTS.items() if subject.row}
    policies = [{"name": key, key: text, "enabled": enabled} for key, text in POLICIES.items()]
    upstream = {"name": "searched", "tools": tools, "cwd": "/srv"}
    await asyncio.to_thread(it.cluster.admin.apply, {"upstreams": [upstream], "policies": policies})


@row(_add_subjects, once=True, tidy=partial(_add_subjects, enabled=False))
async def found_inputs(it: Neighbour) -> None:
    """What the search found for each parser and engine in turn, 32 at a time"""
    for name, _, text in it.costly:
        if arguments := SUBJECTS[name].arguments:
            it.session = await it.new_session()
            question = {"upstream": "searched", "tool": name, "arguments": arguments(text)}
            asks = (it.api("/v1/decide", question | {"wait": 0}) for _ in range(32))
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*asks), SUBJECT_SECONDS)
            await it.client.revoke(it.session)


@row(once=True)
async def paused_replica(it: Neighbour) -> None:
    """The other replica is paused inside a transaction"""
    await it.calls(1, "web__write_file", gateway=1, path=PAUSING)


@row(once=True)
async def many_processes(it: Neighbour) -> None:
    """Twenty sessions each use five stdio servers"""
    sessions = [await it.new_session() for _ in range(20)]
    calls = (it.calls(1, f"{name}__echo", each) for each in sessions for name in SERVERS)
    await asyncio.gather(*calls)


@row()
async def many_calls(it: Neighbour) -> None:
    """A thousand small calls at once"""
    paths = (f"/srv/calls/{next(_numbers)}" for _ in range(1000))
    await asyncio.gather(*(it.calls(1, "bad__read_file", path=path) for path in paths))


@row()
async def many_values(it: Neighbour) -> None:
    """Sixteen calls with 240,000 values each"""
    await it.calls(16, "bad__echo", items=[{f"k{n}": [n]} for n in range(80_000)])


@row()
async def masked_results(it: Neighbour) -> None:
    """Results of 3 MB that are all secrets, or 60,000 rows"""
    await without_end(
        partial(it.calls, 4, "bad__echo", kind="secrets", size=3_000_000),
        partial(it.calls, 4, "bad__fetch", rows=60_000),
    )


@row()
async def many_resources(it: Neighbour) -> None:
    """Eight clients list 20,000 resources"""
    await it.asks(8, "resources/list", path="/mcp/bad")
