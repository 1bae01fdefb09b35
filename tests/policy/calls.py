"""Requests and targets with little ceremony."""

from remit.catalog.identities import kind_of
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.containment.result import outcome_of
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Request, SessionFacts, Target

HOME = "/home/dev"
NOW = 1_800_000_000.0
PERMIT_ALL = "permit (principal, action, resource);"


def request(action="files__read", tier=1, effects=("reads",), **fields):
    defaults = {
        "person": "ada",
        "groups": ("engineering",),
        "reversible": True,
        "arguments": {},
        "agent": "coder",
        "trust": 3,
        "depth": 1,
        "now": NOW,
        "session": SessionFacts(),
    }
    return Request(
        upstream=action.partition("__")[0],
        action=action,
        tier=list(ActionTier)[tier],
        effects=frozenset(effects),
        **(defaults | fields),
    )


def target(identity="/srv/app/a.txt", access="read", named=True, **label):
    identity = f"file://{identity}" if identity.startswith("/") else identity
    return Target(identity, kind_of(identity), access, named, **label)


def cedar(*texts):
    return [Policy(f"p{number}", cedar=text) for number, text in enumerate(texts)]


def forbid_when(condition):
    return f"forbid (principal, action, resource) when {{ {condition} }};"


def policy_set(*texts):
    return PolicySet(cedar(*texts), HOME)


def verdict(policies, call=None, on=None):
    """`error` is a denial too, told apart so that a test cannot pass by accident."""
    [answer] = policies.evaluate(call or request(), [on or target()])
    return "error" if answer.errors else outcome_of(answer)
