"""Rows in which the people's side has much to go through."""

import itertools
from functools import partial

from bench.neighbours.neighbour import Neighbour, without_end
from bench.neighbours.rows import row

ALLOW_ALL = {"name": "all", "cedar": "permit (principal, action, resource);"}
LARGE_RECORDS, SMALL_RECORDS = 500, 20_000
PEOPLE = 2000
_numbers = itertools.count()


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
