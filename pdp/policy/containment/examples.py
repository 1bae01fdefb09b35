"""From the solver's model to a call that the real engines can be asked about."""

import math
from contextlib import suppress
from typing import Any

import msgspec

from remit.catalog.identities import kind_of
from remit.catalog.tiers import ActionTier
from remit.pdp.config.prefixes import is_canonical
from remit.pdp.policy.cedar.tree import RESOURCE_ID, Path
from remit.pdp.policy.containment.logic import Logic, Term
from remit.pdp.policy.containment.unknowns import Unknown, Unknowns
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.request import Provenance, Request, SessionFacts, Target

_OPENINGS = ("file:///", "https://example.com/", "table:", "mailto:", "tool:example/")


class Model:
    """Read it at once: it is gone when the solver is told anything more."""

    def __init__(
        self, logic: Logic, unknowns: Unknowns, equalities: dict[tuple[Path, Path], Term]
    ) -> None:
        self._logic = logic
        self.chosen: dict[Path, list[Pattern]] = {}
        self._values: dict[Path, Any] = {}
        self._now = logic.value(unknowns.now)
        for path, unknown in unknowns.paths.items():
            if path and logic.holds(unknown.present):
                self._values[path] = self._value(path, unknown)
        for pair, equal in equalities.items():
            if logic.holds(equal) and all(path in self._values for path in pair):
                free, bound = sorted(
                    pair, key=lambda p: (bool(self.chosen.get(p)), p[0] != "context")
                )
                self._values[free] = self._values[bound]

    def call(self) -> tuple[Request, Target] | None:
        """None when the model describes nothing that could be asked."""
        tree: dict[str, Any] = {"principal": {}, "context": {}}
        with suppress(msgspec.ValidationError, TypeError):
            for path, value in sorted(self._values.items()):
                parent = tree
                for name in path[:-1]:
                    parent = parent[name]
                parent[path[-1]] = {} if isinstance(value, dict) else value
            if is_canonical(tree["resource"]["id"]) and _is_action(tree["action"]["id"]):
                return self._request(tree), _target(tree["resource"])
        return None

    def _value(self, path: Path, unknown: Unknown) -> Any:
        logic = self._logic
        match next(kind for kind, term in unknown.kinds.items() if logic.holds(term)):
            case "boolean":
                return logic.holds(unknown.truth)
            case "number":
                number = logic.value(unknown.number)
                return int(number) if number.denominator == 1 else float(number)
            case "string":
                chosen = self.chosen[path] = unknown.text.chosen()
                if path == RESOURCE_ID:
                    return unknown.text.example(chosen, _openings(chosen), is_canonical)
                return unknown.text.example(
                    chosen, (), _is_action if path == ("action", "id") else bool
                )
            case "array":
                members = [
                    value for (_, value), held in unknown.members.items() if logic.holds(held)
                ]
                if any(map(logic.holds, unknown.foreign.values())):
                    return [*members, *[None] * logic.holds(unknown.has_others)]
                return members + ["other"] * (
                    unknown.is_bounded and logic.holds(unknown.has_others)
                )
            case "object":
                return {}
        return None

    def _request(self, tree: dict[str, Any]) -> Request:
        context, agent = tree["context"], tree["context"].get("agent", {})
        upstream, _, tool = tree["action"]["id"].partition("__")
        if self.chosen.get(("action", "tool")):
            tool = tree["action"]["tool"]
        whole = math.ceil(self._now)
        fields = {
            "person": tree["principal"].get("id", "someone"),
            "groups": tree["principal"].get("groups", []),
            "attributes": tree["principal"].get("attributes", {}),
            "upstream": upstream,
            "action": f"{upstream}__{tool}",
            "tier": list(ActionTier)[context.get("tier", 1)],
            "effects": [],
            "reversible": True,
            "arguments": {},
            "agent": agent.get("name", "agent"),
            "trust": agent.get("trust", 0),
            "depth": agent.get("depth", 1),
            "now": float(self._now if "time" in context else whole),
            "session": msgspec.convert(context.get("session", {}), SessionFacts),
            "provenance": msgspec.convert(context.get("provenance", {}), Provenance),
        }
        plain = ("effects", "reversible", "arguments", "carries_data", "has_credential", "programs")
        return msgspec.convert(fields | {k: context[k] for k in plain if k in context}, Request)


def _target(resource: dict[str, Any]) -> Target:
    fields = {"access": "read", "named": True, **resource, **resource.get("label", {})}
    return msgspec.convert(fields | {"kind": kind_of(resource["id"])}, Target)


def _openings(chosen: list[Pattern]) -> tuple[str, ...]:
    schemes = (pattern[0].partition(":")[0] for pattern in chosen if ":" in pattern[0])
    return (*_OPENINGS, *(f"{s}://example.com/" for s in schemes if kind_of(s) == "url"))


def _is_action(text: str) -> bool:
    return all(str(text).partition("__"))
