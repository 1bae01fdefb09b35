"""Split SQL text into statements as the database would."""

import logging
import re
from functools import cache

from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from remit.catalog.findings import Findings
from remit.catalog.identities import Unidentifiable
from remit.catalog.pacing import pace
from remit.catalog.rows import dialect_named
from remit.catalog.sql.reading import Reading
from remit.catalog.sql.statements import classify_statement

# Its warnings quote the SQL, which must not reach a log.
logging.getLogger("sqlglot").disabled = True

# At worst. The parser cannot be stopped within a statement.
_SECONDS_PER_CHARACTER, _SECONDS_PER_TOKEN = 5e-6, 4e-5
_COMMON = ("postgres", "mysql", "sqlite")
# Without any of these, the common dialects split a text into the same words.
_DISPUTED = re.compile(r"[\\`#$\[]|/\*|--")
# MySQL runs what these comments hold, depending on its version.
_RUNNING_COMMENT = re.compile(r"/\*M?!\d*+((?:[^*]++|\*(?!/)|(?!))*+)(?:\*/)?")
_TEMPLATE_MARK = re.compile(r"\{(?=#)")
_LONE_RETURN = re.compile(r"\r(?!\n)")

_MANY_TOKENS = 1000
_SHAPES = {
    TokenType.VALUES: "V",
    TokenType.L_PAREN: "(",
    TokenType.R_PAREN: ")",
    TokenType.COMMA: ",",
    TokenType.DASH: "-",
    **dict.fromkeys((TokenType.NUMBER, TokenType.STRING, TokenType.NULL), "1"),
    **dict.fromkeys((TokenType.TRUE, TokenType.FALSE), "1"),
}
_ROW = r"\(-?1(?:,-?1|(?!))*+\)"
_FURTHER_ROWS = re.compile(rf"V{_ROW}((?:,{_ROW}|(?!))++)")


@cache
def load_dialect(name: str) -> Dialect:
    return Dialect.get_or_raise(name)


def classify_script(
    text: str, dialect: str, findings: Findings, cwd: str | None, home: str | None
) -> None:
    try:
        dialect = dialect_named(dialect)
    except ValueError:
        findings.fault("bad_dialect")
        return
    if "\0" in text:
        findings.fault("bad_character", "SQL")
        return
    text = text.removeprefix("\ufeff")
    # How many statements each reading found, and whether it understood them all.
    outcomes: list[tuple[int, bool]] = []
    for name in (dialect,) if dialect else _COMMON:
        reading = Reading(name, load_dialect(name), findings, cwd, home)
        count = max(_read(variant, reading) for variant in _variants(text, name))
        outcomes.append((count, not reading.lost))
        if not reading.lost and not _DISPUTED.search(text):
            break
    # A reading that failed may be ignored only if another understood at least as many statements.
    most = max(count for count, _ in outcomes)
    if (most, True) not in outcomes:
        reading.give_up()


def _variants(text: str, dialect: str) -> list[str]:
    """The text with its comments as the database sees them, where sqlglot sees others."""
    if "{#" in text:
        text = _TEMPLATE_MARK.sub("{ ", text)
    variants = [text]
    if "\r" in text and dialect != "postgres":
        # Elsewhere a carriage return may not end a comment.
        variants.append(_LONE_RETURN.sub(" ", text))
    if dialect == "mysql" and "!" in text:
        variants += [_RUNNING_COMMENT.sub(r" \1 ", variant) for variant in variants]
    return list(dict.fromkeys(variants))


def _read(text: str, reading: Reading) -> int:
    pace(len(text) * _SECONDS_PER_CHARACTER)
    tokenizer = reading.dialect.tokenizer()
    try:
        tokenizer.tokenize(text)
    except (SqlglotError, ValueError, IndexError):
        # What comes before a quote or a comment that never ends may run all the same.
        reading.lost = True
    statements = _split(tokenizer.tokens)
    for statement in statements:
        tokens = _without_plain_rows(statement)
        pace(len(tokens) * _SECONDS_PER_TOKEN)
        try:
            classify_statement(tokens, text, reading)
        except Unidentifiable as error:
            reading.findings.fault(error.code, "SQL")
    return len(statements)


def _without_plain_rows(tokens: list[Token]) -> list[Token]:
    """A row of literals after the first says nothing new, and takes 5 KB to parse."""
    if len(tokens) < _MANY_TOKENS:
        return tokens
    shape = "".join(_SHAPES.get(token.token_type, "?") for token in tokens)
    kept, start = [], 0
    for rows in _FURTHER_ROWS.finditer(shape):
        kept += tokens[start : rows.start(1)]
        start = rows.end(1)
    return kept + tokens[start:]


def _split(tokens: list[Token]) -> list[list[Token]]:
    statements: list[list[Token]] = [[]]
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            statements.append([])
        else:
            statements[-1].append(token)
    return [statement for statement in statements if statement]
