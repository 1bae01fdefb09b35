"""The consequences that a person may declare not worth a question."""

from typing import Literal, get_args

Routine = Literal["workspace", "confined", "remote_reads", "localhost", "dependencies"]
ROUTINE: tuple[Routine, ...] = get_args(Routine)
