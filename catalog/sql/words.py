"""A statement as a list of words, for what the parser has no tree for."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from remit.catalog.analysis import Access
from remit.catalog.sql.knowledge import ACTIVE_FUNCTIONS
from remit.catalog.sql.reading import Reading
from remit.catalog.tiers import ActionTier

STRING, QUOTED = "'", '"'
_STRINGS = frozenset(kind for kind in TokenType if kind.name.endswith("STRING"))
_BEFORE_TABLE = frozenset(
    {"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TRUNCATE", "REFERENCES", "INHERIT"}
)
_BEFORE_DECLARED = (TokenType.INTO, TokenType.TABLE, TokenType.EXISTS, TokenType.REFERENCES)
_NOT_TABLES = frozenset({"SELECT", "SET", "TABLE", "IF", "ON", "OF", "OR", "CASCADE", "LATERAL"})


class Word(NamedTuple):
    # A bare word in upper case, or STRING or QUOTED.
    shape: str
    # A bare word in lower case; otherwise what the quotes hold.
    value: str


def words_of(tokens: list[Token]) -> list[Word]:
    words: list[Word] = []
    for token in tokens:
        if token.token_type in _STRINGS:
            words.append(Word(STRING, token.text))
        elif token.token_type is TokenType.IDENTIFIER:
            words.append(Word(QUOTED, token.text))
        else:
            words += (Word(part.upper(), part.lower()) for part in token.text.split())
    return words


def unswallowed(tokens: list[Token], reading: Reading) -> list[Token]:
    """sqlglot turns all that follows a verb it cannot parse into one string. Undo that."""
    commands = reading.dialect.tokenizer_class.COMMANDS
    if len(tokens) == 2 and tokens[0].token_type in commands:
        # A leading comma stops the rest from being swallowed in its turn.
        return tokens[:1] + reading.dialect.tokenize(", " + tokens[1].text)[1:]
    return tokens


def _is_name(word: Word) -> bool:
    return word.shape in (STRING, QUOTED) or word.shape[0].isalnum() or word.shape[0] == "_"


def name_at(words: list[Word], position: int) -> tuple[list[str], int]:
    """The parts of the dotted name that starts here, and the position after it."""
    parts: list[str] = []
    if position < len(words) and words[position].shape == "ONLY":
        position += 1
    while position < len(words) and _is_name(words[position]):
        parts.append(words[position].value)
        position += 1
        if position == len(words) or words[position].shape != ".":
            break
        position += 1
    return parts, position


def names_at(words: list[Word], position: int) -> Iterator[list[str]]:
    """Each name in a list that starts here."""
    while True:
        parts, position = name_at(words, position)
        if not parts:
            return
        yield parts
        if position < len(words) and words[position].shape == "*":
            position += 1
        if position == len(words) or words[position].shape != ",":
            return
        position += 1


def mention_tables(words: list[Word], access: Access, source: str, reading: Reading) -> None:
    """Note the names that stand where tables do."""
    for position, word in enumerate(words[:-1], 1):
        following = words[position].shape
        if word.shape in _BEFORE_TABLE and following not in _NOT_TABLES and following != STRING:
            for parts in names_at(words, position):
                reading.table(parts, access, source)


def mention_tables_in_code(words: list[Word], source: str, reading: Reading) -> None:
    """Code is judged by what its text names, which includes the bodies that it quotes."""
    mention_tables(words, "use", source, reading)
    for word in words:
        if word.shape == STRING:
            try:
                body = words_of(reading.dialect.tokenize(", " + word.value.replace(";", " ( ")))
            except (SqlglotError, ValueError, IndexError):
                continue
            mention_tables(body, "use", source, reading)


def judge_functions(tokens: list[Token], reading: Reading) -> None:
    """Find functions with effects by name, so that no kind of node can hide one."""
    findings = reading.findings
    for position, token in enumerate(tokens):
        if token.token_type is not TokenType.L_PAREN or not position:
            continue
        name = tokens[position - 1].text.lower()
        rule = ACTIVE_FUNCTIONS.get(name)
        if rule is None or _declares(tokens, position - 1):
            continue
        if rule.code == "runs_code":
            findings.opaque(rule.code, name)
        elif rule.code:
            findings.note(rule.tier, rule.code, name)
        findings.carries_data |= rule.tier is ActionTier.EXTERNAL_COMMS
        if rule.any_table:
            reading.any_table("use", name)
        if rule.file:
            reading.file(_literal_argument(tokens, position, rule.file_argument), rule.file, name)


def _declares(tokens: list[Token], position: int) -> bool:
    """Whether the name before a parenthesis is a table's, followed by its columns."""
    if position > 1 and tokens[position - 1].token_type is TokenType.DOT:
        position -= 2
    return position > 0 and tokens[position - 1].token_type in _BEFORE_DECLARED


def _literal_argument(tokens: list[Token], opening: int, index: int) -> str | None:
    """An argument's value, if it is a string and those before it are one token each."""
    ends = (TokenType.COMMA, TokenType.R_PAREN)
    position = opening + 1 + 2 * index
    marks = tokens[opening + 2 : position + 2 : 2]
    if len(marks) == index + 1 and all(mark.token_type in ends for mark in marks):
        return tokens[position].text if tokens[position].token_type in _STRINGS else None
    return None
