"""Rules as plain data, simple enough to come from a form. They compile to Cedar."""

import json
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from remit.catalog.tiers import ActionTier
from remit.pdp.config.complaints import in_plain_words
from remit.pdp.config.model import Approvers, Model, ToolPattern
from remit.pdp.policy.approvers import approvers_from
from remit.pdp.policy.cedar.compiler import compile_cedar
from remit.pdp.policy.cedar.tree import CedarRule
from remit.pdp.policy.request import PolicyError

Text = Annotated[str, Meta(min_length=1)]
# An empty list could mean everybody or nobody, so it is refused.
Names = Annotated[tuple[Text, ...], Meta(min_length=1)]
Scalar = bool | int | float | str
Operator = Literal["==", "!=", "<", "<=", ">", ">=", "in", "contains", "like", "exists"]
# Keys whose values are words of ours, in any letter case.
_WORDS = ("effect", "op")
# What to write for a key, whatever is wrong with its value.
_ADVICE = {
    "effect": "Write permit, forbid or escalate.",
    "op": f"Write one of {', '.join(get_args(Operator))}.",
    "field": "Name a part of the request, such as `context.arguments.amount`.",
    "value": "Enter text, a number, true or false, or a list of those.",
    "approvers": 'Name groups, as in "on-call" or "2 of on-call, dba".',
    **dict.fromkeys(("min_tier", "max_tier"), f"Write one of {', '.join(ActionTier.__members__)}."),
}


class Condition(Model, frozen=True):
    field: Annotated[str, Meta(pattern=r"^(principal|action|resource|context)(\.[^.]+)+\Z")]
    op: Operator
    value: Scalar | tuple[Scalar, ...] | None = None


class JsonRule(Model, frozen=True):
    effect: Literal["permit", "forbid", "escalate"]
    id: str = ""
    reason: str = ""
    # Any of these people, or anyone in any of these groups.
    people: Names | None = None
    groups: Names | None = None
    # Any tool of these upstreams, or any of these tools.
    upstreams: Names | None = None
    tools: Annotated[tuple[ToolPattern, ...], Meta(min_length=1)] | None = None
    resources: Names | None = None
    except_resources: Names | None = None
    min_tier: ActionTier | None = None
    max_tier: ActionTier | None = None
    # All of these must hold.
    when: tuple[Condition, ...] = ()
    # None of these may.
    unless: tuple[Condition, ...] = ()
    # Who approves what an `escalate` holds.
    approvers: str | Names | Approvers | None = None


class JsonPolicy(Model, frozen=True):
    rules: tuple[JsonRule, ...]


def dump_rules(*rules: JsonRule) -> str:
    return msgspec.json.format(msgspec.json.encode(JsonPolicy(rules))).decode() + "\n"


def load_rules(source: str) -> tuple[JsonRule, ...]:
    """Read `{"rules": [...]}`, a list of rules, or one rule."""
    try:
        data = json.loads(source.lstrip("\ufeff"), object_pairs_hook=_unambiguous)
        if not (isinstance(data, dict) and "rules" in data):
            data = {"rules": data if isinstance(data, list) else [data]}
        return msgspec.convert(data, JsonPolicy).rules
    except json.JSONDecodeError as error:
        raise PolicyError(f"not JSON: {error.msg}", error.lineno) from None
    except RecursionError:
        raise PolicyError("the JSON is nested too deeply") from None
    except msgspec.ValidationError as error:
        message, place = in_plain_words(error, data)
        rule = re.match(r"rules\[(\d+)\]\.?", place)
        field = place[rule.end() :] if rule else place
        message = _ADVICE.get(field.rpartition(".")[2], message)
        line = rule_lines(source).get(int(rule[1])) if rule else None
        raise PolicyError(f"`{field}`: {message}" if field else message, line) from None
    except ValueError as error:
        raise PolicyError(str(error)) from None


def compile_json(policy: str, source: str, homes: tuple[str, ...]) -> tuple[CedarRule, ...]:
    lines = rule_lines(source)
    texts = []
    written = load_rules(source)
    for number, rule in enumerate(written):
        try:
            texts.append(to_cedar(rule))
        except ValueError as error:
            raise PolicyError(str(error), lines.get(number)) from None
    try:
        rules = compile_cedar(policy, "\n".join(texts), homes)
    except PolicyError as error:
        raise PolicyError(str(error), lines.get((error.line or 0) - 1)) from None
    return tuple(
        replace(rule, line=lines.get(n, 1), text=msgspec.json.encode(written[n]).decode())
        for n, rule in enumerate(rules)
    )


def to_cedar(rule: JsonRule) -> str:
    """The rule as one line of Cedar."""
    if rule.min_tier and rule.max_tier and rule.min_tier > rule.max_tier:
        raise ValueError("`min_tier` is above `max_tier`, so the rule could never apply")
    who = _entities("Person", rule.people) + _entities("Group", rule.groups)
    whole = [tool for tool in rule.tools or () if not tool.endswith("*")]
    listed = _entities("Action", (*(rule.upstreams or ()), *whole))
    what = [_is_in("action", listed)] if listed else []
    what += [f"action.id like {_pattern(t)}" for t in rule.tools or () if t.endswith("*")]
    terms = [
        who and _is_in("principal", who),
        what and f"({' || '.join(what)})",
        rule.resources and _is_in("resource", _entities("Resource", rule.resources)),
        rule.except_resources
        and f"!({_is_in('resource', _entities('Resource', rule.except_resources))})",
        rule.min_tier and f"context.tier >= {rule.min_tier.rank}",
        rule.max_tier and f"context.tier <= {rule.max_tier.rank}",
        *(f"({_test(condition)})" for condition in rule.when),
        *(f"!({_test(condition)})" for condition in rule.unless),
    ]
    notes = [f"@{k}({literal(v)})" for k, v in (("id", rule.id), ("reason", rule.reason)) if v]
    if rule.approvers is not None:
        approvers = msgspec.json.encode(approvers_from(msgspec.to_builtins(rule.approvers)))
        notes.append(f"@approvers({literal(approvers.decode())})")
    effect = "@escalate forbid" if rule.effect == "escalate" else rule.effect
    condition = " && ".join(str(term) for term in terms if term) or "true"
    return " ".join([*notes, effect, f"(principal, action, resource) when {{ {condition} }};"])


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice in one object")
        if value is None:
            raise ValueError(f"{key!r} is null: give it a value, or leave it out")
        found[key] = value.strip().lower() if key in _WORDS and isinstance(value, str) else value
    return found


def rule_lines(source: str) -> dict[int, int]:
    """The line of each rule's `effect`, by the rule's position."""
    lines = (
        number
        for number, line in enumerate(source.split("\n"), 1)
        for _ in re.finditer(r'(?<!\\)"effect"\s*:', line)
    )
    return dict(enumerate(lines))


def _entities(kind: str, names: tuple[str, ...] | None) -> list[str]:
    return [f"{kind}::{literal(name)}" for name in names or ()]


def _is_in(variable: str, entities: list[str]) -> str:
    return f"{variable} in [{', '.join(entities)}]"


def _test(condition: Condition) -> str:
    variable, *names = condition.field.split(".")
    steps = [f"[{literal(name)}]" for name in names]
    field, value = variable + "".join(steps), condition.value
    match condition.op, value:
        case "exists", (None | True):
            return " && ".join(
                f"{variable}{''.join(steps[:n])} has {literal(name)}"
                for n, name in enumerate(names)
            )
        case "in", tuple() as options if not any(map(_is_fraction, options)):
            return f"{literal(options)}.contains({field})"
        case "contains", (str() | int()) as member:
            return f"{field}.contains({literal(member)})"
        case "like", str() as pattern:
            return f"{field} like {_pattern(pattern)}"
        case (("==" | "!="), (str() | int() | float()) as scalar):
            return f"{field} {condition.op} {literal(scalar)}"
        case (("<" | "<=" | ">" | ">="), (int() | float()) as number) if type(number) is not bool:
            return f"{field} {condition.op} {literal(number)}"
    raise ValueError(f"`{condition.op}` cannot be used with the value {json.dumps(value)}")


def _is_fraction(value: Scalar) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _pattern(text: str) -> str:
    return '"' + "*".join(literal(piece)[1:-1] for piece in text.split("*")) + '"'


def literal(value: Scalar | tuple[Scalar, ...]) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return '"' + re.sub(r'[^ -~]|["\\]', lambda m: f"\\u{{{ord(m[0]):x}}}", value) + '"'
    if isinstance(value, bool):
        return str(value).lower()
    if not abs(value) < 2**63:
        raise ValueError(f"{value} is too large a number for a rule")
    return f'decimal("{Decimal(repr(value)):f}")' if _is_fraction(value) else str(int(value))
