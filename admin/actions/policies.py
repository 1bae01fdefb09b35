"""Previewing a change to the policies, and a policy's versions."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from admin.site import Visit
from admin.text import diff
from pdp.candidates import promoted
from pdp.config import Policy
from pdp.policy.containment import Containment
from store.config import Edit, history, save
from store.errors import Invalid, NotFound, Refused
from store.policies import check_containment, check_policies


class PolicyVersion(Struct):
    version: int
    author: str
    saved_at: datetime
    # None for a deletion.
    policy: Policy | None
    # Against the version before: each line with "+", "-" or " ".
    diff: list[tuple[str, str]]


def changes(before: Policy | None, after: Policy | None) -> list[tuple[str, str]]:
    def shown(policy: Policy | None) -> dict[str, object] | None:
        if policy is None:
            return None
        expires = policy.expires and policy.expires.isoformat()
        fields = {"description": policy.description, "expires": expires}
        fields |= {"enabled": "no" * (not policy.enabled), policy.language: policy.source.rstrip()}
        return {name: value for name, value in fields.items() if value}

    return diff(shown(before), shown(after))


async def check(visit: Visit, policies: Sequence[Policy]) -> None:
    """Raises Invalid, as saving them would."""
    names = [policy.name for policy in policies]
    if len(set(names)) < len(names):
        raise Refused("Two of the policies have the same name.")
    new = [policy for policy in policies if policy != visit.config.policies.get(policy.name)]
    if problems := await check_policies(new, visit.config, visit.installation.home):
        raise Invalid(problems)


async def containment(
    visit: Visit, candidates: Sequence[Policy], baseline: Sequence[Policy] | None = None
) -> Containment:
    """With no baseline, the live policies are compared with what the candidates make of them."""
    config = visit.config
    await check(visit, candidates)
    if baseline is None:
        baseline = list(config.policies.values())
        candidates = list(promoted(config, candidates).policies.values())
    else:
        await check(visit, baseline)
    return await check_containment(candidates, baseline, config, visit.installation.home)


async def versions(visit: Visit, name: str) -> list[PolicyVersion]:
    """Newest first. A deleted policy still has them."""
    saved = [] if "\0" in name else await history(visit.db, "policies", name)
    if not saved:
        raise NotFound(f"There has never been a policy {name!r}.")
    items = [each.item if isinstance(each.item, Policy) else None for each in saved]
    return [
        PolicyVersion(each.version, each.author, each.saved_at, item, changes(before, item))
        for each, item, before in zip(saved, items, [*items[1:], None], strict=True)
    ]


async def roll_back(visit: Visit, name: str, version: int, *, dry_run: bool = False) -> list[Edit]:
    """Save an earlier version again, as the newest."""
    policy = next((v.policy for v in await versions(visit, name) if v.version == version), None)
    if policy is None:
        raise NotFound(f"The policy {name} has no version {version} to go back to.")
    return await save(visit.db, visit.actor, [("policies", policy)], dry_run=dry_run)
