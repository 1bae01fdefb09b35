"""An XACML policy as one of a tenant's policies: what its decisions and obligations mean here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from remit.pdp.config.model import Policy
from remit.pdp.policy.approvers import approver_references, approvers_from
from remit.pdp.policy.document import Document
from remit.pdp.policy.engine import NAME_FIELDS, Reference
from remit.pdp.policy.mentions import IDENTITY_PATHS, Mentions
from remit.pdp.policy.request import Answer, Rule
from remit.pdp.policy.xacml.attributes import find, path_of
from remit.pdp.policy.xacml.combining import DENY, NOT_APPLICABLE, PERMIT, Duty, Result
from remit.pdp.policy.xacml.elements import Element, parse
from remit.pdp.policy.xacml.expressions import Context, Expressions
from remit.pdp.policy.xacml.functions import to_re2
from remit.pdp.policy.xacml.policies import ROOTS, Compiler, DutyExpression

ESCALATE = "urn:remit:obligation:escalate"
APPROVERS = "urn:remit:approvers"
REASON = "urn:remit:reason"

_NOTHING = Answer()
_COMPARISONS = {
    "starts-with": "prefix",
    "ends-with": "suffix",
    "contains": "part",
    "regexp-match": "regex",
    "equal": "equal",
    "equal-ignore-case": "equal",
    "is-in": "equal",
    "at-least-one-member-of": "equal",
    "subset": "equal",
    "set-equals": "equal",
    "intersection": "equal",
}


@dataclass(slots=True)
class _Context(Context):
    escalations: list[Result] = field(default_factory=list)


def _obligations(result: Result) -> set[str]:
    return {duty.id for duty in result.duties if duty.kind == "Obligation"}


def _reason(duties: Sequence[Duty]) -> str:
    return " ".join(
        str(value) for duty in duties for name, _, value in duty.assignments if name == REASON
    )


class _Compiler(Compiler):
    def fulfil(
        self, name: str, result: Result, duties: Sequence[DutyExpression], context: Context
    ) -> Result:
        """Set aside a Deny that asks for a person, so that it cannot hide one that does not."""
        result = super().fulfil(name, result, duties, context)
        if result.decision == DENY and _obligations(result) == {ESCALATE}:
            assert isinstance(context, _Context)
            context.escalations.append(result._replace(rules=result.rules or (name,)))
            return NOT_APPLICABLE
        return result


def _refuse_reference(reference: Element) -> Element:
    raise reference.fault("a stored policy cannot refer to another: put it inside the <PolicySet>")


def _mentions(expressions: Expressions, home: str | None) -> Mentions:
    mentions = Mentions(home)
    for element, function, operands in expressions.uses:
        comparison = _COMPARISONS.get(function.partition("-")[2])
        subjects = [
            operand
            for operand in operands
            if any(path_of(attribute) in IDENTITY_PATHS for attribute in operand.attributes)
        ]
        if not (comparison and subjects):
            continue
        verbatim = "ignore-case" not in function and all(
            operand.verbatim if operand in subjects else not operand.attributes
            for operand in operands
        )
        for text in {text for operand in operands for text in operand.texts}:
            try:
                mentions.add(comparison, to_re2(text) if comparison == "regex" else text, verbatim)
            except ValueError as error:
                raise element.fault(str(error)) from None
    return mentions


def _rules_in(element: Element) -> Iterator[tuple[str, tuple[str, int]]]:
    if element.tag == "Rule":
        duties = (duty for part in element.all("ObligationExpressions") for duty in part.children)
        asks = any(duty["ObligationId"] == ESCALATE for duty in duties)
        effect = "permit" if element["Effect"] == "Permit" else "escalate" if asks else "forbid"
        yield element["RuleId"], (effect, element.line)
    for child in element.all("Rule", *ROOTS):
        yield from _rules_in(child)


def _approvers_in(element: Element) -> Iterator[Reference]:
    if element.attributes.get("AttributeId") == APPROVERS:
        for value in element.all("AttributeValue"):
            yield from approver_references(value.text, value.line)
    for child in element.children:
        yield from _approvers_in(child)


class XacmlPolicy:
    def __init__(self, policy: Policy, home: str | None) -> None:
        expressions = Expressions(find)
        self._name = policy.name
        root = parse(policy.source, *ROOTS)
        self._root, _ = _Compiler(expressions, _refuse_reference).compile(root)
        self._expressions = expressions
        mentions = _mentions(expressions, home)
        self.identities = frozenset(mentions.identities)
        self.patterns = frozenset(mentions.patterns)
        self._paths = frozenset(map(path_of, expressions.readers))
        self.reads_session = any(path[:2] == ("context", "session") for path in self._paths)
        self.rules = dict(_rules_in(root))
        self._approvers = tuple(_approvers_in(root))

    def references(self) -> Iterator[Reference]:
        yield from self._approvers
        restricts = any(effect != "permit" for effect, _ in self.rules.values())
        for element, function, operands in self._expressions.uses:
            if _COMPARISONS.get(function.partition("-")[2]) != "equal" or "ignore-case" in function:
                continue
            read = (
                path_of(a) for operand in operands if operand.verbatim for a in operand.attributes
            )
            texts = [
                text for operand in operands if not operand.attributes for text in operand.texts
            ]
            for kind in filter(None, map(NAME_FIELDS.get, read)):
                yield from (
                    Reference(kind, text, element.line, restricts) for text in sorted(texts)
                )

    def reads(self, document: Document | None) -> frozenset[tuple[str, ...]]:
        return self._paths

    def answers(self, documents: Iterable[Document]) -> list[Answer]:
        return list(map(self.evaluate, documents))

    def evaluate(self, document: Document) -> Answer:
        context = _Context(document)
        result = self._root.evaluate(context)
        if context.failures:
            # Even where the algorithm passed over it: permit-unless-deny skips a broken Deny.
            failures = context.failures
            return Answer(errors=tuple(Rule(self._name, name, str(why)) for name, why in failures))
        escalates = tuple(rule for held in context.escalations for rule in self._rules(held))
        if result.decision == DENY:
            return Answer(forbids=self._rules(result), escalates=escalates)
        if result.decision != PERMIT:
            return Answer(escalates=escalates) if escalates else _NOTHING
        rules, obligations = self._rules(result), _obligations(result)
        if unknown := sorted(obligations - {ESCALATE}):
            reason = f"Remit cannot carry out the obligation {unknown[0]}"
            return Answer(forbids=tuple(Rule(self._name, rule.name, reason) for rule in rules))
        return Answer(permits=rules, escalates=escalates + rules if obligations else escalates)

    def _rules(self, result: Result) -> tuple[Rule, ...]:
        reason = _reason(result.duties)
        named = (a for duty in result.duties for a in duty.assignments if a[0] == APPROVERS)
        approvers = tuple(approvers_from(str(value)) for _, _, value in named)
        names = result.rules or (self._root.id,)
        return tuple(Rule(self._name, name, reason, approvers) for name in names)
