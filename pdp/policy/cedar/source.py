"""Cedar text, one rule at a time, so that faults have a line and no parse holds the GIL long."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import cedarpy
import msgspec

from remit.pdp.policy.request import PolicyError

# The parser recurses, and crashes the process on input far beyond these.
MAX_NESTING = 32
MAX_OPERATORS = 600

_TOKEN = re.compile(
    r'(?P<comment>//[^\n\r]*)|"(?:[^"\\]|\\.)*+"?|(?P<open>[(\[{])|(?P<close>[)\]}])'
    r"|(?P<end>;)|(?P<operator>&&|\|\||[-+*.]|\b(?:if|when|unless)\b)|\w+|\S",
    re.DOTALL,
)
_TEXTS = re.compile(r'"(?:[^"\\]|\\.)*+"?|//.*')
# Comments and what an id or a reason says. Other texts are matched so as to be kept whole.
_NOTES = re.compile(r'//.*|@(?:id|reason)\s*\(\s*"(?:[^"\\]|\\.)*+"|("(?:[^"\\]|\\.)*+")')
_NEXT_RULE = re.compile(r"\s*(@|permit\b|forbid\b)")
_UNFINISHED = "unexpected end of input"


def statements(source: str) -> Iterator[tuple[int, str]]:
    """Each rule's first line and its text."""
    start: int | None = None
    line, counted, depth, operators = 1, 0, 0, 0
    for token in _TOKEN.finditer(source):
        kind = token.lastgroup
        if kind == "comment":
            continue
        if start is None:
            start = token.start()
            line, counted = line + source.count("\n", counted, start), start
        depth = max(0, depth + (kind == "open") - (kind == "close"))
        operators += kind == "operator" or token[0] == "["
        if depth > MAX_NESTING:
            raise PolicyError(f"brackets are nested more than {MAX_NESTING} deep", line)
        if operators > MAX_OPERATORS:
            raise PolicyError(f"this rule has over {MAX_OPERATORS} operators: split it", line)
        if kind == "end":
            yield line, source[start : token.end()]
            start, depth, operators = None, 0, 0
    if start is not None:
        yield line, source[start:].rstrip()


def parse_statement(text: str, line: int) -> dict[str, Any]:
    """The rule in Cedar's JSON form."""
    try:
        parsed = msgspec.json.decode(cedarpy.policies_to_json_str(text))
    except ValueError as error:
        raise _located(str(error), text, line) from None
    if parsed["templates"]:
        raise PolicyError("templates (?principal, ?resource) are not supported", line)
    [rule] = parsed["staticPolicies"].values()
    return dict(rule)


def line_of(word: str, text: str, line: int, message: str = "") -> int:
    """The line of a rule that uses a word, or else the rule's first line.

    Of several, it is the first with the most of what the message quotes.
    """
    code = _NOTES.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text).split("\n")
    quoted = [_whole(part) for part in re.findall(r"`([^`]+)`", message)]
    using = [n for n, each in enumerate(code) if word and _whole(word).search(each)]
    return line + max(
        using, key=lambda n: sum(bool(part.search(code[n])) for part in quoted), default=0
    )


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")


def _located(message: str, text: str, line: int) -> PolicyError:
    lines = text.split("\n")
    if message == _UNFINISHED:
        return _unfinished(lines, line)
    if not message.startswith(("unexpected token", "invalid token")):
        quoted = re.search(r"`([^`]+)`", message)
        return PolicyError(message[:500], line_of(quoted[1] if quoted else "", text, line))
    # Cedar gives no position, but a text cut off before the fault is merely unfinished.
    offset = bisect_left(range(len(lines) - 1), True, key=lambda n: _is_faulty(lines[: n + 1]))
    if _NEXT_RULE.match(lines[offset]) and offset and not _is_faulty([*lines[:offset], ";"]):
        return _unfinished(lines[:offset], line)
    if re.search(r"(?<![\w\".])\d+\.\d", lines[offset]):
        message += ': write a fraction as decimal("1.5")'
    elif stray := re.search(r"[^\t\r -~]", _TEXTS.sub("", lines[offset])):
        message += f": U+{ord(stray[0]):04X} can stand only inside straight quotes or a comment"
    return PolicyError(message[:500], line + offset)


def _unfinished(lines: list[str], line: int) -> PolicyError:
    written = (n for n, each in enumerate(lines) if each.strip()[:2] not in ("", "//"))
    last = line + max(written, default=0)
    return PolicyError("the rule is unfinished: does it end with `;`?", last)


def _is_faulty(lines: list[str]) -> bool:
    try:
        cedarpy.policies_to_json_str("\n".join(lines))
    except ValueError as error:
        return str(error) != _UNFINISHED
    return False
