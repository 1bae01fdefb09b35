"""Each way that a grant or an agent can come to allow more, in the words that report it."""

import pytest
from msgspec import convert

from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Agent
from remit.pdp.config.plans import config_of, make_plan
from remit.pdp.delegation.grants import Grant
from remit.pdp.delegation.narrowing import widenings
from remit.pdp.workbench.containment import grant_containment
from tests.enforce.world import items
from tests.pdp.desk import AGENT

CONSTRAINTS = {"id_prefix": "file:///a", "kind": "file", "host": "h", "upstream": "app"}
PARENT = {
    "tools": ["app__*"],
    "withheld": ["app__bash"],
    "max_tier": "INTERNAL_MODIFY",
    "escalate_at": "EXTERNAL_COMMS",
    "routine": ["confined"],
    "caps": {"commercial": "INTERNAL"},
    "constraints": CONSTRAINTS,
    "budget": {"calls": 5},
}


def found(parent, child):
    grants = (convert(PARENT | each, Grant) for each in (parent, child))
    return [f"{dimension}: {how}" for dimension, how in widenings(*grants, ranks_of([]))]


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        ({"tools": ["other__a"]}, "tools: adds the tool other__a"),
        ({"withheld": []}, "tools: adds the tool app__bash"),
        (
            {"max_tier": "DESTRUCTIVE"},
            "max_tier: raises the highest tier from INTERNAL_MODIFY to DESTRUCTIVE",
        ),
        (
            {"escalate_at": "never"},
            "escalate_at: raises the threshold for asking from EXTERNAL_COMMS to never",
        ),
        ({"routine": ["localhost"]}, "routine: makes localhost routine"),
        ({"caps": {}}, "caps: drops the commercial cap"),
        (
            {"caps": {"commercial": "INTERNAL", "nato": "x"}},
            "caps: adds a nato cap that the parent does not have",
        ),
        *(
            ({"caps": {"commercial": to}}, f"caps: raises the commercial cap from INTERNAL to {to}")
            for to in ("CONFIDENTIAL", "UNKNOWN")
        ),
        (
            {"constraints": CONSTRAINTS | {"id_prefix": "file:///"}},
            "constraints: moves id_prefix outside file:///a",
        ),
        *(
            (
                {"constraints": CONSTRAINTS | {key: value}},
                f"constraints: {verb} the {key} constraint",
            )
            for key in ("kind", "host", "upstream")
            for verb, value in (("drops", ""), ("changes", "other"))
        ),
        ({"budget": {}}, "budget: drops the calls budget"),
        ({"budget": {"calls": 6}}, "budget: raises the calls budget from 5 to 6"),
    ],
)
def test_each_widening_is_named(child, expected):
    assert found({}, child) == [expected]


def test_what_is_equal_or_tighter_is_no_widening():
    tighter = {
        "tools": ["app__read"],
        "withheld": [],
        "max_tier": "READ_ONLY",
        "escalate_at": "READ_ONLY",
        "routine": [],
        "caps": {"commercial": "PUBLIC"},
        "constraints": CONSTRAINTS | {"id_prefix": "file:///a/b"},
        "budget": {"calls": 4, "spend": 1},
    }
    assert found({}, {}) == found({}, tighter) == []


def test_a_child_keeps_its_parents_constraints_exactly():
    assert found({"constraints": {}}, {"constraints": {"kind": "file"}}) == [
        "constraints: adds the kind constraint"
    ]


@pytest.mark.parametrize(("hierarchy", "level"), [("commercial", "PUBLIC"), ("gone", "GONE")])
def test_nothing_is_within_a_cap_whose_level_is_gone(hierarchy, level):
    assert found({"caps": {hierarchy: "GONE"}}, {"caps": {hierarchy: level}})


def reported(kind, before, after):
    def plan(config, item):
        return make_plan(config, items(**{kind: [item]}), [], merge=False, prune=False, home=None)

    saved = plan(config_of(0, {}, {}), before).items
    [edit] = plan(config_of(1, saved, dict.fromkeys(saved, 1)), after).edits
    return list(edit.widenings)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"daily": {"calls": 5}}, {}, "drops the calls daily ceiling"),
        (
            {"daily": {"calls": 5}},
            {"daily": {"calls": 6}},
            "raises the calls daily ceiling from 5 to 6",
        ),
        ({"max_session_hours": 8}, {}, "lengthens its sessions from 8 to 720 hours"),
        ({}, {"outage_cache_minutes": 5}, "lets it reuse decisions for 5 minutes of an outage"),
        ({}, {"allow_bearer": True}, "permits bearer tokens on a network"),
        ({"enabled": False}, {}, "enables it again"),
    ],
)
def test_loosening_an_agent_is_reported_and_is_not_contained(desk, before, after, expected):
    before, after = AGENT | before, AGENT | after
    assert (reported("agents", before, after), reported("agents", after, before)) == (
        [expected],
        [],
    )
    old, new = (convert(each, Agent) for each in (before, after))
    answers = (grant_containment(*pair, desk.rulebook).verdict for pair in ((new, old), (old, new)))
    assert list(answers) == ["not_contained", "contained"]


@pytest.mark.parametrize(
    ("kind", "before", "after", "expected"),
    [
        (
            "people",
            {"id": "a", "daily": {"spend": 5}},
            {"id": "a"},
            "drops the spend daily ceiling",
        ),
        ("settings", {"max_depth": 2}, {"max_depth": 3}, "allows chains of 3 delegations"),
        ("settings", {}, {"floor": "READ_ONLY"}, "lowers unknown programs to READ_ONLY"),
        (
            "settings",
            {"trust_table": {}},
            {"trust_table": {"DESTRUCTIVE": "CERTIFIED"}},
            "lets a CERTIFIED agent make DESTRUCTIVE calls",
        ),
    ],
)
def test_loosening_a_person_or_the_settings_is_reported(kind, before, after, expected):
    assert (reported(kind, before, after), reported(kind, after, before)) == ([expected], [])
