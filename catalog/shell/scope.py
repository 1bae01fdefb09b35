"""What is known of the shell's state at one point of a command line."""

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.programs.arguments import HOLE, UNKNOWN, UNKNOWN_STREAM, Stream, Word
from remit.catalog.programs.site import Folders

MAX_FOLDERS = 8


class Scope(Struct, frozen=True):
    folders: Folders
    # A variable that is not here has whatever value the shell inherited.
    variables: dict[str, Word]
    # `@` holds the positional parameters.
    arrays: dict[str, tuple[Word, ...]] = {}
    # The functions that are surely defined by now.
    functions: frozenset[str] = frozenset()
    previous: Folders = (HOLE,)
    stack: tuple[Folders, ...] = ()
    elsewhere: bool = False
    # After `exit`. What follows is still judged, but its state joins no other.
    ended: bool = False

    def assign(self, name: str, value: Word) -> "Scope":
        arrays = self.arrays
        if name in arrays:
            arrays = {other: words for other, words in arrays.items() if other != name}
        return replace(self, variables=self.variables | {name: value}, arrays=arrays)

    def forgetting_variables(self) -> "Scope":
        variables = {n: v if n == "HOME" else UNKNOWN for n, v in self.variables.items()}
        return replace(self, variables=variables, arrays={})

    def merge(self, other: "Scope") -> "Scope":
        """What holds whichever of the two the shell is in."""
        if self is other or other.ended:
            return self
        if self.ended:
            return other
        variables = self.variables
        if variables is not other.variables:
            variables = {
                name: value if variables.get(name) == other.variables.get(name) else UNKNOWN
                for name, value in (variables | other.variables).items()
            }
        return Scope(
            _either(self.folders, other.folders),
            variables,
            {name: words for name, words in self.arrays.items() if other.arrays.get(name) == words},
            self.functions & other.functions,
            _either(self.previous, other.previous),
            tuple(map(_either, self.stack, other.stack))
            if len(self.stack) == len(other.stack)
            else (),
            self.elsewhere,
        )


class Outcome(Struct):
    """The state after a command, if it succeeded and if it failed."""

    succeeded: Scope
    failed: Scope
    output: Stream = UNKNOWN_STREAM

    @property
    def scope(self) -> Scope:
        return self.succeeded.merge(self.failed)


def _either(first: Folders, second: Folders) -> Folders:
    folders = tuple(dict.fromkeys(first + second))
    return folders if len(folders) <= MAX_FOLDERS else (*folders[: MAX_FOLDERS - 1], HOLE)
