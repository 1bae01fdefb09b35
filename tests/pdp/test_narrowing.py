import pytest
from msgspec import convert, to_builtins

from remit.pdp.config.labels import ranks_of
from remit.pdp.delegation.grants import Grant
from remit.pdp.delegation.narrowing import widenings

PARENT = {
    "tools": ["files__*", "git__status"],
    "withheld": ["files__move"],
    "max_tier": "INTERNAL_MODIFY",
    "escalate_at": "INTERNAL_MODIFY",
    "caps": {"nato": "CONFIDENTIAL"},
    "constraints": {"id_prefix": "file:///srv/app", "kind": "file"},
    "budget": {"calls": 10, "calls_per_tier": {"READ_ONLY": 5}},
}


def under(prefix, **others):
    return {"constraints": {"id_prefix": prefix, "kind": "file", **others}}


@pytest.mark.parametrize(
    ("change", "widened"),
    [
        ({}, None),
        ({"tools": []}, None),
        ({"tools": ["files__read*"], "withheld": []}, None),
        ({"tools": ["*"]}, "tools"),
        ({"tools": ["git__status*"]}, "tools"),
        ({"withheld": []}, "tools"),
        ({"max_tier": "READ_ONLY"}, None),
        ({"max_tier": "EXTERNAL_COMMS"}, "max_tier"),
        ({"escalate_at": "REASONING"}, None),
        ({"escalate_at": "DESTRUCTIVE"}, "escalate_at"),
        ({"escalate_at": "never"}, "escalate_at"),
        ({"caps": {"nato": "RESTRICTED"}}, None),
        ({"caps": {"nato": "SECRET"}}, "caps"),
        ({"caps": {"nato": "UNHEARD-OF"}}, "caps"),
        ({"caps": {}}, "caps"),
        ({"caps": {"nato": "RESTRICTED", "commercial": "PUBLIC"}}, "caps"),
        (under("file:///srv/app/src"), None),
        (under("file:///srv/app/s*"), None),
        (under("file:///srv/app*"), "constraints"),
        (under("file:///srv/app-old"), "constraints"),
        (under(""), "constraints"),
        (under("file:///srv/app", kind=""), "constraints"),
        (under("file:///srv/app", host="a.example"), "constraints"),
        ({"budget": {"calls": 1, "calls_per_tier": {"READ_ONLY": 5}, "spend": 1}}, None),
        ({"budget": {"calls": 11, "calls_per_tier": {"READ_ONLY": 5}}}, "budget"),
        ({"budget": {"calls": 10}}, "budget"),
    ],
)
def test_a_child_may_only_narrow(change, widened):
    parent, child = convert(PARENT, Grant), convert(PARENT | change, Grant)
    found = {dimension for dimension, _ in widenings(parent, child, ranks_of([]))}
    assert found == ({widened} if widened else set()), to_builtins(child)
