"""Read one word of bash: quotes, escapes and every kind of expansion."""

import re
from abc import ABC, abstractmethod
from typing import Self

from remit.catalog.shell.limits import Budget, Unparsed
from remit.catalog.shell.syntax import (
    Arithmetic,
    Node,
    Parameter,
    Part,
    Parts,
    RawWord,
    Substitution,
    Text,
)

_PLAIN_WORD = re.compile(r"""[^ \t\n;&|()<>'"\\$`*?\[{~]++(?=[ \t\n;&|()]|[<>](?!\()|\Z)""")
_BARE = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_BARE_IN_BRACES = re.compile(r"""(?:[^}<>'"\\$`]|[<>](?!\()|(?!))++""")
_IN_QUOTES = re.compile(r'(?:[^"\\$`]++|\\.)++', re.S)
_IN_HEREDOC = re.compile(r"(?:[^\\$`]++|\\.)++", re.S)
_IN_ARITHMETIC = re.compile(r"""[^()\[\]'"\\$`]+""")
_BACKTICKS = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.S)
_ANSI_C = re.compile(r"\$'((?:[^'\\]++|\\.)*+)'", re.S)
_NAME = re.compile(r"[A-Za-z_](?:[A-Za-z0-9_]|\\\n)*+|[0-9@*#?$!-]")
_BRACED_NAME = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|[0-9]+|[@*#?$!-])", re.A)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*]|(?=\})")
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|(.))", re.S
)
_ESCAPED_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Lexer(ABC):
    def __init__(self, text: str, budget: Budget) -> None:
        budget.spend(1, len(text))
        self.text = text
        self.at = 0
        self.budget = budget

    @abstractmethod
    def enclosed(self) -> Node:
        """Parse commands up to and including a closing parenthesis."""

    @abstractmethod
    def whole(self) -> Node:
        """Parse commands up to the end of the text."""

    def over(self, text: str) -> Self:
        return type(self)(text, self.budget)

    def take(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        if found:
            self.at += len(literal)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def need(self, pattern: re.Pattern[str]) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise Unparsed
        return found

    def word(self) -> RawWord:
        """The next word, which is empty at an operator or at the end."""
        if plain := _PLAIN_WORD.match(self.text, self.at):
            self.budget.spend()
            self.at = plain.end()
            return plain[0]
        return self._unquoted(_BARE)

    def heredoc(self) -> Parts:
        """The whole text, as the body of a heredoc whose delimiter was not quoted."""
        return tuple(self._quoted(_IN_HEREDOC, "$`"))

    def arithmetic(self, closer: str) -> Arithmetic | None:
        """Read up to `closer`. Nothing is consumed if the brackets turn out to mean a subshell."""
        start, depth = self.at, 0
        parts: list[Part] = []
        with self.budget:
            while depth or not self.take(closer):
                self.budget.spend()
                character = self.text[self.at : self.at + 1]
                if run := self.match(_IN_ARITHMETIC):
                    parts.append(Text(run[0], True))
                elif character in ("$", "`"):
                    parts.append(self._expansion(quoted=True))
                elif character == '"':
                    parts += self._double_quoted()
                elif character in ("", "'", "\\"):
                    raise Unparsed
                else:
                    depth += 1 if character in "([" else -1
                    self.at += 1
                    if depth < 0:
                        self.budget.spend(1, self.at - start)
                        if "<<" in self.text[start : self.at]:
                            # Reading such a heredoc again, bash runs its lines.
                            raise Unparsed
                        self.at = start
                        return None
        # Bash tells arithmetic from a command by counting brackets, and these mislead it.
        span = self.text[start : self.at - len(closer)]
        self.budget.spend(1, len(span))
        if span.count("(") != span.count(")") or "\\'" in span or re.search(r"\bcase\s", span):
            raise Unparsed
        return Arithmetic(tuple(parts))

    def _unquoted(self, bare: re.Pattern[str], *, in_quotes: bool = False) -> Parts:
        parts: list[Part] = []
        while True:
            self.budget.spend()
            character = self.text[self.at : self.at + 1]
            if run := self.match(bare):
                if parts and isinstance(last := parts[-1], Text) and not last.quoted:
                    self.budget.spend(0, len(last.text))
                    last.text += run[0]
                else:
                    parts.append(Text(run[0], in_quotes))
            elif character == "'":
                parts.append(self._single_quoted(in_quotes))
            elif character == '"':
                parts += self._double_quoted()
            elif character == "\\":
                escaped = self.text[self.at + 1 : self.at + 2]
                self.at += 1 + len(escaped)
                if not escaped:
                    raise Unparsed
                if escaped != "\n":
                    parts.append(Text(escaped, True))
            elif self.text.startswith('$"', self.at):
                self.at += 1
            elif not in_quotes and (ansi := self.match(_ANSI_C)):
                self.budget.spend(ansi[1].count("\\") // 8)
                parts.append(Text(unescape(ansi[1]), True))
            elif character in ("$", "`"):
                parts.append(self._expansion(in_quotes))
            elif self.take("<(") or self.take(">("):
                parts.append(Substitution(self.enclosed(), True, character))
            else:
                return tuple(parts)

    def _single_quoted(self, in_quotes: bool) -> Text:
        end = self.text.find("'", self.at + 1)
        text = self.text[self.at + 1 : end]
        # In "${a:-'...'}" these quotes hide a brace but not a substitution.
        if end < 0 or (in_quotes and re.search(r'[$`}"\\]', text)):
            raise Unparsed
        self.at = end + 1
        return Text(f"'{text}'" if in_quotes else text, True)

    def _double_quoted(self) -> list[Part]:
        self.at += 1
        parts = self._quoted(_IN_QUOTES, '$`"')
        if not self.take('"'):
            raise Unparsed
        return parts or [Text("", True)]

    def _quoted(self, plain: re.Pattern[str], escapable: str) -> list[Part]:
        parts: list[Part] = []
        while True:
            if run := self.match(plain):
                parts.append(Text(without_escapes(run[0], escapable), True))
            if not self.text.startswith(("$", "`"), self.at):
                return parts
            self.budget.spend()
            parts.append(self._expansion(True, escapable))

    def _expansion(self, quoted: bool, escapable: str = "$`") -> Part:
        if self.text[self.at] == "`":
            inner = without_escapes(self.need(_BACKTICKS)[1], escapable)
            return Substitution(self.over(inner).whole(), quoted)
        self.at += 1
        if name := self.match(_NAME):
            return Parameter(name[0].replace("\\\n", ""), quoted)
        if self.take("{"):
            with self.budget:
                return self._braced(quoted)
        if self.take("(("):
            if arithmetic := self.arithmetic("))"):
                return arithmetic
            self.at -= 2
        if self.take("("):
            return Substitution(self.enclosed(), quoted)
        if self.take("["):
            return self.subscript()
        if self.take("\\\n") or (not quoted and self.take("'")):
            raise Unparsed
        return Text("$", True)

    def subscript(self) -> Arithmetic:
        arithmetic = self.arithmetic("]")
        if arithmetic is None:
            raise Unparsed
        return arithmetic

    def _braced(self, quoted: bool) -> Parameter:
        prefix, name = self.need(_BRACED_NAME).groups("")
        subscript = self.subscript().parts if self.take("[") else ()
        operator = self.need(_OPERATOR)[0]
        start = self.at
        operand = self._unquoted(_BARE_IN_BRACES, in_quotes=quoted)
        if operator[:1] in ("#", "%") and (
            plain := _BARE_IN_BRACES.fullmatch(self.text, start, self.at)
        ):
            # Quotes around the whole expansion leave its pattern a pattern.
            operand = (Text(plain[0], False),)
        if not self.take("}"):
            raise Unparsed
        operator = f"{prefix} {operator}" if prefix else operator
        return Parameter(name, quoted, operator, operand, subscript)


def without_escapes(text: str, escapable: str) -> str:
    """Remove line continuations, and the backslash before itself and before `escapable`."""
    if "\\" not in text:
        return text
    text = text.replace("\\\\", "\0").replace("\\\n", "")
    for character in escapable:
        text = text.replace("\\" + character, character)
    return text.replace("\0", "\\")


def unescape(text: str) -> str:
    """The value of `$'text'`, which ends at a NUL."""
    raw = _ESCAPE.sub(_unescape_one, text).partition("\0")[0]
    try:
        return raw.encode(errors="surrogateescape").decode(errors="surrogateescape")
    except UnicodeError:
        raise Unparsed from None


def _unescape_one(match: re.Match[str]) -> str:
    octal, byte, short, long, letter = match.groups()
    if letter in ("c", "x"):
        raise Unparsed
    if letter:
        return _ESCAPED_LETTERS.get(letter, match[0])
    if octal or byte:
        value = int(octal, 8) & 0xFF if octal else int(byte, 16)
        return chr(value if value < 0x80 else 0xDC00 + value)
    return chr(min(int(short or long, 16), 0x10FFFF))
