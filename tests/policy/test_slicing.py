"""Slicing never changes what Cedar would say, given the source text and the whole request."""

import re
from collections import Counter
from random import Random

import cedarpy
import pytest

from remit.catalog.tiers import ActionTier
from remit.pdp.policy.cedar import compiler
from remit.pdp.policy.document import document
from tests.policy.calls import PERMIT_ALL, forbid_when, policy_set, request, target, verdict
from tests.policy.random_rules import random_call, random_rule


def whole_set_cedar(rules, call, on):
    """Cedar's decision, the rules behind it and the rules that failed."""
    facts = document(call, on)
    related = {
        "principal": ("Person", "Group", call.groups),
        "action": ("Action", "Action", [call.upstream]),
        "resource": ("Resource", "Resource", facts["resource"]["ancestors"][1:]),
    }
    query = {name: {"type": related[name][0], "id": facts[name]["id"]} for name in related}
    entities = [
        {"uid": query[name], "attrs": facts[name], "parents": [{"type": kind, "id": p} for p in ps]}
        for name, (_, kind, ps) in related.items()
    ]
    result = cedarpy.is_authorized({**query, "context": facts["context"]}, rules, entities)
    assert result.decision is not cedarpy.Decision.NoDecision
    failed = (re.search(r"policy(\d+)", error)[1] for error in result.diagnostics.errors)
    deciding = (reason.removeprefix("policy") for reason in result.diagnostics.reasons)
    return result.allowed, set(deciding), set(failed)


@pytest.mark.parametrize("seed", range(4))
def test_slices_answer_as_the_whole_set_does(seed, monkeypatch):
    monkeypatch.setattr(compiler, "strict", lambda node, _: node)
    rng, seen = Random(seed), Counter()
    for _ in range(30):
        texts = [random_rule(rng) for _ in range(rng.randrange(1, 9))]
        sliced, whole = policy_set(*texts), cedarpy.PolicySet.from_str("\n".join(texts))
        for _ in range(15):
            call, first = random_call(rng)
            targets = [first, random_call(rng)[1]]
            for on, answer in zip(targets, sliced.evaluate(call, targets), strict=True):
                refusing = answer.forbids + answer.escalates
                assert whole_set_cedar(whole, call, on) == (
                    bool(answer.permits) and not refusing,
                    {rule.policy[1:] for rule in refusing or answer.permits},
                    {rule.policy[1:] for rule in answer.errors},
                ), (texts, call, on)
                seen[outcome := verdict(sliced, call, on)] += 1
                if outcome in ("allow", "hold"):
                    for action in (call.action, None):
                        person = (call.person, call.groups)
                        assert sliced.could_permit(*person, call.upstream, action, call.tier)
    assert seen.keys() == {"allow", "hold", "deny", "error"}


def test_checking_types_only_ever_adds_errors(monkeypatch):
    rng, added = Random(1), 0
    texts = [text for _ in range(300) if "arguments" in (text := random_rule(rng))]
    checked = policy_set(*texts)
    monkeypatch.setattr(compiler, "strict", lambda node, _: node)
    plain = policy_set(*texts)
    for _ in range(100):
        call, on = random_call(rng)
        [ours], [theirs] = checked.evaluate(call, [on]), plain.evaluate(call, [on])
        failed = {rule.policy for rule in ours.errors}
        assert set(theirs.errors) <= set(ours.errors)
        added += len(ours.errors) - len(theirs.errors)
        for part in ("permits", "forbids", "escalates"):
            expected = tuple(r for r in getattr(theirs, part) if r.policy not in failed)
            assert getattr(ours, part) == expected
    assert added


def test_targets_in_one_slice_are_judged_apart_when_a_rule_reads_their_ids():
    policies = policy_set(PERMIT_ALL, forbid_when("resource.id == context.arguments.locked"))
    call = request(arguments={"locked": "file:///b"})
    answers = policies.evaluate(call, [target("/a"), target("/b"), target("/c")])
    assert [bool(answer.forbids) for answer in answers] == [False, True, False]


@pytest.mark.parametrize(
    ("rules", "action", "expected"),
    [
        ([], "files__read", False),
        (['permit (principal in Group::"support", action, resource);'], "files__read", False),
        (['permit (principal, action in Action::"mail", resource);'], None, False),
        (['permit (principal, action == Action::"files__write", resource);'], None, True),
        (['permit (principal, action == Action::"files__write", resource);'], "files__read", False),
        (["permit (principal, action, resource) when { context.tier < 2 };"], None, False),
        (["permit (principal, action, resource) when { context.arguments.x };"], None, True),
        ([PERMIT_ALL, forbid_when("context.tier >= 2")], None, False),
        ([PERMIT_ALL, "@escalate " + forbid_when("context.tier >= 2")], None, True),
        ([PERMIT_ALL, forbid_when('resource in Resource::"/etc"')], None, True),
        (["not Cedar"], None, True),
    ],
)
def test_could_permit_is_false_only_when_certain(rules, action, expected):
    found = policy_set(*rules).could_permit(
        "ada", ("engineering",), "files", action, ActionTier.INTERNAL_MODIFY
    )
    assert found is expected
