import sys
from datetime import UTC, datetime

import pytest

from remit.pdp.config.model import Policy
from remit.pdp.policy import policy_set as module
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Answer, Rule, SessionFacts
from tests.policy.calls import (
    HOME,
    NOW,
    PERMIT_ALL,
    cedar,
    forbid_when,
    policy_set,
    request,
    target,
    verdict,
)


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def judged(condition, **arguments):
    condition = condition.replace("$", "context.arguments.")
    return verdict(policy_set(PERMIT_ALL, forbid_when(condition)), request(arguments=arguments))


AWKWARD = [None, 1.5, 10**40, -1e300, float("nan"), "\ud800", {"\ud800": 1}, nested(300)]
AWKWARD += [{"__extn": {"fn": "unknown", "arg": "u"}}, [{"__expr": "1"}]]


def test_an_answer_names_every_rule_that_applied():
    policies = policy_set(
        f'{PERMIT_ALL}\n@id("ask") @escalate @reason("Be careful.") {forbid_when("true")}',
        forbid_when("true") + forbid_when("false"),
    )
    assert policies.evaluate(request(), [target()]) == [
        Answer((Rule("p0", "1"),), (Rule("p1", "1"),), (Rule("p0", "ask", "Be careful."),))
    ]


@pytest.mark.parametrize("value", AWKWARD, ids=range(len(AWKWARD)))
def test_a_value_that_cedar_cannot_hold_matters_only_to_rules_that_read_it(value):
    assert judged('$path == "/etc"', path="/srv", other=value) == "allow"
    assert judged("context.arguments has other", other=value) == "deny"
    assert judged('$other == "x"', other=value) == ("allow" if isinstance(value, str) else "error")
    assert judged('$other != "x"', other=value) == "deny"
    assert judged("$other > 1 || $other <= 1", other=value) in ("deny", "error")
    assert judged('$other like "*"', other=value) in ("deny", "error")


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("$x > 100", 99.5, "allow"),
        ("$x > 100", 100.0, "allow"),
        ("$x > 100", 100.5, "deny"),
        ("$x > 100", 1e3, "deny"),
        ("$x > 100", 10**30, "deny"),
        ("$x > 100", -(10**30), "allow"),
        ("100 <= $x", 99.999999999, "allow"),
        ("$x < 0", -1e-9, "deny"),
        ("$x == 100", 100.0, "deny"),
        ("$x == 100", 100.5, "allow"),
        ("[1, 2].contains($x)", 2.0, "deny"),
        ("$x * 3 > 100", 33.4, "deny"),
        ("$x * $x - 1 > 8", 3.0, "allow"),
        ('$x + decimal("0.2") == decimal("0.3")', 0.1, "deny"),
        ('$x.greaterThan(decimal("99.95"))', 99.95, "allow"),
        ('$x.greaterThan(decimal("99.95"))', 99.951, "deny"),
        ('decimal($x).greaterThan(decimal("1.5"))', "1.6", "deny"),
        ("$x > resource.label.rank", 0.5, "error"),
        ("$x > 100", "1000", "error"),
        ("$x > 100", True, "error"),
        ("$x > 100", None, "error"),
        ("$missing > 100", 1, "error"),
        ("context.arguments has missing && $missing > 100", 1, "allow"),
        ("$x has force && $x.force", '{"force": true}', "error"),
        ("$x has force && $x.force", None, "error"),
        ('$x == ["git", "status"]', ["git", "status"], "deny"),
        ('$x == ["git", "status"]', ["git", "push"], "allow"),
        ('$x == ["git", "status"]', ["status", "git"], "error"),
        ('$x != ["git", "status"]', ["git", "status", "git"], "error"),
        ('$x.contains("rm")', [None, 1.5, "rm"], "deny"),
        ("$x == principal", {"__entity": {"type": "Person", "id": "ada"}}, "allow"),
        ("$x.isLoopback()", {"__extn": {"fn": "ip", "arg": "127.0.0.1"}}, "error"),
        ('$x["__entity"] == 1', {"__entity": 1}, "deny"),
        ('$x has "__entity"', {"___entity": 1}, "allow"),
    ],
)
def test_arguments_mean_what_they_say(condition, value, expected):
    assert judged(condition, x=value) == expected


@pytest.mark.parametrize(
    ("condition", "meant", "other", "disguises"),
    [
        ("$x == true", True, False, ["true", 1, "yes", None, [True]]),
        ("false == $x", False, True, ["false", 0]),
        ("$x == 500", 500, 7.5, ["500", " 500", [500], True]),
        ('$x == "500"', "500", "7", [500, ["500"]]),
        ("[500, 501].contains($x)", 500, 7, ["500"]),
        ("$x.contains(500)", [500], [7], [["500"], [7, "500"]]),
        ('$x.containsAny(["1", "2"])', ["2"], [], [[2]]),
        ("$x.containsAll([1, 2])", [1, 2], [1], [[1, "2"]]),
        ("$x == [1, 2]", [1, 2], [3], [["1", "2"], "[1, 2]"]),
        ("$x == {force: true}", {"force": True}, {"force": False}, [{"force": "true"}]),
        ("$x == context.agent.trust", 3, 2, ["3"]),
        ("$x == $same", 500, 7, ["500"]),
        ("if $x == true then true else false", True, False, ["true"]),
    ],
)
def test_another_type_does_not_slip_past_a_restriction(condition, meant, other, disguises):
    full = condition.replace("$", "context.arguments.")
    for rules, stopped in (
        ([PERMIT_ALL, forbid_when(full)], "deny"),
        ([PERMIT_ALL, "@escalate " + forbid_when(full)], "hold"),
        ([f"permit (principal, action, resource) unless {{ {full} }};"], "deny"),
    ):
        policies = policy_set(*rules)
        found = [
            verdict(policies, request(arguments={"x": value, "same": 500}))
            for value in (meant, other, *disguises)
        ]
        assert found == [stopped, "allow", *["error"] * len(disguises)]


def test_a_permit_may_compare_an_argument_with_several_types():
    either = 'context.arguments.x == "all" || context.arguments.x == 5'
    policies = policy_set(f"permit (principal, action, resource) when {{ {either} }};")
    found = [verdict(policies, request(arguments={"x": value})) for value in ("all", 5, "5")]
    assert found == ["allow", "allow", "deny"]


def test_spending_is_compared_exactly():
    policies = policy_set(
        PERMIT_ALL, forbid_when("context.session.spent + context.arguments.x > 10")
    )
    assert policies.reads_session
    for amount, expected in ((0.1, "allow"), (0.11, "deny")):
        call = request(arguments={"x": amount}, session=SessionFacts(spent=9.9))
        assert verdict(policies, call) == expected
    assert not policy_set(forbid_when("context.tier > 1")).reads_session


def test_an_error_names_its_rule_and_quotes_no_argument():
    policies = policy_set(PERMIT_ALL, forbid_when("ip(context.arguments.host).isLoopback()"))
    [answer] = policies.evaluate(request(arguments={"host": "hunter2"}), [target()])
    assert [rule.policy for rule in answer.errors] == ["p1"]
    assert "hunter2" not in repr(answer)


@pytest.mark.parametrize(
    ("condition", "inside", "outside"),
    [
        ('resource in Resource::"/srv/app/secrets/"', "/srv/app/secrets/k", "/srv/app/secrets-old"),
        ('resource in Resource::"~/.ssh"', f"{HOME}/.ssh/id", "/srv/.ssh/id"),
        ('resource in Resource::"/srv/app*"', "/srv/app-old/a", "/srv/ap"),
        ('resource == Resource::"/srv/*"', "/srv/a", "/srv-old"),
        ('resource == Resource::"table:Salaries"', "table:salaries", "table:salaries.x"),
        ('resource in Resource::"HTTPS://A.example:443"', "https://a.example/x", "https://a.org/"),
        ('resource.id == "/srv/./a"', "/srv/a", "/srv/a/b"),
        ('["~/a", "/b/"].contains(resource.id)', "/b", "/a"),
        ('resource.id like "~/keys/*.pem"', f"{HOME}/keys/a/b.pem", f"{HOME}/keys.pem"),
        ('resource.id like "/srv/*"', "/srv/a", "/srv-old/a"),
        ('resource.id like "table:HR.*"', "table:hr.pay", "table:hrx"),
        ('resource.id like "https://*.example/*"', "https://a.example/x", "https://example/"),
        ('resource.id like "https://A.example/*"', "https://a.example/x", "https://a.example.org/"),
        ('resource.id like "mailto:*@a.example"', "mailto:x@a.example", "mailto:x@b.example"),
        ('resource.id like "mailto:boss@*"', "mailto:boss@a.example", "mailto:x@a.example"),
        ('resource.id like "https://a.example:*"', "https://a.example:81/", "https://a.example/"),
        ('resource.id like "github:Acme/*"', "github:acme/app", "github:acme-x/app"),
        ('resource.id like "tool:files/*"', "tool:files/read", "tool:mail/send"),
        ('resource.id like "*/a\\*b"', "/srv/a*b", "/srv/axb"),
    ],
)
def test_identities_may_be_typed_as_people_type_them(condition, inside, outside):
    policies = policy_set(PERMIT_ALL, forbid_when(condition))
    assert verdict(policies, on=target(inside)) == "deny"
    assert verdict(policies, on=target(outside)) == "allow"


def test_the_tilde_is_every_known_home():
    rules = cedar(forbid_when('resource in Resource::"~/.ssh"'))
    both = PolicySet(rules, HOME, other_homes=["/srv/bot", ""])
    assert both.prefixes == {f"file://{HOME}/.ssh", "file:///srv/bot/.ssh"}
    assert PolicySet(rules, "/root", previous=both).prefixes == {"file:///root/.ssh"}


def test_prefixes_are_the_identities_that_can_restrict():
    policies = policy_set(
        'permit (principal, action, resource in Resource::"/a")'
        ' unless { resource in Resource::"/b" };',
        'forbid (principal, action, resource in Resource::"/c")'
        ' unless { resource in Resource::"/d" };',
    )
    assert policies.prefixes == {"file:///b", "file:///c"}
    assert policies.with_exceptions == {"p0"}


def test_a_file_as_windows_saves_it_reads_the_same():
    text = f"\ufeff// one; two\r\n{PERMIT_ALL}\r\n{forbid_when('context.tier > 1')} // end"
    assert [verdict(policy_set(text), request(tier=n)) for n in (1, 2)] == ["allow", "deny"]


def test_long_rules_work():
    names = " || ".join(f"context.tier == {n}" for n in range(4, 250))
    assert verdict(policy_set(PERMIT_ALL, forbid_when(names)), request(tier=4)) == "deny"
    folders = ", ".join(f'Resource::"/f{n}"' for n in range(3000))
    policies = policy_set(PERMIT_ALL, forbid_when(f"resource in [{folders}]"))
    assert verdict(policies, on=target("/f2999/a")) == "deny"
    deepest = forbid_when("if false then false else " * 50 + "true")
    assert verdict(policy_set(PERMIT_ALL, deepest)) == "deny"


@pytest.mark.parametrize(
    "broken",
    [
        "permit (",
        "\ud800",
        forbid_when("(" * 5000 + "true" + ")" * 5000),
        forbid_when("1" + " + 1" * 50_000 + " > 0"),
        forbid_when("1" + " + 1" * 590 + " > 0"),
        forbid_when("if false then false else " * 590 + "true"),
        forbid_when("context" + '["a"]' * 590),
    ],
    ids=range(7),
)
def test_a_broken_policy_is_an_error_in_every_answer(broken):
    answers = policy_set(PERMIT_ALL, broken).evaluate(request(), [target(), target("table:a")])
    assert [[rule.policy for rule in answer.errors] for answer in answers] == [["p1"], ["p1"]]


def test_a_policy_whose_engine_is_missing_denies(monkeypatch):
    monkeypatch.setitem(sys.modules, "remit.pdp.policy.rego", None)
    policies = PolicySet([*cedar(PERMIT_ALL), Policy("r", rego="package remit")], HOME)
    [answer] = policies.evaluate(request(), [target()])
    assert "remit-gateway[rego]" in answer.errors[0].reason


def test_disabled_and_expired_policies_say_nothing():
    def at(offset):
        return datetime.fromtimestamp(NOW + offset, UTC)

    policies = PolicySet(
        [
            Policy("off", cedar=forbid_when("true"), enabled=False),
            Policy("broken", cedar="?", expires=at(0)),
            Policy("freeze", cedar=forbid_when("true"), expires=at(10)),
            Policy("loan", cedar=PERMIT_ALL, expires=at(20)),
        ],
        HOME,
    )
    found = [verdict(policies, request(now=NOW + offset)) for offset in (-1, 0, 10, 20)]
    assert found == ["error", "deny", "allow", "deny"]


def test_only_changed_policies_are_compiled_again(monkeypatch):
    first, compiled, original = (
        policy_set(PERMIT_ALL, forbid_when("true")),
        [],
        module.compile_policy,
    )
    monkeypatch.setattr(
        module, "compile_policy", lambda p, homes: compiled.append(p.name) or original(p, homes)
    )
    second = PolicySet(cedar(PERMIT_ALL, forbid_when("false")), HOME, first)
    assert (compiled, verdict(first), verdict(second)) == (["p1"], "deny", "allow")
