"""Does one grant let through a call, or a run of calls, that another stops?

`narrowing` asks whether a child is spelled no looser than its parent. This asks about the calls
themselves, for any tools and labels that there may ever be.
"""

import math
from collections.abc import Iterator
from itertools import product

from remit.catalog.identities import covers, host_of, kind_of
from remit.catalog.identities.kinds import NETWORK_SCHEMES
from remit.catalog.tiers import ActionTier
from remit.pdp.config.labels import Ranks
from remit.pdp.config.prefixes import is_canonical
from remit.pdp.delegation.grants import Constraints, Grant, asks_at, matches

# Words that stand for all that no grant names. No one prefix covers both.
_OTHERS = ("other", "another")


def excesses(candidate: Grant, baseline: Grant, ranks: Ranks) -> list[str]:
    """Each way in which the candidate allows more, with an example. Empty if it is contained."""
    reach = _Reach(candidate, baseline)
    if not reach.most(reach.actions, reach.tiers) or not reach.identities:
        return []
    return [
        *_tools(reach, baseline),
        *_tiers(reach, candidate, baseline),
        *_labels(candidate.caps, baseline.caps, ranks),
        *_resources(reach, baseline.constraints),
        *_budgets(reach, candidate, baseline),
    ]


class _Reach:
    """What a grant lets through, by one example of each class that the two grants tell apart."""

    def __init__(self, grant: Grant, other: Grant) -> None:
        self._budget = budget = grant.budget
        self.tiers = [
            tier
            for tier in ActionTier
            if tier <= grant.max_tier and budget.calls_per_tier.get(tier) != 0
        ]
        upstream = grant.constraints.upstream
        self.actions = [
            action
            for action in _actions(grant, other)
            if grant.covers(action)
            and upstream in ("", action.partition("__")[0])
            and self.most([action], self.tiers)
        ]
        self.identities = [
            identity
            for identity in _identities(grant.constraints)
            if _meets(identity, grant.constraints)
            and (budget.resources != 0 or kind_of(identity) == "tool")
        ]

    def most(self, actions: list[str], tiers: list[ActionTier]) -> float:
        """How many calls of these tools and tiers the budget pays for."""
        budget = self._budget
        if 0 in (budget.calls_per_minute, budget.repeats, budget.bytes_read, budget.active_seconds):
            return 0
        by_tier = sum(budget.calls_per_tier.get(tier, math.inf) for tier in tiers)
        # Patterns nest or are apart, so each one bounds the sum of those inside it.
        room = dict.fromkeys(actions, math.inf)
        for pattern in sorted(budget.calls_per_tool, key=lambda p: (p[-1] == "*", -len(p))):
            if inside := [name for name in room if matches((pattern,), name)]:
                total = sum(room.pop(name) for name in inside)
                room[inside[0]] = min(total, budget.calls_per_tool[pattern])
        return min(_limit(budget.calls), by_tier, sum(room.values()))


def _limit(stated: float | None) -> float:
    return math.inf if stated is None else stated


def _actions(*grants: Grant) -> list[str]:
    named = {"*"}
    for grant in grants:
        named |= {*grant.tools, *grant.withheld, *grant.budget.calls_per_tool}
        named |= {f"{grant.constraints.upstream}__*"} - {"__*"}
    # A character that no name has makes each example one that only its own prefix covers.
    names = {name.replace("*", "…") for name in named}
    names |= {f"{name}__…" for name in names if name.endswith("…") and "__" not in name}
    return sorted(name for name in names if all(name.partition("__")))


def _identities(constraints: Constraints) -> list[str]:
    stem, kind, host = constraints.id_prefix.removesuffix("*"), constraints.kind, constraints.host
    hosts = [host] if host else [f"{word}.example" for word in _OTHERS]
    schemes = [*sorted(NETWORK_SCHEMES), *_OTHERS, "tool", "table", kind, stem.partition(":")[0]]
    texts = [stem, stem + "/", stem + "1/"]
    for word, place in product(_OTHERS, hosts):
        texts += [f"file:///{word}", f"mailto:{word}@{place}"]
        texts += [stem + tail for tail in (word, f"/{word}", f".{word}", f"{word}/{word}")]
        texts += [f"{stem}{word}@{place}", f"{stem}@{place}", f"{stem}{place}/{word}"]
        texts += [f"mailto:{word}{stem.removeprefix('mailto:')}"]
        texts += [f"{stem}{text}" for text in _completions(stem, place, word)]
        for scheme in schemes:
            texts += [f"{scheme}:{word}", f"{scheme}://{place}/{word}"]
            texts += [f"{scheme}://{place}:8/{word}"]
    return [text for text in dict.fromkeys(texts) if _is_identity(text)]


def _completions(stem: str, host: str, word: str) -> Iterator[str]:
    """The rest of the host, wherever in it the stem may have stopped."""
    for cut in range(1, len(host) + 1):
        if stem.endswith(host[:cut]):
            yield from (host[cut:], f"{host[cut:]}/{word}")


def _is_identity(text: str) -> bool:
    named = text.partition(":")[2].strip("/@") and not text.startswith("mailto:@")
    return bool(named) and is_canonical(text)


def _meets(identity: str, constraints: Constraints) -> bool:
    return (
        covers(constraints.id_prefix, identity)
        and constraints.kind in ("", kind_of(identity))
        and constraints.host in ("", host_of(identity))
    )


def _tools(reach: _Reach, baseline: Grant) -> Iterator[str]:
    for action in reach.actions:
        elsewhere = baseline.constraints.upstream not in ("", action.partition("__")[0])
        if elsewhere or not baseline.covers(action):
            yield f"a call of {action}"


def _tiers(reach: _Reach, candidate: Grant, baseline: Grant) -> Iterator[str]:
    for tier in reach.tiers:
        if tier > baseline.max_tier:
            yield f"a {tier} call"
        elif asks_at(baseline.escalate_at, tier) and not asks_at(candidate.escalate_at, tier):
            yield f"a {tier} call without asking"
        elif asks_at(baseline.escalate_at, tier) and tier > ActionTier.READ_ONLY:
            added = (kind for kind in candidate.routine if kind not in baseline.routine)
            yield from (f"a {tier} call without asking, as routine ({kind})" for kind in added)


def _labels(candidate: dict[str, str], baseline: dict[str, str], ranks: Ranks) -> Iterator[str]:
    if baseline and not candidate:
        yield "touching something that has no label"
    for hierarchy, level in candidate.items() if baseline else ():
        levels = ranks[hierarchy]
        if levels[level] > levels.get(baseline.get(hierarchy, ""), -1):
            yield f"touching something labelled {hierarchy} {level}"


def _resources(reach: _Reach, baseline: Constraints) -> Iterator[str]:
    if outside := next((name for name in reach.identities if not _meets(name, baseline)), None):
        yield f"touching {outside}"


def _budgets(reach: _Reach, candidate: Grant, baseline: Grant) -> Iterator[str]:
    ours, theirs, actions, tiers = candidate.budget, baseline.budget, reach.actions, reach.tiers
    total = reach.most(actions, tiers)
    counted = [name for name in reach.identities if kind_of(name) != "tool"]
    # Two examples stand for any number: only a prefix with nothing below it has just one.
    places = len(counted) if len(counted) < 2 else math.inf
    alike = max(reach.most([action], [tier]) for action, tier in product(actions, tiers))
    reached = [
        (total, theirs.calls, "calls"),
        (min(total, _limit(ours.calls_per_minute)), theirs.calls_per_minute, "calls in a minute"),
        (min(alike, _limit(ours.repeats)), theirs.repeats, "identical calls in a row"),
        (min(places, _limit(ours.resources)), theirs.resources, "distinct resources"),
        (_limit(ours.spend), theirs.spend, "spent"),
    ]
    for tier, limit in theirs.calls_per_tier.items():
        reached.append((reach.most(actions, [tier] * (tier in tiers)), limit, f"{tier} calls"))
    for pattern, limit in theirs.calls_per_tool.items():
        covered = [action for action in actions if matches((pattern,), action)]
        reached.append((reach.most(covered, tiers), limit, f"calls of {pattern}"))
    for most, stated, what in reached:
        if most > _limit(stated):
            yield f"more than {stated:,} {what}" if stated else f"any {what}"
    # These stop only the calls that come after the limit was met.
    for name, what in (("bytes_read", "bytes read"), ("active_seconds", "seconds in calls")):
        stop = _limit(getattr(theirs, name))
        if _limit(getattr(ours, name)) > stop and (total > 1 or not stop):
            yield f"a call after {stop:,} {what}"
