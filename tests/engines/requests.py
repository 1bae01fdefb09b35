"""Requests for the tests of the Rego and XACML engines."""

from remit.catalog.tiers import ActionTier
from remit.pdp.policy.document import document
from remit.pdp.policy.request import Request, Target


def request(arguments=None, **changes):
    fields = {
        "person": "alice",
        "groups": ("staff", "support"),
        "upstream": "files",
        "action": "files__read",
        "tier": ActionTier.READ_ONLY,
        "effects": frozenset({"reads"}),
        "reversible": True,
        "arguments": arguments or {},
        "agent": "coder",
        "trust": 3,
        "depth": 1,
        # 2026-01-01T09:30:00Z
        "now": 1767259800,
    }
    return Request(**fields | changes)


def call(arguments=None, resource="file:///srv/app/a.txt", **changes):
    return document(request(arguments, **changes), Target(resource, "file", "read", named=True))


def outcome(answer):
    if answer.errors:
        return "error"
    if answer.forbids:
        return "forbid"
    found = ["permit"] * bool(answer.permits) + ["escalate"] * bool(answer.escalates)
    return " and ".join(found) or "nothing"
