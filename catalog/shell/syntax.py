"""The tree of a parsed command line."""

from __future__ import annotations

from msgspec import Struct

# Their arguments may be assignments, which are read and expanded as such.
DECLARERS = ("declare", "typeset", "local", "export", "readonly")


class Text(Struct):
    text: str
    quoted: bool


class Parameter(Struct):
    name: str
    quoted: bool
    # What follows the name in `${name:-operand}`. A `#` or `!` before the name is kept here too.
    operator: str = ""
    operand: Parts = ()
    subscript: Parts = ()


class Substitution(Struct):
    body: Node
    quoted: bool
    # `$` for a command substitution; `<` or `>` for a process substitution.
    kind: str = "$"


class Arithmetic(Struct):
    parts: Parts


Part = Text | Parameter | Substitution | Arithmetic
Parts = tuple[Part, ...]
# A plain string is a word that no expansion changes.
RawWord = str | Parts


class Redirect(Struct):
    descriptor: str
    operator: str
    # For a heredoc, its body.
    target: RawWord


class Assignment(Struct):
    name: str
    values: list[RawWord]
    is_array: bool = False
    # Whether some of the old value stays, as with `+=` or a subscript.
    is_partial: bool = False


class Simple(Struct):
    assignments: list[Assignment]
    words: list[RawWord]
    redirects: list[Redirect]
    # The text that it was parsed from, and where in that it starts.
    text: str = ""
    at: int = 0


class Pipeline(Struct):
    stages: list[Node]


class Negated(Struct):
    body: Node


class Chain(Struct):
    """Commands joined by `&&` and `||`."""

    first: Node
    rest: list[tuple[str, Node]]


class Block(Struct):
    statements: list[Node]


class Subshell(Struct):
    body: Node


class Redirected(Struct):
    body: Node
    redirects: list[Redirect]


class If(Struct):
    branches: list[tuple[Node, Node]]
    otherwise: Node


class While(Struct):
    condition: Node
    body: Node


class For(Struct):
    name: str
    words: list[RawWord]
    body: Node


class Case(Struct):
    # The subject and every pattern.
    words: list[RawWord]
    arms: list[Node]
    falls_through: bool


class Function(Struct):
    name: str
    body: Node


class Test(Struct):
    """`[[ ... ]]` or `(( ... ))`."""

    words: list[RawWord]


Node = (
    Simple
    | Pipeline
    | Negated
    | Chain
    | Block
    | Subshell
    | Redirected
    | If
    | While
    | For
    | Case
    | Function
    | Test
)
