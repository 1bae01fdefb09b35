"""The outage cache. An outage here is a session file that points at a closed port."""

import json
import shutil
import time
from pathlib import Path

import pytest

from remit.sdk import outage, sessionfile
from remit.sdk.client import Client
from remit.sdk.errors import Unreachable
from tests.support.ports import free_port

CACHED = {"trust": "PLATFORM_TRUSTED", "caps": "none", "outage_cache_minutes": 5}
READ = ("read_file", {"path": "/srv/app/a"})


@pytest.fixture(scope="module", autouse=True)
def agents(installation):
    counting = 'forbid (principal, action == Action::"own__bash", resource)'
    counting += " when { context.session.calls > 1000 };"
    installation.apply(
        {
            "agents": [
                {"name": "cached", **CACHED},
                {"name": "budgeted", **CACHED, "budget": {"calls": 100_000}},
                {"name": "daily", **CACHED, "daily": {"calls": 50}},
            ],
            "policies": [{"name": "counting", "cedar": counting}],
        }
    )


def ask(agent, tool, arguments, *, down=False, cwd=None):
    """Whether the call may run, as the hook and the bridge ask it."""
    credentials = sessionfile.load(str(agent.file))
    if down:
        credentials = credentials._replace(gateway=f"http://127.0.0.1:{free_port()}")
    question = {"upstream": "own", "tool": tool, "arguments": arguments, "cwd": cwd}
    client = Client(credentials)
    try:
        return bool(client.run(outage.Outage(str(agent.file), agent.id).deciding(question)))
    except Unreachable:
        return False
    finally:
        client.close()


def test_a_hook_repeats_a_read_and_its_record_joins_the_chain_once(new_agent):
    agent = new_agent("cached")
    assert agent.use("claude-code", "Read", file_path="a") is None
    agent.point_at(f"http://127.0.0.1:{free_port()}")
    assert agent.use("claude-code", "Read", file_path="a") is None
    assert "cannot be reached" in agent.use("claude-code", "Read", file_path="b")
    spool = Path(f"{agent.file}.state") / agent.id / "spool"
    saved = shutil.copytree(spool, spool.with_name("saved"))

    agent.point_at(agent.remit.gateway_url)
    assert ask(agent, *READ)
    # As after a crash between handing in and deleting.
    shutil.copytree(saved, spool, dirs_exist_ok=True)
    assert ask(agent, *READ)
    first, reused, *later = agent.decisions()
    assert (reused["reuses"], reused["resources"]) == (first["seq"], first["resources"])
    assert ["reuses" in record for record in later] == [False, False]
    assert not list(spool.iterdir())
    agent.remit.run("audit", "verify")


def test_reused_calls_join_the_sessions_history(new_agent):
    agent = new_agent("cached")
    limit = 'forbid (principal, action == Action::"own__write_file", resource)'
    limit += ' when { context.agent.name == "cached" && context.session.calls >= 3 };'
    agent.remit.apply({"policies": [{"name": "limit", "cedar": limit}]})
    assert ask(agent, *READ)
    assert ask(agent, *READ, down=True) and ask(agent, *READ, down=True)
    assert not ask(agent, "write_file", {"path": "/a"})


def test_only_an_identical_call_is_repeated(new_agent):
    agent = new_agent("cached")
    assert ask(agent, "read_file", {"path": "a"}, cwd="/srv")
    assert ask(agent, "read_file", {"path": "a"}, cwd="/srv", down=True)
    assert not ask(agent, "read_file", {"path": "a"}, cwd="/etc", down=True)
    assert not ask(agent, "read_file", {"path": "a", "n": 1}, cwd="/srv", down=True)


@pytest.mark.parametrize(
    ("name", "bounds", "call"),
    [
        ("coder", {}, READ),
        ("budgeted", {}, READ),
        ("daily", {}, READ),
        ("cached", {"budget": {"calls": 9}}, READ),
        ("cached", {}, ("write_file", {"path": "/tmp/a"})),
        ("cached", {}, ("bash", {"command": "cat /a"})),
    ],
    ids=["not enabled", "budget", "daily ceiling", "session budget", "tier 2", "reads history"],
)
def test_what_is_never_repeated(new_agent, name, bounds, call):
    agent = new_agent(name, **bounds)
    assert ask(agent, *call)
    assert not ask(agent, *call, down=True)


def test_an_approved_call_is_never_repeated(new_agent):
    agent, call = new_agent("cached"), ("read_file", {"path": "/srv/app/.env"})
    assert not ask(agent, *call)
    agent.approve()
    assert ask(agent, *call)
    assert not ask(agent, *call, down=True)


def test_a_newer_epoch_or_a_revocation_that_was_seen_empties_the_cache(new_agent):
    agent, other = new_agent("cached"), ("write_file", {"path": "/tmp/a"})
    assert ask(agent, *READ) and ask(agent, *READ, down=True)
    agent.remit.apply({"people": [{"id": agent.id}]})
    ask(agent, *other)
    assert not ask(agent, *READ, down=True)

    assert ask(agent, *READ) and ask(agent, *READ, down=True)
    agent.remit.api("POST", f"/v1/delegations/{agent.id}/revoke", {})
    ask(agent, *other)
    assert not ask(agent, *READ, down=True)
    assert sum("reuses" in record for record in agent.decisions()) == 2


@pytest.mark.parametrize(
    ("bounds", "later", "repeated"),
    [({}, 290, True), ({}, 301, False), ({}, -60, False), ({"hours": 0.05}, 200, False)],
)
def test_an_entry_lasts_the_agents_minutes_or_less(new_agent, monkeypatch, bounds, later, repeated):
    agent = new_agent("cached", **bounds)
    assert ask(agent, *READ)
    then = time.time() + later
    monkeypatch.setattr(outage.time, "time", lambda: then)
    assert ask(agent, *READ, down=True) == repeated


def test_the_sdk_never_uses_the_cache(new_agent):
    agent = new_agent("cached")
    assert ask(agent, *READ)
    agent.point_at(f"http://127.0.0.1:{free_port()}")
    with agent.sdk() as session, pytest.raises(Unreachable):
        session.check("own", *READ)


def test_a_voucher_is_good_only_for_its_own_session(new_agent, coder):
    voucher = new_agent("cached").decide("own", *READ)["reuse"]["voucher"]
    answer = coder.post("/v1/spool", {"uses": [{"id": "0" * 16, "at": 1, "voucher": voucher}]})
    assert json.loads(answer.text) == {"recorded": 0, "unreadable": 1}
