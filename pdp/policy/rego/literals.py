"""The literals that a Rego policy gives its functions, and those it compares with the resource."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from remit.pdp.policy import regexes
from remit.pdp.policy.mentions import IDENTITY_PATHS, Mentions
from remit.pdp.policy.rego.builtins import check_format, glob_to_re2
from remit.pdp.policy.rego.module import Module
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

# How each function compares, and the positions of its subject and of what it looks for.
_SEARCHES = {
    "startswith": ("prefix", 0, 1),
    "strings.any_prefix_match": ("prefix", 0, 1),
    "endswith": ("suffix", 0, 1),
    "strings.any_suffix_match": ("suffix", 0, 1),
    "contains": ("part", 0, 1),
    "indexof": ("part", 0, 1),
    "regex.match": ("regex", 1, 0),
    "glob.match": ("glob", 2, 0),
    "object.get": ("equal", 1, 0),
}
# How deep calls that join strings are followed, and how many results each may have.
_MAX_JOINS = 3
_MAX_JOINED = 10_000
# Part of the rule at this position in the policy.
Source = tuple[int, Any]


class _Flows:
    """Where each name's value may come from. It errs towards too many sources."""

    def __init__(self, module: Module) -> None:
        self._module = module
        # By the rule's position and the variable, or by -1 and the name of a rule.
        self._sources: dict[tuple[int, str], list[Source]] = defaultdict(list)
        parameters = defaultdict(list)
        for place, rule in enumerate(module.rules):
            head = head_of(rule)
            parameters[name_of(rule)].append((place, head.get("args", ())))
            results = [head.get(part) for part in ("assign", "key", "value")]
            results += [head["refr"].get("RefBrack", {}).get("index")]
            results += [body["assign"] for body in unpack(rule)[1].get("bodies", ())]
            self._sources[-1, name_of(rule)].append((place, results))
        for place, rule in enumerate(module.rules):
            for node in walk(rule):
                for names, source in self._bindings(node):
                    for name in names - {"_", "input"} - module.imports.keys():
                        self._sources[place, name].append((place, source))
                if "Call" in node:
                    for callee, patterns in parameters.get(called(node), ()):
                        for pattern, given in zip(patterns, node["Call"]["params"], strict=False):
                            for name in variables(pattern):
                                self._sources[callee, name].append((place, given))

    def _bindings(self, node: Node) -> Iterator[tuple[set[str], Any]]:
        kind, fields = unpack(node)
        if kind == "AssignExpr":
            yield variables(fields["lhs"]), fields["rhs"]
            if fields["op"] == "Eq":
                yield variables(fields["rhs"]), fields["lhs"]
        elif kind == "SomeIn":
            yield variables([fields["key"], fields["value"]]), fields["collection"]
        elif kind == "Every":
            spans = [fields[part] for part in ("key", "value") if fields[part]]
            yield set(map(self._module.text_at, spans)), fields["domain"]
        elif kind == "RefBrack" and "Var" in fields["index"]:
            yield variables(fields["index"]), fields["refr"]

    def trace(self, place: int, node: Node, joins: int = _MAX_JOINS) -> tuple[set[str], bool]:
        """The strings that a value may be made from, and whether the resource's id may be in it."""
        texts, has_identity = set(), False
        pending: list[Source] = [(place, node)]
        seen: set[tuple[int, str]] = set()
        while pending:
            place, item = pending.pop()
            if isinstance(item, list):
                pending.extend((place, part) for part in item)
            elif not isinstance(item, dict) or "line" in item:
                continue
            elif len(item) == 1 and (text := text_of(item)) is not None:
                texts.add(text)
            elif len(item) == 1 and (path := path_of(item)):
                has_identity |= _holds_identity(self._module.resolve(path))
                for key in {(place, path[0]), (-1, path[0])} - seen:
                    seen.add(key)
                    pending.extend(self._sources.get(key, ()))
            else:
                if joins and "Call" in item:
                    texts.update(self._joined(place, item, joins - 1))
                pending.extend((place, part) for part in item.values())
        return texts, has_identity

    def _joined(self, place: int, call: Node, joins: int) -> Iterator[str]:
        """What `concat` or `sprintf` makes of literals, up to the first part that is not one."""
        match called(call), call["Call"]["params"]:
            case "concat", [first, {"Array": {"items": parts}}] if parts:
                between = ["", *[text_of(first) or ""] * (len(parts) - 1), ""]
            case "sprintf", [first, {"Array": {"items": parts}}]:
                between = re.split("%[svd]", text_of(first) or "")
            case _:
                return
        options = [[between[0]]]
        for part, after in zip(parts, between[1:], strict=False):
            if not (texts := self.trace(place, part, joins)[0]):
                break
            options += [sorted(texts), [after]]
        for count, pieces in enumerate(itertools.product(*options)):
            if count == _MAX_JOINED:
                raise ValueError(f"this can make over {_MAX_JOINED} names to compare the id with")
            yield "".join(pieces)


def _holds_identity(path: Path) -> bool:
    return path[0] == "input" and any(path[1:] == own[: len(path) - 1] for own in IDENTITY_PATHS)


def comparisons(node: Node) -> Iterator[tuple[str, Node, Node]]:
    """Each way that the node compares a subject with something."""
    kind, fields = unpack(node)
    if kind == "Call" and (search := _SEARCHES.get(called(node))):
        comparison, subject, sought = search
        if max(subject, sought) < len(fields["params"]):
            yield comparison, fields["params"][subject], fields["params"][sought]
        return
    if kind in ("BoolExpr", "AssignExpr", "BinExpr") and fields["op"] != "ColEq":
        left, right = fields["lhs"], fields["rhs"]
    elif kind == "Membership":
        left, right = fields["value"], fields["collection"]
    elif kind == "RefBrack":
        left, right = fields["index"], fields["refr"]
    else:
        return
    yield "equal", left, right
    yield "equal", right, left


def _check_call(node: Node) -> None:
    """Fail now, rather than on every call, for a pattern or a format that can never work."""
    name, arguments = called(node), node["Call"]["params"]
    if not arguments or (text := text_of(arguments[0])) is None:
        return
    if name == "sprintf":
        values = arguments[-1].get("Array")
        check_format(text, values and len(values["items"]))
    elif name in ("regex.match", "glob.match"):
        regexes.compiled(text if name == "regex.match" else glob_to_re2(text, "/"))


def read_literals(module: Module, home: str | None) -> Mentions:
    flows, mentions = _Flows(module), Mentions(home)
    for place, rule in enumerate(module.rules):
        for node in walk(rule):
            try:
                if "Call" in node:
                    _check_call(node)
                for comparison, subject, sought in comparisons(node):
                    if not flows.trace(place, subject, joins=0)[1]:
                        continue
                    literal = text_of(sought) is not None or not variables(sought)
                    verbatim = literal and module.request_field(subject) in IDENTITY_PATHS
                    for text in flows.trace(place, sought)[0]:
                        if comparison == "glob":
                            mentions.add("regex", glob_to_re2(text, "/"), verbatim)
                        else:
                            mentions.add(comparison, text, verbatim)
            except ValueError as error:
                raise fault(node, str(error)) from None
    return mentions
