"""Changes that may let a call by without its approvers. Of policies, only the text is read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from remit.pdp.config.members import sponsors_of
from remit.pdp.config.model import Config, Item, Person, Policy
from remit.pdp.policy.approvers import names_approvers
from remit.pdp.policy.cedar.source import statements
from remit.pdp.policy.json_rules import load_rules
from remit.pdp.policy.request import PolicyError


def approver_loosenings(
    kind: str, old: Item | None, new: Item | None, current: Config
) -> Iterator[str]:
    if kind == "policies" and isinstance(old, Policy):
        if drops_approvers(old, [new] if isinstance(new, Policy) else []):
            yield "changes or drops a rule that names approvers"
    elif isinstance(old, Person) and isinstance(new, Person) and not new.service:
        for group in new.groups:
            if group not in old.groups and _approves(group, current):
                yield f"lets them approve as a member of {group}"


def drops_approvers(before: Policy, after: Iterable[Policy]) -> bool:
    """A rule that was changed in any way counts as dropped."""
    if not (rules := _rules(before)):
        return False
    lasting = (
        p for p in after if not p.expires or (before.expires and before.expires <= p.expires)
    )
    return bool(rules.difference(*map(_rules, lasting)))


def _approves(group: str, config: Config) -> bool:
    services = [person.service for person in config.people.values() if person.service]
    stated = [agent.approvers for agent in config.agents.values()]
    stated += (service.approvers or sponsors_of(service) for service in services)
    named = re.compile(rf"(?<![\w-]){re.escape(group)}(?![\w-])")
    rules = (rule for policy in config.policies.values() for rule in _rules(policy))
    return any(each and group in each.groups for each in stated) or any(map(named.search, rules))


def _rules(policy: Policy) -> set[str]:
    if not (policy.enabled and names_approvers(policy)):
        return set()
    with suppress(PolicyError):
        if policy.cedar:
            texts = (text for _, text in statements(policy.cedar.lstrip("\ufeff")))
            return {text.replace("\r", "") for text in texts if "approvers" in text}
        if policy.json:
            return {repr(rule) for rule in load_rules(policy.json) if rule.approvers}
    return {policy.source}
