"""A catalog row: what an administrator has accepted about one tool."""

import re
from typing import Literal

from msgspec import Struct

from remit.catalog.services.templates import parse
from remit.catalog.tiers import ActionTier

# `catalog.words.ROLE_WORDS` says what each one means.
Role = Literal[
    "path",
    "tree",
    "folder",
    "names",
    "input",
    "inputs",
    "path_if_absolute",
    "output",
    "new_folder",
    "glob",
    "name_glob",
    "cwd",
    "repository",
    "pathspec",
    "revision",
    "subpath",
    "url",
    "links",
    "uri",
    "email",
    "shell",
    "argv",
    "sql",
    "table",
    "patch",
    "code",
    "text",
]

Sensitive = Literal["", "personal", "permissions", "money"]

DIALECTS = tuple(
    """postgres mysql sqlite duckdb tsql oracle snowflake bigquery redshift clickhouse databricks
    trino""".split()  # noqa: SIM905
)
_DIALECT_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}

# In place of an argument: nobody has described any, so whatever looks like a path counts as one.
UNDESCRIBED = "(undescribed)"

_SELECTOR = re.compile(r"[^.\[\]]+(?:\[\])*(?:\.[^.\[\]]+(?:\[\])*)*")


def dialect_named(name: str) -> str:
    """The catalog's name for an SQL dialect, as a person may type it. Empty stays empty."""
    dialect = name.strip().lower()
    dialect = _DIALECT_ALIASES.get(dialect, dialect)
    if dialect and dialect not in DIALECTS:
        raise ValueError(f"{name!r} is not an SQL dialect; choose from {', '.join(DIALECTS)}")
    return dialect


class Row(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    tier: ActionTier
    # A key is an argument's name, or a way into one: `options.cwd`, `files[].path`.
    arguments: dict[str, Role] = {}
    # Identities made from arguments: `github:{owner}/{repo}`. A final `*` reaches all below.
    identities: tuple[str, ...] = ()
    # Of the `sql` arguments, unless the upstream states its own.
    dialect: str = ""
    # Unstated, it follows from the tier.
    reversible: bool | None = None
    untrusted_output: bool = False
    # What a call deals in, if that makes it never routine.
    sensitive: Sensitive = ""
    # With no folder to start from, a relative path makes the call opaque instead of a fault.
    asks_if_unplaced: bool = False
    # What one call spends of a `spend` budget: a fixed cost, plus a numeric argument's value.
    cost: float = 0
    cost_argument: str = ""
    # The kind of routine that can excuse its tier: it only changes the files that it names, or
    # only fetches its URLs or searches.
    routine: Literal["", "workspace", "remote_reads"] = ""

    def __post_init__(self) -> None:
        dialect_named(self.dialect)
        for selector in self.arguments:
            if not _SELECTOR.fullmatch(selector):
                raise ValueError(f"{selector!r} is not an argument such as path or files[].path")
        for template in self.identities:
            parse(template)
