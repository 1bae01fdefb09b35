"""The budgets of one analysis. Past any of them a command line is opaque."""

from remit.catalog.pacing import pace

MAX_LENGTH = 2_000_000
MAX_STEPS = 20_000
MAX_NESTING = 32
# Variables can double a text at every step, and a loop can read one again and again.
MAX_CHARACTERS = 8 * MAX_LENGTH
_PACED_STEPS = 48
_PACED_CHARACTERS = 2048
# Programs go through the words that have been read so far, and a text, without spending.
_SECONDS_PER_STEP, _SECONDS_PER_CHARACTER = 2e-6, 1e-6


class Unparsed(Exception):
    """The text is not shell, or shells disagree on what it means."""


class TooLarge(Exception):
    """A budget has run out."""


class Budget:
    """Shared by parsing and interpreting. As a context manager, it counts a level of nesting."""

    __slots__ = ("characters", "depth", "paced_characters", "paced_steps", "steps")

    def __init__(self) -> None:
        self.steps = MAX_STEPS
        self.characters = MAX_CHARACTERS
        self.depth = MAX_NESTING
        self.paced_steps = MAX_STEPS - _PACED_STEPS
        self.paced_characters = MAX_CHARACTERS - _PACED_CHARACTERS

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self.steps -= steps
        self.characters -= characters
        if self.steps < self.paced_steps or self.characters < self.paced_characters:
            if self.steps < 0 or self.characters < 0:
                raise TooLarge
            self.paced_steps = max(0, self.steps - _PACED_STEPS)
            self.paced_characters = max(0, self.characters - _PACED_CHARACTERS)
            pace((MAX_STEPS - self.steps) * _SECONDS_PER_STEP + characters * _SECONDS_PER_CHARACTER)

    def __enter__(self) -> None:
        self.depth -= 1
        if self.depth < 0:
            raise TooLarge

    def __exit__(self, *_: object) -> None:
        self.depth += 1
