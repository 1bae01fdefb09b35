"""Each way that a grant or an agent can come to allow more, in the words that report it."""

import pytest
from msgspec import convert

from remit.pdp.config.labels import ranks_of
from remit.pdp.delegation.grants import Grant
from remit.pdp.delegation.narrowing import widenings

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
