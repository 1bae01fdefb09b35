"""Names as words, and what each word shows."""

import re
import tomllib
from importlib.resources import files

# `s3` and `k8s` are words. In `line2` the digit is not.
_WORD = re.compile(
    r"(?<![A-Za-z])[A-Za-z]\d+s?(?![a-z])|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
)
_LISTS = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text())

WORDS = {name: frozenset(text.split()) for name, text in _LISTS.items()}
LARGEST_FIRST = [*_LISTS["containers"].split(), *_LISTS["holders"].split()]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:300])]


def singular(word: str) -> str:
    """Also turns `lists` and `searches` into the plain verbs."""
    return re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x))es$|(?<=[^su])s$", "", re.sub("ies$", "y", word))
