"""Between our tree and Cedar's JSON form of a policy."""

from hashlib import blake2b
from typing import Any

from remit.pdp.policy.cedar.tree import DERIVED, Entity, Misuse, Node, chain, is_variable, negated

_UNARY = ("!", "neg", "isEmpty")


def condition_of(rule: dict[str, Any]) -> Node:
    terms = [
        term for name in ("principal", "action", "resource") for term in _scope(name, rule[name])
    ]
    for clause in rule["conditions"]:
        body = _node(clause["body"])
        terms.append(body if clause["kind"] == "when" else negated(body))
    return chain("and", terms)


def _entity(uid: dict[str, str]) -> Node:
    return Node("entity", value=(uid["type"], uid["id"]))


def _scope(name: str, scope: dict[str, Any]) -> list[Node]:
    variable = Node("path", value=(name,))
    if scope["op"] == "All":
        return []
    if scope["op"] == "is":
        inside = _scope(name, {"op": "in", **scope["in"]}) if "in" in scope else []
        return [Node("is", (variable,), scope["entity_type"]), *inside]
    if "entities" in scope:
        return [Node("in", (variable, Node("set", tuple(map(_entity, scope["entities"])))))]
    return [Node(scope["op"], (variable, _entity(scope["entity"])))]


def _node(expression: dict[str, Any]) -> Node:
    [(op, body)] = expression.items()
    match op:
        case "Value":
            return _entity(body["__entity"]) if isinstance(body, dict) else Node("value", (), body)
        case "Var":
            return Node("path", value=(body,))
        case "Set":
            return Node("set", tuple(map(_node, body)))
        case "Record":
            return Node("record", tuple(map(_node, body.values())), tuple(body))
        case "if-then-else":
            return Node("if", (_node(body["if"]), _node(body["then"]), _node(body["else"])))
        case "&&" | "||":
            return _chain(op, expression)
    if isinstance(body, list):
        return Node("call", tuple(map(_node, body)), op)
    if op in _UNARY:
        return Node(op, (_node(body["arg"]),))
    return _applied(op, _node(body["left"]), body)


def _chain(op: str, expression: dict[str, Any]) -> Node:
    terms = []
    while op in expression:
        terms.append(_node(expression[op]["right"]))
        expression = expression[op]["left"]
    return chain("and" if op == "&&" else "or", [_node(expression), *reversed(terms)])


def _applied(op: str, left: Node, body: dict[str, Any]) -> Node:
    match op:
        case "." if left.op == "path":
            return Node("path", value=(*left.value, body["attr"]))
        case "." | "has":
            return Node("get" if op == "." else op, (left,), body["attr"])
        case "like":
            pieces: list[list[str]] = [[]]
            for part in body["pattern"]:
                if part == "Wildcard":
                    pieces.append([])
                else:
                    pieces[-1].append(part["Literal"])
            return Node(op, (left,), tuple(map("".join, pieces)))
        case "is":
            test = Node(op, (left,), body["entity_type"])
            if "in" not in body:
                return test
            if not is_variable(left):
                raise Misuse("`is … in` applies only to `principal`, `action` and `resource`", "is")
            return chain("and", [test, Node("in", (left, _node(body["in"])))])
        case "!=":
            return negated(Node("==", (left, _node(body["right"]))))
    return Node(op, (left, _node(body["right"])))


def escaped(key: str) -> str:
    """Cedar reads `__entity`, `__extn` and `__expr` as typed values, so no key may spell them."""
    return "_" + key if key.startswith("__") else key


def uid(entity: Entity) -> dict[str, str]:
    return {"type": entity[0], "id": entity[1]}


def derived_key(node: Node) -> str:
    """The context key under which the result of a derived node is handed over."""
    return "#" + blake2b(repr((node.op, node.args)).encode(), digest_size=12).hexdigest()


def as_permit(condition: Node) -> dict[str, Any]:
    """Every rule runs as a permit: Cedar then names all that apply, not only those that win."""
    everything = {"op": "All"}
    return {
        "effect": "permit",
        "principal": everything,
        "action": everything,
        "resource": everything,
        "conditions": [{"kind": "when", "body": _json(condition)}],
    }


def _json(node: Node) -> dict[str, Any]:
    args = [] if node.op in DERIVED else list(map(_json, node.args))
    match node.op:
        case "value":
            return {"Value": node.value}
        case "entity":
            return {"Value": {"__entity": uid(node.value)}}
        case "path":
            return _path(*node.value)
        case "set":
            return {"Set": args}
        case "record":
            return {"Record": dict(zip(map(escaped, node.value), args, strict=True))}
        case "and" | "or":
            return _balanced("&&" if node.op == "and" else "||", args)
        case "if":
            return {"if-then-else": dict(zip(("if", "then", "else"), args, strict=True))}
        case "get" | "has":
            op = "." if node.op == "get" else "has"
            return {op: {"left": args[0], "attr": escaped(node.value)}}
        case "like" | "matches":
            parts = [part for piece in node.value for part in ("Wildcard", {"Literal": piece})]
            subject = args[0] if args else _path("resource", "id")
            return {"like": {"left": subject, "pattern": parts[1:]}}
        case "is":
            return {"is": {"left": args[0], "entity_type": node.value}}
        case "within" | "among":
            variable = _path(node.value[0])
            listed = {"Set": [{"Value": {"__entity": uid(e)}} for e in node.value[1]]}
            if node.op == "within":
                return {"in": {"left": variable, "right": listed}}
            return {"contains": {"left": listed, "right": variable}}
        case "compare":
            sign = _path("context", derived_key(node))
            return {node.value: {"left": sign, "right": {"Value": 0}}}
        case "in_order" | "alike":
            return _path("context", derived_key(node))
        case "call":
            return {node.value: args}
    if node.op in _UNARY:
        return {node.op: {"arg": args[0]}}
    return {node.op: {"left": args[0], "right": args[1]}}


def _path(variable: str, *attributes: str) -> dict[str, Any]:
    expression: dict[str, Any] = {"Var": variable}
    for attribute in attributes:
        expression = {".": {"left": expression, "attr": escaped(attribute)}}
    return expression


def _balanced(op: str, terms: list[dict[str, Any]]) -> dict[str, Any]:
    """Cedar's JSON reader stops at 128 levels, which a long chain would pass."""
    if len(terms) < 2:
        neutral = {"Value": op == "&&"}
        return {op: {"left": neutral, "right": terms[0]}} if terms else neutral
    half = len(terms) // 2
    left, right = (p[0] if len(p) == 1 else _balanced(op, p) for p in (terms[:half], terms[half:]))
    return {op: {"left": left, "right": right}}
