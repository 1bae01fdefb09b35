import re

import pytest
from click.testing import CliRunner

from remit.commands.policy import policy as command
from remit.pdp.config.model import Policy
from remit.pdp.policy.request import PolicyError, Rule, SessionFacts
from remit.pdp.policy.xacml import compile_policy
from remit.pdp.policy.xacml.adapter import ESCALATE
from remit.pdp.policy.xacml.attributes import ACTION, ENVIRONMENT, INTERMEDIARY, RESOURCE, SUBJECT
from remit.pdp.policy.xacml.elements import NAMESPACE
from tests.engines.requests import call, outcome
from tests.engines.xacml_text import (
    apply,
    bag,
    duty,
    function,
    one,
    policy,
    policy_set,
    rule,
    target,
    value,
)
from tests.support.manual import examples

STANDARD = "urn:oasis:names:tc:xacml:"
AMOUNT = "context.arguments.amount"
LARGE = apply("double-greater-than", one(AMOUNT, "double"), value(100, "double"))
TRUE = value("true", "boolean")


def compiled(source):
    return compile_policy(Policy(name="p", xacml=source), "/home/dev")


def holds(condition, *arguments, **changes):
    answer = compiled(policy(rule("Permit", condition))).evaluate(call(*arguments, **changes))
    return {"permit": True, "nothing": False}.get(outcome(answer), "error")


@pytest.mark.parametrize(
    ("category", "name", "kind", "expected"),
    [
        (SUBJECT, f"{STANDARD}1.0:subject:subject-id", "string", "alice"),
        (SUBJECT, f"{STANDARD}2.0:subject:role", "string", "support"),
        (INTERMEDIARY, f"{STANDARD}1.0:subject:subject-id", "string", "coder"),
        (ACTION, f"{STANDARD}1.0:action:action-id", "string", "files__read"),
        (RESOURCE, f"{STANDARD}1.0:resource:resource-id", "anyURI", "file:///srv/app/a.txt"),
        (RESOURCE, f"{STANDARD}2.0:resource:resource-ancestor-or-self", "string", "file:///srv"),
        (ENVIRONMENT, f"{STANDARD}1.0:environment:current-time", "time", "10:30:00+01:00"),
        (ENVIRONMENT, f"{STANDARD}1.0:environment:current-date", "date", "2026-01-01"),
        (None, "context.tier", "integer", 1),
        (None, "context.reversible", "boolean", "true"),
        (None, "context.session.calls_by_tool.files__read", "integer", 4),
        (None, "resource.label.rank", "integer", -1),
        (None, "context.arguments.rows.to", "rfc822Name", "bo@example.com"),
        (None, "context.arguments.a%2Eb", "double", 2),
    ],
)
def test_the_request_is_given_as_attributes(category, name, kind, expected):
    arguments = {"rows": [{}, {"to": ["bo@EXAMPLE.com"]}], "a.b": 2}
    condition = apply(f"{kind}-is-in", value(expected, kind), bag(name, kind, category))
    session = SessionFacts(calls_by_tool={"files__read": 4})
    assert holds(condition, arguments, session=session) is True
    assert compiled(policy(rule("Deny", condition))).reads_session == ("session" in name)


@pytest.mark.parametrize("amount", ["500", None, True, {"value": 500}, [1, "500"], 10**400])
@pytest.mark.parametrize("algorithm", ["deny-overrides", "permit-unless-deny", "first-applicable"])
def test_an_argument_of_another_type_does_not_slip_past_a_rule(amount, algorithm):
    large = target(("double-less-than", value(100, "double"), bag(AMOUNT, "double")))
    engine = compiled(policy(rule("Deny", extra=large), rule("Permit"), algorithm=algorithm))
    assert outcome(engine.evaluate(call({"amount": amount}))) == "error"
    assert outcome(engine.evaluate(call({"amount": 100.5}))) == "forbid"
    assert outcome(engine.evaluate(call({"amount": 5, "other": amount}))) == "permit"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([rule("Permit", extra=duty(ESCALATE, "Permit"))], "permit and escalate"),
        ([rule("Permit"), rule("Permit", extra=duty(ESCALATE, "Permit"))], "permit and escalate"),
        ([rule("Deny", extra=duty(ESCALATE, "Deny"))], "escalate"),
        ([rule("Deny", extra=duty(ESCALATE, "Deny")), rule("Permit")], "permit and escalate"),
        ([rule("Deny", extra=duty(ESCALATE, "Deny")), rule("Deny")], "forbid"),
        ([rule("Permit", extra=duty("urn:example:encrypt", "Permit"))], "forbid"),
        ([rule("Permit"), duty("urn:example:encrypt", "Permit")], "forbid"),
        ([rule("Permit"), duty("urn:example:log", "Deny")], "permit"),
        ([rule("Permit", extra=duty("urn:example:hint", "Permit", kind="Advice"))], "permit"),
    ],
)
def test_obligations(rules, expected):
    assert outcome(compiled(policy(*rules)).evaluate(call())) == expected


def test_an_answer_names_the_rule_and_its_reason():
    advice = duty("urn:example:why", "Deny", "Too much.", "Advice")
    engine = compiled(policy_set(policy(rule("Deny", LARGE, advice, name="limit"))))
    assert engine.evaluate(call({"amount": 101})).forbids == (Rule("p", "limit", "Too much."),)


def test_skipping_rules_by_their_target_keeps_their_order_and_their_errors():
    def only(colour):
        return target(("string-equal", value(colour), bag("context.arguments.c", must="true")))

    rules = rule("Deny", extra=only("red")), rule("Permit"), rule("Deny", extra=only("blue"))
    engine = compiled(policy(*rules, algorithm="first-applicable"))
    calls = {"c": "red"}, {"c": "blue"}, {"c": ["blue", "red"]}, {}, {"c": 1}
    outcomes = [outcome(engine.evaluate(call(arguments))) for arguments in calls]
    assert outcomes == ["forbid", "permit", "forbid", "error", "error"]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("integer-divide", [(-7, "integer"), (2, "integer")], (-3, "integer")),
        ("integer-mod", [(-7, "integer"), (2, "integer")], (-1, "integer")),
        ("round", [(2.5, "double")], (2, "double")),
        ("string-concatenate", [("a",), ("b",), ("c",)], ("abc",)),
        ("string-from-dayTimeDuration", [("-PT36H0.5S", "dayTimeDuration")], ("-P1DT12H0.5S",)),
        ("dateTime-from-string", [("2026-01-01T24:00:00",)], ("2026-01-02T00:00:00Z", "dateTime")),
        (
            "date-add-yearMonthDuration",
            [("2024-01-31", "date"), ("P1M", "yearMonthDuration")],
            ("2024-02-29", "date"),
        ),
        (
            "time-in-range",
            [("01:00:00", "time"), ("22:00:00", "time"), ("06:00:00", "time")],
            ("true", "boolean"),
        ),
        ("string-regexp-match", [(r"^\w[\d]$",), ("é٣",)], ("true", "boolean")),
    ],
)
def test_functions(name, arguments, expected):
    result = apply(name, *(value(*argument) for argument in arguments))
    kind = expected[1] if expected[1:] else "string"
    assert holds(apply(f"{kind}-equal", result, value(*expected))) is True


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    condition = apply("string-regexp-match", value("^(a+)+$"), one("context.arguments.text"))
    assert holds(condition, {"text": "a" * 100_000 + "b"}) is False


def test_comparing_two_large_bags_is_an_error():
    words = bag("context.arguments.words")
    condition = apply("any-of-any", function("string-less-than"), words, words)
    assert holds(condition, {"words": ["a"] * 100}) is False
    assert holds(condition, {"words": ["a"] * 1000}) == "error"


def variable(name, expression):
    return f'<VariableDefinition VariableId="{name}">{expression}</VariableDefinition>'


def reference(name):
    return f'<VariableReference VariableId="{name}"/>'


def test_variables():
    engine = compiled(policy(rule("Deny", reference("large")), variable("large", LARGE)))
    assert [outcome(engine.evaluate(call({"amount": n}))) for n in (1, 101)] == [
        "nothing",
        "forbid",
    ]


def denying(attribute):
    return policy(rule("Deny", apply("string-is-in", value("x"), attribute)))


DOUBLING = [variable(n + 1, apply("and", reference(n), reference(n))) for n in range(25)]
REFUSED = {
    "DOCTYPE": '\n<!DOCTYPE Policy [<!ENTITY a "b">]>' + policy(),
    "not well-formed": policy(rule("Deny", value("x").replace("x<", "&a;<"))),
    "nested more than 64": policy("<a>" * 100 + "</a>" * 100),
    "expected XACML 3.0": "\n" + policy().replace("3.0:core:schema:wd-17", "2.0:policy:schema:os"),
    "<Conditon> is not supported": policy(rule("Permit", extra="<Conditon/>")),
    "only one <Condition>": policy(rule("Permit", TRUE, "<Condition/>")),
    "either Permit or Deny": policy(rule("deny")),
    "circular": policy(variable("a", reference("a"))),
    "over 100000 parts": policy("".join([variable(0, TRUE), *DOUBLING])),
    "has no `name`": denying(bag("principal.name")),
    "is of the type integer": denying(bag("context.tier")),
    "in the category": denying(bag(f"{STANDARD}1.0:action:action-id", category=RESOURCE)),
    "supplies no attribute": denying(bag("urn:example:age", category=SUBJECT)),
    "<AttributeSelector> is not supported": denying("<AttributeSelector/>"),
    "takes (string, string[])": denying(value("x")),
    "regular expression": policy(rule("Deny", apply("string-regexp-match", value("("), value("")))),
    "cannot refer": policy_set("<PolicyIdReference>q</PolicyIdReference>"),
    'write "file:///home/dev/.ssh"': policy(
        rule("Deny", apply("string-is-in", value("~/.ssh/"), bag("resource.ancestors")))
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_policy_is_refused_with_its_line(message):
    with pytest.raises(PolicyError, match=re.escape(message)) as refusal:
        compiled(REFUSED[message])
    assert refusal.value.line == 2


def test_a_policy_as_an_editor_saves_it():
    source = '\ufeff\n<?xml version="1.0" encoding="UTF-16"?>\n' + policy(rule("Permit"))
    assert outcome(compiled(source.replace("\n", "\r\n")).evaluate(call())) == "permit"


def test_the_example_in_the_docs():
    engine = compiled(*examples("policy-languages", "xml"))
    calls = (call({"amount": amount}, action="shop__refund") for amount in (20, 100.01))
    assert [outcome(engine.evaluate(each)) for each in calls] == ["permit", "permit and escalate"]


def run(folder, request, **policies):
    (folder / "request.xml").write_text(request, encoding="utf-16")
    for name, source in policies.items():
        (folder / f"{name}.xml").write_text(source, encoding="utf-8-sig")
    return CliRunner().invoke(command, ["xacml", f"{folder}/root.xml", f"{folder}/request.xml"])


EMPTY_REQUEST = f'<Request xmlns="{NAMESPACE}"/>'


def test_the_command_follows_references_and_prints_obligations(tmp_path):
    root = policy_set("<PolicyIdReference>p</PolicyIdReference>")
    other = policy(rule("Permit", extra=duty("urn:example:log", "Permit", "Why.")))
    result = run(tmp_path, EMPTY_REQUEST, root=root, other=other)
    assert result.output == "Permit\nObligation urn:example:log\n  urn:remit:reason = Why.\n"


def test_the_command_explains_an_indeterminate(tmp_path):
    result = run(tmp_path, EMPTY_REQUEST, root=policy(rule("Deny", LARGE)))
    assert result.output.splitlines() == [
        "Indeterminate",
        "Status processing-error: r: one-and-only was given 0 values",
    ]


def test_the_command_names_the_faulty_file(tmp_path):
    result = run(tmp_path, "<Request>", root=policy())
    assert result.exit_code == 1
    assert "request.xml, line 1: not well-formed" in result.output
    looped = policy_set("<PolicySetIdReference>s</PolicySetIdReference>")
    assert "circular" in run(tmp_path, EMPTY_REQUEST, root=looped).output
