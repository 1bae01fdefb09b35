import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.pdp.config.model import Policy
from remit.pdp.policy.request import PolicyError, Rule
from tests.engines.requests import call, outcome
from tests.support import ROOT, require_module
from tests.support.manual import examples

require_module("regorus")

from remit.pdp.policy.rego import adapter, compile_policy  # noqa: E402


def compiled(rules):
    """The rules start on line 2."""
    source = f"package any.name_at_all import input.context.arguments as a\n{rules}"
    return compile_policy(Policy(name="p", rego=source), "/home/dev")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("allow := true", "permit"),
        ("default allow := false", "nothing"),
        ("allow if a.missing", "nothing"),
        ('allow contains "staff may" if "staff" in input.principal.groups', "permit"),
        ("allow contains x if { some x in [] }", "nothing"),
        ("allow := true\ndeny if input.context.tier > 0", "forbid"),
        ('deny["no"] if true', "forbid"),
        ('deny := "no"', "forbid"),
        ('allow := true\nescalate contains "ask"', "permit and escalate"),
        ('allow := "false"', "error"),
        ("allow := 1", "error"),
        ("allow contains false", "error"),
        ("allow := true\ndeny := null", "error"),
        ("allow := true\ndeny if 1 / 0 == 1", "error"),
    ],
)
def test_verdicts(rules, expected):
    assert outcome(compiled(rules).evaluate(call())) == expected


def test_messages_become_reasons():
    engine = compiled('deny contains sprintf("%s may not", [input.principal.id])')
    assert engine.evaluate(call()).forbids == (Rule("p", "deny", "alice may not"),)


@pytest.mark.parametrize(
    "test", ["startswith([a.x], a.x)", "to_number(a.x)", "regex.match(a.x, a.x)"]
)
def test_an_error_gives_the_line_and_never_the_argument(test):
    [error] = compiled(f"allow := true\ndeny if {test}").evaluate(call({"x": "(hunter2"})).errors
    assert error.reason.startswith("line 3: ")
    assert "hunter2" not in error.reason


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize("awkward", [2**64 + 1, [-(10**30)], "\ud800", nested(200)], ids=type)
def test_an_argument_that_rego_cannot_hold_fails_only_a_policy_that_reads_it(awkward):
    engine = compiled("allow := true\ndeny if a.x == 5")
    assert outcome(engine.evaluate(call({"x": awkward}))) == "error"
    assert outcome(engine.evaluate(call({"x": "a:" + "1" * 30, "y": awkward}))) == "permit"


DOUBLING_CALLS = "".join(f"f{n + 1}(x) := [f{n}(x), f{n}(x)]\n" for n in range(22))
DOUBLING_ARRAYS = "".join(f"x{n + 1} := array.concat(x{n}, x{n}); " for n in range(40))


@pytest.mark.parametrize(
    "rules",
    [
        "deny if { some x in a.items; some y in a.items; some z in a.items; x < y; y < z }",
        "deny if { a.items[i] == a.items[j]; a.items[i] != a.items[k] }",
        "deny if { every x in a.items { every y in a.items { x == y } } }",
        "deny if { some x in a.items; contains(a.text, x) }",
        'deny if { some x in a.items; "z" in a.items }',
        "deny if count(numbers.range(1, a.n)) < 0",
        'deny if replace(a.text, "a", a.text) == ""',
        'deny if concat(a.text, a.items) == ""',
        f"f0(x) := x\n{DOUBLING_CALLS}deny if f22(1) == 0",
        f"deny if {{ x0 := [1]; {DOUBLING_ARRAYS} x40 == [] }}",
    ],
    ids=lambda rules: rules[:60],
)
def test_an_evaluation_that_would_run_away_is_stopped(rules):
    engine = compiled(rules)
    arguments = {"items": ["b"] * 5_000, "text": "a" * 500_000, "n": 10**12}
    [error] = engine.evaluate(call(arguments)).errors
    assert "steps" in error.reason


def test_the_resources_of_a_call_share_one_allowance():
    engine = compiled("allow if every x in a.items { x != input.resource.id }")
    document = call({"items": ["b"] * 1_000})
    outcomes = list(map(outcome, engine.answers([document] * 100)))
    assert (outcomes[0], outcomes[-1]) == ("permit", "error")
    light = compiled('allow if endswith(input.resource.id, "")')
    assert set(map(outcome, light.answers([call()] * 5_000))) == {"permit"}


@pytest.mark.parametrize(
    "rules",
    [
        'allow if object.get(a, "n", 0) < 5',
        'allow if object.get(input.context.arguments, ["n"], 0) < 5',
        'allow if object.get(input.context, ["arguments", "n"], 0) < 5',
        'args := input.context.arguments\nallow if object.get(args, "n", 0) < 5',
        "allow if { args := input.context.arguments; count([1 | args.n >= 5]) == 0 }",
    ],
)
def test_looking_up_one_argument_reads_no_other(rules):
    engine = compiled(rules)
    assert outcome(engine.evaluate(call({"n": 1, "other": 10**30}))) == "permit"
    assert outcome(engine.evaluate(call({"other": 10**30}))) == "permit"
    assert outcome(engine.evaluate(call({"n": 7}))) == "nothing"
    assert outcome(engine.evaluate(call({"n": 10**30}))) == "error"


def test_another_name_for_the_arguments_has_them_all():
    for rules in (
        "args := input.context.arguments\ndeny if { some k; args[k] == 2 }",
        "f(x) := x.b\ndeny if { args := input.context.arguments; f(args) == 2 }",
        "deny if { args := input.context.arguments; more := args; more.b == 2 }",
    ):
        assert outcome(compiled(rules).evaluate(call({"a": 1, "b": 2}))) == "forbid"


def test_large_arguments_are_fine_for_a_policy_that_goes_through_them_once():
    engine = compiled(
        "allow if { every f in a.files { not contains(lower(f.text), `key`); f.size + 1 > 0 } }"
    )
    files = [{"text": "a" * 1000, "size": n} for n in range(500)]
    for _ in range(5):
        assert outcome(engine.evaluate(call({"files": files}))) == "permit"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("allow if time.now_ns() > 0", "`time.now_ns` is not a function"),
        ("allow if { false; http.send({}) }", "`http.send` is not a function"),
        ("f(x) := g(x) g(x) := f(x) allow if f(1)", "recursion"),
        ("allow if input.principal.name", "has no `name`; it has id, groups"),
        ("allow if input.user", "has no `user`"),
        ("allow if remit_spend(-1)", "not a function"),
        ("allow if data.remit.each([], -1)", "not a function"),
        ("allow if " + "[" * 40 + "]" * 40, "nested brackets"),
        ("allow if 1" + " + 1" * 100_000, "operators in a row"),
        ("allow if a" + ".b" * 100_000, "operators in a row"),
        ("allow if { x == 1 }", "`x` is not defined"),
        (f"deny if regex.match(`{'(' * 900}{')' * 900}`, input.resource.id)", "100 groups"),
        ("allow { true }", "`if`"),
        ("allow if\xa0true", "U+00A0 can stand only inside straight quotes"),
        ("allow if a.x == \u201cb\u201d", "U+201C"),
        ('deny if "/srv/app/" in input.resource.ancestors', 'write "file:///srv/app"'),
        ('deny if startswith(input.resource.id, "~/.ssh/")', 'write "file:///home/dev/.ssh/"'),
    ],
    ids=lambda text: text[:40],
)
def test_a_faulty_policy_is_refused_with_its_line(rules, message):
    with pytest.raises(PolicyError, match=re.escape(message)) as refusal:
        compiled(rules)
    assert refusal.value.line == 2


@pytest.mark.parametrize("ending", ["} }", "; x = y; y = x }"])
def test_a_fault_far_along_a_line_is_refused(ending):
    with pytest.raises(PolicyError, match="very long line"):
        compiled(f'allow if {{ a.x != "{"a" * 70_000}" {ending}')


def test_an_error_after_a_long_list_denies_that_call_alone():
    names = ",\n".join(f'"person-{number}@example.com"' for number in range(3000))
    engine = compiled(f'allow if {{\nnot a.to in {{{names}}}\nstartswith(a.text, "x")\n}}')
    answers = [engine.evaluate(call({"to": "a", "text": text})) for text in (5, "x", "y")]
    assert list(map(outcome, answers)) == ["error", "permit", "nothing"]


def test_a_policy_with_no_verdict_is_refused():
    with pytest.raises(PolicyError, match="no rule named"):
        compiled("alow := true")


def test_a_policy_as_an_editor_saves_it():
    source = (
        "\ufeff# é😀\r\npackage p\r\nimport rego.v1\r\nallow if {\r\n\tsome n\r\n\tn = 1\r\n}\r\n"
    )
    assert outcome(compile_policy(Policy(name="p", rego=source), None).evaluate(call())) == "permit"


def test_leaving_out_the_rules_for_other_tools_changes_nothing():
    engine = compiled(
        """
        default allow := false
        allow if input.action.id == "files__read"
        allow if { input.action.id == "files__write"; a.ok }
        deny contains "x" if { input.action.id == "files__write"; a.bad }
        escalate if { input.action.id == "files__read"; false } else if a.ask
        """
    )
    expected = [
        ("files__read", {"bad": True}, "permit"),
        ("files__write", {"ok": True, "ask": True}, "permit and escalate"),
        ("files__write", {"ok": True, "bad": True}, "forbid"),
        ("files__other", {"ok": True, "bad": True}, "nothing"),
    ]
    for action, arguments, result in expected:
        assert outcome(engine.evaluate(call(arguments, action=action))) == result


@pytest.mark.parametrize(
    "test",
    ['"file:///d{}" in input.resource.ancestors', 'startswith(input.resource.id, "file:///d{}/")'],
)
def test_leaving_out_the_rules_for_other_folders_changes_nothing(test):
    folders = [*map(str, range(150)), "7/inner"]
    engine = compiled("\n".join(f'deny contains "{n}" if {test.format(n)}' for n in folders))
    expected = {"7/inner": ["7", "7/inner"], "none": []} | {name: [name] for name in folders[:-1]}
    for folder, reasons in expected.items():
        answer = engine.evaluate(call(resource=f"file:///d{folder}/a"))
        assert [rule.reason for rule in answer.forbids + answer.errors] == reasons


@pytest.mark.parametrize(
    ("test", "reads"),
    [
        ("input.context.session.calls > 1", True),
        ("object.get(input.context, a.key, 0)", True),
        ("input[_][_].calls", True),
        ("a.session", False),
    ],
)
def test_reading_the_session_is_noticed(test, reads):
    assert compiled(f"deny if {test}").reads_session is reads


@pytest.mark.filterwarnings("error")
def test_a_policy_is_built_used_and_dropped_on_different_threads():
    with ThreadPoolExecutor(1) as worker:
        for _ in range(3):
            engine = worker.submit(compiled, "allow := true").result()
            assert outcome(engine.evaluate(call())) == "permit"
            assert outcome(worker.submit(engine.evaluate, call()).result()) == "permit"
        assert worker.submit(compiled, "allow if {").exception()
        gc.collect()
        assert worker.submit(lambda: len(adapter._thread.engines)).result() == 1


def test_without_the_extra_a_policy_denies_and_says_what_to_install():
    script = """
import sys
sys.modules["regorus"] = None
from remit.pdp.config.model import Policy
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Target
from tests.engines.requests import request
policies = PolicySet([Policy(name="p", rego="package p allow := true")], None)
[answer] = policies.evaluate(request(), [Target("file:///a", "file", "read", True)])
print(answer.errors[0].reason)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert "remit-gateway[rego]" in printed


def test_the_example_in_the_docs():
    [source] = examples("policy-languages", "rego")
    engine = compile_policy(Policy(name="p", rego=source), None)
    calls = [call({"amount": amount}, action="shop__refund") for amount in (20, 100.01)]
    calls.append(call(resource="file:///srv/app/secrets/key"))
    outcomes = [outcome(engine.evaluate(each)) for each in calls]
    assert outcomes == ["permit", "permit and escalate", "forbid"]
