"""Cedar text to rules."""

from difflib import get_close_matches
from typing import Any

from remit.pdp.config.model import Approvers
from remit.pdp.policy.approvers import approvers_from
from remit.pdp.policy.cedar.json_form import condition_of
from remit.pdp.policy.cedar.rewriting import rewritten
from remit.pdp.policy.cedar.source import line_of, parse_statement, statements
from remit.pdp.policy.cedar.strictness import strict
from remit.pdp.policy.cedar.tree import CedarRule, Misuse, Node
from remit.pdp.policy.request import PolicyError, Rule

# Cedar's JSON reader stops at 128 levels, and a level of ours takes two of those.
MAX_DEPTH = 56
_ANNOTATIONS = ("id", "reason", "escalate", "approvers")
_TOO_DEEP = "this rule is nested too deeply: split it"


def compile_cedar(policy: str, source: str, homes: tuple[str, ...]) -> tuple[CedarRule, ...]:
    rules: dict[str, CedarRule] = {}
    for position, (line, text) in enumerate(statements(source.lstrip("\ufeff")), 1):
        try:
            parsed = parse_statement(text, line)
            notes = parsed.get("annotations", {})
            effect, name = _effect(parsed["effect"], notes), notes.get("id") or str(position)
            rule = Rule(policy, name, notes.get("reason") or "", _approvers(effect, notes))
            condition = strict(rewritten(condition_of(parsed), homes), effect != "permit")
            if _depth(condition) > MAX_DEPTH:
                raise Misuse(_TOO_DEEP)
        except Misuse as misuse:
            raise PolicyError(str(misuse), line_of(misuse.word, text, line, str(misuse))) from None
        except RecursionError:
            raise PolicyError(_TOO_DEEP, line) from None
        if rule.name in rules:
            raise PolicyError(f"two rules have the id {rule.name!r}", line)
        rules[rule.name] = CedarRule(rule, effect, condition, line, text)
    return tuple(rules.values())


def _effect(effect: str, notes: dict[str, Any]) -> str:
    for name in notes.keys() - _ANNOTATIONS:
        if meant := get_close_matches(name.lower(), _ANNOTATIONS, 1, 0.75):
            raise Misuse(f"`@{name}` means nothing: did you mean `@{meant[0]}`?", name)
    if "escalate" not in notes:
        return effect
    if effect == "permit":
        raise Misuse("`@escalate` belongs on a `forbid`", "escalate")
    if notes["escalate"] not in (None, "", "true"):
        raise Misuse("`@escalate` takes no text: put that in `@reason`", "escalate")
    return "escalate"


def _approvers(effect: str, notes: dict[str, Any]) -> tuple[Approvers, ...]:
    if "approvers" not in notes:
        return ()
    if effect != "escalate":
        raise Misuse("approvers belong on a rule that holds, with `@escalate`", "approvers")
    try:
        return (approvers_from(notes["approvers"]),)
    except ValueError as error:
        raise Misuse(str(error), "approvers") from None


def _depth(node: Node) -> int:
    if node.op == "path":
        return len(node.value)
    own = len(node.args).bit_length() if node.op in ("and", "or") else 1
    return own + max(map(_depth, node.args), default=2)
