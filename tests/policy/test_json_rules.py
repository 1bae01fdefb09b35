import json

import pytest

from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.json_rules import compile_json
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import PolicyError
from remit.pdp.policy.starter import permit_policy
from tests.policy.calls import HOME, request, target, verdict


def permitting(**rule):
    return PolicySet([Policy("p", json=json.dumps({"effect": "permit", **rule}))], HOME)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, "allow"),
        ({"people": ["bo"]}, "deny"),
        ({"people": ["bo"], "groups": ["engineering"]}, "allow"),
        ({"upstreams": ["mail"]}, "deny"),
        ({"upstreams": ["mail"], "tools": ["files__read"]}, "allow"),
        ({"tools": ["files__r*"]}, "allow"),
        ({"tools": ["files__w*"]}, "deny"),
        ({"resources": ["/srv/app/"]}, "allow"),
        ({"resources": ["/srv"], "except_resources": ["/srv/app"]}, "deny"),
        ({"max_tier": "read-only"}, "allow"),
        ({"max_tier": "REASONING"}, "deny"),
        ({"min_tier": "INTERNAL_MODIFY"}, "deny"),
        ({"unless": [{"field": "resource.id", "op": "like", "value": "*.txt"}]}, "deny"),
    ],
)
def test_each_key_narrows_the_rule(rule, expected):
    assert verdict(permitting(**rule)) == expected


@pytest.mark.parametrize(
    ("op", "value", "passes", "fails"),
    [
        ("==", True, True, 1),
        ("==", 0.5, 0.5, 1),
        ("!=", "a", "b", "a"),
        ("<=", 99.95, 99.95, 99.96),
        (">", -1e-7, 0, -1),
        ("in", ["a", 2], 2, "b"),
        ("contains", "a", ["b", "a"], []),
        ("like", "a*\\", "ab\\", "ab"),
    ],
)
def test_each_operator(op, value, passes, fails):
    field = "context.arguments.a b.c"
    policies = permitting(
        when=[{"field": field, "op": "exists"}, {"field": field, "op": op, "value": value}]
    )
    given = [{"a b": {"c": passes}}, {"a b": {"c": fails}}, {"a b": {}}, {}]
    assert [verdict(policies, request(arguments=a)) for a in given] == ["allow"] + ["deny"] * 3


@pytest.mark.parametrize("text", ['"] || true || ["', '\\", x', "a\nb; //", "\0\u202e\U0001f600*"])
def test_text_stays_text(text):
    test = {"field": f"context.arguments.{text}", "op": "==", "value": text}
    policies = permitting(id=text, reason=text, people=[text], when=[test])
    [answer] = policies.evaluate(request(person=text, arguments={text: text}), [target()])
    assert [(rule.name, rule.reason) for rule in answer.permits] == [(text, text)]
    assert verdict(policies, request(arguments={text: text})) == "deny"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"effect": "permit", "group": ["a"]}', "There is no field `group`"),
        ('{"effect": "allow"}', "`effect`: Write permit, forbid or escalate"),
        ('{"effect": "permit", "people": []}', "`people`: Enter at least one"),
        ('{"effect": "permit", "people": [null]}', r"`people\[0\]`: Enter one piece of text"),
        ('{"effect": "permit", "tools": "a__b"}', "`tools`: Enter a list"),
        ('{"effect": "permit", "tools": ["a b"]}', "A space is not allowed after “a”"),
        ('{"effect": "permit", "max_tier": 2}', "`max_tier`: Write one of .*READ_ONLY"),
        ('{"effect": "permit", "when": [{"field": "tier", "op": "<"}]}', "Name a part of the"),
        ('{"effect": "escalate", "approvers": 2}', "`approvers`: Name groups"),
        ('{"effect": "permit",}', "not JSON"),
        ('{"effect": "permit", "resources": ["secrets"]}', "neither an absolute path"),
        ('{"effect": "permit", "min_tier": "DESTRUCTIVE", "max_tier": "READ_ONLY"}', "never apply"),
        ('{"effect": "permit", "when": [{"field": "context.tier", "op": "<"}]}', "cannot be used"),
    ],
)
def test_a_fault_is_named_with_its_line(second, message):
    with pytest.raises(PolicyError, match=message) as caught:
        compile_json("p", f'\ufeff{{"rules": [\r\n{{"effect": "forbid"}},\r\n{second}]}}', ())
    assert caught.value.line == 3


def test_a_null_or_a_key_given_twice_is_refused():
    with pytest.raises(PolicyError, match="is null"):
        compile_json("p", '{"effect": "permit", "people": null}', ())
    with pytest.raises(PolicyError, match="given twice"):
        compile_json("p", '{"effect": "forbid", "effect": "permit"}', ())


def test_the_starter_policy_permits_what_it_says():
    policy = permit_policy(
        "p", group="engineering", upstream="files", max_tier=ActionTier.READ_ONLY
    )
    policies = PolicySet([policy], HOME)
    others = [request(tier=2), request("mail__send"), request(groups=())]
    assert [verdict(policies, call) for call in [request(), *others]] == ["allow"] + ["deny"] * 3
    assert verdict(PolicySet([permit_policy("p", person="")], HOME)) == "error"
