"""Rego source as the syntax tree that regorus gives, within limits that its parser survives."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import regorus

from remit.pdp.policy.request import PolicyError

MAX_SIZE = 500_000
# The parser backtracks at each bracket, so its time doubles with each level.
MAX_NESTING = 12
# The parser and the evaluator recurse along a chain of operators or fields, unchecked.
MAX_CHAIN = 200

# `{kind: fields}`
Node = dict[str, Any]
Path = tuple[str, ...]

_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*+"?|`[^`]*+`?|#.*|\w+|[^ \t\r\n]')
_STRAY = re.compile("[^ -~]")
_LOCATED = re.compile(r"--> [^:\n]*:(\d+):\d+\n.*?\nerror: *([^\n]*)", re.S)


class Panic(RuntimeError):
    """The engine that raised this is of no further use."""


def new_engine() -> Any:
    engine = regorus.Engine()
    # Rewriting makes text longer, so the limits that count are those of `parse`.
    engine.set_policy_length_config(max_col=10**8, max_file_bytes=10**8, max_lines=10**8)
    return engine


@contextmanager
def without_panics() -> Iterator[None]:
    """regorus panics over an error past column 65,535, and `except Exception` misses a panic."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise Panic("there is a fault in a very long line or rule: split it") from None


def located(error: Exception) -> tuple[str, int | None]:
    """The message and the line in an error from regorus."""
    if match := _LOCATED.search(str(error)):
        return match[2].strip(), int(match[1])
    return str(error).strip().partition("\n")[0], None


def _check_limits(source: str) -> None:
    if len(source) > MAX_SIZE:
        raise PolicyError(f"the policy is longer than {MAX_SIZE} characters")
    # For each open bracket, the operators seen so far in its current expression.
    chains = [0]
    ended = False
    for match in _TOKEN.finditer(source):
        token = match[0]
        is_value = token != "in" and (token[0].isalnum() or token[0] in '_"`')
        if token[0] == "#":
            continue
        if token[0] not in '"`' and (stray := _STRAY.search(token)):
            message = f"U+{ord(stray[0]):04X} can stand only inside straight quotes or a comment"
            raise PolicyError(message, source.count("\n", 0, match.start()) + 1)
        if token in ",;" or (ended and is_value):
            chains[-1] = 0
        if token in ")]}":
            chains = chains[:-1] or [0]
        elif not is_value:
            chains[-1] += 1
            chains += [0] * (token in "([{")
        ended = is_value or token in ")]}"
        if len(chains) > MAX_NESTING + 1 or sum(chains) > MAX_CHAIN:
            message = f"over {MAX_NESTING} nested brackets or {MAX_CHAIN} operators in a row"
            raise PolicyError(message, source.count("\n", 0, match.start()) + 1)


def parse(source: str) -> Node:
    _check_limits(source)
    engine = new_engine()
    try:
        with without_panics():
            engine.add_policy("policy", source)
        module: Node = json.loads(engine.get_ast_as_json())[0]["ast"]
    except (RuntimeError, UnicodeError) as error:
        raise PolicyError(*located(error)) from None
    finally:
        # A traceback would keep it alive, and only this thread may free it.
        del engine
    return module


def unpack(node: Node) -> tuple[str, Any]:
    [(kind, fields)] = node.items()
    return kind, fields


def fault(node: Node, message: str) -> PolicyError:
    return PolicyError(message, unpack(node)[1]["span"]["line"])


def walk(tree: Any) -> Iterator[Node]:
    """Every node in a tree, parents first."""
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending.extend(reversed(item))
        elif isinstance(item, dict) and "line" not in item:
            if len(item) == 1:
                yield item
            pending.extend(reversed(item.values()))


def variables(tree: Any) -> set[str]:
    return {node["Var"]["value"] for node in walk(tree) if "Var" in node}


def text_of(node: Node) -> str | None:
    kind, fields = unpack(node)
    return fields["value"] if kind in ("String", "RawString") else None


def path_of(node: Node) -> Path | None:
    """The names in a reference such as `a.b["c"]`, if none of them is computed."""
    kind, fields = unpack(node)
    if kind == "Var":
        return (fields["value"],)
    if kind not in ("RefDot", "RefBrack"):
        return None
    key = fields["field"][1] if kind == "RefDot" else text_of(fields["index"])
    head = None if key is None else path_of(fields["refr"])
    return (*head, key) if head and key is not None else None


def called(call: Node) -> str:
    return ".".join(path_of(call["Call"]["fcn"]) or ("a computed name",))


def head_of(rule: Node) -> Any:
    kind, fields = unpack(rule)
    return fields if kind == "Default" else unpack(fields["head"])[1]


def name_of(rule: Node) -> str:
    reference = head_of(rule)["refr"]
    path = path_of(reference["RefBrack"]["refr"] if "RefBrack" in reference else reference)
    if not path or len(path) > 1:
        raise fault(rule, "a rule's name can have one [key] after it, but no dots or further keys")
    return path[0]
