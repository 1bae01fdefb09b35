from collections import Counter
from datetime import UTC, datetime
from random import Random

import pytest

from remit.host.policy_checks import check_containment
from remit.pdp.config.model import Config, Policy
from remit.pdp.policy.containment import compare
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.starter import permit_policy
from tests.policy.calls import HOME, NOW, PERMIT_ALL, cedar, forbid_when, verdict
from tests.policy.random_rules import ANY_VALUES, random_call, random_rule
from tests.support import require_module

LOOSENESS = {"error": 0, "deny": 0, "hold": 1, "allow": 2}


@pytest.fixture(autouse=True)
def solver():
    require_module("cvc5")


def compared(candidate, baseline):
    """The verdict, after checking any example on engines of the test's own."""
    result = compare(candidate, baseline, (HOME,), NOW)
    assert bool(result.example) is (result.verdict == "not_contained")
    if example := result.example:
        sets = (PolicySet(side, HOME) for side in (candidate, baseline))
        ours, theirs = (LOOSENESS[verdict(s, example.request, example.target)] for s in sets)
        assert ours > theirs
    return result.verdict


def permit_when(condition):
    condition = condition.replace("$", "context.arguments")
    return cedar(f"permit (principal, action, resource) when {{ {condition} }};")


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("context.tier < 2", "context.tier <= 2"),
        ("resource.in_workspace", 'resource.in_workspace || resource.access == "read"'),
        ("$.amount <= 100", "$.amount < 101"),
        ("$.amount * 2 <= 199", '$.amount <= decimal("99.95")'),
        ("$.amount > 1 || $.amount <= 1", "$ has amount"),
        ('resource in Resource::"/srv/app"', 'resource in Resource::"/srv"'),
        ('resource in Resource::"/srv/app"', 'resource.id like "/srv/app*"'),
        ('resource in Resource::"/srv"', 'resource.kind == "file"'),
        ('resource in Resource::"table:hr.pay"', 'resource in Resource::"table:hr"'),
        ('resource.id == "mailto:a@b.example"', 'resource in Resource::"mailto:@b.example"'),
        ('resource.id like "/srv/*/a.md"', 'resource.id like "*.md"'),
        ('resource.id like "/srv/*" && resource.id like "*.md"', 'resource.id like "/srv*.md"'),
        ('action == Action::"files__read"', 'action in Action::"files"'),
        ('principal in Group::"a"', 'principal in [Group::"a", Person::"bo"]'),
        ('["reads"].containsAll(context.effects)', '!context.effects.contains("sends")'),
        ('context.provenance.state == "clean"', 'context.provenance.state != "traced"'),
        ("context.time.weekday < 6 && context.time.hour == 9", "context.time.hour >= 9"),
        ('$.to like "*@a.example"', '$.to like "*@*"'),
        ("$.owner == principal.id && context.reversible", "$.owner == principal.id"),
    ],
)
def test_narrowing_is_proved_and_widening_is_shown(narrow, wide):
    assert compared(permit_when(narrow), permit_when(wide)) == "contained"
    assert compared(permit_when(wide), permit_when(narrow)) == "not_contained"


def test_dropping_a_hold_widens_and_so_does_holding_what_was_denied():
    forbid = forbid_when("context.tier > 2")
    allows, holds, denies = (
        cedar(PERMIT_ALL + rest) for rest in ("", f"@escalate {forbid}", forbid)
    )
    assert compared(allows, holds) == compared(holds, denies) == "not_contained"
    assert compared(holds, allows) == compared(denies, holds) == "contained"


def test_an_example_has_nothing_special_that_it_does_not_need():
    defaults = list(DEFAULT_POLICIES)
    example = compare(defaults + cedar(PERMIT_ALL), defaults, (HOME,), NOW, 120).example
    assert (example.candidate, example.target.id) == ("allow", "file:///example")
    assert not example.request.has_credential and example.request.provenance.state == "clean"
    needed = compare(permit_when("context.carries_data"), [], (HOME,), NOW).example
    assert needed.request.carries_data


def test_removing_a_permit_that_could_fail_widens():
    failing = [*permit_when("$.x > 1"), Policy("all", cedar=PERMIT_ALL)]
    assert compared(failing[1:], failing) == "not_contained"


def test_a_later_expiry_widens():
    def until(offset):
        return [Policy("p", cedar=PERMIT_ALL, expires=datetime.fromtimestamp(NOW + offset, UTC))]

    assert compared(until(60), until(30)) == "not_contained"
    assert compared(until(30), until(60)) == compared(until(0), []) == "contained"


@pytest.mark.parametrize("dropped", DEFAULT_POLICIES, ids=lambda policy: policy.name)
def test_dropping_a_default_policy_widens(dropped):
    baseline = [*DEFAULT_POLICIES, permit_policy("all", person="ada")]
    assert compared([p for p in baseline if p is not dropped], baseline) == "not_contained"


def test_what_is_not_modelled_is_unknown():
    narrow, wide = (permit_when(f'ip($.host).isInRange(ip("10.0.0.0/{n}"))') for n in (16, 8))
    assert compared(narrow, wide) == compared(wide, narrow) == "unknown"
    assert compared(narrow, narrow) == "contained"
    assert compared(cedar("permit ("), wide) == "unknown"
    assert compare(wide, [], (HOME,), NOW, seconds=0).verdict == "unknown"


@pytest.mark.parametrize("seed", range(3))
def test_no_call_contradicts_contained(seed):
    rng, seen = Random(seed), Counter()
    for _ in range(30):
        shared = [random_rule(rng) for _ in range(rng.randrange(3))] + [random_rule(rng, "permit")]
        shared += [PERMIT_ALL] * rng.randrange(2)
        extras = [[random_rule(rng) for _ in range(rng.randrange(most))] for most in (2, 4)]
        sides = [cedar(*shared, *extra) for extra in extras]
        seen[found := compared(*sides)] += 1
        if found == "contained":
            candidate, baseline = (PolicySet(side, HOME) for side in sides)
            for call in (random_call(rng, ANY_VALUES) for _ in range(100)):
                assert LOOSENESS[verdict(candidate, *call)] <= LOOSENESS[verdict(baseline, *call)]
    assert min(seen["contained"], seen["not_contained"]) >= 5
    assert seen["unknown"] <= 3


async def test_the_comparison_runs_in_a_subprocess():
    wide, narrow = permit_policy("p"), permit_policy("p", upstream="files")
    result = await check_containment([wide], [narrow], Config(), HOME)
    assert (result.example.candidate, result.example.baseline) == ("allow", "deny")
    assert result.example.request.upstream != "files"
