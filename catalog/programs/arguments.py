"""An argument as a program receives it, as far as the text of a command line tells."""

import re
from collections.abc import Sequence

from msgspec import Struct

from remit.catalog.analysis import Search

# Stands for text that is known only at run time. No real argument can hold a NUL.
HOLE = "\0"


class Word(Struct, frozen=True):
    text: str
    # With wildcards, the glob that bounds the paths it stands for.
    pattern: str = ""
    # Whether a variable, a substitution or another program supplied some of it.
    computed: bool = False
    # Whether it could turn out to be any number of words, options among them.
    loose: bool = False
    # Identities and names that the pattern leaves out.
    excluded: tuple[str, ...] = ()
    # Whether it is the output of a program that may print nothing.
    optional: bool = False
    # Which of the pattern's files the program that printed it would have found.
    search: Search | None = None
    # Whether any part of it is unquoted and unknown, so that more words could follow from it.
    splits: bool = False
    # Whether, though unknown, it surely has no blank.
    unbroken: bool = False
    # If it stands for the ids of some processes, which: the `about` of a `DiskQuery`.
    processes: str = ""

    @property
    def known(self) -> bool:
        return HOLE not in self.text

    @property
    def literal(self) -> bool:
        return not self.computed and HOLE not in self.text

    def after(self, count: int) -> "Word":
        """Without its first characters."""
        return Word(self.text[count:], self.pattern[count:], self.computed, False, self.excluded)

    def last(self) -> "Word":
        """What follows the last slash."""
        text, pattern = self.text.rpartition("/")[2], self.pattern.rpartition("/")[2]
        if not self.known or self.optional:
            return UNKNOWN
        # `src/**` stands for `src` itself too.
        return SOME_NAME if "**" in pattern else Word(text, pattern, computed=True)

    def without_extension(self, extension: str) -> "Word":
        """Unknown, unless it surely has that extension. `.*` is any."""
        found = re.search(r"(?<=[^/.])\.\w+\Z", self.text[-64:])
        if not found or extension not in (found[0], ".*") or self.optional:
            return UNKNOWN
        cut = len(found[0])
        return Word(self.text[:-cut], self.pattern[:-cut], computed=True)

    def below(
        self, excluded: tuple[str, ...] = (), glob: str = "**", search: Search | None = None
    ) -> "Word":
        """Any path at or under this one, as a program that searches it would print."""
        pattern = f"{self.pattern or without_wildcards(self.text)}/{glob}"
        return Word(f"{self.text}/{glob}", pattern, True, False, excluded, search=search)


def without_wildcards(text: str) -> str:
    """A glob that matches the text, and little else."""
    return text.replace("[", "?").replace("*", "?")


def joined(words: Sequence[Word]) -> Word:
    return Word(" ".join(w.text for w in words), computed=any(w.computed for w in words))


class Stream(Struct, frozen=True):
    """What flows through a pipe or a redirection."""

    text: Word | None = None
    # Or, if each line is a path or a name, what the lines can be.
    lines: tuple[Word, ...] | None = None
    # False for a redirected file, which may be a device that programs take for no input.
    piped: bool = True
    # Whether it is a git host's records as JSON, whose ids and names hold no blank.
    records: bool = False


UNKNOWN = Word(HOLE, computed=True)
# Some text without a slash that is no option: a number, a date, a commit's hash.
SOME_NAME = Word("*", "*", computed=True)
NAME_OR_NOTHING = Word("*", "*", computed=True, optional=True)
UNKNOWN_STREAM = Stream()
