"""The request as unknowns. Every real request is one of their models."""

from fractions import Fraction
from typing import Any

from remit.pdp.policy.cedar.tree import ARGUMENTS, Path
from remit.pdp.policy.containment.logic import Logic, Term
from remit.pdp.policy.containment.texts import Text
from remit.pdp.policy.schema import ANY, Schema, request_schema

KINDS = ("boolean", "number", "string", "array", "object", "null")
# A literal with its type, since Python takes True for 1.
Member = tuple[type, Any]

_DAY = 86_400
_LATEST = 2**36


class Unknown:
    """The value at one path. It has at most one kind, and none when it is missing."""

    def __init__(self, logic: Logic, schema: Schema, present: Term | None) -> None:
        self._logic = logic
        self.schema = schema
        stated = str(schema.get("type", "")).replace("integer", "number")
        if stated:
            self.kinds = dict.fromkeys(KINDS, logic.false)
            self.kinds[stated] = logic.boolean(object()) if present is None else present
        else:
            self.kinds = {kind: logic.boolean(object()) for kind in KINDS}
            logic.at_most_one(list(self.kinds.values()))
        self.present = logic.any(self.kinds.values())
        self.truth = logic.boolean(object())
        self.number = logic.unknown_number(whole=schema.get("type") == "integer")
        self.text = Text(logic)
        self.members: dict[Member, Term] = {}
        # Whether the list holds anything that no rule names.
        self.has_others = logic.boolean(object())
        # For a type, whether the list holds something of another.
        self.foreign: dict[type, Term] = {}
        self._subsets: dict[frozenset[Member], Term] = {}

    def contains(self, member: Member) -> Term:
        return self.members.setdefault(member, self._logic.boolean((self, member)))

    def has_other_than(self, kind: type) -> Term:
        return self.foreign.setdefault(kind, self._logic.boolean((self, kind)))

    def is_subset(self, members: frozenset[Member]) -> Term:
        for member in members:
            self.contains(member)
        return self._subsets.setdefault(members, self._logic.boolean((self, members)))

    def close(self) -> None:
        logic, schema = self._logic, self.schema
        for op, bound in ((">=", schema.get("minimum")), ("<=", schema.get("maximum"))):
            if bound is not None:
                logic.require(logic.apply(op, self.number, bound))
        if "known" in schema:
            logic.require(logic.any(self.text.matches((value,)) for value in schema["known"]))
        if possible := schema.get("items", ANY).get("known"):
            logic.require(self.is_subset(frozenset((str, value) for value in possible)))
        for members, atom in self._subsets.items():
            outside = [held for member, held in self.members.items() if member not in members]
            logic.require(logic.apply("==", atom, logic.no(logic.any([self.has_others, *outside]))))
        for kind, atom in self.foreign.items():
            others = [held for (other, _), held in self.members.items() if other is not kind]
            logic.require(atom, given=logic.any(others))
            logic.require(logic.any([self.has_others, *others]), given=atom)
        self.text.close()

    @property
    def is_bounded(self) -> bool:
        return bool(self._subsets)


class Unknowns:
    def __init__(self, logic: Logic, now: float) -> None:
        self._logic = logic
        self.paths: dict[Path, Unknown] = {(): Unknown(logic, request_schema(), logic.true)}
        self.now = logic.unknown_number(whole=False)
        logic.require(logic.apply(">=", self.now, Fraction(now)))
        logic.require(logic.apply("<", self.now, _LATEST))

    def at(self, *path: str) -> Unknown:
        if path not in self.paths:
            logic, parent, name = self._logic, self.at(*path[:-1]), path[-1]
            schema = parent.schema.get("properties", {}).get(name)
            schema = schema or parent.schema.get("additionalProperties")
            if path[:2] == ARGUMENTS and len(path) > 2:
                unknown = Unknown(logic, ANY, None)
            elif schema is None:
                unknown = Unknown(logic, {"type": "null"}, logic.false)
            else:
                required = name in parent.schema.get("required", ())
                unknown = Unknown(logic, schema, logic.true if required else None)
            logic.require(parent.kinds["object"], given=unknown.present)
            self.paths[path] = unknown
        return self.paths[path]

    def close(self) -> None:
        if ("context", "time") in self.paths:
            self._tie_the_clock()
        self._logic.require(self.at("action", "id").text.matches(("", "__", "")))
        self.at("resource", "id")
        for unknown in self.paths.values():
            unknown.close()

    def _tie_the_clock(self) -> None:
        logic = self._logic
        unix, weekday, hour, minute = (
            self.at("context", "time", name).number
            for name in ("unix", "weekday", "hour", "minute")
        )
        week = logic.unknown_number(whole=True)
        parts = ((7 * _DAY, week), (_DAY, weekday), (3600, hour), (60, minute))
        # Time began on a Thursday, the fourth day.
        start = logic.apply("+", -4 * _DAY, *(logic.apply("*", *part) for part in parts))
        for low, value, width in ((start, unix, 60), (unix, self.now, 1)):
            logic.require(logic.apply("<=", low, value))
            logic.require(logic.apply("<", value, logic.apply("+", low, width)))
