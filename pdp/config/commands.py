"""Variables in the command of an upstream."""

import re
from collections.abc import Mapping, Sequence

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# The programs that fill in variables themselves, each with the option that such a word follows.
_FILLING = {"mcp-remote": "--header"} | dict.fromkeys(("sh", "bash", "zsh", "dash"), r"-\w*c")


def left_to_program(command: Sequence[str]) -> set[int]:
    """The positions of a shell's script and of `mcp-remote`'s headers."""
    programs = (word.rpartition("/")[2].partition("@")[0] for word in command)
    options = "|".join(_FILLING[program] for program in programs if program in _FILLING)
    return {at for at, word in enumerate(command, 1) if options and re.fullmatch(options, word)}


def with_values(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    left = left_to_program(command)
    return [
        word if at in left else _VARIABLE.sub(lambda found: values.get(found[1], found[0]), word)
        for at, word in enumerate(command)
    ]
