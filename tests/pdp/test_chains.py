"""Random trees of delegations, minted as the product mints them."""

import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from msgspec import convert
from msgspec.structs import replace

from remit.catalog.analyse import analyse
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import key_of
from remit.pdp.config.plans import config_of, make_plan
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.decide import decide
from remit.pdp.delegation.grants import Delegation, chain_of
from remit.pdp.delegation.minting import CannotGrant, GrantRequest, child_grant
from remit.pdp.facts import Call, Facts
from remit.pdp.session.meters import bill_for
from remit.pdp.session.state import SessionState
from tests.enforce.world import CODER, CONFIG, INSTALLATION, items
from tests.pdp.desk import root_grant

NOW = datetime(2027, 1, 1, tzinfo=UTC)
STRICTNESS = ["allow", "pending", "deny"]
TIERS = [tier.name for tier in ActionTier]
AGENTS = [
    {**CODER, "caps": "none", "escalate_at": "never"},
    {**CODER, "name": "capped"},
    {**CODER, "name": "reader", "tools": ["app__read"], "trust": "REGISTERED"},
]
BOUNDS = {
    "tools": [["*"], ["app__*"], ["app__read", "app__write"], ["app__re*"], ["app__bash"], []],
    "max_tier": TIERS,
    "escalate_at": [*TIERS, "never"],
    "caps": ["none", {"commercial": "INTERNAL"}, {"commercial": "CONFIDENTIAL"}],
    "constraints": [{"id_prefix": "/srv"}, {"id_prefix": "/srv/app/src"}, {"kind": "file"}],
    "budget": [{"calls": 0}, {"calls": 5}, {"calls_per_tier": {"READ_ONLY": 0}}],
}
CALLS = [
    ("echo", {}),
    ("fetch", {"url": "https://docs.example/"}),
    ("bash", {"command": "rm -r src"}),
    *((tool, {"path": path}) for tool in ("read", "write") for path in ("src/a", "customers/a")),
    ("read", {"path": "/opt/a"}),
]


@pytest.fixture(scope="module")
def rulebook():
    put = items(**CONFIG | {"agents": AGENTS})
    plan = make_plan(config_of(0, {}, {}), put, [], merge=False, prune=False, home=None)
    assert all(key_of(kind, item) == key for (kind, key), item in plan.items.items())
    return Rulebook(config_of(1, plan.items, {}), INSTALLATION)


def random_tree(rulebook, rng):
    tree = {}
    while len(tree) < 6:
        requested = convert(
            {k: rng.choice(v) for k, v in BOUNDS.items() if rng.random() < 0.15}, GrantRequest
        )
        agent, parent = rng.choice(AGENTS)["name"], rng.choice(list(tree) or [None])
        with suppress(CannotGrant):
            grant, expiry = (
                child_grant(rulebook, chain_of(tree, parent), agent, requested, NOW)
                if parent
                else root_grant(rulebook, "owner", agent, requested, NOW)
            )
            name = f"d{len(tree)}"
            tree[name] = Delegation(name, "d0", parent, "owner", agent, grant, NOW, expiry)
    return tree


def outcomes(rulebook, tree, leaf):
    found = []
    for tool, arguments in CALLS:
        row = rulebook.row("app", tool)
        analysis = analyse(tool, row, arguments, rulebook.setting("app"))
        call = Call("app", f"app__{tool}", arguments, "", row, analysis)
        facts = Facts(rulebook, chain_of(tree, leaf), SessionState(), {}, NOW, hash)
        found.append(STRICTNESS.index(decide(call, facts, bill_for(call, facts)).outcome))
    return found


def test_a_child_never_does_more_and_revocation_cuts_exactly_one_branch(rulebook):
    rng, seen = random.Random(1), set()
    for _ in range(60):
        tree = random_tree(rulebook, rng)
        before = {name: outcomes(rulebook, tree, name) for name in tree}
        for name, hop in tree.items():
            if hop.parent:
                pairs = set(zip(before[hop.parent], before[name], strict=True))
                assert all(parent <= child for parent, child in pairs)
                seen |= pairs
        cut = rng.choice(list(tree))
        tree[cut] = replace(tree[cut], revoked_at=NOW)
        for name in tree:
            below = any(hop.id == cut for hop in chain_of(tree, name))
            assert outcomes(rulebook, tree, name) == ([2] * len(CALLS) if below else before[name])
    assert len(seen) == 6, "the trees were too alike to show anything"


def test_a_broken_or_looping_chain_denies(rulebook):
    tree = random_tree(rulebook, random.Random(2))
    looped = tree | {"d0": replace(tree["d0"], parent="d1")}
    del tree["d0"]
    assert set(outcomes(rulebook, tree, "d1") + outcomes(rulebook, looped, "d1")) == {2}
