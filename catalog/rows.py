"""A catalog row: what an administrator has accepted about one tool."""

from typing import Literal

from msgspec import Struct

from catalog.tiers import ActionTier

Role = Literal["path", "tree", "url", "uri", "shell", "sql", "email", "patch", "text"]


class Row(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    tier: ActionTier
    arguments: dict[str, Role] = {}
    # Unstated, it follows from the tier.
    reversible: bool | None = None
    untrusted_output: bool = False
    # What one call spends of a `spend` budget: a fixed cost, plus a numeric argument's value.
    cost: float = 0
    cost_argument: str = ""
