"""Walk the whole tree of a query or a data change."""

from collections.abc import Container
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from remit.catalog.analysis import Access
from remit.catalog.sql.knowledge import is_known_function
from remit.catalog.sql.reading import Reading
from remit.catalog.tiers import ActionTier

MAX_NESTING = 50
MAX_TYPE_NESTING = 4
# The compiled parser recurses on each join, and would overflow its stack.
MAX_JOINS = 500

_ROOTS = (exp.Query, exp.Values, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Set)
_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into, exp.Create)
_LEAVES = (exp.Identifier, exp.Literal, exp.Column, exp.Lock, exp.DataType, exp.Reference)
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_GENERIC_TYPES = Parser.NESTED_TYPE_TOKENS
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema", "sys")
_FILE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".xlsx", ".db")


class _Scope(NamedTuple):
    """The common table expressions in sight: the first `visible` of `names`, and outer ones."""

    names: dict[str, int]
    visible: int
    outer: "_Scope | None"


def judge_tree(tokens: list[Token], text: str, reading: Reading) -> bool:
    """Returns whether the statement was understood."""
    root = _parse(tokens, text, reading)
    if not isinstance(root, _ROOTS):
        return False
    targets: set[int] = set()
    pending: list[tuple[exp.Expr, _Scope | None]] = [(root, None)]
    while pending:
        node, scope = pending.pop()
        if isinstance(node, _LEAVES):
            continue
        if isinstance(node, exp.Table):
            if id(node) not in targets:
                _judge_source(node, scope, reading)
        elif isinstance(node, _CHANGES):
            if not _judge_change(node, targets, reading):
                return False
        elif isinstance(node, exp.Anonymous):
            _judge_function(node, reading)
        elif isinstance(node, exp.In):
            # SQLite reads a table here: `x IN secrets`.
            if isinstance(field := node.args.get("field"), exp.Column):
                reading.table(map(_name, field.parts), "read", "SELECT")
        elif isinstance(node, exp.NextValueFor):
            reading.findings.note(ActionTier.INTERNAL_MODIFY, "changes_state", "NEXT VALUE")
        elif isinstance(node, exp.Command | exp.Drop):
            return False
        clause = node.args.get("with_")
        if clause:
            scope = _enter(clause, scope, pending)
        pending += [
            (child, scope) for child in node.iter_expressions(reverse=True) if child is not clause
        ]
    return True


def _is_too_deep(tokens: list[Token], types: Container[TokenType]) -> bool:
    """The parser tries `DATE(` or `ARRAY[` as a type and as a call, so nesting them multiplies."""
    # For each open bracket, how many of those around it follow a type's name.
    typed = [0]
    angles = 0
    for before, token in pairwise(tokens):
        kind = token.token_type
        if kind in _OPENING:
            typed.append(typed[-1] + (before.token_type in types))
        elif kind in _CLOSING and len(typed) > 1:
            typed.pop()
        elif kind is TokenType.LT and before.token_type in _GENERIC_TYPES:
            angles += 1
        elif kind is TokenType.GT and angles:
            angles -= 1
        else:
            continue
        if len(typed) > MAX_NESTING or typed[-1] + angles > MAX_TYPE_NESTING:
            return True
    return False


def _parse(tokens: list[Token], text: str, reading: Reading) -> exp.Expr | None:
    # The parser backtracks, on some input exponentially. Counting nodes bounds most of that.
    parser = reading.dialect.parser(max_nodes=100 + 3 * len(tokens))
    if _is_too_deep(tokens, parser.TYPE_TOKENS):
        return None
    if len(tokens) > MAX_JOINS and sum(t.token_type is TokenType.JOIN for t in tokens) > MAX_JOINS:
        return None
    try:
        trees = parser.parse(tokens, text)
    except Exception:  # On odd input it also raises assertion, type and recursion errors.
        return None
    return trees[0] if len(trees) == 1 else None


def _enter(
    clause: exp.Expr, outer: _Scope | None, pending: list[tuple[exp.Expr, _Scope | None]]
) -> _Scope:
    names: dict[str, int] = {}
    count = len(clause.expressions)
    for position, cte in enumerate(clause.expressions):
        if alias := cte.args.get("alias"):
            names.setdefault(_name(alias.this), position)
        visible = position + 1 if clause.args.get("recursive") else position
        pending.append((cte, _Scope(names, visible, outer)))
    return _Scope(names, count, outer)


def _name(part: object) -> str:
    if not isinstance(part, exp.Expr):
        return ""
    return part.name if part.args.get("quoted") else part.name.lower()


def _judge_source(table: exp.Table, scope: _Scope | None, reading: Reading) -> None:
    if table.this is None or isinstance(table.this, exp.Func):
        return
    if not isinstance(table.this, exp.Identifier | exp.Dot):
        reading.any_table("read", "SELECT")
        return
    parts = [_name(part) for part in table.parts]
    while scope and len(parts) == 1:
        if scope.names.get(parts[0], scope.visible) < scope.visible:
            return
        scope = scope.outer
    name = ".".join(parts)
    if reading.name == "duckdb" and ("/" in name or name.endswith(_FILE_ENDINGS)):
        reading.file(name, "read", "SELECT")
    else:
        reading.table(parts, "read", "SELECT")


def _judge_change(node: exp.Expr, targets: set[int], reading: Reading) -> bool:
    if isinstance(node.parent, exp.When):
        return True
    access: Access = "write"
    source = "SELECT INTO" if isinstance(node, exp.Into) else node.key.upper()
    if isinstance(node, exp.Create):
        if node.kind not in ("TABLE", "VIEW"):
            return False
        source = f"CREATE {node.kind}"
        if node.kind == "TABLE" and node.args.get("replace"):
            access = "delete"
    elif isinstance(node, exp.Delete) or node.args.get("overwrite") or _merge_deletes(node):
        access = "delete"
    target = node.this.this if isinstance(node.this, exp.Schema) else node.this
    if not isinstance(target, exp.Table):
        return isinstance(node, exp.Into) and reading.name == "mysql"
    if isinstance(target.this, exp.Parameter):
        targets.add(id(target))
        return reading.name == "mysql"
    # MySQL changes any of the joined tables.
    for table in [target, *(join.this for join in target.args.get("joins") or ())]:
        if isinstance(table, exp.Table):
            targets.add(id(table))
            identity = reading.table(map(_name, table.parts), access, source)
            if isinstance(node, exp.Update) and not _narrows(node.args.get("where")):
                reading.findings.note(ActionTier.DESTRUCTIVE, "updates_every_row", source, identity)
    # In `DELETE a FROM t a`, the first name is an alias.
    targets.update(map(id, node.args.get("tables") or ()))
    return True


def _merge_deletes(node: exp.Expr) -> bool:
    whens = node.args.get("whens")
    actions = [when.args.get("then") for when in whens.expressions] if whens else []
    return any(action is not None and action.name.upper() == "DELETE" for action in actions)


def _narrows(where: exp.Expr | None) -> bool:
    """Whether a condition depends on the row. `1 = 1`, `id = id` and `x OR true` do not."""
    pending = [where.this] if where else []
    while pending:
        condition = pending.pop().unnest()
        if isinstance(condition, exp.Or):
            pending += (condition.left, condition.right)
        elif not condition.find(exp.Column) or (
            isinstance(condition, exp.EQ | exp.GTE | exp.LTE)
            and isinstance(condition.left, exp.Column)
            and condition.left == condition.right
        ):
            return False
    return where is not None


def _judge_function(call: exp.Anonymous, reading: Reading) -> None:
    parent, schema = call.parent, ""
    if isinstance(parent, exp.Dot) and parent.expression is call:
        schema = _name(parent.this)
    elif isinstance(parent, exp.Table):
        schema = _name(parent.args.get("db"))
    if not is_known_function(call.name.lower()) or (schema and schema not in _SYSTEM_SCHEMAS):
        reading.findings.opaque("unknown_function")
