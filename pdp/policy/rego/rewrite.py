"""Each rule written out again as the Rego that regorus really runs.

The new text pays for every loop and call in steps, since regorus has no time limit, and spells
out OPA's meaning where the two engines read the same text differently.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import takewhile
from typing import Any

from remit.pdp.policy.rego.builtins import ARITIES, CHEAP, IN_PYTHON, IN_REGO
from remit.pdp.policy.rego.module import ARGUMENTS, Module
from remit.pdp.policy.rego.numbers import LIMIT
from remit.pdp.policy.rego.syntax import (
    Node,
    Path,
    called,
    fault,
    head_of,
    name_of,
    path_of,
    text_of,
    unpack,
    variables,
    walk,
)

_SCALARS = ("String", "RawString", "Number", "Bool", "Null")
_COMPARISONS = {"Lt": "<", "Le": "<=", "Eq": "==", "Ge": ">=", "Gt": ">", "Ne": "!="}
_ARITHMETIC = {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Mod": "%"}
_SET_OPERATORS = {"Union": "|", "Intersection": "&"}
# The way down to the arguments.
_HOLDERS = (ARGUMENTS[:1], ARGUMENTS)


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Rewrite:
    """One definition of a rule: its new text, on one line, and what it depends on."""

    def __init__(self, module: Module, rule: Node) -> None:
        self.name = name_of(rule)
        self.rule = rule
        self.uses: set[str] = set()
        self.reads: list[tuple[Path, Node]] = []
        self._module = module
        self._weight = sum(1 for _ in walk(rule))
        self._locals: set[str] = set()
        self._bound: set[str] = set()
        self._bindable = {"_"} | variables([*map(_binding_part, walk(rule))])
        self._aliases = module.aliases | {
            alias for node in walk(rule) if (alias := self._alias(node))
        }
        self._temporaries = 0
        self._negated = False
        # Whether any of it can run many times, so that the size of its operands matters.
        self._repeats = self.name in module.functions
        self.text = self._definition()
        if self._repeats:
            self.text = self._definition()

    def _definition(self) -> str:
        kind, fields = unpack(self.rule)
        head, text = head_of(self.rule), ""
        if self._module.is_alias(self.rule):
            return self._naming(self.name, self.rule)
        if kind == "Default":
            arguments = f"({', '.join('_' for _ in head['args'])})" if head["args"] else ""
            return f"default {self.name}{arguments} := {self._term(head['value'])}"
        for position, body in enumerate(fields["bodies"] or [{"query": {"stmts": []}}]):
            if position and not body["is_else"]:
                raise fault(self.rule, "a rule has one body: repeat its head, or use `else`")
            with self._scope():
                self._declare(head.get("args"))
                toll = [f"remit_spend({self._weight})"] if "args" in head else []
                statements = "; ".join([*toll, *self._statements(body["query"])]) or "true"
                assign = (body if position else head).get("assign")
                value = f" := {self._term(assign['value'])}" if assign else ""
                text += f"{' else' if position else self._head(head)}{value} if {{ {statements} }}"
        return text

    def _head(self, head: Any) -> str:
        text = self.name
        if "RefBrack" in head["refr"]:
            text += f"[{self._term(head['refr']['RefBrack']['index'])}]"
        if "args" in head:
            return f"{text}({self._terms(head['args'])})"
        return f"{text} contains {self._term(head['key'])}" if head.get("key") else text

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = self._locals, self._bound, self._negated
        self._locals, self._bound, self._negated = set(self._locals), set(self._bound), False
        yield
        self._locals, self._bound, self._negated = outer

    def _declare(self, patterns: Any) -> None:
        self._locals |= variables(patterns)
        self._bound |= variables(patterns) - {"_"}

    def _statements(self, query: Any) -> Iterator[str]:
        for statement in query["stmts"]:
            if statement.get("with_mods"):
                raise fault(statement["with_mods"][0]["refr"], "`with` is not supported")
            kind, fields = unpack(statement["literal"])
            if kind == "Expr":
                yield self._statement(fields["expr"])
            elif kind == "NotExpr":
                yield self._negation(fields["expr"])
            elif kind == "SomeVars":
                names = [self._module.text_at(span) for span in fields["vars"]]
                self._locals.update(names)
                self._bound.difference_update(names)
                yield f"some {', '.join(names)}"
            elif kind == "SomeIn":
                collection = self._each(fields["collection"])
                patterns = [fields[part] for part in ("key", "value") if fields[part]]
                self._declare(patterns)
                yield f"some {self._terms(patterns)} in {collection}"
            else:
                yield self._every(fields)

    def _statement(self, node: Node) -> str:
        kind, fields = unpack(node)
        if kind == "Membership" and not fields["key"]:
            return f"{self._term(fields['value'])} in {self._sized(fields['collection'])}"
        if kind != "AssignExpr":
            return self._term(node)
        if alias := self._alias(node):
            self._declare(fields["lhs"])
            return self._naming(alias, node)
        right = self._term(fields["rhs"])
        if fields["op"] == "ColEq":
            self._declare(fields["lhs"])
            return f"{self._term(fields['lhs'])} := {right}"
        left = self._term(fields["lhs"])
        self._bound |= variables(node) - {"_"}
        return f"{left} = {right}"

    def _alias(self, node: Node) -> str | None:
        """The variable, if the node is `name := input.context.arguments`."""
        match node:
            case {"AssignExpr": {"op": "ColEq", "lhs": {"Var": {"value": name}}, "rhs": value}}:
                return str(name) if self._module.is_arguments(value) else None
        return None

    def _naming(self, alias: str, node: Node) -> str:
        """Naming the arguments reads none of them. Each use of the name counts instead."""
        if alias.startswith("remit_"):
            raise fault(node, f"the name `{alias}` is taken")
        self.reads.append(((*ARGUMENTS, ""), node))
        return f"{alias} := input.context.arguments"

    def _every(self, fields: Any) -> str:
        domain = self._each(fields["domain"])
        names = [self._module.text_at(fields[part]) for part in ("key", "value") if fields[part]]
        with self._scope():
            self._declare([{"Var": {"value": name}} for name in names])
            body = "; ".join(self._statements(fields["query"]))
        return f"every {', '.join(names)} in {domain} {{ {body} }}"

    def _negation(self, node: Node) -> str:
        """OPA evaluates the operands before the `not`, so an undefined one fails the body."""
        self._negated = True
        statements = []
        for operand in _outside_negation(node):
            if unpack(operand)[0] not in _SCALARS:
                self._temporaries += 1
                statements.append(f"remit_{self._temporaries} := {self._term(operand)}")
        if "AssignExpr" in node:
            node = {"BoolExpr": {**node["AssignExpr"], "op": "Eq"}}
        statements.append(f"not {self._term(node)}")
        self._negated = False
        return "; ".join(statements)

    def _each(self, collection: Node) -> str:
        self._repeats = True
        return f"data.remit.each({self._term(collection)}, {self._weight})"

    def _sized(self, node: Node, always: bool = False) -> str:
        if (self._repeats or always) and variables(node):
            return f"data.remit.sized({self._term(node)})"
        return self._term(node)

    def _terms(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self._term, nodes))

    def _term(self, node: Node) -> str:
        kind, fields = unpack(node)
        if path := path_of(node):
            return self._reference(node, path)
        match kind:
            case "Number":
                written = Decimal(self._module.text_at(fields["span"]).replace(" ", ""))
                if abs(written) >= LIMIT or written != Decimal(repr(fields["value"])):
                    raise fault(node, "a number can have 64 bits, or 15 digits with a fraction")
                return _quoted(fields["value"])
            case "String" | "RawString" | "Bool" | "Null":
                return _quoted(fields["value"])
            case "Array":
                return f"[{self._terms(fields['items'])}]"
            case "Set":
                return f"{{{self._terms(fields['items'])}}}" if fields["items"] else "set()"
            case "Object":
                pairs = (f"{self._term(k)}: {self._term(v)}" for _, k, v in fields["fields"])
                return f"{{{', '.join(pairs)}}}"
            case "ArrayCompr" | "SetCompr" | "ObjectCompr":
                with self._scope():
                    body = "; ".join(self._statements(fields["query"]))
                    parts = (fields[part] for part in ("term", "key", "value") if part in fields)
                    inner = f"{': '.join(map(self._term, parts))} | {body}"
                return f"[{inner}]" if kind == "ArrayCompr" else f"{{{inner}}}"
            case "RefDot":
                return f"{self._term(fields['refr'])}[{_quoted(fields['field'][1])}]"
            case "RefBrack":
                return self._indexed(node, fields["refr"], fields["index"])
            case "Call":
                return self._call(node, called(node), fields["params"])
            case "ArithExpr":
                return self._arithmetic(node)
            case "BoolExpr":
                left, right = self._term(fields["lhs"]), self._term(fields["rhs"])
                return f"({left} {_COMPARISONS[fields['op']]} {right})"
            case "BinExpr":
                left, right = self._sized(fields["lhs"]), self._sized(fields["rhs"])
                return f"({left} {_SET_OPERATORS[fields['op']]} {right})"
            case "Membership":
                # A call is undefined if an argument is, as `in` is for OPA.
                members = self._terms(fields[part] for part in ("key", "value") if fields[part])
                function = "entry" if fields["key"] else "member"
                return f"data.remit.{function}({members}, {self._sized(fields['collection'])})"
        raise fault(node, "this expression is not supported")

    def _reference(self, node: Node, path: Path) -> str:
        if path[0].startswith("remit_") or (path[0] == "data" and "data" not in self._locals):
            raise fault(node, f"`{path[0]}` is not available: use `input` and this policy's rules")
        if path[0] in self._locals and path[0] not in self._bound | self._bindable:
            raise fault(node, f"`{path[0]}` is never given a value")
        if path[0] in self._aliases:
            self.reads.append(((*ARGUMENTS, *path[1:]), node))
        if path[0] not in self._locals:
            path = self._module.resolve(path)
            if path[0] == "input":
                self.reads.append((path[1:], node))
            elif path[0] in self._module.names:
                self.uses.add(path[0])
            elif path[0] not in self._bindable:
                raise fault(node, f"`{path[0]}` is not defined")
        return path[0] + "".join(f"[{_quoted(key)}]" for key in path[1:])

    def _indexed(self, node: Node, collection: Node, index: Node) -> str:
        pattern = index if unpack(index)[0] in ("Var", "Array", "Object") else None
        outer = (self._module.names | self._module.imports.keys() | {"input"}) - self._locals
        if not (free := variables(pattern) - self._bound - outer):
            return f"{self._term(collection)}[{self._term(index)}]"
        if self._negated:
            raise fault(node, f"`{min(free)}` must be bound before `not` can use it")
        text = f"{self._each(collection)}[{self._term(index)}]"
        self._bound |= free - {"_"}
        return text

    def _call(self, node: Node, name: str, arguments: list[Node]) -> str:
        arity = self._module.functions.get(name, ARITIES.get(name))
        if arity is None:
            raise fault(node, f"`{name}` is not a function that Remit supports")
        if len(arguments) != arity:
            raise fault(node, f"`{name}` takes {arity} arguments")
        if name in self._module.functions:
            self.uses.add(name)
        elif name in IN_PYTHON or name in IN_REGO:
            name = ("remit_" if name in IN_PYTHON else "data.remit.own_") + name.replace(".", "_")
        elif name not in CHEAP:
            sized = (self._sized(argument, name == "array.concat") for argument in arguments)
            return f"{name}({', '.join(sized)})"
        elif name == "object.get" and path_of(arguments[0]):
            return self._lookup(*arguments)
        return f"{name}({self._terms(arguments)})"

    def _lookup(self, whole: Node, key: Node, default: Node) -> str:
        """`object.get` with a literal key reads that key, and no other part of the object."""
        before = len(self.reads)
        text = self._term(whole)
        steps = map(text_of, key["Array"]["items"] if "Array" in key else [key])
        names = [name or "" for name in takewhile(lambda name: name is not None, steps)]
        for index, (path, node) in enumerate(self.reads[before:], before):
            if path[:2] == ARGUMENTS or path + tuple(names[:1]) in _HOLDERS:
                self.reads[index] = ((*path, *names), node)
        return f"object.get({text}, {self._terms((key, default))})"

    def _arithmetic(self, node: Node) -> str:
        operands: list[Node] = []

        def postfix(node: Node) -> str:
            if not (fields := node.get("ArithExpr")):
                operands.append(node)
                return "n"
            return postfix(fields["lhs"]) + postfix(fields["rhs"]) + _ARITHMETIC[fields["op"]]

        program, sides = postfix(node), node["ArithExpr"]
        if set(program) == {"n", "-"} and not any("Number" in operand for operand in operands):
            # These may be sets.
            return f"data.remit.minus({self._terms((sides['lhs'], sides['rhs']))})"
        return f'remit_calculate("{program}", [{self._terms(operands)}])'


def _binding_part(node: Node) -> Any:
    """The part of a node that can give a value to a variable which was never declared."""
    return node.get("AssignExpr") or node.get("RefBrack", {}).get("index")


def _operands(node: Node) -> list[Node]:
    kind, fields = unpack(node)
    if kind == "Call":
        return list(fields["params"])
    if kind == "Object":
        return [part for _, *pair in fields["fields"] for part in pair]
    if kind in ("RefDot", "RefBrack"):
        base = fields["refr"]
        inner = _operands(base) if unpack(base)[0] in ("Var", "RefDot", "RefBrack") else [base]
        return [*inner, fields["index"]] if kind == "RefBrack" else inner
    if kind.endswith("Compr") or kind in _SCALARS or kind == "Var":
        return []
    parts = ("lhs", "rhs", "key", "value", "collection")
    return [*fields.get("items", ()), *(fields[part] for part in parts if fields.get(part))]


def _outside_negation(node: Node) -> list[Node]:
    kind, fields = unpack(node)
    if kind not in ("BoolExpr", "AssignExpr") or fields["op"] != "Eq":
        return _operands(node)
    # An equality alone keeps a reference on either side within the negation.
    return [
        operand
        for side in _operands(node)
        for operand in (
            _operands(side) if unpack(side)[0] in ("Var", "RefDot", "RefBrack") else [side]
        )
    ]
