"""One scenario, through every surface.

A surface is a context manager that takes an agent and gives `attempt(deed, text)`, which returns
whether the caller would run the call. The verdicts themselves are read from the audit log.
"""

import asyncio
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from tests.support import ROOT
from tests.support.stdio import Lines
from tests.surfaces.clients import CLIENTS, CWD, SCENARIO, spelled

rows = partial(spelled, "rows")


@contextmanager
def gateway_url(agent):
    def attempt(deed, text):
        tool, arguments = rows(deed, text)
        answer = agent.remit.call(agent.session, f"served__{tool}", **arguments)
        return not answer["result"]["isError"]

    yield attempt


@contextmanager
def decision_api(upstream, cwd, agent):
    yield lambda *call: agent.decide(upstream, *rows(*call), cwd=cwd)["outcome"] == "allow"


@contextmanager
def hook(client, agent):
    def attempt(deed, text):
        tool, arguments = spelled(client, deed, text)
        return agent.use(client, tool, **arguments) is None

    yield attempt


@contextmanager
def sdk(agent):
    with agent.sdk() as session:
        yield lambda *call: bool(session.check("own", *rows(*call), cwd=CWD))


@contextmanager
def async_sdk(agent):
    with asyncio.Runner() as runner, agent.sdk() as session:
        yield lambda *call: bool(runner.run(session.acheck("own", *rows(*call), cwd=CWD)))


@contextmanager
def stdio(arguments, agent):
    def attempt(deed, text):
        tool, given = rows(deed, text)
        return not lines.call(tool, **given)["isError"]

    with Lines(agent.remit, "--upstream", "served", *arguments, env=agent.env) as lines:
        yield attempt


SURFACES = {
    "gateway URL": gateway_url,
    "decision API": partial(decision_api, "own", CWD),
    "decision API, about a server with a folder of its own": partial(decision_api, "served", "/x"),
    **{f"{client} hook": partial(hook, client) for client in CLIENTS},
    "bridge": partial(stdio, []),
    "wrapper": partial(stdio, ["--", sys.executable, ROOT / "bench" / "upstream.py", "stdio"]),
    "SDK": sdk,
    "async SDK": async_sdk,
}


@pytest.mark.parametrize("surface", SURFACES)
def test_every_surface_gives_the_scenarios_verdicts(coder, surface):
    calls = SCENARIO["calls"]
    if surface.endswith(" hook"):
        # A client gains tools with its own updates, so one that has no row yet is asked about.
        asked = {"outcome": "pending", "reasons": ["threshold", "unknown_tool"]}
        calls = [call | asked if "unknown" in call else call for call in calls]
    with SURFACES[surface](coder) as attempt:
        ran = [attempt(*next(iter(call.items()))) for call in calls]

    assert [
        (record["outcome"], sorted({reason["code"] for reason in record.get("reasons", ())}))
        for record in coder.decisions()
    ] == [(call["outcome"], call.get("reasons", [])) for call in calls]
    assert ran == [call["outcome"] == "allow" for call in calls]
