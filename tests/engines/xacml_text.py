"""Short ways to write XACML."""

from xml.sax.saxutils import escape

from remit.pdp.policy.xacml.attributes import ACTION, ENVIRONMENT, RESOURCE, SUBJECT
from remit.pdp.policy.xacml.datatypes import TYPES
from remit.pdp.policy.xacml.elements import NAMESPACE
from remit.pdp.policy.xacml.functions import FUNCTIONS, PREFIX

CATEGORIES = {"principal": SUBJECT, "action": ACTION, "resource": RESOURCE, "context": ENVIRONMENT}


def function_id(name):
    return next((uri for uri in FUNCTIONS if uri.endswith(f":{name}")), PREFIX("3.0") + name)


def value(text, kind="string"):
    return f'<AttributeValue DataType="{TYPES[kind].uri}">{escape(str(text))}</AttributeValue>'


def bag(name, kind="string", category=None, must="false"):
    """An attribute, by its path in the request, or by its identifier and category."""
    if not category:
        name, category = f"urn:remit:{name}", CATEGORIES[name.partition(".")[0]]
    return (
        f'<AttributeDesignator Category="{category}" AttributeId="{name}" '
        f'DataType="{TYPES[kind].uri}" MustBePresent="{must}"/>'
    )


def apply(name, *arguments):
    return f'<Apply FunctionId="{function_id(name)}">{"".join(arguments)}</Apply>'


def function(name):
    return f'<Function FunctionId="{function_id(name)}"/>'


def one(name, kind="string", category=None):
    return apply(f"{kind}-one-and-only", bag(name, kind, category))


def target(*matches):
    """Each match is a function's name, a value and an attribute. All must hold."""
    parts = "".join(f'<Match MatchId="{function_id(f)}">{v}{a}</Match>' for f, v, a in matches)
    return f"<Target><AnyOf><AllOf>{parts}</AllOf></AnyOf></Target>"


def duty(name, effect, reason=None, kind="Obligation"):
    when = "FulfillOn" if kind == "Obligation" else "AppliesTo"
    tag = "AttributeAssignmentExpression"
    inner = f'<{tag} AttributeId="urn:remit:reason">{value(reason)}</{tag}>' if reason else ""
    return (
        f'<{kind}Expressions><{kind}Expression {kind}Id="{name}" {when}="{effect}">{inner}'
        f"</{kind}Expression></{kind}Expressions>"
    )


def rule(effect, condition=None, extra="", name="r"):
    condition = f"<Condition>{condition}</Condition>" if condition else ""
    return f'<Rule RuleId="{name}" Effect="{effect}">{extra}{condition}</Rule>'


def policy(*children, algorithm="deny-overrides"):
    """Child n is on line n + 1."""
    version = "1.0" if algorithm == "first-applicable" else "3.0"
    uri = f"urn:oasis:names:tc:xacml:{version}:rule-combining-algorithm:{algorithm}"
    head = f'<Policy xmlns="{NAMESPACE}" PolicyId="p" Version="1.0" RuleCombiningAlgId="{uri}">'
    return "\n".join((head, *children, "</Policy>"))


def policy_set(*children, name="s"):
    uri = "urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides"
    head = f'<PolicySet xmlns="{NAMESPACE}" PolicySetId="{name}" PolicyCombiningAlgId="{uri}">'
    return "\n".join((head, *children, "</PolicySet>"))
