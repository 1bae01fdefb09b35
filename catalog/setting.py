"""Where a tool runs: what is needed to read its arguments as it would."""

from dataclasses import dataclass

from catalog.programs.spec import Program
from catalog.tiers import ActionTier


@dataclass(frozen=True)
class Setting:
    upstream: str = ""
    # Absolute paths. Without them a relative path, or `~`, cannot be judged.
    cwd: str | None = None
    home: str | None = None
    # The SQL dialect. Empty leaves it to the tool's row.
    dialect: str = ""
    # The tier of a program that nobody has described.
    floor: ActionTier = ActionTier.EXTERNAL_COMMS
    # The tenant's own descriptions of programs.
    programs: tuple[Program, ...] = ()
