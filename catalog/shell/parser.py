"""Parse bash's grammar by recursive descent. What shells read differently is refused."""

import re

from remit.catalog.shell.lexer import Lexer
from remit.catalog.shell.limits import Budget, Unparsed
from remit.catalog.shell.syntax import (
    DECLARERS,
    Assignment,
    Block,
    Case,
    Chain,
    For,
    Function,
    If,
    Negated,
    Node,
    Parameter,
    Pipeline,
    RawWord,
    Redirect,
    Redirected,
    Simple,
    Subshell,
    Test,
    Text,
    While,
)

_END = r"(?=(?:\\\n)*+(?:[ \t\n;&|()]|[<>](?!\()|\Z))"
_CLOSERS = r"then|elif|else|fi|do|done|esac|\}"
_OPENERS = r"if|while|until|for|select|case|function|coproc|\{|\[\["
_BLANKS = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_BLANK_LINES = re.compile(r"(?:[ \t\n]++|\\\n|#[^\n]*+)*+")
_CLOSER = re.compile(rf"(?:{_CLOSERS}){_END}|\)|;;&?|;&|\Z")
_OPENER = re.compile(rf"(?:{_OPENERS}){_END}|\(")
_RESERVED = re.compile(rf"{_CLOSERS}|{_OPENERS}|!")
_PREFIX = re.compile(rf"(?:!|time(?:[ \t]+-p)?(?:[ \t]+--)?(?!(?:[ \t]|\\\n)++-)){_END}")
_IN = re.compile(rf"in{_END}")
_DO = re.compile(rf"do{_END}")
_ESAC = re.compile(rf"esac{_END}")
_TEST_END = re.compile(rf"\]\]{_END}")
_TEST_OPERATOR = re.compile(r"&&|[|()]|[<>](?!\()")
_SEPARATOR = re.compile(r";(?![;&])|&")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_REDIRECT = re.compile(r"([0-9]++|\{\w++\})?(<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())|()(&>>?)", re.A)
_ASSIGNMENT = re.compile(r"([A-Za-z_](?:\w|\\\n)*+)(\+?=|\[)", re.A)
_ARRAY = re.compile(r"[A-Za-z_]\w*+\+?=\(", re.A)
_EQUALS = re.compile(r"\+?=")
_VARIABLE = re.compile(rf"[A-Za-z_]\w*+{_END}", re.A)
_PARENTHESES = re.compile(r"\([ \t]*\)")
_DELIMITER = re.compile(rf"""(?:[\w.,:@%+=/!^-]|\\\w|'[^'"\\\n]*'|"[^'"\\\n$`]*"|(?!))++{_END}""")


def parse(text: str, budget: Budget) -> tuple[Block, bool]:
    """The statements before any error, which bash may well run, and whether that is all."""
    parser, statements = Parser(text, budget), list[Node]()
    try:
        parser.finish(statements)
    except Unparsed:
        return Block(statements), False
    return Block(statements), True


class Parser(Lexer):
    def __init__(self, text: str, budget: Budget) -> None:
        super().__init__(text, budget)
        # Heredocs whose bodies start after the next line break, with their delimiters as written.
        self.waiting: list[tuple[Redirect, str]] = []
        self.in_substitution = False

    def whole(self) -> Node:
        statements: list[Node] = []
        self.finish(statements)
        return Block(statements)

    def finish(self, statements: list[Node]) -> None:
        if self._statements(statements) or self.waiting:
            raise Unparsed

    def enclosed(self) -> Node:
        outer = self.waiting, self.in_substitution
        self.waiting, self.in_substitution = [], True
        body = self._until(")")
        if self.waiting:
            raise Unparsed
        self.waiting, self.in_substitution = outer
        return body

    def _statements(self, statements: list[Node]) -> str:
        """Add statements up to the word or operator that ends a list, and return that."""
        with self.budget:
            while True:
                self._skip_lines()
                if closer := self.match(_CLOSER):
                    return closer[0]
                statement = self._chain()
                separator = self.match(_SEPARATOR)
                statements.append(
                    Subshell(statement) if separator and separator[0] == "&" else statement
                )
                if not separator and not self.text.startswith("\n", self.at):
                    return self.need(_CLOSER)[0]

    def _block(self, *closers: str) -> tuple[Block, str]:
        statements: list[Node] = []
        closer = self._statements(statements)
        if closer not in closers:
            raise Unparsed
        return Block(statements), closer

    def _until(self, closer: str) -> Block:
        return self._block(closer)[0]

    def _skip_lines(self) -> None:
        if self.waiting:
            self.match(_BLANKS)
            if not self.take("\n"):
                return
            for redirect, delimiter in self.waiting:
                redirect.target = self._heredoc_body(delimiter, redirect.operator == "<<-")
            self.waiting = []
        self.match(_BLANK_LINES)

    def _heredoc_body(self, written: str, strips_tabs: bool) -> RawWord:
        self.budget.spend(20, len(written) * 100)
        delimiter = re.sub(r"""['"\\]""", "", written)
        start = "^" + (r"\t*+" if strips_tabs else "") + re.escape(delimiter)
        last_line = re.compile(start + "$", re.M)
        end = last_line.search(self.text, self.at)
        if not end:
            raise Unparsed
        body = self.text[self.at : end.start()]
        self.at = end.end()
        self.take("\n")
        quoted = delimiter != written
        joined = body if quoted else body.replace("\\\\", "\0").replace("\\\n", "")
        # Bash also ends a body at `EOF)`, and at a delimiter that a continuation puts together.
        if self.in_substitution and re.search(start + r"[^\n]*\)", joined, re.M):
            raise Unparsed
        if joined != body and (not joined.endswith("\n") or last_line.search(joined[:-1])):
            raise Unparsed
        if strips_tabs:
            body = re.sub(r"(?m)^\t+", "", body)
        return body if quoted else self.over(body).heredoc()

    def _chain(self) -> Node:
        first, rest = self._pipeline(), []
        while operator := self.match(_AND_OR):
            self._skip_lines()
            rest.append((operator[0], self._pipeline()))
        return Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        negated = False
        while prefix := self.match(_PREFIX):
            self.budget.spend()
            negated ^= prefix[0] == "!"
            self.match(_BLANKS)
        stages = [self._command()]
        while self.match(_PIPE):
            self._skip_lines()
            stages.append(self._command())
        node = Pipeline(stages) if len(stages) > 1 else stages[0]
        return Negated(node) if negated else node

    def _command(self) -> Node:
        opener = self.match(_OPENER)
        if not opener:
            return self._simple()
        self.budget.spend()
        body = self._compound(opener[0])
        redirects: list[Redirect] = []
        while self.match(_BLANKS) and (found := self.match(_REDIRECT)):
            redirects.append(self._redirect(found))
        return Redirected(body, redirects) if redirects else body

    def _compound(self, opener: str) -> Node:
        match opener:
            case "(":
                if self.take("("):
                    if arithmetic := self.arithmetic("))"):
                        return Test([(arithmetic,)])
                    self.at -= 1
                return Subshell(self._until(")"))
            case "{":
                return self._until("}")
            case "[[":
                return self._test()
            case "if":
                return self._if()
            case "while" | "until":
                return While(self._until("do"), self._until("done"))
            case "for" | "select":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self._next_word()
                self.match(_BLANKS)
                self.match(_PARENTHESES)
                return self._function(name)
        self.match(_BLANKS)
        with self.budget:
            return Subshell(self._command())

    def _next_word(self) -> RawWord:
        self.match(_BLANKS)
        word = self.word()
        if not word:
            raise Unparsed
        return word

    def _function(self, name: RawWord) -> Function:
        self._skip_lines()
        if not isinstance(name, str) or not _OPENER.match(self.text, self.at):
            raise Unparsed
        with self.budget:
            return Function(name, self._command())

    def _if(self) -> If:
        branches: list[tuple[Node, Node]] = []
        closer = "elif"
        while closer == "elif":
            condition = self._until("then")
            body, closer = self._block("elif", "else", "fi")
            branches.append((condition, body))
        return If(branches, self._until("fi") if closer == "else" else Block([]))

    def _for(self) -> Node:
        self.match(_BLANKS)
        if self.take("(("):
            header = self.arithmetic("))")
            if header is None:
                raise Unparsed
            return While(Test([(header,)]), self._loop_body())
        name = self.need(_VARIABLE)[0]
        self._skip_lines()
        words: list[RawWord] = [(Parameter("@", True),)]
        if self.match(_IN):
            words = []
            while self.match(_BLANKS) and (word := self.word()):
                words.append(word)
        return For(name, words, self._loop_body())

    def _loop_body(self) -> Node:
        self.match(_BLANKS)
        self.take(";")
        self._skip_lines()
        self.need(_DO)
        return self._until("done")

    def _case(self) -> Case:
        case = Case([self._next_word()], [], False)
        self._skip_lines()
        self.need(_IN)
        while True:
            self._skip_lines()
            if self.match(_ESAC):
                return case
            self.take("(")
            case.words.append(self._next_word())
            while self.match(_BLANKS) and self.take("|"):
                case.words.append(self._next_word())
            if not self.take(")"):
                raise Unparsed
            arm, closer = self._block(";;", ";&", ";;&", "esac")
            case.arms.append(arm)
            case.falls_through |= closer.endswith("&")
            if closer == "esac":
                return case

    def _test(self) -> Test:
        words: list[RawWord] = []
        depth = 0
        while True:
            before = self.at
            self._skip_lines()
            # Inside the parentheses of a regular expression, `#` starts no comment.
            if depth and "#" in self.text[before : self.at]:
                raise Unparsed
            if not depth and self.match(_TEST_END):
                return Test(words)
            if operator := self.match(_TEST_OPERATOR):
                self.budget.spend()
                depth += (operator[0] == "(") - (operator[0] == ")")
                if self.take("#"):
                    raise Unparsed
            else:
                words.append(self._next_word())

    def _simple(self) -> Node:
        self.match(_BLANKS)
        command = Simple([], [], [], self.text, self.at)
        words = command.words
        while True:
            self.match(_BLANKS)
            if found := self.match(_REDIRECT):
                command.redirects.append(self._redirect(found))
            elif not words and (found := self.match(_ASSIGNMENT)):
                command.assignments.append(self._assignment(found))
            elif words and words[0] in DECLARERS and _ARRAY.match(self.text, self.at):
                # Declared first, the array then has a value that is not followed.
                array = self._assignment(self.need(_ASSIGNMENT))
                command.assignments.append(array)
                words.append(array.name)
            elif word := self.word():
                words.append(word)
            else:
                break
        if len(words) == 1 and self.match(_PARENTHESES):
            return self._function(words[0])
        if _is_reserved(words[0]) if words else not (command.assignments or command.redirects):
            raise Unparsed
        return command

    def _assignment(self, found: re.Match[str]) -> Assignment:
        assignment = Assignment(found[1].replace("\\\n", ""), [], is_partial=found[2] != "=")
        if found[2] == "[":
            assignment.values.append((self.subscript(),))
            self.need(_EQUALS)
        if not self.take("("):
            assignment.values.append(self.word())
            return assignment
        assignment.is_array = True
        self._skip_lines()
        while not self.take(")"):
            assignment.values.append(self._next_word())
            self._skip_lines()
        if self.word():
            raise Unparsed
        return assignment

    def _redirect(self, found: re.Match[str]) -> Redirect:
        self.budget.spend()
        redirect = Redirect(found[1] or "", found[2] or found[4], "")
        if self.take("\\\n"):
            raise Unparsed
        if redirect.operator in ("<<", "<<-"):
            self.match(_BLANKS)
            self.waiting.append((redirect, self.need(_DELIMITER)[0]))
        else:
            redirect.target = self._next_word()
        return redirect


def _is_reserved(word: RawWord) -> bool:
    if isinstance(word, str):
        return bool(_RESERVED.fullmatch(word))
    only = word[0]
    return len(word) == 1 and isinstance(only, Text) and not only.quoted and _is_reserved(only.text)
