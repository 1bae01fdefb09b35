"""Rows in which the people's side, or the upkeep of sessions and servers, has much to do."""

import itertools
import os
from functools import partial
from pathlib import Path

from bench.neighbours.neighbour import Neighbour, without_end
from bench.neighbours.rows import STDIO, UPSTREAM, row
from remit.gateway.oauth.exchange import ACCESS_TOKEN, TOKEN_EXCHANGE
from tests.fairness.inputs import DOUBLING

ALLOW_ALL = {"name": "all", "cedar": "permit (principal, action, resource);"}
LARGE_RECORDS, SMALL_RECORDS = 500, 20_000
FILES, PEOPLE = 10_000, 2000
_numbers = itertools.count()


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


async def _fill_the_log(it: Neighbour) -> None:
    """With copies of two real records, which join the chain as any other does."""
    for paths, copies in ((1, SMALL_RECORDS), (200, LARGE_RECORDS)):
        arguments = {"path": [f"/srv/{'folder/' * 20}{n}" for n in range(paths)]}
        question = {"upstream": "shell", "tool": "read_file", "arguments": arguments}
        record = (await it.api("/v1/decide", question))["record"]
        await it.cluster.sql(
            "SET ROLE " + await it.cluster.value("SELECT runtime_group() || '_default'") + ";"
            "SELECT append_records(array_agg("
            " (at, kind, session, person, agent, tool, outcome, decision, body)::audit_entry"
            f")) FROM audit, generate_series(1, {copies}) WHERE seq = {record}"
        )


@row(_fill_the_log)
async def audit_log(it: Neighbour) -> None:
    """20,000 records are exported, verified, searched, replayed and drafted from"""
    pages = ("/v1/audit/export", "/v1/audit/verify", "/v1/audit?text=folder&limit=1000")
    pages += ("/activity.csv", "/v1/review")
    await without_end(
        *(partial(it.visit, page) for page in pages),
        partial(it.visit, "/v1/replay", "POST", json={"policies": [ALLOW_ALL]}),
        partial(it.visit, "/v1/draft", "POST", json={"agent": "builder"}),
    )


@row()
async def large_configuration(it: Neighbour) -> None:
    """A file that changes 2,000 people is applied again and again, and exported"""

    async def apply() -> None:
        groups = [f"team{next(_numbers)}"]
        people = [{"id": f"p{n}@example.com", "groups": groups} for n in range(PEOPLE)]
        await it.visit("/v1/config/apply", "POST", json={"document": {"people": people}})

    pages = ("/v1/config", "/people", "/policies", "/review")
    await without_end(apply, *(partial(it.visit, page) for page in pages))
