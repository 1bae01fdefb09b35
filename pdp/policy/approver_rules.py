"""Changes that may let a call by without its approvers. Of policies, only the text is read."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from remit.pdp.config.members import sponsors_of
from remit.pdp.config.model import Config, Item, NestedGroup, Person, Policy
from remit.pdp.policy.approvers import names_approvers
from remit.pdp.policy.cedar.source import statements
from remit.pdp.policy.json_rules import load_rules
from remit.pdp.policy.request import PolicyError


def approver_loosenings(
    kind: str, old: Item | None, new: Item | None, current: Config, approves: Callable[[str], bool]
) -> Iterator[str]:
    if kind == "policies" and isinstance(old, Policy):
        if drops_approvers(old, [new] if isinstance(new, Policy) else []):
            yield "changes or drops a rule that names approvers"
    elif isinstance(old, Person) and isinstance(new, Person) and not new.service:
        gained = _around(new.groups, current) - _around(old.groups, current)
        for group in sorted(gained):
            if approves(group):
                yield f"lets them approve as a member of {group}"
    elif isinstance(new, NestedGroup):
        added = [
            g for g in new.includes if not isinstance(old, NestedGroup) or g not in old.includes
        ]
        around = _around([new.name], current)
        if any(map(approves, around)):
            yield from (f"lets {group} approve calls" for group in added)
        if any(around.intersection(agent.groups) for agent in current.agents.values()):
            yield from (f"lets {group} use its agents" for group in added)


def _around(groups: Iterable[str], config: Config) -> set[str]:
    return {each for group in groups for each in (group, *config.enclosing.get(group, ()))}


def drops_approvers(before: Policy, after: Iterable[Policy]) -> bool:
    """A rule that was changed in any way counts as dropped."""
    if not (rules := _rules(before)):
        return False
    lasting = (
        p for p in after if not p.expires or (before.expires and before.expires <= p.expires)
    )
    return bool(rules.difference(*map(_rules, lasting)))


def approving(config: Config) -> Callable[[str], bool]:
    """Whether a group approves calls. One save may ask that of thousands."""

    @cache
    def sources() -> tuple[set[str], list[str]]:
        services = [person.service for person in config.people.values() if person.service]
        stated = [agent.approvers for agent in config.agents.values()]
        stated += (service.approvers or sponsors_of(service) for service in services)
        rules = [rule for policy in config.policies.values() for rule in _rules(policy)]
        return {group for each in stated if each for group in each.groups}, rules

    @cache
    def approves(group: str) -> bool:
        stated, rules = sources()
        named = rf"(?<![\w-]){re.escape(group)}(?![\w-])"
        return group in stated or any(re.search(named, rule) for rule in rules if group in rule)

    return approves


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
