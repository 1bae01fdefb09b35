"""The people, servers and tools that a policy names, and what else in it can have no effect."""

import re
from collections.abc import Iterator

from remit.pdp.config.model import Policy
from remit.pdp.policy.approvers import approver_references
from remit.pdp.policy.cedar.compiler import _ANNOTATIONS as ANNOTATIONS
from remit.pdp.policy.cedar.source import line_of, parse_statement
from remit.pdp.policy.cedar.tree import CedarRule, Node, polarity_within
from remit.pdp.policy.engine import NAME_FIELDS, CompiledPolicy, Reference

_ENTITIES = {"Person": "person", "Group": "group", "Action": "action"}
_ACTION_ID = Node("path", value=("action", "id"))
_SECOND_RESOURCE = re.compile(r",(%20| )*(~?/|\w+:/)|^(?!file:|https?:)[^,]*,(%20| )")


def references(policy: Policy, compiled: tuple[CedarRule, ...] | CompiledPolicy) -> list[Reference]:
    if not isinstance(compiled, tuple):
        return list(dict.fromkeys(compiled.references()))
    found = []
    for rule in compiled:
        for kind, name, restricts in sorted(set(_in_node(rule.condition, rule.effect != "permit"))):
            word = name.removesuffix("*")
            found.append(Reference(kind, name, line_of(word, rule.text, rule.line), restricts))
        for approvers in rule.rule.approvers:
            found += approver_references(approvers, line_of("approvers", rule.text, rule.line))
        if policy.cedar and "@" in rule.text:
            for name in parse_statement(rule.text, rule.line).get("annotations", {}):
                if name not in ANNOTATIONS:
                    known = ", ".join(f"`@{each}`" for each in ANNOTATIONS)
                    message = f"`@{name}` means nothing here. Use {known}, or a // comment."
                    found.append(Reference("idle", message, line_of(name, rule.text, rule.line)))
    return found


def _in_node(node: Node, refuses: bool | None) -> Iterator[tuple[str, str, bool]]:
    """Each kind and name, and whether it restricts."""
    restricts = refuses is not False
    if node.op in ("within", "among"):
        for entity, name in node.value[1]:
            if entity == "Resource":
                if _SECOND_RESOURCE.search(name):
                    message = f"`{name}` is read as one resource. Give each by itself."
                    yield "idle", message, restricts
            elif node.op == "among" and entity == "Action":
                yield "tool", name, restricts
            else:
                yield _ENTITIES[entity], name, restricts
    elif node.op in ("==", "contains", "containsAny", "containsAll"):
        for subject, other in (node.args, node.args[::-1]):
            if subject.op == "path" and (kind := NAME_FIELDS.get(subject.value)):
                for text in other.args if other.op == "set" else (other,):
                    if text.op == "value" and isinstance(text.value, str):
                        yield kind, text.value, restricts
    elif node.op == "like" and node.args[0] == _ACTION_ID and node.value[1:] in ((), ("",)):
        yield "tool", "*".join(node.value), restricts
    for argument in node.args:
        yield from _in_node(argument, polarity_within(node, refuses))
