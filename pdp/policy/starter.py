"""Policies for people who would rather not write one."""

from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Policy
from remit.pdp.policy.json_rules import JsonRule, dump_rules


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
    who = " or ".join(filter(None, [person, group and f"the group {group}"])) or "everyone"
    limit = f", up to {max_tier}" if max_tier else ""
    description = f"Lets {who} use {upstream or 'every server'}{limit}."
    return Policy(name, description, json=dump_rules(rule))
