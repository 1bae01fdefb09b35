"""A decision laid out for a person: each leg, the deciding rules, and what would change it."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from remit.catalog.analysis import Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.policy.outline import RuleOutline
from remit.pdp.verdict import Leg, Outcome, Reason

LEGS: tuple[Leg, ...] = ("catalog", "built-in", "principal", "agent", "delegation")
_HOLDS = ("escalated", "threshold", "traced", "tainted")
_CAPS = ("above_cap", "no_cap", "unlabelled")
_NEW_SESSION = "Start a new session"
# By the code of a reason. `{}` is the key of the setting behind it.
_REMEDIES = {
    "unknown_tool": "Accept the tool on the server {}",
    "changed_tool": "Accept the tool's new definition",
    "no_permit": "Add a rule that permits this person the tool on these resources",
    "forbidden": "Narrow or remove the forbidding rule in the policy {}",
    "policy_error": "Give the call what the failing rule in {} reads, or guard that rule",
    "escalated": "Approve the call, or narrow the rule in {} that asks for a person",
    "threshold": "Approve the call, or raise the tier from which {} asks and start a new session",
    "trust": "Raise the trust of the agent {}, or lower the trust that this tier needs",
    "allowlist": "Add the tool to the allowlist of the agent {}",
    "above_cap": "Lower the label, or raise the cap of the agent {} and start a new session",
    "no_cap": "Give the agent {} a cap in that hierarchy, and start a new session",
    "unlabelled": "Add a label rule that covers the resource",
    "tool": f"{_NEW_SESSION} that includes the tool, once a policy could permit it",
    "tier": f"{_NEW_SESSION} that goes up to this tier, once a policy could permit it",
    "constraint": f"{_NEW_SESSION} without that constraint",
    "budget": "Wait until the budget resets, or raise that of {} and start a new session",
    "expired": "Renew the session",
    "revoked": _NEW_SESSION,
    "broken_chain": _NEW_SESSION,
    "too_deep": "Delegate fewer times, or raise the depth limit",
    "person_disabled": "Enable {}",
    "agent_disabled": "Switch on the agent {}",
    "rejected": "Repeat the call and approve it",
    "too_many_pending": "Answer the calls of this session that are waiting",
}
_BY_LEG = {
    "built-in": "Leave out what is protected: no setting allows it",
    "catalog": "Write the call so that Remit can tell what it touches",
}


class LegResult(Struct, frozen=True):
    leg: Leg
    # "unasked" if the call was denied before this leg had all its say.
    result: Literal["passed", "held", "failed", "unasked"]
    reasons: list[Reason]


class DecidingRule(Struct, frozen=True):
    policy: str
    version: int
    rule: str
    # "permit", "forbid", "escalate", or "error" if it could not be evaluated.
    effect: str
    line: int | None
    text: str


class Remedy(Struct, frozen=True):
    text: str
    # As "<kind>/<key>", if a setting is behind it.
    setting: str


class Explanation(Struct, frozen=True, kw_only=True):
    outcome: Outcome
    person: str
    agent: str
    tool: str
    tier: ActionTier | None
    resources: tuple[Resource, ...]
    legs: list[LegResult]
    rules: list[DecidingRule]
    # For a call that does not run, all of these together. For one that does, any one.
    would_change: list[Remedy]
    # What an imagined call was decided without, and a real one would not be.
    caveats: list[str] = []
    # The position in the audit chain, for a past call.
    record: int | None = None


def leg_results(outcome: Outcome, reasons: Iterable[Reason], asked: bool) -> list[LegResult]:
    """`asked` is false for a call that never reached the three legs."""
    by_leg: dict[Leg, list[Reason]] = {leg: [] for leg in LEGS}
    for reason in reasons:
        by_leg.setdefault(reason.leg, []).append(reason)
    # An agent's caps are not looked at again where the delegation has the same.
    capped = any(reason.code in _CAPS for reason in by_leg["delegation"])
    results = []
    for leg, found in by_leg.items():
        if outcome == "deny" and any(reason.code not in _HOLDS for reason in found):
            results.append(LegResult(leg, "failed", found))
        elif leg == "approval" and outcome == "allow":
            results.append(LegResult(leg, "passed", found))
        elif any(reason.code not in _HOLDS[2:] for reason in found):
            results.append(LegResult(leg, "held", found))
        else:
            passed = asked and not (capped and leg == "agent")
            results.append(LegResult(leg, "passed" if passed else "unasked", found))
    if outcome == "allow" and any(by_leg.values()) and "approval" not in by_leg:
        results.append(LegResult("approval", "passed", []))
    return results


def deciding(
    rules: Mapping[str, str], versions: Mapping[str, int], outlines: Iterable[RuleOutline]
) -> list[DecidingRule]:
    known = {(outline.policy, outline.name): outline for outline in outlines}
    found = []
    for name, effect in rules.items():
        policy, _, rule = name.partition("/")
        outline = known.get((policy, rule))
        place = (outline.line, outline.text) if outline else (None, "")
        found.append(DecidingRule(policy, versions.get(policy, 0), rule, effect, *place))
    return sorted(found, key=lambda rule: rule.effect == "permit")


def remedies(outcome: Outcome, reasons: Iterable[Reason], rules: Mapping[str, str]) -> list[Remedy]:
    if outcome == "allow":
        names = sorted({name.partition("/")[0] for name in rules if rules[name] == "permit"})
        setting = f"policies/{names[0] if len(names) == 1 else ''}"
        return [
            Remedy(f"Remove or narrow what permits it in {', '.join(names)}", setting),
            Remedy("Add a rule that forbids it, or that asks for a person", "policies/"),
        ]
    found = (
        Remedy(text.format(reason.setting.partition("/")[2]), reason.setting)
        for reason in reasons
        if (text := _REMEDIES.get(reason.code) or (outcome == "deny" and _BY_LEG.get(reason.leg)))
    )
    return list(dict.fromkeys(found)) or [Remedy("Approve the call", "")] * (outcome == "pending")
