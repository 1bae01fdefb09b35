"""A Rego or XACML rule about a file also stops a call that only names its folder."""

import pytest

from remit.catalog.analysis import Resource
from remit.catalog.identities import reaches
from remit.pdp.config.model import Policy
from remit.pdp.policy import regexes
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Target
from tests.engines.requests import request
from tests.engines.xacml_text import apply, bag, function, one, policy, rule, target, value
from tests.support import require_module

ID = one("resource.id")
REGO = [
    'deny if input.resource.id == "file:///srv/app/keys/a.pem"',
    'deny if "file:///srv/app/keys" in input.resource.ancestors',
    'deny if startswith(input.resource.id, "file:///srv/app/keys/")',
    'deny if endswith(input.resource.id, ".pem")',
    'deny if contains(lower(input.resource.id), "/keys/")',
    r"deny if regex.match(`^file:///srv/.*/[a-f]\d*\.(pem|key)$`, input.resource.id)",
    'deny if glob.match("**/*.{pem,key}", ["/"], input.resource.id)',
    'deny if "keys" in split(input.resource.id, "/")',
    'bad := {".pem"}\ndeny if { r := input.resource; some s in bad; endswith(r.id, s) }',
    'under(id, top) if startswith(id, top)\ndeny if under(input.resource.id, "file:///srv/app/k")',
    'bad := {"file:///srv/app/keys"}\ndeny if bad[input.resource.ancestors[_]]',
    'import input.resource as r\ndeny if strings.any_suffix_match(r.id, [".pem", ".key"])',
    'top := "file:///srv/app"\ndeny if startswith(input.resource.id, concat("/", [top, "keys"]))',
    'top := "file:///srv/app"\ndeny if sprintf("%s/keys", [top]) in input.resource.ancestors',
]
XACML = [
    rule(
        "Deny",
        extra=target(("string-equal", value("file:///srv/app/keys"), bag("resource.ancestors"))),
    ),
    rule("Deny", apply("string-starts-with", value("file:///srv/app/keys/"), ID)),
    rule("Deny", apply("string-ends-with", value(".pem"), ID)),
    rule(
        "Deny",
        apply("string-contains", value("/keys/"), apply("string-normalize-to-lower-case", ID)),
    ),
    rule("Deny", apply("string-regexp-match", value(r"/\w+\.pem$"), ID)),
    rule(
        "Deny",
        apply("any-of", function("string-ends-with"), apply("string-bag", value(".pem")), ID),
    ),
]


def is_forbidden(policies, resource):
    reached = [prefix for prefix in policies.prefixes if reaches(resource, prefix)]
    names = {resource.id, *reached, *policies.witnesses(resource)}
    answers = policies.evaluate(request(), [Target(name, "file", "read", False) for name in names])
    assert not any(answer.errors for answer in answers)
    return any(answer.forbids for answer in answers)


@pytest.mark.parametrize("source", REGO + XACML, ids=range(len(REGO + XACML)))
def test_a_folder_a_glob_or_another_case_does_not_dodge_a_rule(source):
    if source in REGO:
        require_module("regorus")
    written = {"rego": f"package p\n{source}"} if source in REGO else {"xacml": policy(source)}
    policies = PolicySet([Policy(name="p", **written)], "/home/dev")
    assert is_forbidden(policies, Resource("file:///srv/app/keys/a.pem", "read"))
    assert is_forbidden(policies, Resource("file:///srv/app", "read", "subtree"))
    assert is_forbidden(policies, Resource("file:///srv", "read", "subtree", glob="**/*.pem"))
    assert is_forbidden(policies, Resource("file:///", "read", "unknown"))
    assert is_forbidden(policies, Resource("file:///srv/app/KEYS/a.PEM", "read"))
    assert not is_forbidden(policies, Resource("file:///srv/app/notes.txt", "read"))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (r"\.env$", {("", ".env")}),
        (r"^a/.*/b(c|d)?$", {("a/", "/b"), ("a/", "/bc"), ("a/", "/bd")}),
        (r"(?i)(^|/)id_\d{2}", {("id_00", ""), ("", "/id_00", ""), ("id_", ""), ("", "/id_", "")}),
    ],
)
def test_a_regular_expression_is_outlined(expression, expected):
    assert regexes.outlines(expression) == expected
