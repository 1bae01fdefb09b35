"""The two scales: how dangerous a call is, and how far an agent is trusted."""

from enum import Enum
from typing import Self


class Ranked(Enum):
    """Ordered by definition, stored by name. Two different scales cannot be compared."""

    rank: int
    __hash__ = object.__hash__

    def __init__(self, _name: str) -> None:
        self.rank = len(type(self).__members__)

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return cls.__members__.get(str(value).strip().upper().replace("-", "_").replace(" ", "_"))

    def __str__(self) -> str:
        return self.name

    def __lt__(self, other: Self) -> bool:
        return self.rank < other.rank if type(other) is type(self) else NotImplemented

    def __le__(self, other: Self) -> bool:
        return self.rank <= other.rank if type(other) is type(self) else NotImplemented

    def __gt__(self, other: Self) -> bool:
        return self.rank > other.rank if type(other) is type(self) else NotImplemented

    def __ge__(self, other: Self) -> bool:
        return self.rank >= other.rank if type(other) is type(self) else NotImplemented


class ActionTier(Ranked):
    """Belongs to a call, and is derived from it."""

    REASONING = "REASONING"
    READ_ONLY = "READ_ONLY"
    INTERNAL_MODIFY = "INTERNAL_MODIFY"
    EXTERNAL_COMMS = "EXTERNAL_COMMS"
    DESTRUCTIVE = "DESTRUCTIVE"


class TrustTier(Ranked):
    """Belongs to an agent, and is set by an operator."""

    UNVERIFIED = "UNVERIFIED"
    REGISTERED = "REGISTERED"
    CERTIFIED = "CERTIFIED"
    PLATFORM_TRUSTED = "PLATFORM_TRUSTED"
