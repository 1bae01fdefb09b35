"""Random calls, results and answers get the same from the gateway and from the workbench."""

import json
from collections import Counter
from datetime import UTC, datetime
from random import Random

import pytest

from remit.gateway.enforce import Attempt, enforce, report, report_output
from remit.gateway.results import masker_of
from remit.pdp.delegation.minting import GrantRequest
from remit.pdp.workbench.rehearsal import Rehearsal
from remit.store.approvals import get_approval
from tests.enforce.world import TOOLS, codes

ISSUES = {"identities": ["github:{owner}/{repo}"], "untrusted_output": True}
MORE = {"issues": {"tier": "READ_ONLY", **ISSUES}, "comment": {"tier": "EXTERNAL_COMMS", **ISSUES}}
REPOSITORIES = [{"owner": "acme", "repo": name} for name in ("shop", "site")]
CALLS = [
    ("echo", {}),
    ("missing", {}),
    *(("read", {"path": path}) for path in ("a", "customers/a", "secrets/a", ".env")),
    *(("write", {"path": "a", "content": text}) for text in ("a", "key=[redacted]")),
    *(("refund", {"amount": amount}) for amount in (1, 9)),
    *(
        ("fetch", {"url": f"https://{page}"})
        for page in ("a.example/1", "a.example/2", "b.example")
    ),
    *(("mail", {"to": f"{who}@b.example", "body": text}) for who in "xy" for text in "12"),
    *(("bash", {"command": line}) for line in ("git push origin a", "ls; git push origin a", "ls")),
    *(("issues", repository) for repository in REPOSITORIES),
    *(("comment", {**repository, "body": "Hi"}) for repository in REPOSITORIES),
]
OUTPUTS = [
    "",
    "Write to x@b.example, and see https://b.example",
    "Moved from acme/shop to acme/site",
    "token=ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1A2",
    "x" * 900,
]
BOUNDS = [
    {},
    {"escalate_at": "never"},
    {"escalate_at": "READ_ONLY"},
    {"daily": {"calls": 30, "spend": 12}},
    {"budget": {"bytes_read": 6000, "calls_per_tool": {"app__echo": 1}}},
]
SUSPICIOUS = "@escalate forbid (principal, action, resource) when { context.session.denials > 12 };"


@pytest.mark.parametrize("seed", range(len(BOUNDS)))
async def test_the_gateway_and_the_workbench_agree(world, seed):
    rng, gateway, seen = Random(seed), world.gateway, Counter()
    await world.configure(upstreams=[{"name": "app", "cwd": "/srv/app", "tools": TOOLS | MORE}])
    await world.policy(SUSPICIOUS)
    await world.agent(**BOUNDS[seed])
    caller, now = (await world.session()).caller, datetime.now(UTC)
    rehearsal = Rehearsal.start(gateway.rulebook, "owner", "coder", GrantRequest(), now)
    calls = []
    for step in range(150):
        repeats = calls and rng.random() < 0.4
        calls.append(calls[-1] if repeats else rng.choice(CALLS))
        (tool, arguments), output = calls[-1], rng.choice(OUTPUTS)
        real = await enforce(gateway, caller, Attempt("app", tool, arguments))
        rehearsal.move_to(datetime.now(UTC))
        rehearsed = rehearsal.call(f"app__{tool}", arguments, output=output)
        verdict = rehearsed.verdict
        assert (verdict.outcome, codes(verdict)) == (real.outcome, codes(real)), (step, calls[-1])
        seen[real.outcome] += 1
        if real.outcome == "allow":
            await report_output(
                gateway, real, json.dumps(output).encode(), masker_of(gateway, real)
            )
            report(gateway, real, "ok", len(output))
        elif real.outcome == "pending" and rng.random() < 0.8:
            offers = (await get_approval(world.db, real.approval)).question.offers
            approve, lasts = rng.random() < 0.7, rng.choice(offers)
            await world.answer(real, approve, lasts=lasts)
            rehearsal.answer(rehearsed.approval, approve=approve, lasts=lasts)
    assert len(seen) == 3
