"""Which containers a search is confined to. In doubt, it is confined to none."""

import re
from collections.abc import Callable, Mapping

MAX_LENGTH = 20_000
_MAX_DEPTH = 30

_TOKEN = re.compile(
    r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[(),]|[=!<>~&|]+|[\w.@/:+*$%\[\]-]+)"""
)
_SEARCH_TERM = re.compile(r'(?:[^\s"]|"[^"]*")+')
_QUALIFIER = re.compile(r'(?i)(repo|org|user|owner):("?)(\w[\w.-]*(?:/(?!\.+"?$)[\w.-]+)?)\2')

# For each field that confines a search, what one of its values names.
Fields = Mapping[str, Callable[[str], list[str]]]


def tokens_of(query: str) -> list[str] | None:
    """The words of a JQL or CQL query, if its quotes and brackets are all closed."""
    if len(query) > MAX_LENGTH:
        return None
    tokens: list[str] = []
    position = depth = 0
    while match := _TOKEN.match(query, position):
        tokens.append(match[1])
        position = match.end()
        depth += (match[1] == "(") - (match[1] == ")")
        if not 0 <= depth <= _MAX_DEPTH:
            return None
    return None if depth or query[position:].strip() else tokens


def confined_to(tokens: list[str], fields: Fields) -> list[str]:
    """What every match lies in. Each side of an OR must be confined, and one side of an AND."""
    found: list[str] = []
    for alternative in _split(_split(tokens, ("order",))[0], ("or", "||", "|")):
        clauses = [_clause(each, fields) for each in _split(alternative, ("and", "&&", "&"))]
        confining = sorted(filter(None, clauses), key=lambda names: "*" in names)
        if not confining:
            return []
        found += confining[0]
    return found


def _split(tokens: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if not depth and token.lower() in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _clause(tokens: list[str], fields: Fields) -> list[str]:
    match tokens:
        case ["(", *inner, ")"] if len(_split(tokens[:-1], (")",))) == 1:
            return confined_to(inner, fields)
        case [field, "=", value]:
            values = [value]
        case [field, word, "(", *listed, ")"] if word.lower() == "in" and {*listed[1::2]} <= {","}:
            values = listed[::2]
        case _:
            return []
    names = fields.get(field.strip("\"'").lower())
    return [name for value in values for name in names(value.strip("\"'"))] if names else []


def github_scopes(query: str) -> list[str]:
    """What the `repo:`, `org:` and `user:` qualifiers name. Several of them add up."""
    if len(query) > MAX_LENGTH or "\\" in query or query.count('"') % 2:
        return ["*"]
    scopes = []
    for term in _SEARCH_TERM.findall(query):
        bare = re.sub(r'"[^"]*"', "", term)
        if match := _QUALIFIER.fullmatch(term):
            whole = (match[1].lower() == "repo") == ("/" in match[3])
            scopes.append("*" if not whole else match[3] if "/" in match[3] else match[3] + "/*")
        elif re.search(r"(?i)^(?:or|not)$|[()]|(?:^|:)/|^(?:repo|org|user|owner):", bare):
            # A regular expression, which starts with a slash, may swallow what follows.
            scopes.append("*")
    return scopes
