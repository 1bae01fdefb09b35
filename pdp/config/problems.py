"""A fault in the configuration, located well enough to point at a line or a form field."""

from collections.abc import Iterable

from msgspec import Struct


class Problem(Struct, frozen=True):
    kind: str
    key: str
    # The field inside the item, such as ("caps", "commercial").
    path: tuple[str | int, ...]
    message: str
    # The line inside a policy's source.
    line: int | None = None

    def __str__(self) -> str:
        field = ".".join(map(str, self.path))
        line = f"line {self.line}" if self.line else ""
        place = [self.kind, self.key and repr(self.key), field, line]
        return f"{' '.join(filter(None, place))}: {self.message}"


class Unmatched(Problem, frozen=True):
    """A name that matches nothing for now. It is saved, and whoever saves it is told."""


class Invalid(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


def refuse(problems: list[Problem]) -> None:
    if refused := [problem for problem in problems if not isinstance(problem, Unmatched)]:
        raise Invalid(refused)
