"""The answer for two grants is about calls, and agrees with the legs that decide them."""

from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random

import msgspec
import pytest

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.checks.legs import resource_refusals, tool_refusals
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.containment import excesses
from remit.pdp.delegation.grants import Delegation, Grant, asks_at
from remit.pdp.facts import Call
from tests.enforce.world import INSTALLATION

RANKS = ranks_of([])


def grant(**fields):
    open_ = {"tools": ["*"], "max_tier": "DESTRUCTIVE", "escalate_at": "never"}
    return msgspec.convert(open_ | fields, Grant)


def within(**constraints):
    return {"constraints": constraints}


def budget(**limits):
    return {"budget": limits}


CONTAINED = [
    (within(host="a.example"), {}),
    (within(id_prefix="https://a.example/x"), within(host="a.example", kind="url")),
    (within(id_prefix="file:///srv"), within(kind="file")),
    (within(kind="file"), within(id_prefix="file:///")),
    (within(kind="mailto", host="a.example"), within(id_prefix="mailto:@a.example")),
    (within(upstream="git"), {"tools": ["git__*"]}),
    ({"tools": ["git__log"]}, within(upstream="git")),
    ({"tools": ["a__x", "a__y"], "withheld": ["a__y"]}, {"tools": ["a__x"]}),
    ({"caps": {"nato": "SECRET"}}, {}),
    ({"caps": {"nato": "SECRET"}}, {"caps": {"nato": "SECRET", "commercial": "PUBLIC"}}),
    ({"max_tier": "READ_ONLY"}, {"escalate_at": "EXTERNAL_COMMS"}),
    (budget(calls_per_tier={"DESTRUCTIVE": 0}), {"max_tier": "EXTERNAL_COMMS"}),
    (budget(calls=5), budget(calls_per_tool={"a__*": 5}, calls_per_minute=5, repeats=5)),
    (budget(calls_per_tool={"a__*": 3}), budget(calls_per_tool={"a__x": 3})),
    ({"tools": ["a__x", "a__y"], **budget(calls_per_tool={"a__x": 2, "a__y": 3})}, budget(calls=5)),
    ({"tools": ["a__x"]}, budget(calls_per_tool={"b__*": 0})),
    ({"tools": []}, {"max_tier": "REASONING", **budget(calls=0)}),
    (within(kind="file", host="a.example"), {"tools": []}),
    (within(id_prefix="mailto:bo@a.example"), budget(resources=1)),
]
WIDER = [
    ({}, within(host="a.example"), "touching"),
    (within(host="a.example"), within(id_prefix="https://a.example/"), "a.example"),
    (within(id_prefix="file:///srv*"), within(id_prefix="file:///srv"), "file:///srv"),
    ({"tools": ["git*"]}, within(upstream="git"), "a call of git"),
    ({}, {"withheld": ["a__x"]}, "a call of a__x"),
    ({}, {"caps": {"nato": "TOP-SECRET"}}, "no label"),
    ({"caps": {"nato": "SECRET"}}, {"caps": {"commercial": "PUBLIC"}}, "nato SECRET"),
    ({}, {"escalate_at": "DESTRUCTIVE"}, "DESTRUCTIVE call without asking"),
    (budget(calls=6), budget(repeats=5), "5 identical"),
    (budget(calls_per_tool={"a__x": 1}), budget(calls_per_tool={"a__*": 9}), "9 calls of a__*"),
    (budget(calls=1), budget(spend=10), "spent"),
    (budget(calls=2), budget(bytes_read=10), "after 10 bytes"),
]


@pytest.mark.parametrize(("candidate", "baseline"), CONTAINED)
def test_another_spelling_that_allows_no_more_is_contained(candidate, baseline):
    assert excesses(grant(**candidate), grant(**baseline), RANKS) == []


@pytest.mark.parametrize(("candidate", "baseline", "example"), WIDER)
def test_a_wider_grant_gets_an_example(candidate, baseline, example):
    assert example in " ".join(excesses(grant(**candidate), grant(**baseline), RANKS))


PREFIXES = ["", "", "", "file:///", "file:///s", "file:///s*", "https://", "https://a.example/"]
PREFIXES += ["https://a.ex*", "https://a.example/x", "mailto:@a.example", "mailto:b*", "table:h"]
IDENTITIES = [
    *("file:///s", "file:///s/a", "file:///sx", "file:///t", "table:h", "table:h.a", "table:z"),
    *("tool:a/x", "mailto:b@a.example", "mailto:c@a.example", "mailto:b@b.example"),
    *("mailto:c@b.example", "mailto:b@c.example", "mailto:c@c.example"),
    *(
        f"{scheme}://{host}/{path}"
        for scheme in ("https", "ftp", "s3")
        for host in ("a.example", "a.example:8", "a.exam", "b.example", "c.example")
        for path in ("x", "y")
    ),
]
ACTIONS = ["a__x", "a__xy", "a__z", "ab__x", "b__x", "b__z", "c__x"]


def random_grant(rng):
    return grant(
        tools=rng.sample(["*", "*", "a*", "a__*", "a__x", "a__x*", "b__x"], rng.randrange(1, 3)),
        max_tier=rng.choice(["READ_ONLY", "DESTRUCTIVE", "DESTRUCTIVE"]),
        escalate_at=rng.choice(["never", "never", "EXTERNAL_COMMS"]),
        withheld=rng.sample(["a__x"], rng.random() < 0.2),
        constraints={
            "id_prefix": rng.choice(PREFIXES),
            "kind": rng.choice(["", "", "", "", "file", "url", "mailto"]),
            "host": rng.choice(["", "", "", "", "a.example", "b.example"]),
            "upstream": rng.choice(["", "", "", "a"]),
        },
    )


def let_through(given, rulebook):
    """Each call that passes the delegation's leg, once as such and again if nobody is asked."""
    now = datetime.now(UTC)
    hop = Delegation("d", "d", None, "p", "agent", given, now, now + timedelta(1))
    passing = set()
    for upstream, identity in product(("a", "ab", "b", "c"), IDENTITIES):
        analysis = Analysis(ActionTier.READ_ONLY, frozenset(), (Resource(identity),), True)
        call = Call(upstream, "", {}, "", None, analysis)
        if not any(resource_refusals((hop,), rulebook, call, [])):
            passing.add((upstream, identity))
    return {
        (action, tier, identity, unasked)
        for action, tier in product(ACTIONS, ActionTier)
        if not any(tool_refusals(hop, rulebook.config, action, tier))
        for upstream, identity in passing
        if action.startswith(f"{upstream}__")
        for unasked in (False, not asks_at(given.escalate_at, tier))
    }


def test_the_answer_is_what_trying_every_call_shows():
    rng, rulebook = Random(3), Rulebook(Config(), INSTALLATION)
    grants = [random_grant(rng) for _ in range(12)]
    grants += [grant(**within(id_prefix=prefix)) for prefix in PREFIXES[2::2]]
    grants += [grant(**within(kind="url")), grant(**within(host="a.example"))]
    allowed = [let_through(each, rulebook) for each in grants]
    contained = 0
    for first, second in product(range(len(grants)), repeat=2):
        found = excesses(grants[first], grants[second], RANKS)
        assert (not found) == (allowed[first] <= allowed[second]), (grants[first], grants[second])
        contained += not found and bool(allowed[first]) and first != second
    assert contained > 5
