"""A parent folder, a glob or another letter case never dodges a text pattern."""

import pytest

from remit.catalog.analysis import Resource
from tests.policy.calls import PERMIT_ALL, forbid_when, policy_set, target, verdict

PEM = 'resource.id like "*.pem"'
PRIVATE = 'resource.id like "*/private/*"'


def tree(path="/srv", **bounds):
    return Resource(f"file://{path}", "read", "subtree", **bounds)


@pytest.mark.parametrize(
    ("condition", "resource", "caught"),
    [
        (PEM, Resource("file:///srv/KEY.PEM"), True),
        (PEM, Resource("file:///srv/key.txt"), False),
        ('resource.id like "*/caf\u00e9/*"', Resource("file:///CAFE\u0301/a"), True),
        (f"{PEM} && {PRIVATE}", Resource("file:///Private/a.Pem"), True),
        (f'resource in Resource::"/Users" && {PEM}', Resource("file:///Users/a.PEM"), True),
        (PEM, tree(), True),
        (PEM, tree("/"), True),
        (PEM, Resource("file:///", "read", "unknown"), True),
        (PEM, tree(glob="key*"), True),
        (PEM, tree(glob="*/*.PEM"), True),
        (PEM, tree(glob="*.{txt,pem}"), True),
        (PEM, tree(glob="*.pe[m]"), True),
        (PEM, tree(glob="**/*.py"), False),
        (PEM, tree(excluded=("*.pem",)), False),
        (PEM, tree(excluded=("x.pem", "?.pem", "x*", "*x.pem")), True),
        (PRIVATE, tree(glob="*"), False),
        (PRIVATE, tree(glob="*/*"), True),
        (PRIVATE, tree("/srv/private", glob="*"), True),
        (PRIVATE, tree(excluded=("private",)), False),
        (PRIVATE, tree("/srv/private", excluded=("private",)), True),
        ('resource.id like "*/.env"', tree(glob=".e*"), True),
        ('resource.id like "*/.env"', tree(glob="a*"), False),
        ('resource.id like "*/.env*"', tree(excluded=(".env",)), True),
        ('resource.id like "*/.aws/credentials"', tree("/h/.aws", glob="*"), True),
        ('resource.id like "/srv/a/*.pem"', tree(), True),
        ('resource.id like "/srv/a/*.pem"', tree("/SRV"), True),
        ('resource.id like "/srv/a/*.pem"', tree("/srv/b"), False),
        ('resource.id like "/srv/a/*.pem"', tree(excluded=("file:///srv/a",)), False),
        ('resource in Resource::"/srv/ap*"', tree(), True),
        (f'resource in Resource::"/srv/a" && {PEM}', tree(), True),
        (f'resource.id like "/srv/a/*" && {PEM}', tree(), True),
        (f"{PRIVATE} && {PEM}", tree(), True),
        (f"resource.named && {PEM}", tree(), False),
        ('resource.id like "table:hr.*"', Resource("table:", "read", "unknown"), True),
        ('resource.id like "table:hr.*"', Resource("file:///", "read", "unknown"), False),
        ('resource.id like "http://*"', Resource("https://", "send", "unknown"), True),
    ],
)
def test_a_witness_stands_for_what_a_pattern_could_match(condition, resource, caught):
    policies = policy_set(PERMIT_ALL, forbid_when(condition))
    assert verdict(policies, on=target(resource.id)) == "allow"
    found = [target(witness, named=False) for witness in policies.witnesses(resource)]
    assert any(verdict(policies, on=witness) == "deny" for witness in found) is caught


def test_a_pattern_that_only_permits_has_no_witnesses():
    policies = policy_set(f"permit (principal, action, resource) when {{ {PEM} }};")
    assert not policies.witnesses(tree())
    assert policy_set(f"permit (principal, action, resource) unless {{ {PEM} }};").witnesses(tree())
