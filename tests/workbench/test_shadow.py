"""Candidates beside the live policies, on calls as they happen and on recorded ones."""

import asyncio
from types import SimpleNamespace

import psutil
import pytest

from remit.admin.actions.policies import promote
from remit.audit.replay import replay
from remit.errors import Refused
from remit.gateway import shadow as gateway_shadow
from remit.pdp.config.model import Policy
from remit.store import shadow
from remit.store.config import load_config
from tests.enforce.world import INSTALLATION
from tests.support import descendants, require_module

NO_DOCS = 'forbid (principal, action, resource in Resource::"/srv/app/docs");'
BIG_REFUND = (
    '@escalate forbid (principal, action == Action::"app__refund", resource)'
    " when { context.arguments.amount > 5 && context.session.calls > 0 };"
)


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(gateway_shadow, "PAUSE_SECONDS", 0.01)


async def accounted(world, calls):
    async with asyncio.timeout(60):
        while True:
            found = await shadow.findings(world.db, world.gateway.rulebook.config)
            if found.judged + found.skipped >= calls:
                return found
            await asyncio.sleep(0.05)


def flips(report):
    return {(flip.tool, flip.live, flip.candidate): flip.calls for flip in report.flips}


def workers():
    commands = descendants(detail=psutil.Process.cmdline)
    return [child for child in commands if commands[child][-1:] == ["shadow"]]


async def test_candidates_enforce_nothing_until_they_are_promoted(world):
    await world.configure(candidates=[{"name": "new", "cedar": NO_DOCS + BIG_REFUND}])
    coder = await world.session()
    calls = [("refund", {"amount": 7}), ("refund", {"amount": 7, "note": "hunter2"})]
    calls += [("read", {"path": path}) for path in ("docs/a", "docs/b", "src/a")]
    calls += [("bash", {"command": "grep -r hunter2 /srv/app/docs"})]
    for tool, arguments in calls:
        assert await coder.outcome(tool, **arguments) == "allow"
    found = await accounted(world, 6)
    assert (found.judged, found.differing, found.skipped) == (6, 4, 0)
    assert flips(found) == {
        ("app__refund", "allow", "pending"): 1,
        ("app__read", "allow", "deny"): 2,
        ("app__bash", "allow", "deny"): 1,
    }
    assert "hunter2" not in str(await world.db.pool.fetch("SELECT body FROM shadow_flips"))

    config = world.gateway.rulebook.config
    with pytest.raises(Refused, match="changed meanwhile"):
        await promote(SimpleNamespace(db=world.db, actor="owner", config=config), "another trial")
    await promote(SimpleNamespace(db=world.db, actor="owner", config=config), found.trial)
    assert await coder.outcome("read", path="docs/a") == "deny"
    assert not (await load_config(world.db)).candidates
    async with asyncio.timeout(30):
        while workers():
            await asyncio.sleep(0.05)


async def test_a_stalled_or_dead_judge_costs_no_call_and_its_findings_are_bounded(
    world, monkeypatch
):
    monkeypatch.setattr(shadow, "MAX_SORTS", 2)
    monkeypatch.setattr(gateway_shadow, "MAX_BACKLOG_BYTES", 3000)
    await world.configure(candidates=[{"name": "all", "cedar": NO_DOCS}])
    coder = await world.session()
    await coder.call("echo")
    await accounted(world, 1)
    [worker] = workers()
    worker.suspend()
    outcomes = await asyncio.gather(*(coder.outcome("echo", n=n) for n in range(50)))
    assert set(outcomes) == {"allow"}
    worker.kill()
    assert (await accounted(world, 51)).skipped > 40
    for tool in ("read", "write"):
        await coder.call(tool, path="a")
    found = await accounted(world, 53)
    assert flips(found).keys() == {("app__read", "allow", "deny"), ("app__write", "allow", "deny")}


async def test_a_replay_reports_flips_and_what_it_cannot_judge(world):
    require_module("regorus")
    await world.policy('forbid (principal, action == Action::"app__echo", resource);')
    coder = await world.session()
    for tool, arguments in [
        ("read", {"path": "docs/a"}),
        ("read", {"path": "src/a"}),
        ("echo", {}),
        ("refund", {"amount": 7}),
        ("query", {"sql": "SELECT 1"}),
        ("bash", {"command": "cat src/*.py"}),
        ("mail", {"to": "a@b.example", "body": "hi"}),
        ("missing", {}),
    ]:
        await coder.call(tool, **arguments)
    rego = 'package p\ndeny if { input.action.id == "app__query"; input.context.arguments.sql }'
    candidates = [Policy("extra", cedar=NO_DOCS + BIG_REFUND), Policy("sql", rego=rego)]
    report = await replay(world.db, world.gateway.rulebook.config, INSTALLATION, candidates)
    assert flips(report) == {("app__read", "allow", "deny"): 1, ("app__echo", "deny", "allow"): 1}
    assert {each.tool: each.missing for each in report.unjudged} == {
        "app__refund": ("arguments", "session"),
        "app__query": ("arguments",),
        "app__bash": ("arguments", "identities"),
    }
    assert (report.calls, report.same, report.flipped, report.cannot_judge) == (8, 3, 2, 3)
