"""XACML rules, policies and policy sets, compiled to closures."""

from collections.abc import Callable, Sequence

from remit.pdp.policy.xacml.combining import (
    ALGORITHMS,
    DENY,
    NOT_APPLICABLE,
    PERMIT,
    Duty,
    Node,
    Result,
    indeterminate,
)
from remit.pdp.policy.xacml.elements import Element
from remit.pdp.policy.xacml.expressions import Context, Expression, Expressions
from remit.pdp.policy.xacml.functions import FAILURES
from remit.pdp.policy.xacml.targets import TargetElement, compile_target, index

ROOTS = ("Policy", "PolicySet")
_EVERYWHERE = ("Description", "Target", "ObligationExpressions", "AdviceExpressions")
_MEMBERS = {
    "Policy": ("Rule",),
    "PolicySet": (*ROOTS, "PolicyIdReference", "PolicySetIdReference"),
}
_OTHER_CHILDREN = {
    "Policy": ("PolicyDefaults", "VariableDefinition"),
    "PolicySet": ("PolicySetDefaults",),
}

Body = Callable[[Context], Result]
# The decision that it goes with, and the function that fills it in.
DutyExpression = tuple[str, Callable[[Context], Duty]]


def _effect(element: Element, attribute: str) -> str:
    if (effect := element[attribute]) not in (PERMIT, DENY):
        raise element.fault(f"{attribute} is either Permit or Deny")
    return effect


class Compiler:
    """Compiles a policy as the standard defines it."""

    def __init__(self, expressions: Expressions, resolve: Callable[[Element], Element]) -> None:
        self._expressions = expressions
        self._resolve = resolve

    def compile(self, element: Element) -> tuple[Node, TargetElement]:
        with self._expressions.inside(element):
            if element.tag.endswith("Reference"):
                return self.compile(self._resolve(element))
            name = element[f"{element.tag}Id"]
            if element.tag != "Rule":
                self._define_variables(element)
            target = compile_target(element.optional("Target"), self._expressions)
            duties = self._duties(element)
            if element.tag == "Rule":
                evaluate = self._rule(element, target, duties)
            else:
                evaluate = self._policy(element, target, duties)
            return Node(name, target.matches, evaluate), target

    def fulfil(
        self, name: str, result: Result, duties: Sequence[DutyExpression], context: Context
    ) -> Result:
        """Add a rule's or a policy's own obligations and advice to its result."""
        try:
            own = [fill(context) for decision, fill in duties if decision == result.decision]
        except FAILURES as error:
            context.failures.append((name, error))
            return indeterminate(result.decision)
        return result._replace(duties=(*result.duties, *own)) if own else result

    def _define_variables(self, element: Element) -> None:
        variables = self._expressions.variables = {}
        for definition in element.all("VariableDefinition"):
            if variables.setdefault(definition["VariableId"], definition) is not definition:
                raise definition.fault(f"the variable {definition['VariableId']} is defined twice")
        for definition in variables.values():
            self._expressions.only_child(definition)

    def _rule(
        self, element: Element, target: TargetElement, duties: Sequence[DutyExpression]
    ) -> Body:
        element.holding(*_EVERYWHERE, "Condition")
        name, effect, matches = element["RuleId"], _effect(element, "Effect"), target.matches
        applied, holds = Result(effect, (name,)), None
        if condition := element.optional("Condition"):
            expression = self._expressions.only_child(condition)
            if expression.type != "boolean":
                raise condition.fault(f"a <Condition> must give a boolean, not {expression.type}")
            holds = expression.evaluate

        def evaluate(context: Context) -> Result:
            try:
                if not matches(context) or (holds and not holds(context)):
                    return NOT_APPLICABLE
            except FAILURES as error:
                context.failures.append((name, error))
                return indeterminate(effect)
            return self.fulfil(name, applied, duties, context) if duties else applied

        return evaluate

    def _policy(
        self, element: Element, target: TargetElement, duties: Sequence[DutyExpression]
    ) -> Body:
        tag, name, matches = element.tag, element[f"{element.tag}Id"], target.matches
        element.holding(*_EVERYWHERE, *_MEMBERS[tag], *_OTHER_CHILDREN[tag])
        attribute = "RuleCombiningAlgId" if tag == "Policy" else "PolicyCombiningAlgId"
        if not (combine := ALGORITHMS[attribute].get(element[attribute])):
            raise element.fault(f"{attribute} must be one of {', '.join(ALGORITHMS[attribute])}")
        candidates = index([*map(self.compile, element.all(*_MEMBERS[tag]))], self._expressions)

        def evaluate(context: Context) -> Result:
            try:
                if not matches(context):
                    return NOT_APPLICABLE
            except FAILURES as error:
                result = combine(candidates(context), context)
                if result is NOT_APPLICABLE:
                    return result
                context.failures.append((name, error))
                return indeterminate(*result.possible or (result.decision,))
            result = combine(candidates(context), context)
            return self.fulfil(name, result, duties, context) if duties else result

        return evaluate

    def _duties(self, element: Element) -> list[DutyExpression]:
        return [
            (_effect(duty, when), self._duty(kind, duty))
            for kind, when in (("Obligation", "FulfillOn"), ("Advice", "AppliesTo"))
            if (group := element.optional(f"{kind}Expressions"))
            for duty in group.several(f"{kind}Expression")
        ]

    def _duty(self, kind: str, element: Element) -> Callable[[Context], Duty]:
        name = element[f"{kind}Id"]
        assignments = [
            (assignment["AttributeId"], self._expressions.only_child(assignment))
            for assignment in element.holding("AttributeAssignmentExpression").children
        ]

        def values(expression: Expression, context: Context) -> Sequence[object]:
            value = expression.evaluate(context)
            return value if expression.type.endswith("[]") else (value,)

        return lambda context: Duty(
            kind,
            name,
            tuple(
                (attribute, expression.type.removesuffix("[]"), value)
                for attribute, expression in assignments
                for value in values(expression, context)
            ),
        )
