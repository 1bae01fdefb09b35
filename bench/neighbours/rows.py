"""One way each to be a bad neighbour. A row is repeated until its time is up."""

import asyncio
import itertools
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.neighbours.gateway import HUNG, PAUSING
from bench.neighbours.neighbour import Neighbour, without_end
from remit.gateway.oauth.exchange import ACCESS_TOKEN, TOKEN_EXCHANGE
from tests.fairness.inputs import DOUBLING, TWO_LISTS, two_lists
from tests.support import ROOT

Step = Callable[[Neighbour], Awaitable[None]]
UPSTREAM = [sys.executable, "-m", "bench.neighbours.upstream"]
STDIO = {"cwd": str(ROOT), "confine": False}
SERVERS = [f"own{n}" for n in range(5)]
FILES = 10_000
_numbers = itertools.count()


class Row(NamedTuple):
    run: Step
    # Done before the bystander is timed.
    prepare: Step | None
    # If so, it is run once and to its end.
    once: bool


ROWS: dict[str, Row] = {}


def row(prepare: Step | None = None, *, once: bool = False) -> Callable[[Step], Step]:
    def add(run: Step) -> Step:
        ROWS[run.__name__] = Row(run, prepare, once)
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
    await asyncio.gather(*(it.calls(32, "bad__bash", command=each) for each in it.costly))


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


async def _make_project(it: Neighbour) -> None:
    for number in range(FILES):
        folder = it.cluster.folder / "project" / "src" / str(number // 50)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").write_text(f"n = {number}\n")
    # Or the database's next commit would wait for them.
    os.sync()


@row(_make_project)
async def large_project(it: Neighbour) -> None:
    """Searches, confined scripts, deletes and their undo pages, in 10,000 files"""
    project = str(Path(it.cluster.folder, "project").resolve())

    async def run(command: str) -> None:
        question = {"upstream": "claude-code", "tool": "Bash", "arguments": {"command": command}}
        where = {"cwd": project, "conversation": {"id": "a", "project": project}}
        answer = await it.api("/v1/decide", question | where | {"launcher": True, "wait": 0})
        if answer["outcome"] == "allow":
            await it.api("/v1/results", {"receipt": answer["receipt"], "status": "ok"})
        if command.startswith("rm") and answer["outcome"] == "allow":
            await it.visit(f"/activity/{answer['record']}/undo")

    commands = ("grep -R key .", "cat src/*/*.py", "python3 edit.py", "rm -r src")
    await without_end(*(partial(run, command) for command in commands * 2))


@row()
async def many_children(it: Neighbour) -> None:
    """Sixteen sub-agents at a time are minted, with 2,000 tools named in each grant"""
    form = {
        "grant_type": TOKEN_EXCHANGE,
        "subject_token": it.session["token"],
        "subject_token_type": ACCESS_TOKEN,
        "scope": " ".join(f"bad__tool_{n}_*" for n in range(2000)),
    }

    async def mint() -> None:
        async with it.http.post(it.url("/token"), data=form) as reply:
            it.outcomes[str(reply.status)] += 1

    await without_end(*[mint] * 16, partial(it.calls, 1, "bad__echo"))


@row()
async def provisioning(it: Neighbour) -> None:
    """An identity provider adds and searches people by SCIM, 16 requests at a time"""

    async def add() -> None:
        schemas = ["urn:ietf:params:scim:schemas:core:2.0:User"]
        user = {"schemas": schemas, "userName": f"user{next(_numbers)}@example.com"}
        await it.visit("/scim/v2/Users", "POST", json=user)

    either = " or ".join(f'userName co "{n}"' for n in range(40))
    search = partial(it.visit, "/scim/v2/Users", params={"filter": either})
    await without_end(*[add, search] * 8)


@row()
async def many_resources(it: Neighbour) -> None:
    """Eight clients list 20,000 resources"""
    await it.asks(8, "resources/list", path="/mcp/bad")


@row()
async def many_tools(it: Neighbour) -> None:
    """Two servers of 5,000 tools are added: one is reviewed, 32 clients list the other"""
    wide = {"name": "wide", "command": [*UPSTREAM, "stdio", "5000"], **STDIO, "shared": True}
    document = {"upstreams": [wide | {"tools": {"*": {"tier": "READ_ONLY"}}}]}
    document["upstreams"].append(wide | {"name": "unseen"})
    await it.client.admin("POST", "/v1/config/apply", {"document": document})
    pages = ("/servers/unseen", "/servers", "/v1/servers")
    await without_end(partial(it.asks, 32, "tools/list"), *(partial(it.visit, p) for p in pages))


async def _fill_the_pages(it: Neighbour) -> None:
    paths = [f"/srv/{'folder/' * 20}{n}" for n in range(900)]
    for _ in range(2):
        it.session = await it.new_session()
        for _ in range(50):
            arguments = {"path": paths, "text": f"{next(_numbers)} " + "A line.\n" * 10_000}
            question = {"upstream": "shell", "tool": "send", "arguments": arguments, "wait": 0}
            await it.api("/v1/decide", question)


@row(_fill_the_pages)
async def admin_pages(it: Neighbour) -> None:
    """The admin pages are reloaded, with 100 large calls waiting"""
    pages = ("/", "/waiting", "/activity", "/sessions", "/v1/approvals", "/v1/audit")
    classify = partial(
        it.visit, "/v1/classify/text", "POST", json={"language": "shell", "text": DOUBLING}
    )
    await without_end(classify, *(partial(it.visit, page) for page in pages))
