import asyncio
import signal

import msgspec
import pytest
import yaml

from remit.host import policy_checks
from remit.host.policy_checks import check_policies
from remit.pdp.config.model import Config, Pins, Policy
from remit.pdp.policy.checking import Checker, Surroundings
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from tests.policy.calls import HOME, PERMIT_ALL, cedar, forbid_when
from tests.support import manual

REFUND = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "order": {"$ref": "#/$defs/Order"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "extra": {},
        "loop": {"$ref": "#/properties/loop"},
        "odd": {"type": "object", "properties": 3, "required": True},
    },
    "required": ["amount", "order", "tags", "extra", "loop", "odd"],
    "$defs": {"Order": {"type": "object", "properties": {"id": {"type": "integer"}}}},
}
TOOLS = {"shop": {"refund": REFUND, "ping": {"type": "object", "properties": {}}}}
CHECKER = Checker(Surroundings((HOME,), TOOLS, {"nato": ("RESTRICTED", "SECRET")}))
ONE_TOOL, ONE_SERVER = 'action == Action::"shop__refund"', 'action in Action::"shop"'


def faults(condition, scope=ONE_TOOL):
    condition = condition.replace("$", "context.arguments")
    text = (
        f"// note\n{PERMIT_ALL}\nforbid (principal, {scope}, resource)\nwhen {{\n{condition}\n}};"
    )
    return [(str(fault), fault.line) for fault in CHECKER.faults(Policy("p", cedar=text))]


@pytest.mark.parametrize(
    ("condition", "scope"),
    [
        ("$.amount * 2 > 100", ONE_TOOL),
        ('$.amount.lessThan(decimal("0.5"))', ONE_TOOL),
        ('$ has note && $.note like "a*"', ONE_TOOL),
        ('!($ has note) || $.note == "a"', ONE_TOOL),
        ("if $.order has id then $.order.id > 1 else true", ONE_TOOL),
        ("$ has order.id && $.order.id > 1", ONE_TOOL),
        ('$.tags.containsAny(["a"]) || $.tags.isEmpty() || $.tags == []', ONE_TOOL),
        ("$.extra.anything > 1 && $.loop && $.odd.x", ONE_TOOL),
        ("$ has amount && $.amount > 1", ONE_SERVER),
        ('action.tool == "refund" && $.amount > 1', ONE_SERVER),
        ("$ has uri", ONE_SERVER),
        ("$ has later && $.later > 1", "action"),
        ("$.anything > 1", 'action == Action::"shop__new_tool"'),
        ("$.anything > 1", 'action in Action::"elsewhere"'),
        ('context.session.calls_by_tool has "a" && context.session.calls_by_tool.a > 1', "action"),
        ('ip(context.agent.name).isLoopback() && resource.label.level == "SECRET"', "action"),
    ],
)
def test_sound_rules_and_rules_about_unknown_tools_save(condition, scope):
    assert faults(condition, scope) == []


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("context.teir > 1", "`context` has no `teir`: did you mean `tier`?"),
        ("context has teir", "did you mean `tier`"),
        ("resource.label.rnk > 1", "did you mean `rank`"),
        ('context.tier == "READ_ONLY"', '`context.tier` is a number and `"READ_ONLY"` is text'),
        ("context.tier", "true or false is needed"),
        ("context.tier.rank > 1", "not a record"),
        ('context.effects.contains("send")', "did you mean `sends`"),
        ('["read", "writes"].contains(resource.access)', "did you mean `write`"),
        ('resource.label.level == "secret"', "did you mean `SECRET`"),
        ("context.session.calls_by_tier.DESTRUCTIVE > 1", "may be missing"),
        ("$.amuont > 1", "for shop__refund, `context.arguments` has no `amuont`: did you mean"),
        ("$ has amuont && $.amuont > 1", "no tool of this rule has an argument `amuont`"),
        ('$.amount like "1*"', "is a number, but text is needed"),
        ('$.note == "a"', "put `context.arguments has note &&` before it"),
        ('$ has note || $.note == "a"', "may be missing"),
        ("$ has note && $.note > 1", "is text, but a number is needed"),
        ("$.order.id > 1", "`context.arguments.order has id &&`"),
        ("$.tags.contains(1)", "cannot be compared"),
        ("$.amount > 1.5", 'write a fraction as decimal("1.5")'),
        ("1 + * 2", "unexpected token `*`"),
        ("nope(1)", "not a valid function"),
        ('principal == User::"ada"', "`User` is not one of the types"),
        ('principal == Group::"ops"', "never equal to a group"),
        ('resource in Group::"ops"', "`resource` is never a Group"),
        ('resource in Resource::"secrets"', "neither an absolute path"),
    ],
)
def test_a_fault_is_refused_with_its_line(condition, message):
    [(found, line)] = faults(condition)
    assert message in found
    assert line == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("permit (principal, action, resource)", "end with `;`"),
        ("permit (principal == ?principal, action, resource);", "templates"),
        (f"@escalate {PERMIT_ALL}", "belongs on a `forbid`"),
        ("@escalte " + forbid_when("true"), "did you mean `@escalate`"),
        ('@escalate("false") ' + forbid_when("true"), "takes no text"),
        (f'@id("a") {PERMIT_ALL} @id("a") {PERMIT_ALL}', "two rules have the id"),
        (forbid_when('resource.id like "secrets/*"'), "neither an absolute path"),
        (forbid_when('[["a", "b"]].contains(context.arguments.x)'), "order of a list"),
        (forbid_when("context.arguments.amount > 1"), "for shop__ping"),
    ],
)
def test_a_rule_that_cannot_mean_what_it_says_is_refused(text, message):
    [fault] = CHECKER.faults(Policy("p", cedar=text))
    assert message in str(fault)


def test_the_tilde_needs_a_home_except_in_the_defaults():
    homeless = Checker(Surroundings(()))
    [fault] = homeless.faults(Policy("p", cedar=forbid_when('resource in Resource::"~/a"')))
    assert "no home folder is known" in str(fault)
    assert [f for p in DEFAULT_POLICIES for c in (homeless, CHECKER) for f in c.faults(p)] == []


async def test_saving_checks_against_the_pinned_tools():
    config = Config(pins={"shop": Pins("shop", {"refund": {"inputSchema": REFUND}})})
    when = '[{"field": "context.arguments.note", "op": "<", "value": 1}]'
    rule = f'[\n{{"effect": "forbid", "when": {when}}}]'
    policies = [*cedar(PERMIT_ALL, "\n" + forbid_when("(" * 5000)), Policy("j", json=rule)]
    found = await check_policies(policies, config, HOME)
    assert [(problem.key, problem.path, problem.line) for problem in found] == [
        ("p1", ("cedar",), 2),
        ("j", ("json",), 2),
    ]


@pytest.mark.parametrize(
    ("fate", "message"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "took over 0.2 seconds")]
)
async def test_a_parser_that_dies_or_stalls_refuses_the_policy(monkeypatch, fate, message):
    workers = []

    def doomed(*args):
        workers.append(asyncio.subprocess.Process(*args))
        workers[0].send_signal(fate)
        return workers[0]

    monkeypatch.setattr("remit.host.workers.Process", doomed)
    if fate is signal.SIGSTOP:
        monkeypatch.setattr(policy_checks, "PATIENCE_SECONDS", 0.2)
    [problem] = await check_policies(cedar(PERMIT_ALL), Config(), HOME)
    assert message in problem.message
    assert await asyncio.wait_for(workers[0].wait(), 60) is not None


def test_the_examples_in_the_manual_save():
    blocks = manual.blocks("policies")
    assert [language for language, _ in blocks] == ["yaml", "cedar", "json"]
    examples = msgspec.convert(yaml.safe_load(blocks[0][1])["policies"], list[Policy])
    examples += [Policy("p", **{language: text}) for language, text in blocks[1:]]
    assert [fault for policy in examples for fault in CHECKER.faults(policy)] == []
