"""Turn words as written into the arguments that a program would receive."""

import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.findings import Findings
from remit.catalog.programs.arguments import (
    HOLE,
    NAME_OR_NOTHING,
    SOME_NAME,
    UNKNOWN,
    Stream,
    Word,
    without_wildcards,
)
from remit.catalog.programs.execution import hides_code
from remit.catalog.secrets import is_secret_variable
from remit.catalog.shell.braces import expand_braces
from remit.catalog.shell.limits import Budget
from remit.catalog.shell.scope import Scope
from remit.catalog.shell.syntax import (
    DECLARERS,
    Arithmetic,
    Parameter,
    Part,
    Parts,
    RawWord,
    Substitution,
    Text,
)

_WILDCARD = re.compile(r"[*?\[]")
_TILDE = re.compile(r"((?:[\w-]+=)?)~([\w.+-]*)(/|\Z)")
_BLANKS = re.compile(r"[ \t\n]+")
_NAME = re.compile(r"[A-Za-z_]\w*")
_ASSIGNS = re.compile(r"[A-Za-z_]\w*\+?=")
_NUMBERS = frozenset({"?", "$", "#", "!", "RANDOM", "SECONDS", "PPID", "UID", "EUID", "LINENO"})
# The shell changes these by itself.
_VOLATILE = re.compile(r"_|REPLY|OPTARG|OLDPWD|MAPFILE|BASH\w*|DIRSTACK|PIPESTATUS|FUNCNAME")
_LOOSE = replace(UNKNOWN, loose=True, splits=True)
_DOLLAR = Text("$", True)
_TESTS = ("test", "[", (Text("[", False),))
_PIPE = Word("/dev/fd/63", computed=True)


class Expander:
    """Expands the words of one command. Expanding can run commands and assign variables."""

    def __init__(
        self,
        scope: Scope,
        budget: Budget,
        findings: Findings,
        substitute: Callable[[Substitution, Scope], Stream],
    ) -> None:
        self.scope = scope
        self.budget = budget
        self.findings = findings
        self.substitute = substitute
        # What the latest `<(...)` prints.
        self.process_output: Stream | None = None
        # Whether the words are only compared, so that no variable in them is shown or sent.
        self.only_tests = False

    def command(self, raw_words: list[RawWord]) -> list[Word]:
        self.only_tests = bool(raw_words) and raw_words[0] in _TESTS
        return self.words(raw_words, declares=bool(raw_words) and raw_words[0] in DECLARERS)

    def words(self, raw_words: Iterable[RawWord], *, declares: bool = False) -> list[Word]:
        words = []
        for raw in raw_words:
            if isinstance(raw, str):
                words.append(Word(raw))
            elif any(isinstance(p, Text) and not p.quoted and "{" in p.text for p in raw):
                for parts in expand_braces(raw, self.budget):
                    words += self._fields(parts)
            elif declares and isinstance(raw[0], Text) and _ASSIGNS.match(raw[0].text):
                words.append(self.value(raw))
            else:
                words += self._fields(raw)
        self.budget.spend(len(words), sum(len(word.text) for word in words))
        return words

    def value(self, raw: RawWord) -> Word:
        """Expand without splitting or matching files, as in an assignment."""
        if isinstance(raw, str):
            return Word(raw)
        pieces = []
        for part in self._with_home(raw):
            if isinstance(part, Text):
                pieces.append(Word(part.text))
            else:
                values = self._values(part, alone=False)
                pieces.append(values[0] if len(values) == 1 else UNKNOWN)
        return self._join(pieces)

    def _fields(self, parts: Parts) -> list[Word]:
        fields: list[list[Word]] = [[]]
        for part in self._with_home(parts):
            if isinstance(part, Text):
                fields[-1].append(Word(part.text) if part.quoted else _globbing(part.text))
                continue
            values = self._values(part, alone=len(parts) == 1)
            for position, value in enumerate(values):
                if position:
                    fields.append([])
                is_whole = (value.pattern or value.optional) and self._splits_only_at_blanks()
                if isinstance(part, Arithmetic) or part.quoted or is_whole:
                    fields[-1].append(value)
                elif not value.known or "IFS" in self.scope.variables:
                    is_one = value.unbroken and "IFS" not in self.scope.variables
                    fields[-1].append(replace(_LOOSE, splits=False) if is_one else _LOOSE)
                else:
                    self._split(value, fields)
        if len(fields) > 1 and _DOLLAR in parts:
            # After a lone `$`, bash may or may not split the word.
            return [_LOOSE]
        return [self._join(pieces) for pieces in fields if pieces]

    def _splits_only_at_blanks(self) -> bool:
        """With `IFS=x`, the path `./x/etc` becomes `./` and `/etc`."""
        return "IFS" not in self.scope.variables or not self.scope.variables["IFS"].text.strip()

    def _split(self, value: Word, fields: list[list[Word]]) -> None:
        texts = _BLANKS.split(value.text)
        self.budget.spend(len(texts), len(value.text))
        for position, text in enumerate(texts):
            if position:
                fields.append([])
            if text:
                fields[-1].append(replace(_globbing(text), computed=value.computed))

    def _join(self, pieces: list[Word]) -> Word:
        self.budget.spend(len(pieces), sum(len(piece.text) for piece in pieces))
        if len(pieces) == 1:
            return pieces[0]
        pattern, optional = "", False
        if any(piece.optional for piece in pieces):
            if _is_changed_by_nothing(pieces):
                # One name that may be missing leaves the text around it as it is.
                names = all(piece == NAME_OR_NOTHING for piece in pieces if piece.optional)
                around = [UNKNOWN if piece.optional else piece for piece in pieces]
                return self._join(around) if names else UNKNOWN
            optional = pieces[0].optional or pieces[-1].optional
        if any(piece.pattern for piece in pieces):
            pattern = "".join(piece.pattern or without_wildcards(piece.text) for piece in pieces)
        return Word(
            "".join(piece.text for piece in pieces),
            pattern,
            any(piece.computed for piece in pieces),
            bool(pieces) and pieces[0].loose,
            optional=optional,
            splits=any(piece.splits for piece in pieces),
        )

    def _with_home(self, parts: Parts) -> Parts:
        first = parts[0] if parts else None
        if not isinstance(first, Text) or first.quoted or "~" not in first.text:
            return parts
        tilde = _TILDE.match(first.text)
        if not tilde or (not tilde[3] and len(parts) > 1):
            return parts
        name = {"": "HOME", "+": "PWD"}.get(tilde[2], "")
        before, after = Text(tilde[1], True), Text(first.text[tilde.end(2) :], False)
        return (before, Parameter(name, quoted=True), after, *parts[1:])

    def _values(self, part: Parameter | Substitution | Arithmetic, alone: bool) -> list[Word]:
        if isinstance(part, Parameter):
            return self._parameter(part)
        if isinstance(part, Arithmetic):
            self._calculate(part.parts)
            return [SOME_NAME]
        output = self.substitute(part, self.scope)
        if part.kind != "$":
            self.process_output = output
            return [_PIPE]
        if output.text:
            return [replace(output.text, text=output.text.text.rstrip("\n"), computed=True)]
        only = output.lines[0] if output.lines and len(output.lines) == 1 else None
        if output.lines and (alone or (only and (only.text != "*" or only.processes))):
            return [replace(w, computed=True, optional=True) for w in output.lines]
        return [UNKNOWN]

    def _calculate(self, parts: tuple[Part, ...]) -> None:
        with self.budget:
            expression = self.value(parts)
        self.forget_assigned(expression)

    def forget_assigned(self, expression: Word) -> None:
        """Account for an arithmetic expression, which may assign to any name in it."""
        if hides_code(expression):
            self.findings.opaque("computed_command")
        if re.search(r"=|\+\+|--", expression.text):
            for name in _NAME.findall(expression.text):
                self.budget.spend(1 + len(self.scope.variables) // 64)
                known = self.scope.variables.get(name, SOME_NAME)
                is_number = known == SOME_NAME or known.text.isdigit()
                self.scope = self.scope.assign(name, SOME_NAME if is_number else UNKNOWN)

    def _parameter(self, parameter: Parameter) -> list[Word]:
        name, operator = parameter.name, parameter.operator
        self._note_inherited(name, operator)
        if not (operator or parameter.subscript):
            if name == "@" or (name == "*" and not parameter.quoted):
                return list(self.scope.arrays.get("@", (UNKNOWN,)))
            return [self._variable(name)]
        if parameter.subscript == (Text("@", True),) and not operator:
            return list(self.scope.arrays.get(name, (UNKNOWN,)))
        self._calculate(parameter.subscript)
        with self.budget:
            operand = self.value(parameter.operand)
        value = self._variable(name)
        if operator.endswith("@") and operand.text == "P":
            self.findings.opaque("computed_command")
        if operator == ":":
            self.forget_assigned(operand)
        if operator.startswith("# "):
            return [SOME_NAME]
        if operator in (":-", "-", ":=", ":?") and value.known and value.text:
            may_fall_back = value.optional and operator in (":-", ":=") and operand.text
            return [UNKNOWN if parameter.subscript or may_fall_back else value]
        if operator == ":-" and not (value.text or parameter.subscript or operand.pattern):
            is_one_word = not re.search(r"[\s*?\[]", operand.text)
            return [replace(operand, computed=True) if is_one_word else UNKNOWN]
        if operator in ("%", "%%", "#", "##") and not parameter.subscript:
            return [_trimmed(value, operator, parameter.operand)]
        if operator in (":=", "="):
            self.forget_assigned(Word(operand.text.replace("=", "")))
            self.scope = self.scope.assign(name, UNKNOWN)
        return [UNKNOWN]

    def _note_inherited(self, name: str, operator: str) -> None:
        if self.only_tests or operator in (":+", "+") or operator.startswith("# "):
            return
        if operator.startswith("!") and not operator.endswith(("@", "*")) and name != "@":
            if name not in self.scope.arrays:
                self.findings.mention(Resource("env:", "read", "unknown"))
        elif name not in self.scope.variables and name.isupper() and name not in _NUMBERS:
            self.findings.consequences.holds_data |= name != "PWD"
            if is_secret_variable(name):
                self.findings.mention(Resource(f"env:{name[:200]}", "read"))

    def _variable(self, name: str) -> Word:
        scope = self.scope
        if name in _NUMBERS:
            return SOME_NAME
        if name.isdigit() and len(name) < 5 and int(name):
            before = scope.arrays.get("@", ())[: int(name)]
            # A pattern or an unknown word before it may be any number of words.
            is_placed = len(before) == int(name) and not any(
                w.loose or w.pattern for w in before[:-1]
            )
            return replace(before[-1], computed=True, loose=False) if is_placed else UNKNOWN
        if name == "PWD" and name not in scope.variables:
            folder = scope.folders[0] if len(scope.folders) == 1 else None
            return Word(folder or HOLE)
        return UNKNOWN if _VOLATILE.fullmatch(name) else scope.variables.get(name, UNKNOWN)


def _trimmed(value: Word, operator: str, operand: Parts) -> Word:
    """`${name%.txt}`, `${name%.*}`, `${name##*/}` and `${name#src/}`."""
    only = operand[0] if len(operand) == 1 else None
    if not isinstance(only, Text) or (only.quoted and "*" in only.text):
        return UNKNOWN
    if operator == "%" or (operator == "%%" and "*" not in only.text):
        return value.without_extension(only.text)
    if operator == "##" and only.text == "*/":
        return value.last()
    is_plain = operator in ("#", "##") and not (_WILDCARD.search(only.text) or value.optional)
    if is_plain and value.text.startswith(only.text) and "**" not in value.pattern:
        return value.after(len(only.text))
    return UNKNOWN


def _is_changed_by_nothing(pieces: list[Word]) -> bool:
    """Whether the path leads somewhere else when an optional piece is empty, or is several."""
    if any((piece.optional and piece.text != "*") or piece.processes for piece in pieces):
        return True
    rest = "".join(piece.text for piece in pieces if not piece.optional)
    return bool(re.search(r"//|(?:^|/)\.\.?(?:/|$)", rest.removeprefix("./"))) or (
        pieces[0].optional and rest.startswith("/")
    )


def _globbing(text: str) -> Word:
    return Word(text, text) if _WILDCARD.search(text) and text != "[" else Word(text)
