"""The person's start-up files and tools' settings, without the credentials in them.

Programs need these files, so a sandbox cannot hide them as it hides secret files.
"""

import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from stat import S_ISREG
from string import Template

from remit.catalog.credentials import MASK
from remit.catalog.masking.masker import Masker
from remit.catalog.secrets import is_secret_name, is_secret_variable

MAX_BYTES, MAX_FILES = 2**18, 1000
# Shells, git and package managers read these, besides those directly in the home folder.
FILES = (
    *(".config/git/config", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
    *(".config/mise/config.toml", ".config/go/env", ".cargo/config.toml"),
    *(".claude/settings.json", ".claude/settings.local.json"),
)
FOLDERS = (
    *(".bashrc.d", ".oh-my-zsh/custom", ".config/zsh", ".config/fish", ".config/fish/conf.d"),
    *(".config/nushell", ".config/environment.d"),
)
# The endings of those that people put tokens in. A command that names one is looked into.
USUAL = (
    *("/.bashrc", "/.bash_profile", "/.bash_login", "/.bash_aliases", "/.profile", "/.zshrc"),
    *("/.zshenv", "/.zprofile", "/.zlogin", "/config.fish", "/fish_variables", "/.gitconfig"),
    "/.git/config",
)
# A shell's `source`, and git's `include.path`.
_READS = re.compile(r"""(?m)(?:^|[\s;&|\\])(?:source|\.|path *=) +["']?([~$/][^\s;&|)]{1,300})""")
_ASSIGNMENT = re.compile(
    r"""(?x) (?<![\w$-]) (?P<before>
        (?: (?:setenv | set(?:\ +-[\w-]+){1,3} | SETUVAR(?:\ --export)?) \ + (?P<set>[A-Z]\w*) [ :]+
          | (?P<name>[A-Z][A-Z0-9_]*) (?:= | "?\ ?[:=]\ (?=")) ) )
    (?P<value> '[^']*' | "(?:[^"\\]|\\.)*" | [^\s"'`;&|()<>]+ (?![^\s;&|)]) )"""
)
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@'\"$]*:[^\s/@'\"$]+|[\w-]{20,})@")
# It is worked out when the file is read, or says where a secret is.
_NOT_LITERAL = re.compile(r"""^"?[$`~]|^"?/\w+/|^".*(?:\$[({]|`)""")


def without_credentials(home: str, also: Iterable[str], hidden: Container[str]) -> dict[str, str]:
    """By real path, the text of each file that has any. Each character stands for one byte."""
    names = [*FILES, *_listed(home, ".")]
    names += (f"{folder}/{name}" for folder in FOLDERS for name in _listed(f"{home}/{folder}"))
    paths = [*also, *(f"{home}/{name}" for name in names if f"~/{name}" not in hidden)]
    found = {}
    for path in paths:
        text, reads = _examined(path, home)
        if text is not None:
            found[os.path.realpath(path)] = text
        paths += (each for each in reads if len(paths) < MAX_FILES and each not in paths)
    return found


def _listed(folder: str, start: str = "") -> list[str]:
    names = os.listdir(folder) if os.access(f"{folder}/", os.R_OK) else []
    return [name for name in sorted(names) if name.startswith(start) and not is_secret_name(name)]


def has_credentials(path: str) -> bool:
    return _examined(path, os.path.expanduser("~"))[0] is not None


def _examined(path: str, home: str) -> tuple[str | None, tuple[str, ...]]:
    """Its text if that changes, and the files that it reads."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES:
            return _version(path, home, status.st_ino, status.st_ctime_ns, status.st_size)
    return None, ()


@lru_cache(2 * MAX_FILES)
def _version(path: str, home: str, *_version: int) -> tuple[str | None, tuple[str, ...]]:
    # One that a start-up file reads is empty, so that reading it does not fail.
    if is_secret_name(os.path.basename(path)):
        return "", ()
    with open(path, encoding="latin-1", newline="") as file:
        text = file.read(MAX_BYTES)
    if "\0" in text:
        return None, ()
    cleaned = redacted(text)
    return None if cleaned == text else cleaned, tuple(_read_by(text, home))


def redacted(text: str) -> str:
    """Values become empty, as the secret variables that confined code does not inherit are."""
    text = _LOGIN.sub("", _ASSIGNMENT.sub(_emptied, text))
    masked: str = Masker().value(text, set())
    return text if masked == text else masked.replace(MASK, "")


def _emptied(found: re.Match[str]) -> str:
    value = found["value"]
    if not is_secret_variable(found["set"] or found["name"]) or _NOT_LITERAL.search(value):
        return found[0]
    return found["before"] + '""' if value.strip("\"'") else found[0]


def _read_by(text: str, home: str) -> Iterator[str]:
    known = {"HOME": home, "XDG_CONFIG_HOME": f"{home}/.config"}

    def expanded(word: str) -> str:
        word = Template(re.sub(r"""["']|:-[^}]*""", "", word[:300])).safe_substitute(known)
        return home + word[1:] if word.startswith("~/") else word

    for found in _ASSIGNMENT.finditer(text):
        known.setdefault(found["set"] or found["name"], expanded(found["value"])[:300])
    return filter(os.path.isabs, map(expanded, _READS.findall(text)))
