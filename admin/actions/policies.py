"""Previewing and replaying a change to the policies, and a policy's versions."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from remit.admin.site import Visit
from remit.admin.text import diff
from remit.audit.replay import DEFAULT_CALLS, replay
from remit.errors import NotFound, Refused
from remit.host.policy_checks import check_containment, check_policies
from remit.pdp.config.model import Policy
from remit.pdp.config.plans import Edit, items_of
from remit.pdp.config.problems import Invalid, Problem, Unmatched
from remit.pdp.policy.checking import misses
from remit.pdp.policy.containment import Containment
from remit.pdp.workbench.candidates import promoted, trial_of
from remit.pdp.workbench.replay import Replay
from remit.saving import save
from remit.store.config import history
from remit.store.shadow import overtaken
from remit.store.upstreams import known_names

MAX_ANALYSES = 4

_analyses = asyncio.Semaphore(MAX_ANALYSES)


class PolicyVersion(Struct):
    version: int
    author: str
    saved_at: datetime
    # None for a deletion.
    policy: Policy | None
    # Against the version before: each line with "+", "-" or " ".
    diff: list[tuple[str, str]]


def changes(before: Policy | None, after: Policy | None) -> list[tuple[str, str]]:
    def shown(policy: Policy | None) -> str | None:
        if policy is None:
            return None
        expires = policy.expires and policy.expires.isoformat()
        fields = {"description": policy.description, "expires": expires}
        fields |= {"enabled": "no" * (not policy.enabled), "language": policy.language}
        heading = [f"{name}: {value}" for name, value in fields.items() if value]
        return "\n".join([*heading, "", policy.source.rstrip()])

    return diff(shown(before), shown(after))


async def unmatched(visit: Visit, only: Policy | None = None) -> list[Problem]:
    """What matches nothing now, in one stored policy or in the whole configuration."""
    config, names = visit.config, await known_names(visit.db, visit.config)

    def find() -> Iterator[Problem]:
        for (kind, key), item in (
            {("policies", only.name): only} if only else items_of(config)
        ).items():
            if not isinstance(item, Policy):
                yield from names.problems(kind, key, item, item)
            elif item.enabled:
                for miss, line in misses(item, names, item):
                    yield Unmatched(kind, key, (), miss.message, line)

    return await visit.compute(list, find())


async def _check(visit: Visit, policies: Sequence[Policy]) -> None:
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
    async with _turn():
        await _check(visit, candidates)
        if baseline is None:
            baseline = list(config.policies.values())
            candidates = list(promoted(config, candidates).policies.values())
        else:
            await _check(visit, baseline)
        return await check_containment(candidates, baseline, config, visit.installation.home)


async def replayed(
    visit: Visit, policies: Sequence[Policy] | None = None, calls: int = DEFAULT_CALLS
) -> Replay:
    """With no policies given, the candidates are replayed."""
    async with _turn():
        await _check(visit, policies or ())
        tried = list(visit.config.candidates.values()) if policies is None else policies
        return await replay(visit.db, visit.config, visit.installation, tried, calls)


def _turn() -> asyncio.Semaphore:
    """Each analysis is a process, and reading rights are enough to ask for one."""
    if _analyses.locked():
        raise Refused(f"{MAX_ANALYSES} analyses are running already. Try again in a moment.")
    return _analyses


async def versions(visit: Visit, name: str) -> list[PolicyVersion]:
    """Newest first. A deleted policy still has them."""
    saved = [] if "\0" in name else await history(visit.db, "policies", name)
    if not saved:
        raise NotFound(f"There has never been a policy {name!r}.")
    items = [each.item if isinstance(each.item, Policy) else None for each in saved]
    return [
        PolicyVersion(
            each.version, each.author, each.saved_at, item, await visit.compute(changes, was, item)
        )
        for each, item, was in zip(saved, items, [*items[1:], None], strict=True)
    ]


async def roll_back(visit: Visit, name: str, version: int, *, dry_run: bool = False) -> list[Edit]:
    """Save an earlier version again, as the newest."""
    policy = next((v.policy for v in await versions(visit, name) if v.version == version), None)
    if policy is None:
        raise NotFound(f"The policy {name} has no version {version} to go back to.")
    return await save(visit.db, visit.actor, [("policies", policy)], dry_run=dry_run)


async def promote(
    visit: Visit, trial: str, *, dry_run: bool = False, replacing: Mapping[str, int] = {}
) -> list[Edit]:
    """Make all the candidates live at once, which is how they were tried.

    `replacing` has the versions of live policies, newer than their candidates, that may go.
    """
    config = visit.config
    if not config.candidates:
        raise Refused("There are no candidate policies.")
    if trial != trial_of(config):
        raise Refused("The candidates have changed meanwhile. Look at them again.")
    for name, version in (await overtaken(visit.db)).items():
        same = config.policies.get(name) == config.candidates.get(name)
        if replacing.get(name) != version and not same:
            raise Refused(
                f"The live policy {name} has changed since its candidate was saved, and promoting "
                "would undo that. Update the candidate, or confirm this on the Shadow page."
            )
    keys = [("candidates", name) for name in config.candidates]
    put = [("policies", policy) for policy in config.candidates.values()]
    return await save(visit.db, visit.actor, put, keys, expect=config.versions, dry_run=dry_run)
