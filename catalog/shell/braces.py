"""Brace expansion: `a{b,c}` and `{1..3}`."""

import re

from remit.catalog.shell.limits import Budget
from remit.catalog.shell.syntax import Parameter, Part, Parts, Text

# A longer range of numbers is taken as a wildcard.
MAX_RANGE = 32

_PUNCTUATION = re.compile(r"([{,}])")
_NUMBERS = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.[-+]?([0-9]{1,18}))?")
_LETTERS = re.compile(r"([A-Za-z])\.\.([A-Za-z])(?:\.\.[-+]?([0-9]{1,18}))?")
_UNKNOWABLE = Parameter("", quoted=False)

# A string is an unquoted brace or comma.
Token = Part | str


def expand_braces(parts: Parts, budget: Budget) -> list[Parts]:
    tokens: list[Token] = []
    for part in parts:
        if isinstance(part, Text) and not part.quoted:
            # The alternatives are joined to a name or a `$` before these are expanded.
            if part.text[0] in "{,}" and tokens and _joins_on(tokens[-1], part.text):
                tokens[-1] = _UNKNOWABLE
            pieces = _PUNCTUATION.split(part.text)
            budget.spend(len(pieces) // 4)
            tokens += (p if p in "{,}" else Text(p, False) for p in pieces if p)
        else:
            tokens.append(part)
    return [_as_parts(word) for word in _expand(tokens, budget)]


def _joins_on(token: Token, text: str) -> bool:
    if isinstance(token, Parameter):
        is_bare = not (token.quoted or token.operator or token.subscript)
        return is_bare and (text[0] == "{" or bool(re.search(r"\}\w", text)))
    return isinstance(token, Text) and token.text == "$"


def _expand(tokens: list[Token], budget: Budget) -> list[list[Token]]:
    for start, token in enumerate(tokens):
        if token == "{" and (found := _alternatives(tokens, start, budget)):
            alternatives, end = found
            words = []
            with budget:
                for alternative in alternatives:
                    for rest in _expand(alternative + tokens[end + 1 :], budget):
                        budget.spend(1 + len(tokens) // 8)
                        words.append(tokens[:start] + rest)
            return words
    return [tokens]


def _alternatives(
    tokens: list[Token], start: int, budget: Budget
) -> tuple[list[list[Token]], int] | None:
    budget.spend(len(tokens) // 8)
    alternatives: list[list[Token]] = [[]]
    depth = 0
    for position in range(start + 1, len(tokens)):
        token = tokens[position]
        if token == "}" and not depth:
            if len(alternatives) > 1:
                return alternatives, position
            inside = alternatives[0]
            if len(inside) == 1 and (texts := _range(inside[0])):
                return [[Text(text, False)] for text in texts], position
            # Bash reads on, and takes this brace for text: `{a}b,c}`.
            if not inside and not start:
                return None
            inside.append(Text("}", True))
        elif token == "," and not depth:
            alternatives.append([])
        else:
            depth += (token == "{") - (token == "}")
            alternatives[-1].append(token)
    return None


def _range(token: Token) -> list[str]:
    text = token.text if isinstance(token, Text) and not token.quoted else ""
    numbers = _NUMBERS.fullmatch(text)
    found = numbers or _LETTERS.fullmatch(text)
    if not found:
        return []
    first, last = map(int if numbers else ord, found.group(1, 2))
    step = (int(found[3] or 1) or 1) * (1 if first <= last else -1)
    values = range(first, last + (1 if step > 0 else -1), step)
    if len(values) > MAX_RANGE:
        return ["*"]
    if not numbers:
        return list(map(chr, values))
    padded = any(re.match(r"-?0[0-9]", end) for end in found.group(1, 2))
    width = max(len(found[1]), len(found[2])) if padded else 0
    return [str(value).zfill(width) for value in values]


def _as_parts(tokens: list[Token]) -> Parts:
    parts: list[Part] = []
    for token in tokens:
        part = Text(token, False) if isinstance(token, str) else token
        last = parts[-1] if parts else None
        if isinstance(part, Text) and isinstance(last, Text) and not (part.quoted or last.quoted):
            parts[-1] = Text(last.text + part.text, False)
        else:
            parts.append(part)
    return tuple(parts)
