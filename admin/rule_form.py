"""JSON rules as form fields, for people who write no policy language."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from remit.admin.forms import Form, Mistake
from remit.pdp.policy.json_rules import Condition, JsonRule, to_cedar

# Its effect is yet to be chosen.
NEW_RULE = JsonRule(cast(Any, ""))
EFFECTS = {"permit": "Allow", "escalate": "Ask a person first", "forbid": "Deny"}
OPERATORS = {
    "==": "is",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "in": "is one of",
    "contains": "contains",
    "like": "matches",
    "exists": "is given",
}
LISTS = ("people", "groups", "upstreams", "tools", "resources", "except_resources")
SINGLES = ("effect", "id", "reason", "min_tier", "max_tier")


def rule_names(form: Form) -> list[str]:
    """The prefix of each rule's fields."""
    return list(takewhile(lambda r: f"{r}.effect" in form.values, (f"r{n}" for n in count())))


def condition_names(form: Form, rule: str) -> list[str]:
    names = (f"{rule}.c{n}" for n in count())
    return list(takewhile(lambda name: f"{name}.field" in form.values, names))


def fill(form: Form, rules: Sequence[JsonRule]) -> None:
    """Each rule gets one blank condition after its own."""
    form.values = {name: v for name, v in form.values.items() if "." not in name}
    for number, rule in enumerate(rules):
        fields: dict[str, object] = {name: getattr(rule, name) for name in (*LISTS, *SINGLES)}
        fields["approvers"] = _as_typed(msgspec.to_builtins(rule.approvers))
        tests = [(part, test) for part in ("when", "unless") for test in getattr(rule, part)]
        for index, (part, test) in enumerate(tests):
            row = {"part": part, "field": test.field, "op": test.op, "value": _as_typed(test.value)}
            fields |= {f"c{index}.{name}": value for name, value in row.items()}
        fields[f"c{len(tests)}.field"] = ""
        form.values |= Form({f"r{number}.{name}": value for name, value in fields.items()}).values


def typed_rules(form: Form, without: str = "", unfinished: bool = False) -> list[JsonRule]:
    """While the form is `unfinished`, a rule may lack its effect."""
    rules = []
    for name in rule_names(form):
        if name != without:
            rule, chosen = _rule(form, name), form[f"{name}.effect"]
            if not (chosen or unfinished):
                raise Mistake("Choose what this rule does, or remove it.", f"{name}.effect")
            rules.append(rule if chosen else replace(rule, effect=NEW_RULE.effect))
    return rules


def _rule(form: Form, name: str) -> JsonRule:
    fields: dict[str, Any] = {"effect": "escalate"} | form.filled(*SINGLES, under=f"{name}.")
    for key in LISTS:
        # A path or a group may have a comma in it.
        field = f"{name}.{key}"
        typed = (
            form.words(field)
            if key in ("people", "upstreams", "tools")
            else form[field].split("\n")
        )
        if values := [value.strip() for value in typed if value.strip()]:
            fields[key] = values
    if approvers := form[f"{name}.approvers"]:
        fields["approvers"] = _value(approvers) if approvers[0] in '[{"' else approvers
    for part, condition in _conditions(form, name):
        fields.setdefault(part, []).append(msgspec.to_builtins(condition))
    try:
        rule = msgspec.convert(fields, JsonRule)
        to_cedar(rule)
    except ValueError as error:
        raise Mistake(str(error).replace("`$.", "`"), f"{name}.effect") from None
    return rule


def _conditions(form: Form, rule: str) -> Iterator[tuple[str, Condition]]:
    for name in condition_names(form, rule):
        field, op, typed = (form[f"{name}.{key}"] for key in ("field", "op", "value"))
        if not field and not typed:
            continue
        if not typed and op != "exists":
            raise Mistake('Enter a value. For no text, write "".', f"{name}.value")
        value = _value(typed) if typed else None
        if op == "in" and not isinstance(value, list):
            value = [_value(word) for word in form.words(f"{name}.value")]
        try:
            condition = msgspec.convert({"field": field, "op": op, "value": value}, Condition)
        except msgspec.ValidationError as error:
            if "$.field" in str(error):
                advice = "Name a part of the request, such as `context.arguments.amount`."
                raise Mistake(advice, f"{name}.field") from None
            raise Mistake("Enter text, a number, true or false.", f"{name}.value") from None
        yield "unless" if form[f"{name}.part"] == "unless" else "when", condition


def _value(typed: str) -> Any:
    try:
        return msgspec.json.decode(typed)
    except (msgspec.DecodeError, RecursionError):
        return typed


def _as_typed(value: object) -> str:
    if isinstance(value, str) and value.isprintable() and value and _value(value) == value.strip():
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)
