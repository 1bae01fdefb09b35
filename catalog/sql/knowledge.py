"""The statements and functions described in `knowledge.toml`."""

import re
from importlib.resources import files
from typing import Literal

import msgspec

from remit.catalog.analysis import Access
from remit.catalog.tiers import ActionTier


class Statement(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    pattern: str
    tier: ActionTier
    code: str = ""
    tables: Access | None = None
    reach: Literal["exact", "subtree"] = "exact"
    file: Access | None = None


class Functions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    names: str
    tier: ActionTier
    code: str = ""
    file: Access | None = None
    file_argument: int = 0
    any_table: bool = False


class _Knowledge(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    statement: list[Statement]
    functions: list[Functions]
    pure_names: str
    pure_prefixes: str


_KNOWN = msgspec.toml.decode(
    files("remit.catalog.sql").joinpath("knowledge.toml").read_bytes(), type=_Knowledge
)

STATEMENTS = [(re.compile(rf"(?:{rule.pattern})(?!\w)"), rule) for rule in _KNOWN.statement]
ACTIVE_FUNCTIONS = {name: rule for rule in _KNOWN.functions for name in rule.names.split()}
_PURE_NAMES = frozenset(_KNOWN.pure_names.split())
_PURE_PREFIXES = tuple(_KNOWN.pure_prefixes.split())


def is_known_function(name: str) -> bool:
    return name in _PURE_NAMES or name in ACTIVE_FUNCTIONS or name.startswith(_PURE_PREFIXES)
