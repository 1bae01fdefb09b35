"""Saving the configuration: plan the change, check it, and write it unless another came first."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic
from weakref import WeakKeyDictionary

from remit.errors import Refused
from remit.host.policy_checks import check_policies
from remit.host.threads import chores
from remit.pdp.config.defaults import due_defaults
from remit.pdp.config.model import Config, Item, Pins, Policy, key_of
from remit.pdp.config.plans import Edit, Key, check_versions, config_of, make_plan
from remit.pdp.config.problems import Problem, refuse
from remit.store.access import linked_people
from remit.store.config import ever_saved, first_administrator, load_config, write_plan
from remit.store.database import Database
from remit.store.upstreams import known_names

SAVE_ATTEMPTS = 20
# Calls wait while a save is recorded and read back, so large ones keep their distance.
SPACING_SECONDS_PER_EDIT, MAX_SPACING_SECONDS = 0.001, 5
MANY_ITEMS = 200

# Saves that raced would each be planned again for every one that won.
_turns: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()
_next_large_at: WeakKeyDictionary[Database, float] = WeakKeyDictionary()


async def save(
    db: Database,
    actor: str,
    put: Sequence[tuple[str, Item]] = (),
    delete: Sequence[Key] = (),
    *,
    merge: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    expect: Mapping[Key, int] | None = None,
) -> list[Edit]:
    """Store and remove items, and return what changed. Raises Invalid or Refused.

    With `merge`, an upstream keeps the rows and secrets that its new form does not mention. With
    `prune`, whatever `put` does not mention goes. `expect` holds the versions that the caller
    read. An item that it lacks must not exist yet.
    """
    checked: set[Policy] = set()
    unmatched: list[Problem] = []
    home = str(Path.home())
    if len(put) > MANY_ITEMS and not dry_run:
        await asyncio.sleep(_next_large_at.get(db, 0) - monotonic())
    for _ in range(SAVE_ATTEMPTS):
        async with _turns.setdefault(db, asyncio.Lock()):
            current = await load_config(db, secrets=True)
            if expect is not None:
                check_versions(
                    current, expect, [*((k, key_of(k, item)) for k, item in put), *delete]
                )
            linked = await linked_people(db) if merge or prune else {}
            plan = await chores.run(
                partial(
                    make_plan,
                    current,
                    put,
                    delete,
                    merge=merge,
                    prune=prune,
                    home=home,
                    linked=linked,
                )
            )
            names, missed = None, []
            if plan.naming():
                names = await known_names(db, config_of(0, plan.items, {}), plan.moved_upstreams())
                missed = await chores.run(plan.misses, names, current)
            refuse(missed)
            if not (unchecked := plan.new_policies(checked)):
                edits = plan.with_warnings(missed + unmatched)
                if dry_run or not edits:
                    return edits
                if await write_plan(db, actor, plan, current.revision):
                    if len(edits) > MANY_ITEMS:
                        spacing = min(len(edits) * SPACING_SECONDS_PER_EDIT, MAX_SPACING_SECONDS)
                        _next_large_at[db] = monotonic() + spacing
                    return edits
        # This can take seconds, which other saves need not wait for.
        for kind, new in unchecked.items():
            after = config_of(0, plan.items, {})
            unmatched += await check_policies(new, after, home, kind, names, current)
            refuse(unmatched)
            checked.update(new)
    raise Refused("The configuration kept changing while this was being saved. Try again.")


async def save_pins(db: Database, read: Config, pins: Pins) -> None:
    """Unless an administrator or another process has saved them since they were read."""
    with suppress(Refused):
        await save(db, "gateway", [("pins", pins)], expect=read.versions)


async def ensure_defaults(db: Database) -> str:
    """Returns the first administrator's id."""
    ever, restored = await ever_saved(db)
    put = due_defaults(config := await load_config(db), ever, restored)
    # Another process that is starting may get there first.
    with suppress(Refused):
        await save(db, "remit", put, expect=ever)
    return await first_administrator(db, await load_config(db, config))
