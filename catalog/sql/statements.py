"""Judge one statement: by its words if it is a utility, otherwise by its tree."""

import re
from itertools import pairwise

from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from remit.catalog.analysis import Access
from remit.catalog.sql.knowledge import STATEMENTS, Statement
from remit.catalog.sql.reading import Reading
from remit.catalog.sql.trees import judge_tree
from remit.catalog.sql.words import (
    STRING,
    Word,
    judge_functions,
    mention_tables,
    mention_tables_in_code,
    name_at,
    names_at,
    unswallowed,
    words_of,
)
from remit.catalog.tiers import ActionTier

_QUERIES = frozenset({"SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "VALUES", "TABLE"})
_WRAPPERS = frozenset({"EXPLAIN", "DESCRIBE", "DESC", "ANALYZE", "PREPARE", "DECLARE"})
_INNER_VERBS = _QUERIES | {"CREATE", "REPLACE", "EXECUTE", "DECLARE", "REFRESH"}
_DEFAULT_SCHEMAS = (["public"], ["main"], ["$user"], ["default"], ["pg_catalog"])
_VERBS = frozenset(
    {
        "SELECT",
        "INSERT",
        "UPDATE",
        "DELETE",
        "MERGE",
        "DROP",
        "TRUNCATE",
        "ALTER",
        "EXEC",
        "EXECUTE",
    }
    | {"GRANT", "REVOKE", "DENY", "KILL", "SHUTDOWN", "BACKUP", "RESTORE", "DBCC"}
)
_CREATE = re.compile(
    r"CREATE (?:(?:TEMP|TEMPORARY|UNLOGGED|MATERIALIZED|RECURSIVE|OR REPLACE) )*"
    r"(?:TABLE|VIEW) (?:IF NOT EXISTS )?"
)
_VIEW_OPTIONS = re.compile(r"WITH (?:(?:NO )?DATA|(?:LOCAL |CASCADED )?CHECK OPTION)$")
_SHAPE_LIMIT = 20_000


def classify_statement(tokens: list[Token], text: str, reading: Reading) -> None:
    reading.findings.raise_to(ActionTier.READ_ONLY)
    try:
        tokens = unswallowed(tokens, reading)
    except (SqlglotError, ValueError, IndexError):
        reading.lost = True
        return
    judge_functions(tokens, reading)
    if not _understood(tokens, text, reading):
        reading.lost = True
        mention_tables(words_of(tokens), "use", "SQL", reading)


def _understood(tokens: list[Token], text: str, reading: Reading) -> bool:
    verb = tokens[0].text.upper()
    if verb in _WRAPPERS and (start := _inner_statement(tokens, verb)):
        # EXPLAIN without ANALYZE runs nothing, but is judged as if it did: options are many.
        tokens = tokens[start:]
        verb = tokens[0].text.upper()
    if verb in _QUERIES or verb == "(":
        return judge_tree(_without_outfile(tokens, reading), text, reading)
    if verb == "REPLACE":
        insert = Token(TokenType.INSERT, "INSERT")
        return judge_tree([insert, *tokens[1:]], text, reading)
    if verb == "COPY":
        return _judge_copy(tokens, text, reading)
    words = words_of(tokens)
    shape = " ".join(word.shape for word in words)
    if len(shape) < _SHAPE_LIMIT:
        for pattern, rule in STATEMENTS:
            if match := pattern.match(shape):
                _apply(rule, words, match[0].count(" ") + 1, reading)
                return rule.code == "runs_code" or not _hides_more(rule, words, reading)
        if verb == "CREATE" and (match := _CREATE.match(shape)):
            position = match[0].count(" ")
            return judge_tree(tokens, text, reading) or _judge_creation(
                tokens, words, position, text, reading
            )
    return verb in ("CREATE", "SET", "FROM") and judge_tree(tokens, text, reading)


def _hides_more(rule: Statement, words: list[Word], reading: Reading) -> bool:
    """Whether a query or another statement is inside. T-SQL needs no semicolon between two."""
    shapes = [word.shape for word in words[1:]]
    if rule.tier is ActionTier.READ_ONLY or reading.name == "tsql":
        return not _VERBS.isdisjoint(shapes)
    return ("(", "SELECT") in pairwise(shapes)


def _judge_creation(
    tokens: list[Token], words: list[Word], position: int, text: str, reading: Reading
) -> bool:
    """A table or view with options that the parser lacks: its name, then its query if any."""
    if reading.name not in ("postgres", "sqlite"):
        return False
    parts, end = name_at(words, position)
    reading.table(parts, "write", "CREATE")
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if depth == 0 and token.token_type is TokenType.ALIAS:
            ending = " ".join(each.text.upper() for each in tokens[-4:])
            options = _VIEW_OPTIONS.search(ending)
            last = len(tokens) - (len(options[0].split()) if options else 0)
            return judge_tree(tokens[index + 1 : last], text, reading)
    for index in range(end, len(words) - 1):
        if words[index].shape in ("LIKE", "OF", "INHERITS") and words[index + 1].shape != STRING:
            for other in names_at(words, index + 1 + (words[index + 1].shape == "(")):
                reading.table(other, "use", "CREATE")
    return True


def _inner_statement(tokens: list[Token], verb: str) -> int:
    """Where the statement inside EXPLAIN, PREPARE or DECLARE CURSOR starts; 0 if there is none."""
    if verb in ("DESCRIBE", "DESC", "ANALYZE") and tokens[1:] and tokens[1].text.upper() == "TABLE":
        return 0
    opening = 0
    for position, token in enumerate(tokens[1:100], 1):
        if token.token_type is TokenType.L_PAREN:
            opening = opening or position
        elif token.token_type in (TokenType.STRING, TokenType.IDENTIFIER):
            opening = 0
        elif token.text.upper() in _INNER_VERBS:
            return opening or position
        else:
            opening = 0
    return 0


def _apply(rule: Statement, words: list[Word], position: int, reading: Reading) -> None:
    findings = reading.findings
    findings.raise_to(rule.tier)
    identity = _touch_named(rule, rule.tables, words, position, reading) if rule.tables else ""
    if rule.file:
        strings = [index for index, word in enumerate(words) if word.shape == STRING]
        whole = strings and "||" not in (word.shape for word in words)
        path = words[strings[0]].value if whole and "(" not in _before(words, strings[0]) else None
        if path != ":memory:":
            reading.file(path, rule.file, rule.name)
    if rule.code == "runs_code":
        findings.opaque(rule.code, rule.name)
        mention_tables_in_code(words, rule.name, reading)
    elif rule.code:
        findings.note(rule.tier, rule.code, rule.name, identity)
    if rule.name in ("ALTER TABLE", "RENAME TABLE"):
        _touch_related(words, position, rule.name, reading)
    elif rule.tier is ActionTier.DESTRUCTIVE and not rule.tables:
        for index, word in enumerate(words):
            if word.shape == "ON" and (parts := name_at(words, index + 1)[0]):
                reading.table(parts, "use", rule.name)


def _before(words: list[Word], position: int) -> list[str]:
    return [word.shape for word in words[:position]]


def _touch_named(
    rule: Statement, access: Access, words: list[Word], position: int, reading: Reading
) -> str:
    identity = ""
    if rule.name == "VACUUM INTO" or words[1:2] == [Word("DATABASE", "database")]:
        reading.any_table(access, rule.name)
        return identity
    for parts in names_at(words, position):
        if rule.name == "SET search_path" and parts in _DEFAULT_SCHEMAS:
            continue
        if rule.name == "SET search_path" and "," in parts[0]:
            reading.any_table(access, rule.name)
        elif rule.name == "COMMENT" and words[2].shape == "COLUMN":
            identity = reading.table(parts[:-1], access, rule.name)
        else:
            identity = reading.table(parts, access, rule.name, subtree=rule.reach == "subtree")
    if not identity:
        reading.findings.raise_to(rule.tier)
    return identity


def _touch_related(words: list[Word], start: int, source: str, reading: Reading) -> None:
    """The new name of a table, and the other tables that an ALTER ties it to."""
    for position in range(start + 1, len(words)):
        before, word = words[position - 1].shape, words[position].shape
        renamed = word in ("TO", "AS") and (before == "RENAME" or source == "RENAME TABLE")
        listed = word == "," and source == "RENAME TABLE"
        moved = word in ("INHERIT", "TABLE") or (word == "PARTITION" and before == "ATTACH")
        if (renamed or listed or moved) and (parts := name_at(words, position + 1)[0]):
            reading.table(parts, "write", source)
        elif (before, word) == ("SET", "SCHEMA"):
            table = name_at(words, start)[0][-1:]
            reading.table(name_at(words, position + 1)[0] + table, "write", source)


def _without_outfile(tokens: list[Token], reading: Reading) -> list[Token]:
    """Judge MySQL's `INTO OUTFILE 'path'`, which the parser does not know, and take it out."""
    if reading.name != "mysql":
        return tokens
    for position, token in enumerate(tokens[:-2]):
        target = tokens[position + 1].text.upper()
        if token.token_type is TokenType.INTO and target in ("OUTFILE", "DUMPFILE"):
            reading.file(tokens[position + 2].text, "write", "INTO OUTFILE")
            end = position + 3
            while end < len(tokens) and (
                tokens[end].token_type is TokenType.STRING or tokens[end].text.upper() in _LAYOUT
            ):
                end += 1
            return tokens[:position] + tokens[end:]
    return tokens


_LAYOUT = frozenset(
    "FIELDS COLUMNS LINES TERMINATED OPTIONALLY ENCLOSED ESCAPED STARTING BY".split()  # noqa: SIM905
)


def _judge_copy(tokens: list[Token], text: str, reading: Reading) -> bool:
    depth = 0
    for position, token in enumerate(tokens[:-1]):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        bare = token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER)
        if depth == 0 and bare and position > 1 and token.text.upper() in ("FROM", "TO"):
            break
    else:
        return False
    loads = token.token_type is TokenType.FROM
    target, *rest = words_of(tokens[position + 1 :])
    if target.shape == "PROGRAM":
        reading.findings.opaque("runs_code", "COPY PROGRAM")
    elif target.shape not in ("STDIN", "STDOUT"):
        # Strings on consecutive lines are joined into one.
        literal = target.shape == STRING and not (rest and rest[0].shape == STRING)
        reading.file(target.value if literal else None, "read" if loads else "write", "COPY")
    if tokens[1].token_type is TokenType.L_PAREN:
        return judge_tree(tokens[2 : position - 1], text, reading)
    if ("WHERE", "where") in rest:
        return False
    words = words_of(tokens[1:position])
    parts, end = name_at(words, int(words[0].shape in ("INTO", "BINARY")))
    if parts:
        reading.table(parts, "write" if loads else "read", "COPY")
    return bool(parts) and (end == len(words) or words[end].shape == "(")
