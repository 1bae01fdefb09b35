"""Policies for people who would rather not write one."""

from contextlib import suppress

from msgspec.structs import replace

from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.json_rules import JsonRule, dump_rules, load_rules
from remit.pdp.policy.request import PolicyError


def permit_policy(
    name: str,
    *,
    person: str | None = None,
    group: str | None = None,
    upstream: str | None = None,
    max_tier: ActionTier | None = None,
) -> Policy:
    """Let a person or a group use an upstream up to a tier. What is left out is not limited."""
    rule = JsonRule(
        "permit",
        people=None if person is None else (person,),
        groups=None if group is None else (group,),
        upstreams=None if upstream is None else (upstream,),
        max_tier=max_tier,
    )
    return Policy(name, _description(rule), json=dump_rules(rule))


def redescribed(edited: Policy, saved: Policy) -> Policy:
    """A description that Remit wrote follows the rules, or goes when it cannot tell them."""
    if saved.description and edited.description == saved.description == _written_for(saved):
        return replace(edited, description=_written_for(edited))
    return edited


def _written_for(policy: Policy) -> str:
    with suppress(PolicyError, ValueError):
        [rule] = load_rules(policy.json or "")
        told = ("people", "groups", "upstreams", "max_tier", "id", "reason")
        if rule == JsonRule("permit", **{field: getattr(rule, field) for field in told}):
            return _description(rule)
    return ""


def _description(rule: JsonRule) -> str:
    who = [*(rule.people or ()), *(f"the group {group}" for group in rule.groups or ())]
    servers = " and ".join(rule.upstreams or ["every server"])
    limit = f", up to {rule.max_tier}" if rule.max_tier else ""
    return f"Lets {' or '.join(who) or 'everyone'} use {servers}{limit}."
