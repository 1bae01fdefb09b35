"""The form in which a program is described, by the built-in data and by tenants alike.

Wherever several names or words are wanted, they are one string with spaces between them.
"""

import re
from collections.abc import Collection
from typing import Annotated

from msgspec import Meta, Struct

from remit.catalog.tiers import ActionTier

# What an argument can be. docs/shell.md says what each means.
ROLES = frozenset(
    {"text", "guess", "use", "list", "read", "write", "delete", "save", "move", "into", "chdir"}
    | {"list_tree", "read_tree", "write_tree", "delete_tree", "mount", "revision", "archive"}
    | {"listing", "download", "exclude", "exclude_file", "exclude_folder", "include", "glob"}
    | {"url", "address", "host", "mail", "data", "source", "target", "repository", "package"}
    | {"database", "script", "shell", "code", "sed", "awk", "sql", "patch", "suffix", "filter"}
    | {"git_setting", "git_value", "command", "joined", "module", "each", "unpack", "make_folder"}
)
TRAITS = frozenset(
    {"strict", "options_first", "own_options", "no_clusters", "bundled", "attached"}
    | {"recursive", "follows_links", "names_only", "content", "in_place", "creates", "filters"}
    | {"harmless", "overrides", "whole_repository", "elsewhere", "new_home", "carries_data"}
    | {"detours", "reads_tables", "runs_input", "sql_input", "patch_input", "no_input"}
    | {"any_object", "assigns", "prints_temporary", "prints_top", "prints_changes"}
    | {"prints_entries", "prints_numbers", "any_names", "escapes", "runs_tasks"}
    | {"prints_paths", "prints_name", "passes_lines", "alters_lines"}
    | {"fetches", "redirects", "method", "header", "steers", "any_words", "known_options"}
    | {"more_words", "stays_local", "writes_git", "links", "names_program"}
)
# What a program does, which decides the kind of routine that could excuse it. The later ones
# outweigh the earlier when options say several.
DOINGS = (
    *(
        "changes_files",
        "runs_hooks",
        "runs_code",
        "installs",
        "reads_remote",
        "searches",
        "calls_api",
    ),
    *("by_verb", "requests", "queries", "signals", "lists_variables", "uses_host"),
    *("shows_secrets", "starts_agent", "installs_globally", "as_root"),
)
TIERS = frozenset(ActionTier.__members__)


class Option(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    # A role for each value it takes, a tier that it raises the call to, and traits that it adds.
    means: str = ""
    # These replace the command's own.
    operands: str = ""
    implied: str = ""
    # Globs on its value, each with the tier that a match raises the call to.
    when: dict[str, ActionTier] = {}

    def __post_init__(self) -> None:
        _check(self.means, ROLES | TIERS | TRAITS | {*DOINGS}, "role, tier or trait")
        _check(self.implied, ROLES, "role")
        _check_operands(self.operands)


class Command(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A program or one of its subcommands."""

    tier: ActionTier | None = None
    # A built-in program or subcommand whose description this one adds to.
    like: str = ""
    # A role or tier for each operand. One may end in `...`, and takes all that the others leave.
    operands: str = ""
    # The role of the working folder when no operand names a path.
    implied: str = ""
    # The role of operands after `--`, and of a `revision` that is a path.
    paths: str = ""
    # Options that change nothing: without a value, and with one.
    switches: str = ""
    values: str = ""
    # Options that, given alone, only print help or a version, as `--help` and `--version` do.
    probes: str = ""
    options: dict[str, str | Option] = {}
    # Globs on operands, each with the tier that a match raises the call to.
    when: dict[str, ActionTier] = {}
    # Files that it uses without being told to, each with its role.
    touches: dict[str, str] = {}
    traits: str = ""
    # One of DOINGS. It can excuse only the tier that is stated with it.
    does: str = ""
    # A regular expression. If it is found in the command, the output holds secrets.
    reveals: str = ""
    # The dialect of the SQL that it is given, or `shell` if its input is a shell script.
    dialect: str = ""
    subcommands: "dict[str, ActionTier | Command]" = {}

    def __post_init__(self) -> None:
        _check_operands(self.operands)
        _check(" ".join((self.implied, self.paths, *self.touches.values())), ROLES, "role")
        _check(self.traits, TRAITS, "trait")
        try:
            re.compile(self.reveals)
        except re.error as error:
            raise ValueError(f"`reveals` is not a regular expression: {error}") from None
        if self.does and self.does not in DOINGS:
            raise ValueError(f"`does` is {self.does!r}; choose one of {', '.join(DOINGS)}")
        for spelling in " ".join((self.switches, self.values, self.probes, *self.options)).split():
            if not spelling.startswith(("-", "+")) and not spelling.endswith("="):
                raise ValueError(f"the option {spelling!r} must start with - or end with =")
        for option in self.options.values():
            if isinstance(option, str):
                Option(means=option)


class Program(Command, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    # Without its folder. Subcommands go under `subcommands`.
    name: Annotated[str, Meta(pattern=r"^[^\s/\x00-\x1f]+\Z", max_length=100)]


def _check(words: str, known: Collection[str], what: str) -> None:
    for word in words.split():
        if word not in known:
            raise ValueError(f"{word!r} is not a {what}; choose from {', '.join(sorted(known))}")


def _check_operands(operands: str) -> None:
    words = operands.split()
    _check(" ".join(word.removesuffix("...") for word in words), ROLES | TIERS, "role or tier")
    if operands.count("...") > 1:
        raise ValueError("only one operand may end in ...")
