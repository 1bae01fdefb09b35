"""From the calls that an agent was allowed to the narrowest short policy that allows them.

The policy only forbids, so it can never allow more than the live ones do.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import yaml
from msgspec import Struct, to_builtins

from remit.catalog.analysis import Access, Resource
from remit.catalog.credentials import MASK
from remit.catalog.identities import as_typed, lineage
from remit.catalog.pacing import pace
from remit.catalog.tiers import ActionTier
from remit.pdp.approvals.model import MAX_RECORDED
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.config.model import Policy
from remit.pdp.config.prefixes import is_canonical
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.minting import CannotGrant, GrantRequest
from remit.pdp.policy.json_rules import literal
from remit.pdp.workbench.rehearsal import Rehearsal, Touching

# How many prefixes a list is merged down to: within hosts and top folders, and then at any cost.
READABLE, LONGEST = 8, 50
UNSEEN = "never-seen"


class Draft(Struct):
    policy: Policy
    # A file for `remit policy test`.
    tests: str
    calls: int
    # The time of the earliest of them.
    since: datetime
    # From then on the policy holds each of the agent's calls.
    expires: datetime
    caveats: list[str]


@dataclass
class _Use:
    """How one tool was used."""

    calls: int = 0
    tier: ActionTier = ActionTier.REASONING
    identities: dict[Access, set[str]] = field(default_factory=lambda: defaultdict(set))
    # A call of each tier, which the tests make again.
    samples: dict[ActionTier, DecisionRecord] = field(default_factory=dict)


class Observed:
    def __init__(self, agent: str, rulebook: Rulebook) -> None:
        self._row = rulebook.row
        self.agent, self.calls = agent, 0
        self.name = f"least-privilege-{agent}"[:100].rstrip(" .@+-")
        self._since = datetime.now(UTC)
        self._uses: dict[str, _Use] = defaultdict(_Use)
        self._cut_short = 0

    def add(self, records: Iterable[DecisionRecord]) -> None:
        for record in records:
            pace()
            upstream, _, tool = record.tool.partition("__")
            # A policy that names a tool which has since gone could not be saved.
            if record.tier is None or not self._row(upstream, tool):
                continue
            self.calls, self._since = self.calls + 1, min(self._since, record.at)
            self._cut_short += len(record.resources) >= MAX_RECORDED
            use = self._uses[record.tool]
            use.calls, use.tier = use.calls + 1, max(use.tier, record.tier)
            use.samples.setdefault(record.tier, record)
            for resource in record.resources:
                use.identities[resource.access].add(resource.id)

    def draft(self, rulebook: Rulebook, expires: datetime) -> Draft:
        uses = sorted(self._uses.items())
        places = {
            tool: {access: merged(map(_nameable, ids)) for access, ids in use.identities.items()}
            for tool, use in uses
        }
        tools = _entities("action", "Action", self._uses)
        rules = [self._rule("tools", "The agent has not needed this tool before.", "action", tools)]
        for tool, use in uses:
            reason = "The agent has not used this tool in this way before."
            rule = self._rule(
                tool, reason, f"action == Action::{literal(tool)}", _bounds(use, places[tool])
            )
            rules.append(f"// {use.calls:,} of the calls, up to {use.tier}\n{rule}")
        rules.append(
            '@id("expired") @escalate\n'
            f'@reason("The policy expired on {expires:%Y-%m-%d}. Draft it again.")\n'
            "forbid (principal, action, resource)\n"
            f"when {{ {self._is_agent()} && context.time.unix >= {int(expires.timestamp())} }};\n"
        )
        description = (
            f"Keeps {self.agent} to what it did from {self._since:%Y-%m-%d}."
            f" From {expires:%Y-%m-%d}, each of its calls asks."
        )
        policy = Policy(self.name, description, cedar="\n".join(rules))
        cases = list(self._cases(rulebook, places, expires))
        tests = {"agent": self.agent, "at": datetime.now(UTC), "tests": cases}
        text = yaml.safe_dump(to_builtins(tests), sort_keys=False, allow_unicode=True)
        caveats = [
            f"{self._cut_short:,} of the calls named more resources than a record keeps."
            " The policy may deny their like."
        ] * bool(self._cut_short)
        return Draft(policy, text, self.calls, self._since, expires, caveats)

    def _is_agent(self) -> str:
        return f"context.agent.name == {literal(self.agent)}"

    def _rule(self, name: str, reason: str, action: str, allowed: str) -> str:
        return (
            f"@id({literal(name)})\n@reason({literal(reason)})\n"
            f"forbid (principal, {action}, resource)\n"
            f"when {{ {self._is_agent()} }}\nunless {{\n  {allowed}\n}};\n"
        )

    def _cases(
        self, rulebook: Rulebook, places: dict[str, dict[Access, list[str]]], expires: datetime
    ) -> Iterator[dict[str, Any]]:
        """What ran keeps the outcome that it has today, and its neighbours are denied."""
        last = None
        for tool, use in sorted(self._uses.items()):
            for tier, record in sorted(use.samples.items()):
                touched = tuple(
                    Resource(r.id, r.access, r.reach, in_workspace=r.in_workspace)
                    for r in record.resources[:READABLE]
                )
                if not (outcome := _outcome(rulebook, record, Touching(tier, touched))):
                    continue
                last = {"person": record.person, "tool": tool, "touching": Touching(tier, touched)}
                yield {"name": f"{tool} as in its {tier} calls", **last, "expect": outcome}
                if tier is not use.tier:
                    continue
                denied = {**last, "expect": "deny", "rule": f"{self.name}/{tool}"}
                if higher := [each for each in ActionTier if each > tier]:
                    yield {
                        "name": f"{tool} at a higher tier",
                        **denied,
                        "touching": Touching(higher[0], touched),
                    }
                first = touched[0]
                elsewhere = Resource(lineage(first.id)[-1] + UNSEEN, first.access)
                if set(lineage(elsewhere.id)).isdisjoint(places[tool][first.access]):
                    yield {
                        "name": f"{tool} elsewhere",
                        **denied,
                        "touching": Touching(tier, (elsewhere,)),
                    }
        if last:
            yield {
                "name": "after the expiry",
                **last,
                "at": expires,
                "expect": "hold",
                "rule": f"{self.name}/expired",
            }
            for _, tool, _ in rulebook.tools():
                if tool not in self._uses:
                    yield {
                        "name": "a tool that was never used",
                        **last,
                        "tool": tool,
                        "expect": "deny",
                        "rule": f"{self.name}/tools",
                    }
                    break


def _outcome(rulebook: Rulebook, record: DecisionRecord, touching: Touching) -> str | None:
    """None if the call would be denied today anyway."""
    with suppress(CannotGrant):
        session = Rehearsal.start(
            rulebook, record.person, record.agent, GrantRequest(), datetime.now(UTC)
        )
        outcome = session.call(record.tool, {}, touching=touching).verdict.outcome
        return {"allow": "allow", "pending": "hold"}.get(outcome)
    return None


def _nameable(identity: str) -> str:
    """The identity, or the nearest above it that a policy can name."""
    for prefix in lineage(identity):
        if MASK not in prefix.lower() and "*" not in prefix and is_canonical(prefix):
            return prefix
    return lineage(identity)[-1]


def merged(identities: Iterable[str]) -> list[str]:
    """Few prefixes that cover them all. The deepest and fullest folders are merged first."""
    lines = {identity: lineage(identity)[::-1] for identity in identities}
    lines = {id_: line for id_, line in lines.items() if lines.keys().isdisjoint(line[:-1])}
    for depth in reversed(range(max(map(len, lines.values()), default=0))):
        folders: dict[str, list[str]] = defaultdict(list)
        for identity, line in lines.items():
            if len(line) > depth + 1:
                folders[line[depth]].append(identity)
        for folder, inside in sorted(folders.items(), key=lambda pair: (-len(pair[1]), pair[0])):
            if len(lines) <= (READABLE if depth else LONGEST) or len(inside) == 1:
                break
            line = lines[inside[0]][: depth + 1]
            for identity in inside:
                del lines[identity]
            lines[folder] = line
    return sorted(lines)


def _entities(variable: str, kind: str, names: Iterable[str]) -> str:
    listed = [f"{kind}::{literal(name)}" for name in sorted(names)]
    if len(listed) == 1:
        return f"{variable} in {listed[0]}"
    return f"{variable} in [\n    " + ",\n    ".join(listed) + "\n  ]"


def _bounds(use: _Use, places: dict[Access, list[str]]) -> str:
    ways = (
        f'resource.access == "{access}" && '
        + _entities("resource", "Resource", map(as_typed, prefixes))
        for access, prefixes in sorted(places.items())
    )
    return f"context.tier <= {use.tier.rank} && (\n  " + " ||\n  ".join(ways) + ")"
