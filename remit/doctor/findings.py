"""What a check reports."""

from typing import Literal

Level = Literal["ok", "warning", "fault"]
# A sentence that is not "ok" also says what to do.
Finding = tuple[Level, str]
