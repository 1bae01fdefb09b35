"""The names that a Rego policy compares the request with, and its rules that have no effect."""

from collections.abc import Iterator

from remit.pdp.policy.approvers import approver_references
from remit.pdp.policy.engine import NAME_FIELDS, Reference
from remit.pdp.policy.rego.literals import comparisons
from remit.pdp.policy.rego.module import VERDICTS, Module
from remit.pdp.policy.rego.syntax import (
    Node,
    head_of,
    name_of,
    path_of,
    text_of,
    unpack,
    variables,
    walk,
)

_FALSE_ALLOW = (
    "A false `allow` forbids nothing, since another policy may still permit. Write `deny if …`."
)


def references(module: Module) -> Iterator[Reference]:
    constants = {
        name_of(rule): value
        for rule in module.rules
        if (value := (head_of(rule).get("assign") or {}).get("value")) and not variables(value)
    }
    used = variables([unpack(rule)[1].get("bodies", []) for rule in module.rules])
    for rule in module.rules:
        kind, fields = unpack(rule)
        name, value = name_of(rule), (head_of(rule).get("assign") or {}).get("value") or {}
        is_false = "Bool" in value and value["Bool"]["value"] is False
        # Before an `else`, it keeps the later branches from permitting.
        is_whole = kind != "Default" and len(fields["bodies"]) <= 1
        if name == "allow" and is_false and is_whole and name not in used:
            yield Reference("idle", _FALSE_ALLOW, fields["span"]["line"])
        for node in walk(rule):
            for _, key, given in node["Object"]["fields"] if "Object" in node else ():
                if text_of(key) == "approvers":
                    yield from approver_references(_texts_in(given), fields["span"]["line"])
            unequal = unpack(node)[1].get("op") == "Ne" if "BoolExpr" in node else False
            restricts = name in VERDICTS and (name == "allow") == unequal
            restricts |= name not in VERDICTS and bool(module.names & {"deny", "escalate"})
            for comparison, subject, sought in comparisons(node):
                field = NAME_FIELDS.get(module.request_field(subject) or ())
                if field and (comparison == "equal" or (comparison, field) == ("prefix", "tool")):
                    named = constants.get((path_of(sought) or ("",))[-1], sought)
                    for text in _texts(named if "Var" in sought else sought):
                        line = unpack(node)[1]["span"]["line"]
                        yield Reference(
                            field, text + "*" * (comparison == "prefix"), line, restricts
                        )


def _texts(node: Node) -> list[str]:
    kind, fields = unpack(node)
    members = fields["items"] if kind in ("Set", "Array") else [node]
    return [text for member in members if (text := text_of(member)) is not None]


def _texts_in(node: Node) -> object:
    """A literal's text, list of texts or object of such lists, without what is worked out."""
    if "Object" not in node:
        return text_of(node) or _texts(node)
    pairs = node["Object"]["fields"]
    return {text_of(key): texts for _, key, given in pairs if (texts := _texts(given))}
