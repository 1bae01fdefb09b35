"""Works out what a save would change, without changing anything."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.pacing import pace
from remit.errors import Refused
from remit.pdp.config.identities import Provided
from remit.pdp.config.labels import Ranks, ranks_of
from remit.pdp.config.members import sponsors_of
from remit.pdp.config.model import (
    KINDS,
    Config,
    Hierarchy,
    Item,
    NestedGroup,
    Person,
    Policy,
    Settings,
    Upstream,
    Webhook,
    key_of,
)
from remit.pdp.config.names import Names, has_names
from remit.pdp.config.problems import Invalid, Problem
from remit.pdp.config.secrets import masked, masked_webhook, restored, restored_webhook
from remit.pdp.config.validation import dangling, normalised
from remit.pdp.config.widenings import item_widenings
from remit.pdp.policy.approver_rules import approver_loosenings, approving
from remit.pdp.policy.defaults import DEFAULT_POLICIES

Key = tuple[str, str]
# A change to one of these can change which tools a server lists.
_SOURCE = {"url", "command", "env", "headers", "oauth", "cwd"}


class Edit(Struct, frozen=True):
    """One changed item, without its secrets."""

    kind: str
    key: str
    action: Literal["create", "update", "delete"]
    before: Any
    after: Any
    # The fields that differ. A secret's field is listed although it looks the same.
    fields: tuple[str, ...]
    # How it lets agents do more than before, where that can be told from the item alone.
    widenings: tuple[str, ...] = ()
    # The names in it that match nothing for now.
    warnings: tuple[str, ...] = ()


class Plan(Struct, frozen=True):
    edits: list[Edit]
    # The items after the save, with their secrets.
    items: dict[Key, Item]

    def naming(self) -> list[Key]:
        """The edited items that hold names of other things."""
        keys = ((edit.kind, edit.key) for edit in self.edits if edit.after is not None)
        return [key for key in keys if has_names(self.items[key])]

    def moved_upstreams(self) -> list[str]:
        edits = (edit for edit in self.edits if edit.kind == "upstreams")
        return [edit.key for edit in edits if not edit.before or _SOURCE.intersection(edit.fields)]

    def misses(self, names: Names, current: Config) -> list[Problem]:
        before = items_of(current)
        return [p for k in self.naming() for p in names.problems(*k, self.items[k], before.get(k))]

    def new_policies(self, checked: set[Policy]) -> dict[str, list[Policy]]:
        new: dict[str, list[Policy]] = {}
        for edit in self.edits:
            item = self.items.get((edit.kind, edit.key))
            if isinstance(item, Policy) and item not in checked:
                new.setdefault(edit.kind, []).append(item)
        return new

    def with_warnings(self, unmatched: list[Problem]) -> list[Edit]:
        said: dict[Key, dict[str, None]] = {}
        for each in unmatched:
            place = f"Line {each.line}: " if each.line else ""
            said.setdefault((each.kind, each.key), {})[place + each.message] = None
        return [replace(e, warnings=tuple(said.get((e.kind, e.key), ()))) for e in self.edits]


def items_of(config: Config) -> dict[Key, Item]:
    return {
        (kind, key): config.settings if kind == "settings" else getattr(config, kind)[key]
        for kind, key in config.versions
    }


def config_of(epoch: int, items: dict[Key, Item], versions: dict[Key, int]) -> Config:
    sections: dict[str, Any] = {kind: {} for kind in KINDS}
    for (kind, key), item in items.items():
        sections[kind][key] = item
    sections["settings"] = sections["settings"].get("", Settings())
    enclosing = _enclosing(sections["groups"])
    return Config(epoch=epoch, versions=versions, enclosing=enclosing, **sections)


def _enclosing(groups: Mapping[str, NestedGroup]) -> dict[str, tuple[str, ...]]:
    found: dict[str, list[str]] = {}
    for outer in groups.values():
        waiting, seen = list(outer.includes), {outer.name}
        while waiting:
            if (inner := waiting.pop()) not in seen:
                seen.add(inner)
                found.setdefault(inner, []).append(outer.name)
                waiting += groups[inner].includes if inner in groups else ()
    return {inner: tuple(outers) for inner, outers in found.items()}


def shown(item: Item) -> Item:
    if isinstance(item, Webhook):
        return masked_webhook(item)
    return masked(item) if isinstance(item, Upstream) else item


def make_plan(
    current: Config,
    put: Sequence[tuple[str, Item]],
    delete: Sequence[Key],
    *,
    merge: bool,
    prune: bool,
    home: str | None,
    linked: Mapping[str, Provided] = {},
) -> Plan:
    """Raises Invalid with every problem found."""
    before = items_of(current)
    hierarchies = [item for _, item in put if isinstance(item, Hierarchy)]
    ranks = ranks_of([*current.hierarchies.values(), *hierarchies])
    stated: dict[Key, Item] = {}
    problems = []
    for kind, given in put:
        pace()
        item = _prepared(kind, given, current, merge and not prune, ranks, home)
        if isinstance(item, Problem):
            problems.append(item)
            continue
        if isinstance(item, Person) and item.id in linked and item.id in current.people:
            item = linked[item.id].kept_in(item, current.people[item.id])
        key = (kind, key_of(kind, item))
        if stated.setdefault(key, item) != item:
            typed = key_of(kind, given)
            problems.append(Problem(kind, typed, (), "It is stated twice, in different ways."))

    # No file can list those who join by signing in.
    spared = {("people", person) for person in linked}
    gone = {*delete, *(set(_pruned(before, stated)) - spared if prune else ())} - stated.keys()
    gone |= {("pins", name) for kind, name in gone if kind == "upstreams"}
    after = {key: item for key, item in (before | stated).items() if key not in gone}
    problems = problems or list(dangling(config_of(0, after, {})))
    problems += _unmet_services(stated, before, after)
    if any(map(_is_admin, before.values())) and not any(map(_is_admin, after.values())):
        key = next(key for key, item in before.items() if _is_admin(item))
        problems.append(Problem(*key, ("roles",), "This would leave no administrator."))
    if problems:
        raise Invalid(problems)
    approves = approving(current)
    edits = [
        _edit(key, before.get(key), after.get(key), ranks, current, approves)
        for key in (*stated, *sorted(gone))
        if before.get(key) != after.get(key)
    ]
    return Plan(edits, after)


def _prepared(
    kind: str, item: Item, current: Config, merge: bool, ranks: Ranks, home: str | None
) -> Item | Problem:
    try:
        if isinstance(item, Upstream):
            old = current.upstreams.get(item.name)
            if old and merge:
                item = replace(item, tools=old.tools | item.tools)
            item = restored(item, old, keep_unmentioned=merge)
        elif isinstance(item, Webhook):
            item = restored_webhook(item, current.webhooks.get(item.name), keep_unmentioned=merge)
        elif isinstance(item, Person) and (known := current.people.get(item.id)):
            whose = "service" if known.service else "person"
            if bool(known.service) != bool(item.service):
                raise ValueError(f"This is the id of a {whose}, and must stay one.")
    except ValueError as error:
        return Problem(kind, key_of(kind, item), (), str(error))
    return normalised(kind, item, ranks, home)


def _unmet_services(
    stated: dict[Key, Item], before: dict[Key, Item], after: dict[Key, Item]
) -> Iterator[Problem]:
    """Only of those that change, since a service must never keep its sponsor from being removed."""
    for key, item in stated.items():
        if isinstance(item, Person) and (service := item.service) and item != before.get(key):
            if ("agents", service.agent) not in after:
                yield Problem(*key, ("service", "agent"), f"There is no agent {service.agent}.")
            for name in sponsors_of(service).people if item.enabled else ():
                sponsor = after.get(("people", name))
                if not isinstance(sponsor, Person) or sponsor.service:
                    message = f"There is no person {name}. For a group, write `group:{name}`."
                    yield Problem(*key, ("service", "sponsor"), message)


def _pruned(before: dict[Key, Item], stated: dict[Key, Item]) -> Iterator[Key]:
    """A file that is silent about the default policies or the administrators does not end them."""
    defaults = {("policies", policy.name) for policy in DEFAULT_POLICIES}
    names_an_admin = any(map(_is_admin, stated.values()))
    for key, item in before.items():
        if key[0] != "pins" and key not in defaults and (names_an_admin or not _is_admin(item)):
            yield key


def _is_admin(item: Item) -> bool:
    return isinstance(item, Person) and item.enabled and "admin" in item.roles


def _edit(
    key: Key,
    old: Item | None,
    new: Item | None,
    ranks: Ranks,
    current: Config,
    approves: Callable[[str], bool],
) -> Edit:
    pace()
    fields = old.__struct_fields__ if old and new else ()
    return Edit(
        *key,
        action="update" if old and new else "create" if new else "delete",
        before=old and msgspec.to_builtins(shown(old)),
        after=new and msgspec.to_builtins(shown(new)),
        fields=tuple(name for name in fields if getattr(old, name) != getattr(new, name)),
        widenings=(
            *item_widenings(old, new, ranks),
            *approver_loosenings(key[0], old, new, current, approves),
        ),
    )


def check_versions(current: Config, expect: Mapping[Key, int], keys: list[Key]) -> None:
    for kind, key in keys:
        if current.versions.get((kind, key), 0) != (version := expect.get((kind, key), 0)):
            cause = "has changed meanwhile" if version else "already exists"
            raise Refused(f"{key or kind!r} {cause}. Look at it again before saving.")
