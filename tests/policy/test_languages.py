"""One set of rules, written in each of the four languages, gives the same verdicts."""

import json

import pytest

from remit.catalog.analysis import Resource
from remit.pdp.checks.targets import Targets
from remit.pdp.config.labels import Labels
from remit.pdp.config.model import Policy
from remit.pdp.policy.checking import Checker, Surroundings
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Provenance, SessionFacts
from tests.engines.xacml_text import apply, bag, duty, one, policy, rule, value
from tests.policy.calls import HOME, request, target, verdict
from tests.support import require_module

CEDAR = """
permit (principal in Group::"engineering", action in Action::"files", resource);
permit (principal in Group::"support", action, resource) when { context.tier <= 1 };
permit (principal == Person::"cy", action == Action::"shop__refund", resource);
forbid (principal, action, resource in Resource::"file:///srv/secrets");
forbid (principal, action, resource) when { resource.id like "*.pem" };
forbid (principal, action == Action::"files__edit", resource) unless { resource.in_workspace };
forbid (principal, action, resource) when { resource.label.rank >= 3 };
forbid (principal, action == Action::"files__deploy", resource)
  unless { context.session.tools_used.contains("files__test") };
@escalate forbid (principal, action == Action::"shop__refund", resource)
  when { context.arguments.amount - 100 > 0 };
@escalate forbid (principal, action, resource)
  when { context.effects.contains("sends") && context.provenance.state != "clean" };
"""


def holds(field, op, expected):
    return {"field": field, "op": op, "value": expected}


JSON = [
    {"effect": "permit", "groups": ["engineering"], "upstreams": ["files"]},
    {"effect": "permit", "groups": ["support"], "max_tier": "READ_ONLY"},
    {"effect": "permit", "people": ["cy"], "tools": ["shop__refund"]},
    {"effect": "forbid", "resources": ["/srv/secrets"]},
    {"effect": "forbid", "when": [holds("resource.id", "like", "*.pem")]},
    {
        "effect": "forbid",
        "tools": ["files__edit"],
        "unless": [holds("resource.in_workspace", "==", True)],
    },
    {"effect": "forbid", "when": [holds("resource.label.rank", ">=", 3)]},
    {
        "effect": "forbid",
        "tools": ["files__deploy"],
        "unless": [holds("context.session.tools_used", "contains", "files__test")],
    },
    {
        "effect": "escalate",
        "tools": ["shop__refund"],
        "when": [holds("context.arguments.amount", ">", 100)],
    },
    {
        "effect": "escalate",
        "when": [
            holds("context.effects", "contains", "sends"),
            holds("context.provenance.state", "!=", "clean"),
        ],
    },
]

REGO = """
package scenario
allow if { "engineering" in input.principal.groups; input.action.upstream == "files" }
allow if { "support" in input.principal.groups; input.context.tier <= 1 }
allow if { input.principal.id == "cy"; input.action.id == "shop__refund" }
deny if "file:///srv/secrets" in input.resource.ancestors
deny if endswith(input.resource.id, ".pem")
deny if { input.action.id == "files__edit"; not input.resource.in_workspace }
deny if input.resource.label.rank >= 3
deny if {
    input.action.id == "files__deploy"
    not "files__test" in input.context.session.tools_used
}
escalate if {
    input.action.id == "shop__refund"
    object.get(input.context.arguments, "amount", null) - 100 > 0
}
escalate if { "sends" in input.context.effects; input.context.provenance.state != "clean" }
"""


def is_in(text, field):
    return apply("string-is-in", value(text), bag(field))


def compared(field, how, number, kind="integer"):
    return apply(f"{kind}-{how}", one(field, kind), value(number, kind))


def xacml():
    refund = is_in("shop__refund", "action.id")
    tested = is_in("files__test", "context.session.tools_used")
    clean = is_in("clean", "context.provenance.state")
    low_tier = compared("context.tier", "less-than-or-equal", 1)
    rules = [
        ("Permit", is_in("engineering", "principal.groups"), is_in("files", "action.upstream")),
        ("Permit", is_in("support", "principal.groups"), low_tier),
        ("Permit", is_in("cy", "principal.id"), refund),
        ("Deny", is_in("file:///srv/secrets", "resource.ancestors")),
        ("Deny", apply("string-ends-with", value(".pem"), one("resource.id"))),
        (
            "Deny",
            is_in("files__edit", "action.id"),
            apply("not", one("resource.in_workspace", "boolean")),
        ),
        ("Deny", compared("resource.label.rank", "greater-than-or-equal", 3)),
        ("Deny", is_in("files__deploy", "action.id"), apply("not", tested)),
        ("Hold", refund, compared("context.arguments.amount", "greater-than", 100, "double")),
        ("Hold", is_in("sends", "context.effects"), apply("not", clean)),
    ]
    escalation = duty("urn:remit:obligation:escalate", "Deny")
    return policy(
        *(
            rule(
                effect.replace("Hold", "Deny"),
                apply("and", *tests),
                escalation if effect == "Hold" else "",
                f"r{number}",
            )
            for number, (effect, *tests) in enumerate(rules)
        )
    )


SOURCES = {"cedar": CEDAR, "json": json.dumps(JSON), "rego": REGO, "xacml": xacml()}


@pytest.fixture(scope="module", params=SOURCES)
def policies(request):
    if request.param == "rego":
        require_module("regorus")
    written = Policy("scenario", **{request.param: SOURCES[request.param]})
    assert list(Checker(Surroundings((HOME,))).faults(written)) == []
    return PolicySet([written], HOME)


def refund(person="cy", **arguments):
    return request("shop__refund", 2, person=person, groups=(), arguments=arguments)


def upload(state, **fields):
    return request("files__upload", 3, ["sends"], provenance=Provenance(state), **fields)


SCENARIOS = {
    "a group's server": (request("files__write", 2), target(), "allow"),
    "another server": (request("mail__send"), target(), "deny"),
    "up to a tier": (request("mail__read", groups=("support",)), target(), "allow"),
    "above the tier": (request("mail__send", 3, groups=("support",)), target(), "deny"),
    "no permit": (request(groups=()), target(), "deny"),
    "a forbidden folder": (request(), target("/srv/secrets"), "deny"),
    "below it": (request(), target("/srv/secrets/a/b"), "deny"),
    "beside it": (request(), target("/srv/secrets-old"), "allow"),
    "a pattern": (request(), target("/srv/key.pem"), "deny"),
    "a label": (request(), target(hierarchy="nato", level="SECRET", rank=3), "deny"),
    "in the workspace": (request("files__edit"), target(in_workspace=True), "allow"),
    "outside it": (request("files__edit"), target(), "deny"),
    "before the tests": (request("files__deploy"), target(), "deny"),
    "after the tests": (
        request("files__deploy", session=SessionFacts(tools_used=("files__test",))),
        target(),
        "allow",
    ),
    "under the limit": (refund(amount=99.5), target(), "allow"),
    "at the limit": (refund(amount=100), target(), "allow"),
    "just over it": (refund(amount=100.5), target(), "hold"),
    "far over it": (refund(amount=1e3), target(), "hold"),
    "a hold is no permit": (refund("bo", amount=500), target(), "deny"),
    "a forbid beats a hold": (refund(amount=500), target("/srv/secrets"), "deny"),
    "arguments that nobody reads": (refund(amount=1, a=None, b=[0.5]), target(), "allow"),
    "a clean send": (upload("clean"), target(), "allow"),
    "a tainted send": (upload("tainted"), target(), "hold"),
    "a rule that meets text": (refund(amount="500"), target(), "error"),
    "a rule that meets null": (refund(amount=None), target(), "error"),
    "a rule that meets nothing": (refund(), target(), "error"),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_language_gives_the_same_verdict(policies, name):
    call, on, expected = SCENARIOS[name]
    assert verdict(policies, call, on) == expected


@pytest.mark.parametrize(
    ("resource", "denied"),
    [
        (Resource("file:///srv", "read", "subtree", "**/*.txt"), True),
        (Resource("file:///srv/app", "read", "subtree"), True),
        (Resource("file:///srv/app", "read", "subtree", "**/*.txt"), False),
        (Resource("file:///srv/SECRETS/a", "read"), True),
        (Resource("file:///srv/KEY.PEM", "read"), True),
    ],
)
def test_in_no_language_does_a_parent_or_a_spelling_dodge_a_rule(policies, resource, denied):
    judged = Targets(Labels((), ()), policies, lambda _: ()).of([resource])
    assert any(verdict(policies, on=one.target) == "deny" for one in judged) is denied
